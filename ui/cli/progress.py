"""Waits for a turn, even through a crash of the service, and prints its progress."""

import contextlib
from collections.abc import Callable
from typing import TypeVar

from protocol.client import Client, ConnectionLost, NotRunning
from protocol.requests import Follow, Wait
from protocol.states import OPEN_TURN_STATES, AttemptState, OperationState
from protocol.views import Action, Remark, Speech, TurnView
from ui import words
from ui.cli.common import say

RECONNECTS = 5
_STREAMING = (AttemptState.PREPARED, AttemptState.IN_FLIGHT)
_FINISHED = (OperationState.SUCCEEDED, OperationState.FAILED)
T = TypeVar("T")


def retry_after_crash(client: Client, request: Callable[[], T]) -> T:
    """Repeats a request after a crash, so it must be safe to repeat. A service that was stopped stays so."""
    for _ in range(RECONNECTS):
        with contextlib.suppress(ConnectionLost, NotRunning):
            return request()
        client.start_service()
    return request()


def wait_quietly(client: Client, session: str, turn: str | None) -> TurnView:
    return retry_after_crash(client, lambda: client.ask(Wait(session, turn)))


class Progress:
    """Prints a turn as it runs. All goes to stderr, except the model's text if `to_stdout` is set."""

    def __init__(
        self,
        client: Client,
        session: str,
        turn: TurnView,
        *,
        from_start: bool,
        to_stdout: bool = False,
        thinking: bool = False,
    ) -> None:
        self._shows_reasoning = thinking
        self._uses_stderr = not to_stdout
        self._client = client
        self._session = session
        self._turn = turn.id
        past = [attempt.id for attempt in turn.attempts if attempt.state not in _STREAMING]
        past += [operation.id for operation in turn.operations if operation.state in _FINISHED]
        past += [note.id for note in turn.asides]
        self._done: set[str] = set() if from_start else set(past)
        self._printed: dict[str, int] = {}
        self._reason: str | None = None
        self.last_reply = ""
        self.latest = turn

    def wait(self) -> TurnView:
        retry_after_crash(self._client, self._follow)
        return wait_quietly(self._client, self._session, self._turn)

    def _follow(self) -> None:
        with contextlib.closing(self._client.stream(Follow(self._session, last_turns=101))) as updates:
            for update in updates:
                turn = next((turn for turn in update.turns if turn.id == self._turn), None)
                self.latest = turn or self.latest
                for step in update.steps:
                    if step.turn == self._turn and step.id not in self._done:
                        self._step(step)
                if update.session.stalled or (
                    turn and (turn.waits_for_person or turn.state not in OPEN_TURN_STATES)
                ):
                    return
                is_delayed = turn and (turn.behind or update.session.installing is not None)
                news = turn and (turn.progress or (turn.reason if is_delayed else None))
                if news and news != self._reason:
                    say(news, stderr=True, dim=True)
                    self._reason = news

    def _step(self, step: Speech | Action | Remark) -> None:
        if isinstance(step, Remark):
            self._done.add(step.id)
            say(words.remark(step), stderr=True, dim=True)
        elif isinstance(step, Speech):
            self._speech(step)
        else:
            self._action(step)

    def _speech(self, speech: Speech) -> None:
        is_done_thinking = speech.text or speech.state not in _STREAMING
        if (
            self._shows_reasoning
            and speech.reasoning
            and is_done_thinking
            and not self._printed.get(speech.id)
        ):
            say(f"Thinking: {speech.reasoning}", stderr=self._uses_stderr, dim=True)
        say(speech.text[self._printed.get(speech.id, 0) :], stderr=self._uses_stderr, newline=False)
        self._printed[speech.id] = max(len(speech.text), self._printed.get(speech.id, 0))
        if speech.state not in _STREAMING:
            self._done.add(speech.id)
            self.last_reply = speech.text
            if self._printed[speech.id]:
                say(stderr=self._uses_stderr)
            if speech.reason:
                say(speech.reason, stderr=True, fg="yellow")

    def _action(self, action: Action) -> None:
        if action.state in (OperationState.PROPOSED, OperationState.READY, OperationState.AWAITING_APPROVAL):
            return
        if action.id not in self._printed:
            self._printed[action.id] = 0
            say(
                f"{'  ' if action.within else ''}· {action.tool} {action.summary}".rstrip(),
                stderr=True,
                dim=True,
            )
        if action.state is not OperationState.INTENT_COMMITTED:
            self._done.add(action.id)
            if problem := action.error or words.failure(action):
                say(f"  {problem}", stderr=True, dim=True)
