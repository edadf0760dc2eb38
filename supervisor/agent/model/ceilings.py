"""Whether a ceiling on spending forbids the next request.

A request that is in flight counts as the most that it could use. If only that reaches a ceiling, the next
request waits for it. So racing turns pass a ceiling by no more than one turn would.
"""

import contextlib
from collections.abc import AsyncIterator, Iterable
from datetime import date
from typing import NamedTuple

from protocol.conversation import Usage
from protocol.session import Attempt, Turn
from protocol.settings import Settings
from supervisor.agent.turn.context import TurnContext
from supervisor.sessions import listing, titles
from supervisor.sessions.live import LiveSession
from supervisor.sessions.spending import usages

_LONGEST_USUAL_REPLY = 64_000
# A server may count more tokens than we estimate, and charge more for writing its cache.
_INPUT_MARGIN = 2


class Spent(NamedTuple):
    tokens: float
    usd: float

    @classmethod
    def of(cls, used: Iterable[Usage]) -> "Spent":
        used = list(used)
        tokens = sum(usage.input_tokens + usage.output_tokens for usage in used)
        return cls(tokens, sum(usage.cost_usd or 0 for usage in used))

    def plus(self, other: "Spent") -> "Spent":
        return Spent(self.tokens + other.tokens, self.usd + other.usd)


@contextlib.asynccontextmanager
async def checked(context: TurnContext) -> AsyncIterator[str | None]:
    """Gives the ceiling that has been reached, if any. Record the request within the block."""
    sessions = context.service.sessions
    if not context.turn.settings.budget.is_set:
        yield None
        return
    with context.session.showing_waits() as show:
        while True:
            async with context.service.budgeting:
                news = sessions.changed.next
                in_flight = _most_in_flight(context)
                spent = await _spent(context)
                reached = _reached(context.turn, spent)
                at_most = {scope: spent[scope].plus(in_flight[scope]) for scope in spent}
                if reached or not _reached(context.turn, at_most):
                    yield reached
                    return
            asking = (state for state in sessions.in_line() if _open_attempts(state.open_turns))
            show(f"A ceiling is near, so this waits for the reply to {titles.name_some_sessions(asking)}.")
            await news.wait()


def _family_turns(session: LiveSession) -> list[Turn]:
    """Returns the turn that the user started, and those of its subagents that it has not counted yet."""
    root = session.parent or session
    subagents = (turn for child in root.subagents for turn in child.state.turns.values())
    return [*filter(None, [root.state.current_turn]), *subagents]


async def _spent(context: TurnContext) -> dict[str, Spent]:
    state = context.users_session.state
    budget = context.turn.settings.budget
    running = _family_turns(context.session)
    # A fork counts what it inherited, or forking would get around a session's ceiling.
    earlier = [turn for turn in state.turns.values() if not (turn is state.current_turn or turn.is_imported)]
    spent = {
        "turn": Spent.of(usages(running)),
        "session": Spent.of([*usages([*earlier, *running]), *(probe.usage for probe in state.probes)]),
    }
    if budget.day_tokens is not None or budget.day_usd is not None:
        today = await listing.spending(context.service.sessions, date.today())
        spent["day"] = Spent(Spent.of(row.usage for row in today).tokens, sum(row.known_usd for row in today))
    return spent


def _open_attempts(turns: Iterable[Turn]) -> list[tuple[Settings, Attempt]]:
    return [
        (turn.settings, attempt) for turn in turns for attempt in turn.attempts.values() if attempt.is_open
    ]


def _most_in_flight(context: TurnContext) -> dict[str, Spent]:
    def most(settings: Settings, attempt: Attempt) -> Usage:
        given = attempt.input_estimate * _INPUT_MARGIN
        known = context.service.known_model(settings).info.max_tokens
        reply = settings.model_settings.max_tokens or known or _LONGEST_USUAL_REPLY
        # A request with no price may turn out to cost anything.
        cost = attempt.price.of(given, reply) if attempt.price else float("inf")
        return Usage(input_tokens=given, output_tokens=reply, cost_usd=cost)

    def of(turns: Iterable[Turn]) -> Spent:
        return Spent.of(most(*request) for request in _open_attempts(turns))

    family = of(_family_turns(context.session))
    everyone = of(turn for state in context.service.sessions.in_line() for turn in state.open_turns)
    return {"turn": family, "session": family, "day": everyone}


def _reached(turn: Turn, spent: dict[str, Spent]) -> str | None:
    budget = turn.settings.budget
    ceilings = {
        "turn": (budget.turn_tokens, budget.turn_usd),
        "session": (budget.session_tokens, budget.session_usd),
        "day": (budget.day_tokens, budget.day_usd),
    }
    replies = (attempt for attempt in turn.attempts.values() if attempt.reply)
    unpriced = next((attempt.model for attempt in replies if attempt.usage.cost_usd is None), None)
    for scope, (tokens, usd) in spent.items():
        most_tokens, most_usd = ceilings[scope]
        if most_tokens is not None and tokens >= most_tokens:
            ceiling = f"{most_tokens:,.0f} (budget.{scope}Tokens)"
            return f"This {scope} has used {tokens:,} tokens, and its ceiling is {ceiling}."
        if most_usd is not None and usd >= most_usd:
            return f"This {scope} has cost ${usd:.4f}, and its ceiling is ${most_usd:g} (budget.{scope}Usd)."
        if most_usd is not None and unpriced is not None:
            return (
                f"The price of {unpriced} is unknown, so budget.{scope}Usd cannot be kept. "
                "Give its inputUsd and outputUsd under `models`, or use a ceiling in tokens."
            )
    return None
