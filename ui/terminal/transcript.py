"""From updates to lines. A line is printed once, when it is final; until then it is part of `live`."""

import collections
from collections.abc import Mapping

from protocol.states import ATTEMPT_MOVES, OPEN_TURN_STATES, OperationState, TurnState
from protocol.views import Action, Remark, SessionView, Speech, TurnView, Update
from ui import words
from ui.terminal import render
from ui.terminal.ansi import GAP, Ansi, settled_part

Step = Speech | Action | Remark
_NOT_BEGUN = (OperationState.PROPOSED, OperationState.READY, OperationState.AWAITING_APPROVAL)
_LIVE_CHARACTERS = 8000


class Transcript:
    """After a reconnection everything is sent again, and nothing is printed again."""

    def __init__(self, ink: Ansi) -> None:
        self._ink = ink
        self._steps: dict[str, dict[str, Step]] = collections.defaultdict(dict)
        self._printed: set[object] = set()
        self._spoken: dict[str, int] = {}
        self._echoed: str | None = None
        self.turns: dict[str, TurnView] = {}

    def echo(self, command: str) -> list[str]:
        """If the next thing to print is a turn that it began, it is not printed again."""
        self._echoed = command
        return render.prompt(self._ink, command)[:-1]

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

    def ends_anew(self, turn: TurnView) -> bool:
        is_at_rest = turn.state not in OPEN_TURN_STATES or turn.state is TurnState.NEEDS_ATTENTION
        return is_at_rest and _ending(turn) not in self._printed

    def _turn(self, turn: TurnView, session: SessionView, changes: str) -> list[str]:
        ink = self._ink
        steps = self._steps[turn.id]
        lines = render.prompt(ink, turn.prompt, turn.images) if self._is_new(turn.id) else []
        if turn.prompt == self._echoed:
            lines = lines[-1:]
        reports: list[str] = []
        for step in list(steps.values()):
            if isinstance(step, Speech):
                lines += self._speech(step)
                if step.state in ATTEMPT_MOVES:
                    break
            elif isinstance(step, Remark):
                (reports if step.voice == "report" else lines).extend(render.remark(ink, step))
            elif step.state in (*_NOT_BEGUN, OperationState.INTENT_COMMITTED):
                continue
            else:
                lines += render.action(ink, step, is_own=turn.kind == "command" and not step.within)
            self._printed.add((steps.pop(step.id).id,))
        if turn.pending and self._is_new(turn.pending.id):
            lines += render.approval(ink, turn.pending)
        if turn.question and self._is_new(turn.question.id, "asked"):
            lines += [GAP, *ink.text(turn.question.text, "bold")]
        if self.ends_anew(turn):
            self._printed.add(_ending(turn))
            lines += [] if words.repeats_a_commit(turn) else render.outcome(ink, turn, session, changes)
        return lines + reports

    def _speech(self, speech: Speech) -> list[str]:
        ink = self._ink
        is_whole = speech.state not in ATTEMPT_MOVES
        lines = []
        if ink.display.reasoning and (speech.text or is_whole) and self._is_new(speech.id, "reasoning"):
            lines += ink.text(speech.reasoning.strip(), "dim italic")
        rest = self._unspoken(speech)
        final = rest if is_whole else rest[: settled_part(rest)]
        self._spoken[speech.id] = self._spoken.get(speech.id, 0) + len(final)
        if final.strip():
            lines += [GAP, *ink.markdown(final), GAP]
        return lines + ink.text(speech.reason or "", "yellow")

    def _unspoken(self, speech: Speech) -> str:
        return words.inert(speech.text)[self._spoken.get(speech.id, 0) :]

    def live(self) -> list[str]:
        ink = self._ink
        lines = []
        for turn in (each for each in self.turns.values() if each.state in OPEN_TURN_STATES):
            if self._is_unstarted(turn):
                lines += ink.text(
                    f"{'Held' if turn.held else 'Queued'}: {words.shortened(turn.prompt, 60)}", "dim"
                )
                continue
            for step in self._steps[turn.id].values():
                if isinstance(step, Speech) and step.text:
                    lines += self._growing(self._unspoken(step))
                elif isinstance(step, Speech) and ink.display.reasoning:
                    lines += ink.text(step.reasoning[-_LIVE_CHARACTERS:].strip(), "dim italic")
                elif (
                    isinstance(step, Action)
                    and step.state is OperationState.INTENT_COMMITTED
                    and not turn.question
                ):
                    lines += render.action(ink, step, is_own=turn.kind == "command")
                elif isinstance(step, Remark):
                    lines += render.remark(ink, step)
        return [line for line in lines if line != GAP]

    def _growing(self, text: str) -> list[str]:
        """It is drawn again with every piece, so a long block shows only its end, and plainly."""
        return (
            self._ink.markdown(text)
            if len(text) < _LIVE_CHARACTERS
            else self._ink.text(text[-_LIVE_CHARACTERS:])
        )


def _ending(turn: TurnView) -> tuple[object, ...]:
    return (
        turn.id,
        turn.state,
        turn.reason,
        sum(each.kind not in ("undo", "redo") for each in turn.operations),
    )
