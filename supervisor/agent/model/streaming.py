"""Streamed text: to clients at once, and to the journal in coarse pieces."""

import contextlib
import math

import trio

from protocol.frames import INBOUND_LIMIT
from protocol.jobs import CompleteAttempt, FromWorker, Piece
from protocol.records import TextStreamed
from supervisor.agent.turn.context import TurnContext
from supervisor.base.storage import StorageFailed
from supervisor.processes.workers import Worker, WorkerLost
from supervisor.sessions.live import Live

JOURNAL_EVERY_SECONDS = 1


class Stream:
    def __init__(self, context: TurnContext, attempt: str) -> None:
        self._context = context
        self._shown = Live(attempt, "")
        self._held_back = Piece()

    async def relay(self, worker: Worker) -> FromWorker:
        """Passes streamed text on, and returns the first message of another kind."""
        message: FromWorker | None = None
        try:
            message = await self._pieces(worker)
            return message
        finally:
            # A complete reply brings its own text. Otherwise keep what was said, however we are leaving.
            if not isinstance(message, CompleteAttempt):
                with trio.CancelScope(shield=True), contextlib.suppress(StorageFailed):
                    await self._journal()

    async def _pieces(self, worker: Worker) -> FromWorker:
        due = math.inf
        allowed_from = 0.0
        while True:
            with trio.move_on_at(due):
                message = await worker.receive()
                if not isinstance(message, Piece):
                    return message
                self._show(message)
                due = min(due, max(allowed_from, trio.current_time()))
            if trio.current_time() >= due:
                await self._journal()
                due = math.inf
                allowed_from = trio.current_time() + JOURNAL_EVERY_SECONDS

    def _show(self, piece: Piece) -> None:
        split = self._context.service.redactor.split
        text, more_text = split(self._held_back.text + piece.text)
        reasoning, more_reasoning = split(self._held_back.reasoning + piece.reasoning)
        self._held_back = Piece(more_text, more_reasoning)
        self._shown = Live(self._shown.id, self._shown.text + text, self._shown.reasoning + reasoning)
        if len(self._shown.text) + len(self._shown.reasoning) > INBOUND_LIMIT:
            raise WorkerLost("The worker streamed more than any reply may hold and was ended.")
        self._context.session.show(self._shown)

    async def _journal(self) -> None:
        def what_is_new(_: object) -> list[TextStreamed]:
            kept = self._context.turn.attempts[self._shown.id].partial
            new = self._shown.text[len(kept.text) :], self._shown.reasoning[len(kept.reasoning) :]
            return [TextStreamed(self._context.id, self._shown.id, *new)] if any(new) else []

        await self._context.session.decide(what_is_new)
