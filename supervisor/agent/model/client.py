"""Every request to a model passes here: its place in line, the ceilings, the record, stream and retries."""

import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

import trio
from msgspec.structs import replace

from protocol import history_images
from protocol import jobs as j
from protocol import records as r
from protocol.backends import Endpoint
from protocol.conversation import Prompt, Reply, Usage
from protocol.errors import Refusal
from protocol.session import Attempt, Session
from protocol.settings import Settings
from protocol.states import TurnState
from supervisor.agent.model import attempts, ceilings
from supervisor.agent.model.model_request import Request
from supervisor.agent.model.retries import Retries
from supervisor.agent.model.streaming import Stream
from supervisor.agent.model.worker_orders import ask_order, describe_order
from supervisor.agent.turn.context import TurnContext
from supervisor.base.capacity import Capacity
from supervisor.base.wording import name_some
from supervisor.config.known_models import KnownModel
from supervisor.processes.workers import Worker, out_of_order
from supervisor.sessions import titles

USUAL_CONCURRENCY = 8
_NO_REQUEST = j.FailAttempt("No request could be made.")

Compose = Callable[[Session], Request]
Consequences = Callable[[Reply], Sequence[r.Record]]


def _has_unique_call_ids(reply: Reply) -> bool:
    return len({call.id for call in reply.calls}) == len(reply.calls)


class Model:
    def __init__(self, context: TurnContext, worker: Worker, settings: Settings | None = None) -> None:
        """Without `settings`, requests go to whichever model the turn has at the time."""
        self._context = context
        self._worker = worker
        self._fixed = settings
        self._attempt_id = ""
        self._endpoints: dict[tuple[str, str], Endpoint] = {}
        self._described: set[tuple[str, str]] = set()

    def other(self, settings: Settings | None, worker: Worker | None = None) -> "Model":
        other = Model(self._context, worker or self._worker, settings)
        other._described = self._described
        return other

    def small(self) -> "Model":
        """Returns the small model if one is set, and otherwise this one."""
        small = self._settings.small_model
        return self.other(replace(self._settings, model_override=small)) if small else self

    @property
    def _settings(self) -> Settings:
        return self._fixed or self._context.turn.settings

    @property
    def _known(self) -> KnownModel:
        return self._context.service.known_model(self._settings)

    @property
    def takes_images(self) -> bool:
        is_doubted = self._context.session.state.id in self._known.unseen_images
        return self._known.takes_images(self._settings) and not is_doubted

    async def _endpoint(self) -> Endpoint:
        """A key is looked up once for each turn. A sign-in may need renewing before any request."""
        server = self._settings.backend, self._settings.url
        endpoint = self._endpoints.get(server) or self._context.endpoint(self._settings)
        self._endpoints[server] = await self._context.service.keys.renewed(endpoint)
        return self._endpoints[server]

    async def pick_if_unnamed(self) -> None:
        context = self._context
        if self._settings.model or not (endpoint := await self._endpoint_or_stop()):
            return None
        if context.turn.model:  # An earlier release began the turn, with its default model.
            return await context.advance(r.ModelPicked(context.id, context.turn.model))
        if not endpoint.backend.is_free:
            await context.fail(
                f"The backend `{endpoint.backend.name}` needs a model. Choose one with /model."
            )
        described = await self._worker.ask(describe_order(endpoint, self._settings), j.Described)
        if not (name := described.info.name):
            await context.fail(described.problem or "The server has no model.")
        note = f"No model is set, so this session uses {name}, the server's first. /model chooses another."
        await context.advance(r.ModelPicked(context.id, name), r.Interjected(context.id, "notice", note))

    async def window(self) -> int | None:
        try:
            await self._describe(await self._endpoint())
        except Refusal:
            return None  # The first request will say what is wrong.
        return self._known.info.window

    async def _describe(self, endpoint: Endpoint) -> None:
        """A local server may have loaded its model differently since, so it is asked in every turn."""
        order = describe_order(endpoint, self._settings)
        model = endpoint.base_url, order.model
        is_local = endpoint.backend.local or self._known.info.truncates
        if model in self._described or (self._known.is_described_for(order) and not is_local):
            return
        self._known.describe(order, (await self._worker.ask(order, j.Described)).info)
        self._described.add(model)

    async def ask(self, compose: Compose, then: Consequences = lambda _: ()) -> Reply | j.FailAttempt:
        """`then` shares the reply's transaction. A failure is returned only if the turn can go on."""
        context = self._context
        retries = Retries(context.turn.settings.provider.max_retries)
        while True:
            if (endpoint := await self._endpoint_or_stop()) is None:
                return _NO_REQUEST
            await self._describe(endpoint)
            capacity = context.service.capacities[endpoint.base_url]
            async with self._place_in(capacity):
                if (order := await self._begin(compose, retries)) is None:
                    return _NO_REQUEST
                await self._worker.send(order)
                message = await Stream(context, self._attempt.id).relay(self._worker)
                if isinstance(message, j.CompleteAttempt):
                    capacity.note_a_reply()
                elif isinstance(message, j.FailAttempt) and message.fault == "rate_limit":
                    capacity.note_a_rate_limit(attempts.pause_for_everyone(message))
            match message:
                case j.CompleteAttempt(reply, usage) if _has_unique_call_ids(reply):
                    return await self._complete(context.service.redactor.struct(reply), usage, retries, then)
                case j.FailAttempt():
                    if not await self._is_tried_again(message, order, retries):
                        return message
                case _:
                    out_of_order(message)

    @contextlib.asynccontextmanager
    async def _place_in(self, capacity: Capacity) -> AsyncIterator[None]:
        session = self._context.session
        info = self._known.info
        usual = (info.slots or 1) if self._settings.server.local and not info.remote else USUAL_CONCURRENCY
        sender = titles.quoted(titles.title(session.state))
        async with contextlib.AsyncExitStack() as held:
            with session.showing_waits() as show:
                place = capacity.place(sender, self._settings.chosen_concurrency or usual, show)
                await held.enter_async_context(place)
            yield

    async def _complete(self, reply: Reply, usage: Usage, retries: Retries, then: Consequences) -> Reply:
        await self._context.decide(
            lambda state: [
                *self._about_images(retries.images.left_out),
                *self._give_up_tools(retries.tools.left_out),
                *attempts.complete(self._context.turn, self._attempt, reply, usage, state.added_tools),
                *then(reply),
            ]
        )
        return reply

    async def _is_tried_again(self, failure: j.FailAttempt, sent: j.Ask, retries: Retries) -> bool:
        context = self._context
        attempt = self._attempt
        remedy = retries.remedy(failure, sent, self._known)
        also = [r.SignaturesRefused()] if remedy and failure.fault == "signature" else []

        is_step = attempt.purpose == "turn"
        # The caller has a better remedy for these: compaction, or a tier that takes images.
        is_too_long = failure.fault == "overflow" and not remedy
        is_for_the_caller = is_too_long or (failure.fault == "no_images" and context.turn.tier)
        if remedy or (is_step and is_too_long):
            reason = f"{failure.reason} {remedy or ''}".strip()
            await context.advance(attempts.abandon(context.turn, attempt, failure, reason), *also)
            return not (is_step and is_for_the_caller)

        records, pause = attempts.fail(context.turn, attempt, failure, retries.failures)
        retries.failures.append(failure)
        await context.advance(*records)
        if pause is None:
            return False
        await trio.sleep(pause)
        if not self._known.described.is_final:  # The server may be up by now.
            self._described.clear()
        return True

    @property
    def _attempt(self) -> Attempt:
        return self._context.turn.attempts[self._attempt_id]

    async def _endpoint_or_stop(self) -> Endpoint | None:
        """Fails the turn if the key is missing, or returns None if the turn can do without the request."""
        try:
            return await self._endpoint()
        except Refusal as refusal:
            if self._context.turn.is_finished or self._fixed:
                return None
            await self._context.fail(refusal.message)

    async def _begin(self, compose: Compose, retries: Retries) -> j.Ask | None:
        """Composes the request under the journal's lock, so it holds every message recorded before it."""
        context = self._context
        # A sign-in may have run out while the request waited for its place.
        if (endpoint := await self._endpoint_or_stop()) is None:
            return None
        composed: list[Request] = []

        def begin(state: Session, ceiling_reached: str | None) -> list[r.Record]:
            if ceiling_reached:
                if context.turn.is_finished:  # The work is done, and its commit can do without a model.
                    return []
                return [r.StopOrdered(context.id, TurnState.INTERRUPTED, ceiling_reached)]
            composed.append(compose(state))
            self._attempt_id = context.turn.next_attempt_id()
            return [attempts.begin(context.turn, self._settings, composed[0], self._known.info.price)]

        async with ceilings.checked(context) as reached:
            await context.decide(lambda state: begin(state, reached))
        return self._order(endpoint, composed[0], retries) if composed else None

    def _order(self, endpoint: Endpoint, request: Request, retries: Retries) -> j.Ask:
        state = self._context.session.state
        refused = {digest for model, digest in state.refused_images if model == self._settings.model}
        # A subagent's conversation has a start of its own, and so a cache of its own.
        order = ask_order(self._known, endpoint, self._settings, request, request.within or state.id)
        return replace(
            order,
            messages=history_images.without_refused(order.messages, refused.union(retries.images.left_out)),
            added_tools=tuple(tool for tool in order.added_tools if tool.name not in retries.tools.left_out),
            id_prefix=f"call_{self._attempt.number}",
        )

    def _give_up_tools(self, left_out: tuple[str, ...]) -> list[r.Record]:
        """The session stops offering the tools without which its request was accepted."""
        if not left_out:
            return []
        self._known.suspected_tools.setdefault(self._context.session.state.id, set()).update(left_out)
        note = f"The server refused a tool's schema, so this session goes on without {name_some(left_out)}."
        return [r.Interjected(self._context.id, "notice", note)]

    def _about_images(self, left_out: tuple[str, ...]) -> list[r.Record]:
        """The user is told of any image that the model did not see."""
        turn = self._context.turn
        model = self._settings.model
        if left_out:
            what = "an image" if len(left_out) == 1 else f"{len(left_out)} images"
            note = f"{model} could not read {what}, and goes on without."
            return [r.ImagesRefused(model, left_out), r.Interjected(turn.id, "notice", note)]
        is_first_step = self._attempt.purpose == "turn" and not turn.replies()
        prompt = Prompt("", turn.images)
        session = self._context.session.state.id
        if is_first_step and self._known.images_left_out(self._settings, [prompt], session):
            return [
                r.Interjected(turn.id, "notice", f"{model} takes no images, so it was sent only the text.")
            ]
        return []
