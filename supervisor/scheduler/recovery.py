"""The recovery table. Its outcome is ordinary records, so recovery can itself be killed and repeated."""

from collections.abc import Mapping

import msgspec

from protocol import records as r
from protocol.session import Operation, Turn
from protocol.states import AttemptState, Effect, OperationState, TurnState
from protocol.tools.outcome import error_result
from supervisor.base import tool_calls
from supervisor.sessions.user_actions import give_up_on

RESUME_LIMIT = 3


def settle(turn: Turn, hashes: Mapping[str, str | None], cause: str) -> list[r.Record]:
    """Closes what was in progress. `hashes` has the present hash of each file that an open intent names."""
    records: list[r.Record] = [
        r.AttemptAbandoned(
            turn.id,
            attempt.id,
            AttemptState.INTERRUPTED,
            cause,
            attempt.estimated_usage,
        )
        for attempt in turn.attempts.values()
        if attempt.is_open
    ]
    # A subagent's work is all in the journal, so it simply goes on from there.
    cut_off = (
        operation
        for operation in turn.operations_in(OperationState.INTENT_COMMITTED)
        if not operation.delegates
    )
    for count, operation in enumerate(cut_off):
        if operation.effect is Effect.READ:
            again = turn.next_operation_id(count)
            records += [
                tool_calls.proposed(
                    turn.id,
                    again,
                    "tool",
                    operation.attempt,
                    operation.call,
                    operation.id,
                    effect=Effect.READ,
                ),
                r.OperationEnded(turn.id, operation.id, OperationState.CANCELLED, error_result(cause)),
            ]
        else:
            records.append(_settle_effect(turn, operation, hashes))
    return records


def _settle_effect(turn: Turn, operation: Operation, hashes: Mapping[str, str | None]) -> r.Record:
    writes = operation.writes
    if not writes:
        return r.OperationUncertain(turn.id, operation.id, "It was started, and no result was recorded.")
    if all(hashes[write.path] == write.after for write in writes):
        paths = ", ".join(write.path for write in writes)
        result = msgspec.json.encode({"written": True, "path": paths, "verified": True}).decode()
        return r.OperationEnded(turn.id, operation.id, OperationState.SUCCEEDED, result)
    # The old hash proves nothing: the write may have happened, and someone may have put it back.
    findings = []
    for write in writes:
        states = {write.before: "as it was before.", write.after: "as intended."}
        state = states.get(hashes[write.path], "neither as before nor as intended.")
        findings.append(f"{write.path} is {state}")
    return r.OperationUncertain(turn.id, operation.id, " ".join(findings))


def was_cut_off_while_a_server_asked(turn: Turn) -> bool:
    """Only an MCP server's question leaves a call under way in a turn that waits or is queued."""
    under_way = (op for op in turn.operations.values() if op.is_open and op.intended and op.call)
    is_parked = turn.state in (TurnState.AWAITING_ANSWER, TurnState.QUEUED)
    return is_parked and any(operation.runs_a_program for operation in under_way)


def withdraw_the_question(turn: Turn, cause: str) -> list[r.Record]:
    if turn.question is None:
        return []
    return [
        r.QuestionAnswered(turn.id),
        r.OperationEnded(turn.id, turn.question.id, OperationState.CANCELLED, error_result(cause)),
    ]


def needs_a_decision(turn: Turn) -> bool:
    """Tells whether the user must decide how a cut-off turn goes on. Call it after `settle`.

    Anything but a read may have changed what the model believes.
    """
    if turn.is_finished and not turn.operations_in(OperationState.UNCERTAIN):
        return False
    return any(op.intended and not op.effect.is_harmless for op in turn.operations.values())


def ask_for_decision(turn: Turn, cause: str, changes: r.Changes) -> r.Record:
    uncertain = turn.operations_in(OperationState.UNCERTAIN)
    situation = (
        "The outcome of one operation is uncertain" if uncertain else "It had already begun to make changes"
    )
    return r.AttentionNeeded(turn.id, f"{cause} {situation}, so nothing was run again.", changes)


def resume(turn: Turn, cause: str) -> r.Record:
    if turn.resumes < RESUME_LIMIT:
        return r.TurnResumed(turn.id, cause)
    ending = TurnState.COMPLETED_UNCOMMITTED if turn.is_finished else TurnState.FAILED
    return r.StopOrdered(turn.id, ending, f"{cause} The turn had already been resumed {RESUME_LIMIT} times.")


def end_as_ordered(turn: Turn, changes: r.Changes, notes: tuple[str, ...] = ()) -> list[r.Record]:
    """Ends a stopped turn, leaving each call with exactly one result. Call it after `settle`."""
    assert turn.stop

    def stopped(operation: Operation) -> str:
        if operation.subagent:
            return error_result(
                "The turn was stopped, and with it this subagent. Its changes were not merged."
            )
        return error_result("The turn was stopped before this call ran.")

    return [
        *(
            give_up_on(turn, operation.id)
            if operation.state is OperationState.UNCERTAIN
            else r.OperationEnded(turn.id, operation.id, OperationState.CANCELLED, stopped(operation))
            for operation in turn.operations.values()
            if operation.is_open
        ),
        r.TurnEnded(turn.id, turn.stop.ending, turn.stop.reason, changes=changes, notes=notes),
    ]
