"""Chooses a turn's model, and changes it between two steps when needed."""

from msgspec.structs import replace

from protocol import jobs as j
from protocol.conversation import Prompt
from protocol.settings import Candidate, Routing, Tier
from protocol.tools.outcome import Result
from supervisor.agent.model import model_request, prompts, routing
from supervisor.agent.model.client import Model
from supervisor.agent.model.routing import TierChoice
from supervisor.agent.turn.context import TurnContext
from supervisor.config import tier_order
from supervisor.config.tier_order import nearest

SELECTOR_SECONDS = 20
SELECTOR_CHARACTERS = 8000
_DOWN = "it is down"
_NO_IMAGES = "it takes no images"
_TOO_SMALL = "the conversation does not fit in it"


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
        choice = routing.from_the_last_turn(state, turn) or await self._ask_the_selector()
        if choice is None:
            choice = routing.from_signals(turn, model_request.next_step(state, turn.settings).tokens)
            if selector := self._routing.selector:
                why = (
                    f"was not asked, since {selector.barred}" if selector.barred else "gave no usable answer"
                )
                choice = choice._replace(reason=f"{choice.reason}; the selector {why}")
        await self._move(choice)

    async def _ask_the_selector(self) -> TierChoice | None:
        turn = self._context.turn
        selector = self._routing.selector
        if selector and not selector.barred and turn.task and not turn.replies("route"):
            short_timeout = replace(
                turn.settings.provider,
                idle_timeout_sec=min(turn.settings.provider.idle_timeout_sec, SELECTOR_SECONDS),
            )
            model = self._model.other(replace(selector.applied_to(turn.settings), provider=short_timeout))
            await model.ask(
                lambda _: model_request.Request(
                    "route", prompts.SELECT, [Prompt(turn.task[:SELECTOR_CHARACTERS])]
                )
            )
        return routing.from_the_selector(self._context.turn)

    async def before_step(self) -> None:
        turn = self._context.turn
        tier = turn.tier
        if tier is None:
            return None
        if choice := routing.escalation(turn):
            return await self._move(choice, among=tier_order.TIERS[tier_order.TIERS.index(tier) + 1 :])
        # Once it has begun, a conversation that grows is compacted instead.
        why = await self._objection(self._routing.tiers[tier], check_size=not turn.replies())
        if why:
            await self._move(TierChoice(tier, turn.routes[-1].reason.partition("; not ")[0], "fit"))

    async def after_a_failure(self, failure: j.FailAttempt) -> None:
        turn = self._context.turn
        if turn.tier and failure.is_outage:
            choice = TierChoice(turn.tier, f"{turn.settings.model} does not answer", "outage")
            await self._move(choice, down=self._routing.tiers[turn.tier])
            if self._context.turn.routes == turn.routes:
                await self._context.fail(failure.reason)

    async def _move(
        self, choice: TierChoice, among: tuple[Tier, ...] = tier_order.TIERS, down: Candidate | None = None
    ) -> None:
        """Moves to the nearest tier that can take the turn. If none can, a turn that has a model keeps it."""
        turn = self._context.turn
        tiers = self._routing.tiers
        lost = {
            (candidate.url, candidate.model)
            for candidate in (*routing.unavailable_models(turn), *filter(None, [down]))
        }
        objections: dict[Tier, str] = {}
        chosen = None
        for tier in nearest(choice.tier, [allowed for allowed in among if allowed in tiers]):
            is_down = (tiers[tier].url, tiers[tier].model) in lost
            why = _DOWN if is_down else await self._objection(tiers[tier])
            if not why:
                chosen = tier
                break
            objections[tier] = why
        if chosen is None and (choice.cause != "failure" or not turn.routes):
            chosen = await self._least_bad(objections, may_fail=choice.cause != "outage")
        if chosen and chosen != turn.tier:
            if objections.pop(chosen, None):
                choice = choice._replace(
                    reason=f"{choice.reason}; it has the most room, and the conversation is compacted to fit"
                )
            passed_over = {tier: why for tier, why in objections.items() if why != _DOWN}
            await self._context.advance(*routing.route(self._context.turn, choice, chosen, passed_over))

    async def _least_bad(self, objections: dict[Tier, str], *, may_fail: bool) -> Tier | None:
        turn = self._context.turn
        if too_small := [tier for tier, why in objections.items() if why == _TOO_SMALL]:
            limits = {tier: await self._limit(self._routing.tiers[tier]) or 0 for tier in too_small}
            return max(limits, key=limits.__getitem__)
        if may_fail and (turn.images or not turn.routes):
            reasons = "; ".join(f"not {tier}, since {why}" for tier, why in objections.items())
            await self._context.fail(f"No tier can take this prompt: {reasons}. Choose a model with /model.")
        return None

    async def _objection(self, candidate: Candidate, *, check_size: bool = True) -> str | None:
        state = self._context.session.state
        turn = self._context.turn
        if candidate.barred:
            return candidate.barred
        settings = candidate.applied_to(turn.settings)
        has_images = turn.images or any(
            Result.read(operation.result).has_image for operation in turn.operations.values()
        )
        if has_images and not self._model.other(settings).takes_images:
            return _NO_IMAGES
        size = model_request.next_step(state, settings).tokens if check_size else 0
        is_large = size > model_request.ALWAYS_FITS or (check_size and model_request.chosen_window(settings))
        return _TOO_SMALL if is_large and size > (await self._limit(candidate) or size) else None

    async def _limit(self, candidate: Candidate) -> int | None:
        settings = candidate.applied_to(self._context.turn.settings)
        window = await self._model.other(settings).window()
        return model_request.limit(self._context.session.state, settings, window)
