"""Giving a turn its model, and between two steps another."""

from msgspec.structs import replace

from protocol import jobs as j
from protocol.conversation import Prompt
from protocol.settings import Candidate, Routing, Tier
from protocol.tools.outcome import Result
from supervisor.agent.model import model_request, prompts, routing
from supervisor.agent.model.client import Model
from supervisor.agent.model.routing import Wish
from supervisor.agent.turn.context import TurnContext
from supervisor.config import tier_order
from supervisor.config.tier_order import nearest

SELECTOR_SECONDS = 20
SELECTOR_CHARACTERS = 8000
_DOWN = "it is down"
_BLIND = "it takes no images"
_SMALL = "the conversation does not fit in it"


class Router:
    def __init__(self, context: TurnContext, model: Model) -> None:
        self._context = context
        self._model = model

    @property
    def _routing(self) -> Routing:
        assert self._context.turn.settings.routing
        return self._context.turn.settings.routing

    async def begin(self) -> None:
        state = self._context.session.state
        turn = self._context.turn
        if not turn.settings.is_routed or turn.routes:
            return
        wish = routing.from_the_last_turn(state, turn) or await self._ask_the_selector()
        if wish is None:
            wish = routing.from_signals(turn, model_request.next_step(state, turn.settings).tokens)
            if selector := self._routing.selector:
                why = (
                    f"was not asked, since {selector.barred}" if selector.barred else "gave no usable answer"
                )
                wish = wish._replace(reason=f"{wish.reason}; the selector {why}")
        await self._move(wish)

    async def _ask_the_selector(self) -> Wish | None:
        turn = self._context.turn
        selector = self._routing.selector
        if selector and not selector.barred and turn.task and not turn.replies("route"):
            hasty = replace(
                turn.settings.provider,
                idle_timeout_sec=min(turn.settings.provider.idle_timeout_sec, SELECTOR_SECONDS),
            )
            model = self._model.other(replace(selector.applied_to(turn.settings), provider=hasty))
            await model.ask(
                lambda _: model_request.Request(
                    "route", prompts.SELECT, [Prompt(turn.task[:SELECTOR_CHARACTERS])]
                )
            )
        return routing.from_the_selector(self._context.turn)

    async def before_step(self) -> None:
        if (tier := (turn := self._context.turn).tier) is None:
            return None
        if wish := routing.escalation(turn):
            return await self._move(wish, among=tier_order.TIERS[tier_order.TIERS.index(tier) + 1 :])
        # Once it has begun, a conversation that grows is compacted instead.
        why = await self._objection(self._routing.tiers[tier], weigh=not turn.replies())
        if why:
            await self._move(Wish(tier, turn.routes[-1].reason.partition("; not ")[0], "fit"))

    async def after_a_failure(self, failure: j.FailAttempt) -> None:
        turn = self._context.turn
        if turn.tier and failure.is_outage:
            wish = Wish(turn.tier, f"{turn.settings.model} does not answer", "outage")
            await self._move(wish, down=self._routing.tiers[turn.tier])
            if self._context.turn.routes == turn.routes:
                await self._context.fail(failure.reason)

    async def _move(
        self, wish: Wish, among: tuple[Tier, ...] = tier_order.TIERS, down: Candidate | None = None
    ) -> None:
        """To the nearest tier that can take it. With none, a turn that has a model keeps it."""
        turn = self._context.turn
        tiers = self._routing.tiers
        lost = {(each.url, each.model) for each in (*routing.left_behind(turn), *filter(None, [down]))}
        objections: dict[Tier, str] = {}
        chosen = None
        for tier in nearest(wish.tier, [each for each in among if each in tiers]):
            is_down = (tiers[tier].url, tiers[tier].model) in lost
            if not (why := _DOWN if is_down else await self._objection(tiers[tier])):
                chosen = tier
                break
            objections[tier] = why
        if chosen is None and (wish.cause != "failure" or not turn.routes):
            chosen = await self._least_bad(objections, may_fail=wish.cause != "outage")
        if chosen and chosen != turn.tier:
            if objections.pop(chosen, None):
                wish = wish._replace(
                    reason=f"{wish.reason}; it has the most room, and the conversation is compacted to fit"
                )
            said = {tier: why for tier, why in objections.items() if why != _DOWN}
            await self._context.advance(*routing.route(self._context.turn, wish, chosen, said))

    async def _least_bad(self, objections: dict[Tier, str], *, may_fail: bool) -> Tier | None:
        turn = self._context.turn
        if cramped := [tier for tier, why in objections.items() if why == _SMALL]:
            limits = {tier: await self._limit(self._routing.tiers[tier]) or 0 for tier in cramped}
            return max(limits, key=limits.__getitem__)
        if may_fail and (turn.images or not turn.routes):
            reasons = "; ".join(f"not {tier}, since {why}" for tier, why in objections.items())
            await self._context.fail(f"No tier can take this prompt: {reasons}. Choose a model with /model.")
        return None

    async def _objection(self, candidate: Candidate, *, weigh: bool = True) -> str | None:
        state = self._context.session.state
        turn = self._context.turn
        if candidate.barred:
            return candidate.barred
        settings = candidate.applied_to(turn.settings)
        has_images = turn.images or any(
            Result.read(operation.result).has_image for operation in turn.operations.values()
        )
        if has_images and not self._model.other(settings).takes_images:
            return _BLIND
        size = model_request.next_step(state, settings).tokens if weigh else 0
        is_large = size > model_request.ALWAYS_FITS or (weigh and model_request.chosen_window(settings))
        return _SMALL if is_large and size > (await self._limit(candidate) or size) else None

    async def _limit(self, candidate: Candidate) -> int | None:
        settings = candidate.applied_to(self._context.turn.settings)
        window = await self._model.other(settings).window()
        return model_request.limit(self._context.session.state, settings, window)
