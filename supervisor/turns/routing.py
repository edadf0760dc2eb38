"""Giving a turn its model, and between two steps another."""

from msgspec.structs import replace

from protocol import jobs as j
from protocol.conversation import Prompt
from protocol.settings import Candidate, Routing, Tier
from supervisor.rules import context as requests
from supervisor.rules import prompts, routing
from supervisor.rules.routing import Wish
from supervisor.turns.asking import Model
from supervisor.turns.context import TurnContext

SELECTOR_SECONDS, SELECTOR_CHARACTERS = 20, 8000
_DOWN, _BLIND, _SMALL = "it is down", "it takes no images", "the conversation does not fit in it"


class Router:
    def __init__(self, context: TurnContext, model: Model) -> None:
        self._context = context
        self._model = model

    @property
    def _routing(self) -> Routing:
        assert self._context.turn.settings.routing
        return self._context.turn.settings.routing

    async def begin(self) -> None:
        state, turn = self._context.session.state, self._context.turn
        if not turn.settings.is_routed or turn.routes:
            return
        wish = routing.from_the_last_turn(state, turn) or await self._ask_the_selector()
        if wish is None:
            wish = routing.from_signals(turn, requests.next_step(state, turn.settings).tokens)
            if selector := self._routing.selector:
                why = (
                    f"was not asked, since {selector.barred}" if selector.barred else "gave no usable answer"
                )
                wish = wish._replace(reason=f"{wish.reason}; the selector {why}")
        await self._move(wish)

    async def _ask_the_selector(self) -> Wish | None:
        turn, selector = self._context.turn, self._routing.selector
        if selector and not selector.barred and turn.task and not turn.replies("route"):
            hasty = replace(
                turn.settings.provider,
                idle_timeout_sec=min(turn.settings.provider.idle_timeout_sec, SELECTOR_SECONDS),
            )
            model = self._model.other(replace(selector.applied_to(turn.settings), provider=hasty))
            await model.ask(
                lambda _: requests.Request("route", prompts.SELECT, [Prompt(turn.task[:SELECTOR_CHARACTERS])])
            )
        return routing.from_the_selector(self._context.turn)

    async def before_step(self) -> None:
        if (tier := (turn := self._context.turn).tier) is None:
            return None
        if wish := routing.escalation(turn):
            return await self._move(wish, among=routing.TIERS[routing.TIERS.index(tier) + 1 :])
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
        self, wish: Wish, among: tuple[Tier, ...] = routing.TIERS, down: Candidate | None = None
    ) -> None:
        """To the nearest tier that can take it. With none, a turn that has a model keeps it."""
        turn, tiers = self._context.turn, self._routing.tiers
        lost = {(each.url, each.model) for each in (*routing.left_behind(turn), *filter(None, [down]))}
        objections: dict[Tier, str] = {}
        chosen = None
        for tier in routing.nearest(wish.tier, [each for each in among if each in tiers]):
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
        state, turn = self._context.session.state, self._context.turn
        if candidate.barred:
            return candidate.barred
        settings = candidate.applied_to(turn.settings)
        has_images = turn.images or any(
            each.result.startswith('{"type":"image"') for each in turn.operations.values()
        )
        if has_images and not self._model.other(settings).takes_images:
            return _BLIND
        size = requests.next_step(state, settings).tokens if weigh else 0
        is_large = size > requests.ALWAYS_FITS or (weigh and requests.chosen_window(settings))
        return _SMALL if is_large and size > (await self._limit(candidate) or size) else None

    async def _limit(self, candidate: Candidate) -> int | None:
        settings = candidate.applied_to(self._context.turn.settings)
        window = await self._model.other(settings).window()
        return requests.limit(self._context.session.state, settings, window)
