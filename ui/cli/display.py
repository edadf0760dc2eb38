"""Views as text for people."""

import sys
from datetime import datetime
from pathlib import Path

import msgspec
from rich.cells import cell_len

from protocol import conflicts
from protocol.states import OPEN_TURN_STATES, TurnState
from protocol.views import Pending, SessionView, Status, TurnView
from ui import words
from ui.cli.common import say

_DIFF_COLOURS = {"+": "green", "-": "red", "@": "cyan"}
SESSION_HEADINGS = ["Id", "Last active", "State", "Project", "Title"]
_STATE_COLOURS = {TurnState.COMPLETED: "green", TurnState.FAILED: "red"}
_PREVIEW_LINES = 80
_CHANGES_SHOWN = 20


def diff(text: str, *, stderr: bool = False) -> None:
    for line in text.split("\n") if text else ():
        say(line, stderr=stderr, fg=_DIFF_COLOURS.get(line[:1]))


def table(rows: list[list[str]], headings: list[str] | None = None) -> None:
    """Headings are only for a terminal, so that a script can take every line for a row."""
    headed = [headings] if headings and sys.stdout.isatty() else []
    rows = [list(map(words.escape_controls, row)) for row in (*headed, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for number, row in enumerate(rows):
        cells = (cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        say("  ".join(cells).rstrip(), dim=number < len(headed))


def session_row(view: SessionView) -> list[str]:
    when = datetime.fromisoformat(view.last_activity).astimezone().strftime("%Y-%m-%d %H:%M")
    state = words.session_status(view)
    return [view.id, when, state, Path(view.project).name, view.title]


def status(view: Status) -> None:
    if not view.running:
        return say("TinyHarness is not running.")
    say(f"TinyHarness {view.version} is running (supervisor {view.supervisor_pid}).")
    for worker in view.workers:
        say(f"Worker {worker.pid}: {worker.title} ({worker.session}, {words.state(worker.state).lower()})")
    say(f"Browser: {view.url}")
    if view.sandbox:
        say(f"Sandbox: {view.sandbox.summary} {view.sandbox.advice or ''}".strip())
    for name, folders in view.grants.items():
        say(f"Granted: {name} may write in {', '.join(folders)}")
    return None


def session(view: SessionView) -> None:
    say(f"{view.title} ({view.id})", bold=True)
    state = f"{words.state(view.state)}. {view.reason or ''}".strip(". ")
    target = [["Target", view.target]] if view.target else []
    place = [["Project", view.project], ["Branch", view.branch], *target, ["Worktree", view.worktree]]
    table([["State", state], *place])
    for turn in view.turns or ():
        say(f"\n{turn.label or f'> {turn.prompt}'}", bold=True)
        for remark in turn.asides:
            say(words.remark(remark), dim=remark.voice != "user")
        if turn.answer:
            say(turn.answer)
        outcome(turn, view.id, stderr=False)
    for note in view.notes:
        say(f"\n{note}")
    conflict(view)


def conflict(view: SessionView, *, stderr: bool = False) -> None:
    if view.conflict:
        say(words.reveal(conflicts.listing(view.conflict, f"tinyharness resolve {view.id}")), stderr=stderr)
        say(f"The files are in {view.worktree}.", stderr=stderr, dim=True)


def outcome(turn: TurnView, session_id: str, *, stderr: bool = True) -> None:
    """Prints the turn's state, and what the user can do next."""

    def line(text: str, **style: object) -> None:
        say(text, stderr=stderr, newline=True, **style)

    line(words.headline(turn), fg=_STATE_COLOURS.get(turn.state, "yellow"))
    for operation, evidence in words.uncertain(turn):
        line(f"  {operation}\n    {evidence}")
    for note in (*words.changed_files(turn, _CHANGES_SHOWN), *turn.notes):
        line(note)
    if turn.pending:
        _pending(turn.pending, stderr)
    if turn.question:
        line(
            "\n".join([turn.question.text, *(f"  - {option}" for option in turn.question.options)]), bold=True
        )
    offline = [operation.lacked_network for operation in turn.operations if operation.lacked_network]
    can_rerun = offline and turn.state not in OPEN_TURN_STATES
    reruns = [("rerun {}", f"run again with the network: {offline[-1]}")] if can_rerun else []
    steps = {step.format(session_id): effect for step, effect in _next_steps(turn) + reruns}
    width = max(map(len, steps), default=0)
    for step, effect in steps.items():
        line(words.reveal(f"  tinyharness {step:{width}}  {effect}".rstrip()))
    if turn.attempts and not turn.imported:
        line(f"{turn.route.model} · {words.usage(turn.usage)}", dim=True)


def _pending(pending: Pending, stderr: bool) -> None:
    for call in (msgspec.structs.replace(pending, later=[]), *pending.later):
        _call(call, stderr)


def _call(pending: Pending, stderr: bool) -> None:
    say(
        f"  {pending.tool}{words.network_suffix(pending)}: {words.subject(pending)}", stderr=stderr, bold=True
    )
    lines = words.reveal(pending.preview).split("\n")
    diff("\n".join(lines[:_PREVIEW_LINES]), stderr=stderr)
    if len(lines) > _PREVIEW_LINES:
        say(f"  and {len(lines) - _PREVIEW_LINES} more lines, which --json shows", stderr=stderr)
    if pending.risk:
        say(f"  {pending.risk}", stderr=stderr, fg="yellow")


def _next_steps(turn: TurnView) -> list[tuple[str, str]]:
    if turn.pending:
        # With the id, running the same line again cannot answer the next call.
        this_call = f"{{}} --id {turn.pending.id}"
        lasting = [
            (f"approve {this_call} --scope {scope}", words.SCOPE_LABELS[scope].format(what))
            for scope, what in turn.pending.offers.items()
        ]
        edits = len(turn.pending.later) + 1
        together = [(f"approve {this_call} --all", f"all {edits} edits")] if turn.pending.later else []
        once = "only the first" if together else "this once"
        return [*together, (f"approve {this_call}", once), *lasting, (f"deny {this_call}", "")]
    if turn.question:
        return [(f"answer {{}} --id {turn.question.id} TEXT", "")]
    if turn.held:
        return [("release {}", "let it run"), (f"cancel {{}} --turn {turn.id}", "withdraw it")]
    if turn.undone:
        return []
    can_undo = turn.change_count and turn.state not in OPEN_TURN_STATES
    undo = [("undo {}", "take back its changes")] if can_undo else []
    if turn.state is TurnState.COMPLETED_UNCOMMITTED:
        return [("commit {}", "try the commit again"), ("path {}", "the worktree, to finish by hand"), *undo]
    if not turn.choices:
        return []
    recoveries = [
        (f"recover {{}} {choice}", words.CHOICES[choice] if len(turn.choices) > 1 else "")
        for choice in turn.choices
    ]
    return recoveries + undo
