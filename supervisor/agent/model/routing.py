"""Which tier a turn should have, when it should have another, and what is recorded and said of that."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from protocol import bounded_json
from protocol import records as r
from protocol.preferences import effort_named
from protocol.session import Session, Turn
from protocol.settings import Candidate, Tier
from protocol.states import OperationState, TurnState
from supervisor.agent.model import difficulty
from supervisor.base.wording import one_line
from supervisor.config.tier_order import TIERS, previous_turn

FAILED_STEPS = 3
LARGE_CONTEXT = 60_000


class TierChoice(NamedTuple):
    tier: Tier
    reason: str
    cause: r.RouteCause = "start"
    effort: str | None = None


def _above(tier: Tier) -> Tier:
    return TIERS[min(TIERS.index(tier) + 1, len(TIERS) - 1)]


def from_the_last_turn(session: Session, turn: Turn) -> TierChoice | None:
    """Returns the tier that the last turn calls for, or None if the prompt must decide."""
    last = previous_turn(session, turn)
    if last is None or last.tier is None:
        return None
    was_stuck = last.state is TurnState.INTERRUPTED and any(
        interjection.source == "loop" for interjection in last.interjections
    )
    is_redone = last.undone and not difficulty.is_a_follow_up(turn.task)
    if was_stuck or is_redone or difficulty.says_it_is_still_wrong(turn.task):
        if was_stuck:
            how = "got stuck"
        elif last.undone:
            how = "was undone"
        else:
            how = "did not mend it"
        tier = max(_above(last.tier), difficulty.tier_of(turn.task)[0], key=TIERS.index)
        return TierChoice(
            tier, f"the last turn, on {last.tier}, {how}", "failure" if last.tier != "high" else "start"
        )
    is_harder = difficulty.tier_of(turn.task)[0] == "high" and last.tier != "high"
    if turn.continues or (difficulty.is_a_follow_up(turn.task) and not is_harder):
        return TierChoice(last.tier, "it follows on from the last turn", effort=last.settings.effort)
    return None


def from_signals(turn: Turn, context_tokens: int) -> TierChoice:
    tier, reason = difficulty.tier_of(turn.task)
    if tier == "low" and (turn.images or context_tokens > LARGE_CONTEXT):
        return TierChoice("medium", "it comes with an image" if turn.images else "the conversation is long")
    return TierChoice(tier, reason)


def from_the_selector(turn: Turn) -> TierChoice | None:
    """Returns the selector's choice, or None if it gave no usable answer."""
    text = next((reply.text for reply in turn.replies("route")), "")
    answer = {key.replace("_", "").lower(): value for key, value in bounded_json.json_in(text).items()}
    named = str(answer.get("complexity")).lower()
    tier = next((known for known in TIERS if known[:3] == named[:3]), None)
    if tier is None:
        return None
    reason = one_line(str(answer.get("reason") or "it gave no reason"), 200).rstrip(".")
    effort = effort_named(str(answer["codereffort"])) if answer.get("codereffort") else None
    return TierChoice(tier, f"the selector chose it: {reason}", effort=effort)


def escalation(turn: Turn) -> TierChoice | None:
    """Chooses the next tier up after a loop reminder, or several steps in which every call failed."""
    since = max(interjection.number for interjection in turn.interjections if interjection.key == "routed")
    steps = [
        attempt.id
        for attempt in turn.attempts.values()
        if attempt.purpose == "turn" and attempt.reply and attempt.number > since
    ]
    states = [
        operation.state
        for operation in turn.operations.values()
        if operation.kind == "tool" and operation.attempt in steps[-FAILED_STEPS:]
    ]
    is_failing = len(steps) >= FAILED_STEPS and set(states) == {OperationState.FAILED}
    is_circling = any(
        interjection.source == "loop" and interjection.number > since for interjection in turn.interjections
    )
    if turn.tier in (None, "high") or not (is_failing or is_circling):
        return None
    what = f"{FAILED_STEPS} steps in a row failed" if is_failing else "it was going in circles"
    return TierChoice(_above(turn.tier), f"{what} on {turn.tier}", "failure")


def unavailable_models(turn: Turn) -> list[Candidate]:
    """The models that were down in this turn."""
    tiers = turn.settings.routing.tiers if turn.settings.routing else {}
    return [
        tiers[left.tier]
        for left, later in zip(turn.routes, turn.routes[1:], strict=False)
        if later.cause == "outage"
    ]


def has_a_fallback(turn: Turn) -> bool:
    """Whether a routed turn has another model that is not known to be down."""
    if not (turn.tier and turn.settings.routing):
        return False
    tiers = turn.settings.routing.tiers
    lost = {(candidate.url, candidate.model) for candidate in (*unavailable_models(turn), tiers[turn.tier])}
    return any(not tier.barred and (tier.url, tier.model) not in lost for tier in tiers.values())


def route(turn: Turn, choice: TierChoice, tier: Tier, passed_over: Mapping[Tier, str]) -> list[r.Record]:
    assert turn.settings.routing
    tiers = turn.settings.routing.tiers
    # A model that has no effort set may refuse to be given one.
    has_effort = (
        tiers[tier].effort != "default" and tier == choice.tier and not turn.settings.routing.fixed_effort
    )
    chosen = replace(tiers[tier], effort=choice.effort) if choice.effort and has_effort else tiers[tier]
    reason = "; ".join([choice.reason, *(f"not {other}, since {why}" for other, why in passed_over.items())])
    others = ", ".join(f"{candidate.model} ({name})" for name, candidate in tiers.items() if name != tier)
    effort = f", {chosen.effort} effort" if chosen.effort != "default" else ""
    notice = f"{'Now on' if turn.routes else 'Routed to'} {chosen.model} ({tier}{effort}): {reason}."
    if others and not turn.routes:
        notice += f" Others: {others}."
    return [
        r.Routed(turn.id, tier, reason, choice.cause, chosen.effort),
        r.Interjected(turn.id, "notice", notice, "routed"),
    ]
