"""What has been spent, and whether a ceiling forbids the next request. It all derives from the attempts."""

import collections
from collections.abc import Iterable
from datetime import date

from protocol.conversation import Usage, known_cost, total_usage
from protocol.records import Purpose
from protocol.session import Session, Turn
from protocol.tools.question import Question
from protocol.views import Spending, Timing


def spending(session: Session, turns: Iterable[Turn] | None = None) -> list[Spending]:
    groups: dict[tuple[str, str, Purpose], list[Usage]] = collections.defaultdict(list)
    counted: dict[tuple[str, str, Purpose], set[str]] = collections.defaultdict(set)
    for turn in session.turns.values() if turns is None else turns:
        if turn.is_imported:
            continue
        for attempt in turn.attempts.values():
            group = date.fromtimestamp(attempt.at).isoformat(), attempt.model, attempt.purpose
            groups[group].append(attempt.usage)
            counted[group].add(turn.id)
    if turns is None:
        for probe in session.probes:
            groups[date.fromtimestamp(probe.at).isoformat(), probe.model, "probe"].append(probe.usage)
    return [
        Spending(
            day=day,
            project=session.origin.project,
            model=model,
            purpose=purpose,
            requests=len(used),
            usage=total_usage(used),
            known_usd=known_cost(used),
            turns=len(counted[day, model, purpose]),
        )
        for (day, model, purpose), used in groups.items()
    ]


def usages(turns: Iterable[Turn]) -> list[Usage]:
    return [attempt.usage for turn in turns for attempt in turn.attempts.values()]


def timing(turn: Turn, until: float) -> Timing:
    attempts = list(turn.attempts.values())
    # A subagent's time is counted in its own attempts and calls, and a question's time is the user's.
    calls = [
        op
        for op in turn.operations.values()
        if op.intended and op.call and not op.delegates and op.call.name != Question.name
    ]
    return Timing(
        steps=len(turn.replies()),
        first_token=attempts[0].began_at - attempts[0].at if attempts and attempts[0].began_at else None,
        model=sum((attempt.ended_at or until) - attempt.at for attempt in attempts),
        # Nobody knows when a call that was cut off ended.
        tools=sum((call.ended_at or until) - call.at for call in calls if not call.finding),
        approval=turn.waited,
        total=until - turn.accepted_at,
    )


def ceiling_reached(session: Session, turn: Turn, today: list[Spending]) -> str | None:
    budget = turn.settings.budget
    if not budget.is_set:
        return None
    scopes = {
        "turn": (spending(session, [turn]), budget.turn_tokens, budget.turn_usd),
        "session": (spending(session), budget.session_tokens, budget.session_usd),
        "day": (today, budget.day_tokens, budget.day_usd),
    }
    is_unpriced = any(attempt.reply and attempt.usage.cost_usd is None for attempt in turn.attempts.values())
    for scope, (spent, most_tokens, most_usd) in scopes.items():
        tokens = sum(row.usage.input_tokens + row.usage.output_tokens for row in spent)
        usd = sum(row.known_usd for row in spent)
        if most_tokens is not None and tokens >= most_tokens:
            ceiling = f"{most_tokens:,.0f} (budget.{scope}Tokens)"
            return f"This {scope} has used {tokens:,} tokens, and its ceiling is {ceiling}."
        if most_usd is not None and usd >= most_usd:
            return f"This {scope} has cost ${usd:.4f}, and its ceiling is ${most_usd:g} (budget.{scope}Usd)."
        if most_usd is not None and is_unpriced:
            return (
                f"The price of {turn.settings.model} is unknown, so budget.{scope}Usd cannot be kept. "
                "Give its inputUsd and outputUsd under `models`, or use a ceiling in tokens."
            )
    return None
