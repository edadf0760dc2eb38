"""How each thing in a conversation looks."""

import json

from rich.table import Table
from rich.text import Text

from protocol.records import Conflict
from protocol.states import OperationState, TurnState
from protocol.tools.display import Asked, Plan, Printed
from protocol.views import Action, CommandResult, Pending, Remark, SessionView, TurnView
from ui import words
from ui.terminal.ansi import GAP, Ansi

DIFF_LINES = 30
OUTPUT_LINES = 6
FILES_LISTED = 20
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_MODE_HEADERS = ("index ", "new file mode", "deleted file mode")
_DIFF_HEADERS = ("diff --git ", *_MODE_HEADERS, "--- a/", "+++ b/", "--- /dev", "+++ /dev")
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
    return prompt(ansi, said.text) if said.voice == "user" else ansi.text(words.remark(said), "dim")


def diff(ansi: Ansi, text: str, most: int | None = None) -> list[str]:
    lines = text.split("\n")
    if most:
        lines = [words.file_label(line) if line.startswith(_MODE_HEADERS) else line for line in lines]
    lines = list(filter(None, lines))
    drawn = Text()
    for line in lines[:most]:
        is_header = line.startswith(_DIFF_HEADERS)
        drawn.append(
            words.escape_controls(line.removesuffix("\r")) + "\n",
            "dim" if is_header else _DIFF_STYLES.get(line[0], ""),
        )
    rest = f"… and {len(lines) - most} more lines. /diff shows them." if most and len(lines) > most else ""
    return [*(ansi.lines(drawn, exact=True) if lines else ()), *ansi.text(rest, "dim")]


def action(ansi: Ansi, step: Action, *, is_own: bool) -> list[str]:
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
    if style != "minimal" and step.state is not OperationState.SUCCEEDED:
        for line in list(filter(str.strip, output.split("\n")))[-OUTPUT_LINES:]:
            lines += _clipped(ansi, Text(f"    {words.escape_controls(line[:500])}", "dim"))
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


def approval(ansi: Ansi, pending: Pending) -> list[str]:
    """Shows everything that the user is asked to approve, character for character."""
    heading = f"{words.verb(pending)}:"
    return [
        GAP,
        *ansi.text(f"{heading} {words.subject(pending)}", "bold", exact=True),
        *diff(ansi, words.reveal(words.preview(pending))),
        *ansi.text(pending.risk or "", "yellow"),
    ]


def outcome(ansi: Ansi, turn: TurnView, session: SessionView, changes: str) -> list[str]:
    lines = diff(ansi, changes, DIFF_LINES)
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
