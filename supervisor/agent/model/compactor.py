"""When a history is compacted: near the limit, on a server's refusal, or on request."""

import itertools

from msgspec.structs import replace

from protocol import records as r
from protocol.conversation import Reply
from protocol.jobs import FailAttempt
from protocol.session import Session
from supervisor.agent.hooks.events import Events
from supervisor.agent.model import compaction, model_request
from supervisor.agent.model.client import Model
from supervisor.agent.model.model_request import Request
from supervisor.agent.turn.context import TurnContext

REFUSALS_ALLOWED = 3
_SUMMARIZED_WITHOUT_A_LIMIT = 60_000
_WORTHWHILE = 0.85


class Compactor:
    def __init__(self, context: TurnContext, model: Model, events: Events) -> None:
        self._events = events
        self._context = context
        self._model = model
        self._refusals = 0
        self._summary_failed = False
        self._composed: tuple[Session, Request] | None = None

    def next_step(self, state: Session) -> Request:
        """The request that was measured is usually the one that is sent, so it is composed only once."""
        if self._composed is None or self._composed[0] is not state:
            self._composed = state, model_request.next_step(state, self._context.turn.settings)
        return self._composed[1]

    def _size(self) -> int:
        return self.next_step(self._context.session.state).tokens

    async def _limit(self) -> int | None:
        window = await self._model.window()
        return model_request.limit(self._context.session.state, self._context.turn.settings, window)

    async def if_needed(self) -> None:
        settings = self._context.turn.settings.context
        if settings.auto_compact is False:
            return
        limit = await self._limit()
        size = self._size()
        if limit and size > limit * (1 if self._summary_failed else settings.compact_threshold):
            planned = compaction.plan(self._context.session.state, self._context.turn, limit // 2)
            if planned.tokens < size * _WORTHWHILE and await self._events.may_compact():
                await self._carry_out(planned, limit, must_shrink=size > limit)

    async def after_step(self, outcome: Reply | FailAttempt) -> None:
        self._refusals = self._refusals + 1 if isinstance(outcome, FailAttempt) else 0
        if not isinstance(outcome, FailAttempt):
            return None
        context = self._context
        size = self._size()
        limit = min(await self._limit() or size, size)
        planned = compaction.plan(context.session.state, context.turn, limit // 2)
        if self._refusals <= REFUSALS_ALLOWED and planned.tokens < size and await self._events.may_compact():
            return await self._carry_out(planned, limit, must_shrink=True)
        parts = model_request.breakdown(context.session.state, context.turn.settings).items()
        largest = ", ".join(f"{name} {tokens:,}" for name, tokens in itertools.islice(parts, 4))
        await context.fail(
            f"The request does not fit, even compacted. In tokens, it holds: {largest}. "
            f"Shorten the largest, or choose a model with more room. {outcome.reason}"
        )

    async def on_request(self) -> None:
        context = self._context
        before = self._size()
        limit = await self._limit()
        planned = compaction.plan(
            context.session.state, context.turn, min(limit or before * 2, before * 2) // 2, summarize=True
        )
        if planned.record == context.session.state.compaction:
            return await context.advance(
                r.Interjected(context.id, "notice", "There is nothing old enough to compact.")
            )
        await self._carry_out(planned, limit or _SUMMARIZED_WITHOUT_A_LIMIT, must_shrink=False)
        if self._summary_failed:
            await context.fail("No summary could be made, so nothing was changed.")

    async def _carry_out(self, planned: compaction.Plan, limit: int, *, must_shrink: bool) -> None:
        context = self._context
        before = self._size()

        def compacted(summary: str | None) -> list[r.Record]:
            state = context.session.state
            record = compaction.with_summary(state, planned, summary)
            after = model_request.next_step(replace(state, compaction=record), context.turn.settings).tokens
            if summary:
                how = "Summarised earlier steps"
            elif planned.dropped:
                how = "Left out earlier steps"
            else:
                how = "Left out old tool output"
            return [
                record,
                r.Interjected(
                    context.id, "notice", f"{how}: about {before:,} tokens became {after:,}.", "compacted"
                ),
            ]

        def if_whole(reply: Reply) -> list[r.Record]:
            return compacted(reply.text.strip()) if reply.text.strip() and not reply.cut_off else []

        if planned.dropped:
            earlier = context.session.state.compaction
            await self._model.ask(
                lambda state: compaction.summary_request(state, planned, limit * 3 // 4), if_whole
            )
            self._summary_failed = context.session.state.compaction is earlier
            if not self._summary_failed:
                return None
            if not must_shrink:
                return await context.advance(
                    r.Interjected(context.id, "notice", "The summary failed, so the history stays as it is.")
                )
        await context.advance(*compacted(None))
