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
_PLAN_MARKS = {"done": ("[x]", "dim"), "in_progress": ("[>]", "bold")}
_COLOURS = {TurnState.COMPLETED: "green", TurnState.FAILED: "red"}


def prompt(ink: Ansi, text: str, images: int = 0) -> list[str]:
    lines = text.strip().split("\n")
    shown = lines if len(lines) <= 15 else [*lines[:12], f"… and {len(lines) - 12} more lines"]
    attached = ink.text(f"  with {words.count(images, 'image')}", "dim") if images else []
    return [GAP, *ink.text("› " + "\n  ".join(shown), "bold"), *attached, GAP]


def remark(ink: Ansi, said: Remark) -> list[str]:
    if said.voice == "report":
        return [GAP, *ink.markdown(said.text), GAP]
    return prompt(ink, said.text) if said.voice == "user" else ink.text(words.remark(said), "dim")


def diff(ink: Ansi, text: str, most: int | None = None) -> list[str]:
    lines = text.split("\n")
    if most:
        lines = [words.file_label(line) if line.startswith(_MODE_HEADERS) else line for line in lines]
    lines = list(filter(None, lines))
    drawn = Text()
    for line in lines[:most]:
        is_header = line.startswith(_DIFF_HEADERS)
        drawn.append(
            words.inert(line.removesuffix("\r")) + "\n", "dim" if is_header else _DIFF_STYLES.get(line[0], "")
        )
    rest = f"… and {len(lines) - most} more lines. /diff shows them." if most and len(lines) > most else ""
    return [*(ink.lines(drawn, exact=True) if lines else ()), *ink.text(rest, "dim")]


def action(ink: Ansi, step: Action, *, is_own: bool) -> list[str]:
    """The user's own call shows all of its output, whatever the settings."""
    style = ink.display.tool_display
    display = step.display
    if isinstance(display, Plan) and display.items:
        marks = ((*_PLAN_MARKS.get(item.status, ("[ ]", "")), item.step) for item in display.items)
        return [line for mark, look, text in marks for line in ink.text(f"  {mark} {text}", look)]
    if isinstance(display, Asked) and display.answer is not None:
        return prompt(ink, display.answer)
    if not is_own and (style == "hidden" or (step.within and not ink.display.trace)):
        return []
    is_typed_command = is_own and isinstance(display, Printed) and display.command
    lines = [] if is_typed_command and step.state is OperationState.SUCCEEDED else _row(ink, step)
    output = words.output(step)
    if is_own and step.state is not OperationState.INTENT_COMMITTED:
        return [*ink.text(output, exact=True), *lines]
    if style == "verbose":
        particulars = (
            json.dumps(each, indent=2, ensure_ascii=False) for each in (step.input, step.result) if each
        )
        return [*lines, *ink.text("\n".join(particulars), "dim", exact=True)]
    if style != "minimal" and step.state is not OperationState.SUCCEEDED:
        for line in list(filter(str.strip, output.split("\n")))[-OUTPUT_LINES:]:
            lines += _clipped(ink, Text(f"    {words.inert(line[:500])}", "dim"))
    return lines


def _row(ink: Ansi, step: Action) -> list[str]:
    verb = step.verb
    mark, colour = {
        OperationState.SUCCEEDED: ("✓", "green"),
        OperationState.INTENT_COMMITTED: ("●", "cyan"),
    }.get(step.state, ("✗", "red"))
    if ink.display.tool_display == "emoji" and not ink.display.ascii:
        mark = f"{mark} {_EMOJI.get(verb, '🔧')}"
    outcome = f" ({words.failure(step) or words.state(step.state)})" if colour == "red" else ""
    subject = "" if ink.display.tool_display == "minimal" else words.reveal(step.summary)
    return _clipped(
        ink,
        Text.assemble("  " if step.within else "", (mark, colour), f" {verb}{outcome} ", (subject, "dim")),
    )


def _clipped(ink: Ansi, line: Text) -> list[str]:
    line.no_wrap = True
    line.overflow = "ellipsis"
    return ink.lines(line)


def approval(ink: Ansi, pending: Pending) -> list[str]:
    """All of it, and character for character."""
    heading = f"{words.verb(pending)}:"
    return [
        GAP,
        *ink.text(f"{heading} {words.subject(pending)}", "bold", exact=True),
        *diff(ink, words.reveal(words.preview(pending))),
        *ink.text(pending.risk or "", "yellow"),
    ]


def outcome(ink: Ansi, turn: TurnView, session: SessionView, changes: str) -> list[str]:
    lines = diff(ink, changes, DIFF_LINES)
    if turn.commit or turn.state is not TurnState.COMPLETED:
        lines += ink.text(words.headline(turn), _COLOURS.get(turn.state, "yellow"))
    for operation, evidence in words.uncertain(turn):
        lines += ink.text(f"  {operation}") + ink.text(f"  {evidence}", "dim")
    if not changes or changes.count("\n") >= DIFF_LINES or any(each.unexplained for each in turn.changes):
        lines += ink.text("\n".join(words.changed_files(turn, FILES_LISTED)))
    hints = words.continue_hint(turn), words.rerun_hint(turn)
    for text in (*turn.notes, *hints, words.footer(turn, session) if turn.timing and turn.attempts else ""):
        lines += ink.text(text, "dim")
    return [GAP, *lines] if lines else []


def conflict(ink: Ansi, session: SessionView, conflict: Conflict) -> list[str]:
    headline, _, rest = words.conflict_account(session, conflict, FILES_LISTED).partition("\n")
    return [GAP, *ink.text(headline, "bold yellow", exact=True), *ink.text(rest, exact=True), GAP]


def result(ink: Ansi, done: CommandResult) -> list[str]:
    if done.table and done.table.rows:
        table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(done.table.columns))
        for column in done.table.columns:
            table.add_column(Text(column), overflow="fold")
        for row in done.table.rows:
            table.add_row(*(Text(words.inert(cell)) for cell in row))
        return [*ink.text(done.heading or ""), *ink.lines(table)]
    if done.diff:
        return [
            *ink.text(done.heading or ""),
            *diff(ink, words.reveal(done.diff) if done.query else done.diff),
        ]
    return ink.markdown(done.text) if done.markdown else ink.text(done.text, exact=True)
