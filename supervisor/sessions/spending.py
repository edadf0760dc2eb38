"""What has been spent. It all derives from the attempts."""

import collections
from collections.abc import Iterable
from datetime import date

from protocol.conversation import Usage, known_cost, total_usage
from protocol.records import Purpose
from protocol.session import Session, Turn
from protocol.tools.question import Question
from protocol.views import Spending, Timing


def spending(session: Session) -> list[Spending]:
    """A subagent that edits has a session of its own, and is counted there."""
    groups: dict[tuple[str, str, Purpose], list[Usage]] = collections.defaultdict(list)
    counted: dict[tuple[str, str, Purpose], set[str]] = collections.defaultdict(set)
    for turn in session.own_turns:
        for attempt in turn.attempts.values():
            group = date.fromtimestamp(attempt.at).isoformat(), attempt.model, attempt.purpose
            groups[group].append(attempt.usage)
            counted[group].add(turn.id)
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
    used: list[Usage] = []
    for turn in turns:
        used += (attempt.usage for attempt in turn.attempts.values())
        used += (usage for operation in turn.operations.values() for usage in operation.used)
    return used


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
