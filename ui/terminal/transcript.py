"""Turns updates into lines. A line is printed once it is final; until then it is part of `live`."""

import collections
from collections.abc import Mapping

from protocol.states import ATTEMPT_MOVES, OPEN_TURN_STATES, OperationState, TurnState
from protocol.views import Action, Remark, SessionView, Speech, TurnView, Update
from ui import words
from ui.terminal import render
from ui.terminal.ansi import GAP, Ansi, settled_part
from ui.terminal.pager import Pager

Step = Speech | Action | Remark
_NOT_BEGUN = (OperationState.PROPOSED, OperationState.READY, OperationState.AWAITING_APPROVAL)
_LIVE_CHARACTERS = 8000


class Transcript:
    """Remembers what was printed, because everything arrives again after a reconnection."""

    def __init__(self, ansi: Ansi, pager: Pager) -> None:
        self._ansi = ansi
        self._pager = pager
        self._steps: dict[str, dict[str, Step]] = collections.defaultdict(dict)
        self._printed: set[object] = set()
        self._printed_length: dict[str, int] = {}
        self._echoed: str | None = None
        self.turns: dict[str, TurnView] = {}

    def echo(self, command: str) -> list[str]:
        """Renders a typed slash command. If it starts the next turn, that prompt is not printed again."""
        self._echoed = command
        return render.prompt(self._ansi, command)[:-1]

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._printed
        self._printed.add(key)
        return is_new

    def take(self, update: Update, diffs: Mapping[str, str]) -> list[str]:
        self.turns |= {turn.id: turn for turn in update.turns}
        for step in update.steps:
            if (step.id,) not in self._printed:
                self._steps[step.turn][step.id] = step
        touched = {*(turn.id for turn in update.turns), *(step.turn for step in update.steps)}
        turns = (turn for turn in self.turns.values() if turn.id in touched and not self._is_unstarted(turn))
        lines = [line for turn in turns for line in self._turn(turn, update.session, diffs.get(turn.id, ""))]
        self._echoed = None if lines else self._echoed
        return lines

    def _is_unstarted(self, turn: TurnView) -> bool:
        return turn.state is TurnState.QUEUED and not turn.attempts and (turn.id,) not in self._printed

    def has_just_ended(self, turn: TurnView) -> bool:
        is_idle = turn.state not in OPEN_TURN_STATES or turn.state is TurnState.NEEDS_ATTENTION
        return is_idle and _ending(turn) not in self._printed

    def _turn(self, turn: TurnView, session: SessionView, changes: str) -> list[str]:
        ansi = self._ansi
        steps = self._steps[turn.id]
        lines: list[str] = []
        if self._is_new(turn.id):
            lines = (
                [GAP, *ansi.text(turn.label, "cyan")]
                if turn.label
                else render.prompt(ansi, turn.prompt, turn.images)
            )
        if turn.prompt == self._echoed:
            lines = lines[-1:]
        reports: list[str] = []
        for step in list(steps.values()):
            if isinstance(step, Speech):
                lines += self._speech(step)
                if step.state in ATTEMPT_MOVES:
                    break
            elif isinstance(step, Remark):
                (reports if step.voice in ("report", "round") else lines).extend(render.remark(ansi, step))
            elif step.state in (*_NOT_BEGUN, OperationState.INTENT_COMMITTED):
                continue
            else:
                lines += render.action(ansi, step, self._pager, is_own=_is_own(turn) and not step.within)
            self._printed.add((steps.pop(step.id).id,))
        if turn.pending and self._is_new(turn.pending.id):
            lines += render.approval(ansi, turn.pending, self._pager if ansi.has_a_pager else None)
        if turn.question and self._is_new(turn.question.id, "asked"):
            lines += [GAP, *ansi.text(turn.question.text, "bold")]
        if self.has_just_ended(turn):
            self._printed.add(_ending(turn))
            lines += (
                []
                if words.repeats_a_commit(turn)
                else render.outcome(ansi, turn, session, changes, self._pager)
            )
        return lines + reports

    def _speech(self, speech: Speech) -> list[str]:
        ansi = self._ansi
        is_whole = speech.state not in ATTEMPT_MOVES
        lines = []
        if ansi.display.reasoning and (speech.text or is_whole) and self._is_new(speech.id, "reasoning"):
            lines += ansi.text(speech.reasoning.strip(), "dim italic")
        rest = self._unprinted(speech)
        final = rest if is_whole else rest[: settled_part(rest)]
        self._printed_length[speech.id] = self._printed_length.get(speech.id, 0) + len(final)
        if final.strip():
            lines += [GAP, *ansi.markdown(final), GAP]
        return lines + ansi.text(speech.reason or "", "yellow")

    def _unprinted(self, speech: Speech) -> str:
        return words.escape_controls(speech.text)[self._printed_length.get(speech.id, 0) :]

    def live(self) -> list[str]:
        ansi = self._ansi
        lines = []
        for turn in self.turns.values():
            if turn.state not in OPEN_TURN_STATES:
                continue
            if self._is_unstarted(turn):
                lines += ansi.text(
                    f"{'Held' if turn.held else 'Queued'}: {words.shortened(turn.label or turn.prompt, 60)}",
                    "dim",
                )
                continue
            for step in self._steps[turn.id].values():
                if isinstance(step, Speech) and step.text:
                    lines += self._growing(self._unprinted(step))
                elif isinstance(step, Speech) and ansi.display.reasoning:
                    lines += ansi.text(step.reasoning[-_LIVE_CHARACTERS:].strip(), "dim italic")
                elif (
                    isinstance(step, Action)
                    and step.state is OperationState.INTENT_COMMITTED
                    and not turn.question
                ):
                    lines += render.action(ansi, step, None, is_own=_is_own(turn))
                elif isinstance(step, Remark):
                    lines += render.remark(ansi, step)
        return [line for line in lines if line != GAP]

    def _growing(self, text: str) -> list[str]:
        """Renders streaming text. Each chunk redraws it, so a long block shows only its end, unformatted."""
        if len(text) < _LIVE_CHARACTERS:
            return self._ansi.markdown(text)
        return self._ansi.text(text[-_LIVE_CHARACTERS:])


def _is_own(turn: TurnView) -> bool:
    return turn.kind == "command" and not turn.label


def _ending(turn: TurnView) -> tuple[object, ...]:
    return (
        turn.id,
        turn.state,
        turn.reason,
        sum(operation.kind not in ("undo", "redo") for operation in turn.operations),
    )
