"""Converts the supervisor's updates, which hold state, to an editor's, which append to what it shows."""

import collections
import uuid
from collections.abc import Iterator
from typing import Any

from acp import schema as s

from protocol.states import OPEN_TURN_STATES, OPERATION_MOVES, OperationState, TurnState
from protocol.tools.display import Asked, Plan
from protocol.views import Action, Remark, SessionView, Speech, TurnView, Update
from ui import words
from ui.decisions import ConflictWatch
from ui.editor import markup, tool_calls

FILES_LISTED = 20
Shown = (
    s.UserMessageChunk
    | s.AgentMessageChunk
    | s.AgentThoughtChunk
    | s.ToolCallStart
    | s.ToolCallProgress
    | s.AgentPlanUpdate
    | s.AvailableCommandsUpdate
    | s.CurrentModeUpdate
    | s.ConfigOptionUpdate
    | s.SessionInfoUpdate
    | s.UsageUpdate
)


def message(markdown: str) -> s.AgentMessageChunk:
    """A message from TinyHarness itself. Blank lines set it apart in editors that ignore message ids."""
    return s.AgentMessageChunk(
        content=s.TextContentBlock(text=f"\n\n{markdown}\n\n"), message_id=uuid.uuid4().hex
    )


class Transcript:
    """Remembers what was shown, because everything arrives again after a reconnection."""

    def __init__(self) -> None:
        self.turns: dict[str, TurnView] = {}
        self.endings: list[TurnView] = []
        self.shown_notes = ""
        self._session: SessionView | None = None
        self._conflict = ConflictWatch()
        self._shown: set[tuple[object, ...]] = set()
        self._shown_length = collections.Counter[str]()
        self._open_calls: dict[str, dict[str, Any]] = {}

    def _is_new(self, *key: object) -> bool:
        is_new = key not in self._shown
        self._shown.add(key)
        return is_new

    def skip(self, update: Update) -> None:
        """Treats the update as shown, for an editor that has the history. Open calls are announced again."""
        self.take(update)
        self._open_calls.clear()

    def take(self, update: Update) -> list[Shown]:
        self.turns |= {turn.id: turn for turn in update.turns}
        steps = collections.defaultdict(list)
        for step in update.steps:
            steps[step.turn].append(step)
        touched = {*steps, *(turn.id for turn in update.turns)}
        shown: list[Shown] = []
        for turn in self.turns.values():
            if turn.id in touched:
                shown += self._turn(turn, steps[turn.id], update.session)
        shown += self._session_changes(update.session)
        self._session = update.session
        return shown

    def _session_changes(self, session: SessionView) -> Iterator[Shown]:
        before = self._session
        if session.title != (before and before.title):
            yield s.SessionInfoUpdate(title=session.title, updated_at=session.last_activity)
        if session.notes and session.notes != (before and before.notes):
            self.shown_notes = "\n".join(session.notes)
            yield message(markup.plain(self.shown_notes))
        if self._conflict.has_ended(session):
            yield message(words.CONFLICT_OVER)
        is_stuck = session.stalled or session.state in ("read_only", "abandoned")
        if is_stuck and session.reason and session.reason != (before and before.reason):
            yield message(markup.plain(session.reason))

    def _turn(
        self, turn: TurnView, steps: list[Speech | Action | Remark], session: SessionView
    ) -> Iterator[Shown]:
        if self._is_new(turn.id):
            images = f"With {words.count(turn.images, 'image')}." if turn.images else ""
            said = markup.paragraphs(turn.prompt, images)
            yield message(markup.plain(turn.label)) if turn.label else _from_the_user(turn.id, said)
        is_behind = turn.state is TurnState.QUEUED and (turn.behind or session.installing is not None)
        if is_behind and turn.reason and self._is_new(turn.id, "behind"):
            yield message(markup.plain(turn.reason))
        reports = []
        for step in steps:
            if isinstance(step, Speech):
                yield from self._speech(step)
            elif isinstance(step, Action):
                yield from self._action(step, turn, session)
            elif not self._is_new(step.id):
                continue
            elif step.voice == "report":
                reports.append(message(step.text))
            elif step.voice == "user":
                yield _from_the_user(step.id, step.text)
            else:
                yield message(markup.plain(words.remark(step)))
        if turn.state not in OPEN_TURN_STATES or turn.choices:
            tries = sum(operation.kind not in ("undo", "redo") for operation in turn.operations)
            if self._is_new(turn.id, turn.state, turn.reason, tries):
                self.endings.append(turn)
                if outcome := _outcome(turn, session):
                    yield message(outcome)
        yield from reports

    def _speech(self, speech: Speech) -> Iterator[Shown]:
        parts: list[tuple[type[s.AgentThoughtChunk | s.AgentMessageChunk], str, str]] = [
            (s.AgentThoughtChunk, f"{speech.id}-reasoning", speech.reasoning),
            (s.AgentMessageChunk, speech.id, speech.text),
        ]
        for chunk, name, whole in parts:
            if rest := whole[self._shown_length[name] :]:
                self._shown_length[name] = len(whole)
                yield chunk(content=s.TextContentBlock(text=rest), message_id=name)
        if speech.reason and self._is_new(speech.id, "reason"):
            yield message(markup.plain(speech.reason))

    def _action(self, action: Action, turn: TurnView, session: SessionView) -> Iterator[Shown]:
        has_ended = action.state not in OPERATION_MOVES
        display = action.display
        if isinstance(display, Asked) and action.state is not OperationState.FAILED:
            is_asked = display.answer is not None or (turn.question and turn.question.id == action.id)
            if is_asked and self._is_new(action.id, "asked"):
                yield message(markup.plain(display.question))
            if display.answer is not None and self._is_new(action.id):
                yield _from_the_user(action.id, display.answer)
        elif has_ended and not self._is_new(action.id):
            return
        elif isinstance(display, Plan):
            if has_ended:
                yield tool_calls.plan(display)
        else:
            now = tool_calls.fields(action, turn, session.worktree, session.subfolder)
            before = self._open_calls.pop(action.id, None)
            if not has_ended:
                self._open_calls[action.id] = now
            if before is None:
                yield s.ToolCallStart(tool_call_id=action.id, **now)
            elif changed := {name: value for name, value in now.items() if value != before[name]}:
                yield s.ToolCallProgress(tool_call_id=action.id, **changed)


def _from_the_user(name: str, text: str) -> s.UserMessageChunk:
    return s.UserMessageChunk(content=s.TextContentBlock(text=text), message_id=name)


def _outcome(turn: TurnView, session: SessionView) -> str:
    if words.repeats_a_commit(turn):
        return ""
    parts = (
        words.headline(turn) if turn.commit or turn.state is not TurnState.COMPLETED else "",
        *(f"  {operation}\n  {evidence}" for operation, evidence in words.uncertain(turn)),
        "\n".join(words.changed_files(turn, FILES_LISTED)),
        *turn.notes,
        words.continue_hint(turn),
        words.rerun_hint(turn),
        words.footer(turn, session) if turn.timing and turn.attempts else "",
    )
    return markup.paragraphs(*map(markup.plain, parts))
