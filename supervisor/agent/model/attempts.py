"""When the model is asked, asked again, or not asked any more."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from protocol import records as r
from protocol.added_tools import AddedTool
from protocol.conversation import Reply, ToolCall, Usage
from protocol.jobs import FailAttempt
from protocol.models import Price
from protocol.session import Attempt, Turn
from protocol.settings import Settings
from protocol.states import AttemptState, OperationState, TurnState
from protocol.tools.outcome import error_result
from supervisor.agent.model import routing
from supervisor.agent.model.model_request import Request
from supervisor.base import tool_calls
from supervisor.config.compat import call_shapes

LONGEST_WAIT_SECONDS = 600
"""If the server asks for more, the user is told at once."""
_WITH_TOOLS = ("turn", "task", "critique")
_NOT_RETRIED = ("commit_message", "drift", "route")
_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 60
# A rate limit is counted by the minute, so it gets longer pauses and more of them.
_RATE_LIMIT_FACTOR = 4
_COUNTED_APART = ("bad_reply", "long_silence", "rate_limit")


def begin(turn: Turn, settings: Settings, request: Request, price: Price | None = None) -> r.Record:
    purpose = request.purpose
    if purpose == "turn" and len(turn.replies()) >= turn.settings.max_steps:
        reason = (
            f"Reached the limit of {turn.settings.max_steps} steps (maxSteps). Continue if it should go on."
        )
        return r.StopOrdered(turn.id, TurnState.INTERRUPTED, reason, "steps")
    last = next(_latest_first(turn, purpose, request.within), None)
    return r.AttemptPrepared(
        turn.id,
        turn.next_attempt_id(),
        purpose,
        settings.model,
        request.tokens,
        retry_of=last.id if last and last.reply is None else None,
        within=request.within,
        backend=settings.backend,
        price=settings.model_settings.price or price,
    )


def _latest_first(turn: Turn, purpose: r.Purpose, within: str | None) -> Iterator[Attempt]:
    return (
        attempt
        for attempt in reversed(turn.attempts.values())
        if (attempt.purpose, attempt.within) == (purpose, within)
    )


def complete(
    turn: Turn, attempt: Attempt, reply: Reply, usage: Usage, added: Sequence[AddedTool] = ()
) -> list[r.Record]:
    """The reply and its calls share a transaction, so a call can never lack its operation."""
    records: list[r.Record] = [r.AttemptCompleted(turn.id, attempt.id, reply, usage)]
    if reply.cut_off and not (reply.calls or reply.text.strip()):
        reason = "The model reached its limit on length before it gave an answer."
        if attempt.within:
            failed = r.OperationEnded(turn.id, attempt.within, OperationState.FAILED, error_result(reason))
            return [*records, failed]
        if attempt.purpose == "query":
            return [*records, r.StopOrdered(turn.id, TurnState.INTERRUPTED, reason, "length")]
    if attempt.purpose not in _WITH_TOOLS:
        return records
    effects = {tool.name: tool.effect for tool in added}
    for count, call in enumerate(map(call_shapes.translated, reply.calls)):
        name = turn.next_operation_id(count)
        records.append(
            tool_calls.proposed(turn.id, name, "tool", attempt.id, call, effect=effects.get(call.name))
        )
    if attempt.purpose == "turn" and reply.cut_off and not reply.calls:
        reason = "The server cut the reply off at its limit on length. Continue to get the rest."
        records.append(r.StopOrdered(turn.id, TurnState.INTERRUPTED, reason, "length"))
    elif attempt.purpose == "turn" and not reply.calls:
        records += after_the_answer(turn, attempt.id)
    return records


def abandon(turn: Turn, attempt: Attempt, failure: FailAttempt, reason: str, feedback: str = "") -> r.Record:
    return r.AttemptAbandoned(turn.id, attempt.id, AttemptState.FAILED, reason, failure.usage, feedback)


def fail(
    turn: Turn, attempt: Attempt, failure: FailAttempt, earlier: Sequence[FailAttempt] = ()
) -> tuple[list[r.Record], float | None]:
    """Returns the records, and how long to wait before the next attempt, or None if there is none.

    `earlier` has the failures after which this request was already sent again.
    """

    def abandoned(reason: str, feedback: str = "") -> r.Record:
        return abandon(turn, attempt, failure, reason, feedback)

    reason = failure.reason
    if attempt.purpose in _NOT_RETRIED:
        return [abandoned(reason)], None
    may_fall_back = attempt.purpose == "turn" and failure.is_outage and routing.has_a_fallback(turn)
    pause = pause_after(failure, earlier, turn.settings.provider.max_retries, is_patient=not may_fall_back)
    if failure.transient and (failure.retry_after or 0) > LONGEST_WAIT_SECONDS:
        wait = timedelta(seconds=round(min(failure.retry_after or 0, 1e9)))
        reason += f" The server asks for a wait of {wait}."
    elif pause == 0:
        feedback = failure.feedback if attempt.purpose in _WITH_TOOLS else ""
        return [abandoned(f"{reason} Asking again.", feedback)], pause
    elif pause:
        return [abandoned(f"{reason} Trying again in {pause:g} s.")], pause

    if attempt.purpose == "summary" or may_fall_back:
        return [abandoned(reason)], None
    if attempt.within:
        ended = r.OperationEnded(turn.id, attempt.within, OperationState.FAILED, error_result(reason))
        return [abandoned(reason), ended], None
    stop = r.StopOrdered(turn.id, TurnState.FAILED, reason)
    return [abandoned("The request failed, and is not tried again."), stop], None


def pause_after(
    failure: FailAttempt, earlier: Sequence[FailAttempt], allowed: int, *, is_patient: bool = True
) -> float | None:
    """Returns the seconds to wait, or None if retries are used up or could not help.

    Each kind of failure has its own count.
    """
    used = sum(_kind(before) == _kind(failure) for before in earlier)
    if failure.fault == "bad_reply":
        return 0 if used < allowed else None
    if failure.fault == "long_silence" and used:
        return None  # Each try may be charged for all that thinking.
    factor = _RATE_LIMIT_FACTOR if failure.fault == "rate_limit" and is_patient else 1
    if not failure.transient or used >= allowed * factor:
        return None
    doubling = min(_FIRST_PAUSE_SECONDS * factor * 2.0 ** min(used, 10), _LONGEST_PAUSE_SECONDS)
    # A server's hint can be a few milliseconds, which would use up every try at once.
    return round(max(failure.retry_after or 0, doubling), 3)


def pause_for_everyone(rate_limit: FailAttempt) -> float:
    """A long wait may be for one model's quota only, so other requests find out for themselves."""
    return min(rate_limit.retry_after or _FIRST_PAUSE_SECONDS * _RATE_LIMIT_FACTOR, _LONGEST_PAUSE_SECONDS)


def _kind(failure: FailAttempt) -> str | None:
    return failure.fault if failure.fault in _COUNTED_APART else None


def after_the_answer(turn: Turn, attempt: str) -> list[r.Record]:
    """Ship mode runs the tests that an edit concerns. What fails is told to the next turn, not retried."""
    is_due = turn.settings.mode == "ship" and turn.options.source in ("interactive", "play")
    if not (is_due and any(operation.writes for operation in turn.operations.values())):
        return []
    name = turn.next_operation_id()
    return [tool_calls.proposed(turn.id, name, "check", attempt, ToolCall(name, "run_tests"))]
