"""How each thing in a conversation looks."""

import json

from rich.table import Table
from rich.text import Text

from protocol.records import Conflict
from protocol.states import OperationState, TurnState
from protocol.tools.display import Asked, Changed, Found, Plan, Printed
from protocol.views import Action, CommandResult, Pending, Remark, SessionView, TurnView
from ui import words
from ui.terminal.ansi import GAP, Ansi
from ui.terminal.pager import Folded, Pager, by_file, style_of

DIFF_LINES = 30
FILE_LINES = 10
HEADER_LINES = 5
_A_DIFF = "Diff"
OUTPUT_LINES = 6
OUTPUT_LINES_OF_A_SUCCESS = 3
FILES_LISTED = 20
_MODE_HEADERS = ("index ", "new file mode", "deleted file mode")
_EMOJI = {"Read": "📖", "Write": "📝", "Edit": "✏️", "Run": "💻", "Test": "🧪", "Search": "🔍", "Fetch": "🌐"}
_PLAN_BOXES = {"done": ("[x]", "dim"), "in_progress": ("[>]", "bold")}
_COLOURS = {TurnState.COMPLETED: "green", TurnState.FAILED: "red"}


def prompt(ansi: Ansi, text: str, images: int = 0) -> list[str]:
    lines = text.strip().split("\n")
    shown = lines if len(lines) <= 15 else [*lines[:12], f"… and {len(lines) - 12} more lines"]
    attached = ansi.text(f"  with {words.count(images, 'image')}", "dim") if images else []
    return [GAP, *ansi.text("› " + "\n  ".join(shown), "bold"), *attached, GAP]


def remark(ansi: Ansi, said: Remark) -> list[str]:
    if said.voice == "report":
        return [GAP, *ansi.markdown(said.text), GAP]
    if said.voice == "round":
        return [GAP, *ansi.text(said.text, "bold"), GAP]
    return prompt(ansi, said.text) if said.voice == "user" else ansi.text(words.remark(said), "dim")


def diff(ansi: Ansi, text: str, pager: Pager | None = None) -> list[str]:
    """With a pager, each long file is folded, so that every file's name is in view."""
    files = by_file(text) if pager else [text.split("\n")]
    most = max(DIFF_LINES // max(len(files), 1), FILE_LINES)
    drawn = []
    is_folded = False
    for lines in files[:FILES_LISTED]:
        labelled = (
            words.file_label(line) if pager and line.startswith(_MODE_HEADERS) else line for line in lines
        )
        shown = list(filter(None, labelled))
        left_out = max(len(shown) - most, 0) if pager else 0
        # A long change ends with what it adds, so its end stays in view too.
        start = max(most // 2, min(most, HEADER_LINES)) if left_out else len(shown)
        drawn += [
            *_styled(ansi, shown[:start]),
            *_more(ansi, left_out, "line"),
            *_styled(ansi, shown[start + left_out :]),
        ]
        is_folded |= bool(left_out)
    if pager and (is_folded or len(files) > FILES_LISTED):
        pager.keep(Folded(_A_DIFF, text, is_a_diff=True))
    return drawn + _more(ansi, max(len(files) - FILES_LISTED, 0), "file")


def _styled(ansi: Ansi, lines: list[str]) -> list[str]:
    styled = Text()
    for line in lines:
        styled.append(words.escape_controls(line.removesuffix("\r")) + "\n", style_of(line))
    return ansi.lines(styled, exact=True) if lines else []


def to_approve(pending: Pending) -> Folded:
    if preview := words.preview(pending):
        return Folded(_A_DIFF, words.reveal(preview), is_a_diff=True)
    return Folded(words.verb(pending), words.subject(pending))


def _more(ansi: Ansi, count: int, what: str) -> list[str]:
    return (
        ansi.text(f"    … {words.count(count, f'more {what}')}{ansi.how_to_unfold}", "dim") if count else []
    )


def action(ansi: Ansi, step: Action, pager: Pager | None, *, is_own: bool) -> list[str]:
    """Renders a tool call. One that the user made (`is_own`) shows all its output, whatever the settings."""
    style = ansi.display.tool_display
    display = step.display
    if isinstance(display, Plan) and display.items:
        plan = []
        for item in display.items:
            box, look = _PLAN_BOXES.get(item.status, ("[ ]", ""))
            plan += ansi.text(f"  {box} {item.step}", look)
        return plan
    if isinstance(display, Asked) and display.answer is not None:
        return prompt(ansi, display.answer)
    if not is_own and (style == "hidden" or (step.within and not ansi.display.trace)):
        return []
    is_typed_command = is_own and isinstance(display, Printed) and display.command
    lines = [] if is_typed_command and step.state is OperationState.SUCCEEDED else _row(ansi, step)
    output = words.output(step)
    if is_own and step.state is not OperationState.INTENT_COMMITTED:
        return [*ansi.text(output, exact=True), *lines]
    if style == "verbose":
        details = (
            json.dumps(value, indent=2, ensure_ascii=False) for value in (step.input, step.result) if value
        )
        return [*lines, *ansi.text("\n".join(details), "dim", exact=True)]
    return lines if style == "minimal" else [*lines, *_end_of_the_output(ansi, step, pager)]


def _end_of_the_output(ansi: Ansi, step: Action, pager: Pager | None) -> list[str]:
    display = step.display
    whole = words.output(step) or (display.text if isinstance(display, Found) else "")
    is_a_diff = isinstance(display, Changed) and not whole
    if isinstance(display, Changed) and is_a_diff:
        whole = words.reveal(display.diff)
    listed = list(filter(str.strip, whole.split("\n")))
    if is_a_diff:
        listed = [line for line in listed if style_of(line) in ("green", "red")]
    shown = listed[-(OUTPUT_LINES_OF_A_SUCCESS if step.state is OperationState.SUCCEEDED else OUTPUT_LINES) :]
    if pager and whole.strip():
        pager.keep(Folded(f"{step.verb} {words.reveal_line(step.summary)}", whole.rstrip(), is_a_diff))
    lines = _more(ansi, len(listed) - len(shown), "line") if pager else []
    for line in shown:
        text = words.escape_controls(line[:500].removesuffix("\r"))
        lines += _clipped(ansi, Text(f"    {text}", style_of(line) if is_a_diff else "dim"))
    return lines


def _row(ansi: Ansi, step: Action) -> list[str]:
    verb = step.verb
    icon, colour = {
        OperationState.SUCCEEDED: ("✓", "green"),
        OperationState.INTENT_COMMITTED: ("●", "cyan"),
    }.get(step.state, ("✗", "red"))
    if ansi.display.tool_display == "emoji" and not ansi.display.ascii:
        icon = f"{icon} {_EMOJI.get(verb, '🔧')}"
    outcome = f" ({words.failure(step) or words.state(step.state)})" if colour == "red" else ""
    subject = "" if ansi.display.tool_display == "minimal" else words.reveal(step.summary)
    return _clipped(
        ansi,
        Text.assemble("  " if step.within else "", (icon, colour), f" {verb}{outcome} ", (subject, "dim")),
    )


def _clipped(ansi: Ansi, line: Text) -> list[str]:
    line.no_wrap = True
    line.overflow = "ellipsis"
    return ansi.lines(line)


def approval(ansi: Ansi, pending: Pending, pager: Pager | None) -> list[str]:
    """Shows what the user is asked to approve, character for character. A command is never folded."""
    heading = f"{words.verb(pending)}:"
    return [
        GAP,
        *ansi.text(f"{heading} {words.subject(pending)}", "bold", exact=True),
        *diff(ansi, words.reveal(words.preview(pending)), pager if pending.kind == "edit" else None),
        *ansi.text(pending.risk or "", "yellow"),
    ]


def outcome(ansi: Ansi, turn: TurnView, session: SessionView, changes: str, pager: Pager) -> list[str]:
    lines = diff(ansi, changes, pager)
    if turn.commit or turn.state is not TurnState.COMPLETED:
        lines += ansi.text(words.headline(turn), _COLOURS.get(turn.state, "yellow"))
    for operation, evidence in words.uncertain(turn):
        lines += ansi.text(f"  {operation}") + ansi.text(f"  {evidence}", "dim")
    if not changes or changes.count("\n") >= DIFF_LINES or any(change.unexplained for change in turn.changes):
        lines += ansi.text("\n".join(words.changed_files(turn, FILES_LISTED)))
    hints = words.continue_hint(turn), words.rerun_hint(turn)
    for text in (*turn.notes, *hints, words.footer(turn, session) if turn.timing and turn.attempts else ""):
        lines += ansi.text(text, "dim")
    return [GAP, *lines] if lines else []


def conflict(ansi: Ansi, session: SessionView, conflict: Conflict) -> list[str]:
    headline, _, rest = words.conflict_summary(session, conflict, FILES_LISTED).partition("\n")
    return [GAP, *ansi.text(headline, "bold yellow", exact=True), *ansi.text(rest, exact=True), GAP]


def result(ansi: Ansi, done: CommandResult) -> list[str]:
    if done.table and done.table.rows:
        table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(done.table.columns))
        for column in done.table.columns:
            table.add_column(Text(column), overflow="fold")
        for row in done.table.rows:
            table.add_row(*(Text(words.escape_controls(cell)) for cell in row))
        return [*ansi.text(done.heading or ""), *ansi.lines(table)]
    if done.diff:
        return [
            *ansi.text(done.heading or ""),
            *diff(ansi, words.reveal(done.diff) if done.query else done.diff),
        ]
    return ansi.markdown(done.text) if done.markdown else ansi.text(done.text, exact=True)
