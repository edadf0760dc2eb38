"""Noticing that a turn goes in circles or away from its goal. First it is reminded, then interrupted."""

import msgspec

from protocol import records as r
from protocol.conversation import Prompt, Reply
from protocol.session import Operation, Session, Turn
from protocol.states import TurnState
from supervisor.agent.model import model_request, prompts
from supervisor.base import wording
from supervisor.sessions import titles

REMIND_AT = 3
STOP_AT = 5
CALLS_COMPARED = 20
STEPS_BETWEEN_CHECKS = 15
STEPS_AFTER_A_REMINDER = 5


def _aim(session: Session, turn: Turn) -> str:
    return f"The goal is: {session.goal}" if session.goal else f"The task is: {turn.task[:2000]}"


def loop(session: Session, turn: Turn) -> list[r.Record]:
    """Reminds or stops a turn that repeats a call with the same result.

    Repeats count only while nothing new was tried and the user said nothing.
    """
    since = max(
        (interjection.number for interjection in turn.interjections if interjection.source == "user"),
        default=0,
    )
    calls = [op for op in turn.operations_by_call().values() if op.kind == "tool" and not turn.parent_of(op)]
    calls = [operation for operation in calls[-CALLS_COMPARED:] if operation.number > since]
    outcomes = list(map(_outcome, calls))
    repeats: list[Operation] = []
    for operation, outcome in zip(reversed(calls), reversed(outcomes), strict=True):
        if outcome == outcomes[-1]:
            repeats.append(operation)
        elif not operation.effect.is_harmless and operation.intended and outcomes.count(outcome) == 1:
            break
    times = len(repeats)
    if times < REMIND_AT or not calls[-1].call:
        return []
    what = f"{calls[-1].call.name} {titles.summary(calls[-1])}".strip()
    reminded = [interjection.number for interjection in turn.interjections if interjection.source == "loop"]
    if times >= STOP_AT and reminded and reminded[-1] < calls[-1].number:
        reason = f"It was going in circles: `{what}` gave the same result {times} times, despite a reminder."
        return [r.StopOrdered(turn.id, TurnState.INTERRUPTED, reason)]
    if reminded and reminded[-1] > repeats[-1].number:
        return []
    reminder = (
        f"`{what}` has given the same result {times} times. Try something else, or say what blocks you."
    )
    return [r.Interjected(turn.id, "loop", f"{reminder} {_aim(session, turn)}")]


def _outcome(operation: Operation) -> bytes:
    assert operation.call
    return msgspec.json.encode(
        [operation.call.name, operation.call.arguments, operation.result], order="sorted"
    )


def _is_drifting(reply: Reply | None) -> bool:
    return reply is not None and reply.text.strip(" *\n").upper().startswith("DRIFTING")


def drift_check(session: Session, turn: Turn) -> model_request.Request | None:
    """Returns the request that checks for drift from the goal, if a check is due."""
    last = next((attempt for attempt in reversed(turn.attempts.values()) if attempt.purpose == "drift"), None)
    since = [
        attempt.reply
        for attempt in turn.attempts.values()
        if attempt.purpose == "turn" and attempt.reply and attempt.number > (last.number if last else 0)
    ]
    due = STEPS_AFTER_A_REMINDER if last and _is_drifting(last.reply) else STEPS_BETWEEN_CHECKS
    if not session.goal or len(since) < due:
        return None
    lines = map(_step_summary, since[-STEPS_BETWEEN_CHECKS:])
    asked = [
        turn.task,
        *(interjection.text for interjection in turn.interjections if interjection.source == "user"),
    ]
    question = f"{_aim(session, turn)}\nThe user's latest request: {asked[-1][:2000]}\n\nIts latest steps:\n"
    return model_request.Request("drift", prompts.DRIFT, [Prompt(question + "\n".join(lines))])


def _step_summary(reply: Reply) -> str:
    calls = (f"[{call.name} {call.arguments}]"[:200] for call in reply.calls)
    return wording.one_line(" ".join([reply.text[:200], *calls]), 600)


def after_drift_check(session: Session, turn: Turn, reply: Reply) -> list[r.Record]:
    if not _is_drifting(reply):
        return []
    how = wording.one_line(reply.text.strip(" *\n")[len("DRIFTING") :].lstrip("*:.,- \n"), 300)
    if any(map(_is_drifting, turn.replies("drift")[-1:])):
        reason = f"It drifted from the goal, despite a reminder. {how}".strip()
        return [r.StopOrdered(turn.id, TurnState.INTERRUPTED, reason)]
    return [r.Interjected(turn.id, "drift", f"The work seems to have drifted. {how} {_aim(session, turn)}")]
