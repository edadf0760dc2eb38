"""The recovery table, row by row. The crash matrix shows that real crashes lead to it."""

import json

import pytest

from protocol import records as r
from protocol.conversation import Reply, ToolCall
from protocol.session import Attempt, Operation, Turn
from protocol.settings import Settings
from protocol.states import AttemptState, Effect, OperationState, TurnState
from supervisor.scheduler import recovery

CAUSE = "The service stopped."
TOOL_WITH = {
    Effect.READ: "grep",
    Effect.DELEGATE: "task",
    Effect.WRITE: "file_write",
    Effect.FETCH: "web_fetch",
    Effect.COMMAND: "shell",
}
PEAR = r.FileEvidence("pear", "old", "new")
PEAR_AND_PLUM = r.FilesEvidence((PEAR, r.FileEvidence("plum", "old", None)))
NOT_BEGUN = [OperationState.PROPOSED, OperationState.AWAITING_APPROVAL, OperationState.READY]


def operation(effect, state=OperationState.INTENT_COMMITTED, name="t-o1", **fields):
    intended = state not in (*NOT_BEGUN, OperationState.DENIED)
    call = ToolCall(f"call-{name}", TOOL_WITH[effect])
    return Operation(name, 1, "tool", "a", call, None, state, intended=intended, effect=effect, **fields)


def turn_with(*operations, attempt=AttemptState.COMPLETE, answered=False, **fields):
    reply = Reply.of("Done.") if answered else None
    return Turn(
        *("t", "key", "Go.", Settings(), False, 0, None),
        attempts={"a": Attempt("a", 1, "turn", "model", 100, None, state=attempt, reply=reply)},
        operations={operation.id: operation for operation in operations},
        **fields,
    )


@pytest.mark.parametrize("state", [AttemptState.PREPARED, AttemptState.IN_FLIGHT])
def test_an_open_request_is_abandoned_and_its_usage_estimated(state):
    (record,) = recovery.settle(turn_with(attempt=state), {}, CAUSE)
    assert record == r.AttemptAbandoned("t", "a", AttemptState.INTERRUPTED, CAUSE, record.usage)
    assert record.usage.input_tokens == 100


@pytest.mark.parametrize(
    ("effect", "state"),
    [
        *((Effect.COMMAND, state) for state in OperationState if state != OperationState.INTENT_COMMITTED),
        (Effect.DELEGATE, OperationState.INTENT_COMMITTED),
    ],
)
def test_a_subagent_and_whatever_was_not_under_way_are_left_alone(effect, state):
    assert recovery.settle(turn_with(operation(effect, state)), {}, CAUSE) == []


def test_each_read_that_was_cut_off_is_repeated_as_a_new_operation():
    turn = turn_with(operation(Effect.READ), operation(Effect.READ, name="t-o2"))
    records = recovery.settle(turn, {}, CAUSE)
    assert [(again.operation, again.retry_of, again.call.id, again.effect) for again in records[::2]] == [
        ("t-o3", "t-o1", "call-t-o1", Effect.READ),
        ("t-o4", "t-o2", "call-t-o2", Effect.READ),
    ]
    assert [(ended.operation, ended.state) for ended in records[1::2]] == [
        ("t-o1", OperationState.CANCELLED),
        ("t-o2", OperationState.CANCELLED),
    ]


@pytest.mark.parametrize("effect", [Effect.COMMAND, Effect.FETCH, Effect.WRITE])
def test_an_effect_without_evidence_is_uncertain(effect):
    (record,) = recovery.settle(turn_with(operation(effect)), {}, CAUSE)
    assert isinstance(record, r.OperationUncertain)


@pytest.mark.parametrize(
    ("evidence", "hashes", "paths"),
    [(PEAR, {"pear": "new"}, "pear"), (PEAR_AND_PLUM, {"pear": "new", "plum": None}, "pear, plum")],
)
def test_a_write_has_succeeded_if_every_file_is_as_intended(evidence, hashes, paths):
    (record,) = recovery.settle(turn_with(operation(Effect.WRITE, evidence=evidence)), hashes, CAUSE)
    assert record.state is OperationState.SUCCEEDED
    assert json.loads(record.result) == {"written": True, "path": paths, "verified": True}


@pytest.mark.parametrize(
    ("evidence", "hashes", "finding"),
    [
        (PEAR, {"pear": "old"}, "pear is as it was before."),
        (PEAR, {"pear": "other"}, "pear is neither as before nor as intended."),
        (PEAR, {"pear": None}, "pear is neither as before nor as intended."),
        (PEAR_AND_PLUM, {"pear": "new", "plum": "old"}, "pear is as intended. plum is as it was before."),
    ],
)
def test_any_other_write_is_uncertain_and_says_how_its_files_stand(evidence, hashes, finding):
    turn = turn_with(operation(Effect.WRITE, evidence=evidence))
    assert recovery.settle(turn, hashes, CAUSE) == [r.OperationUncertain("t", "t-o1", finding)]


@pytest.mark.parametrize(
    ("effect", "state", "answered", "asks"),
    [
        (Effect.READ, OperationState.SUCCEEDED, False, False),
        (Effect.DELEGATE, OperationState.INTENT_COMMITTED, False, False),
        (Effect.COMMAND, OperationState.READY, False, False),
        (Effect.COMMAND, OperationState.DENIED, False, False),
        (Effect.COMMAND, OperationState.SUCCEEDED, False, True),
        (Effect.COMMAND, OperationState.FAILED, False, True),
        (Effect.WRITE, OperationState.SUCCEEDED, False, True),
        (Effect.FETCH, OperationState.SUCCEEDED, False, True),
        (Effect.COMMAND, OperationState.UNCERTAIN, False, True),
        (Effect.COMMAND, OperationState.SUCCEEDED, True, False),
        (Effect.COMMAND, OperationState.UNCERTAIN, True, True),
    ],
)
def test_the_user_decides_only_about_a_turn_cut_off_amid_its_changes(effect, state, answered, asks):
    assert recovery.needs_a_decision(turn_with(operation(effect, state), answered=answered)) is asks


@pytest.mark.parametrize(
    ("state", "said"),
    [(OperationState.UNCERTAIN, "is uncertain"), (OperationState.SUCCEEDED, "begun to make changes")],
)
def test_the_user_is_told_why_there_is_a_decision(state, said):
    changes = r.Changes(total=1)
    record = recovery.ask_for_decision(turn_with(operation(Effect.COMMAND, state)), CAUSE, changes)
    assert record.reason.startswith(CAUSE)
    assert said in record.reason
    assert record.changes == changes


@pytest.mark.parametrize("resumes", range(recovery.RESUME_LIMIT))
def test_a_turn_is_resumed_up_to_the_limit(resumes):
    assert recovery.resume(turn_with(resumes=resumes), CAUSE) == r.TurnResumed("t", CAUSE)


@pytest.mark.parametrize(
    ("answered", "ending"), [(False, TurnState.FAILED), (True, TurnState.COMPLETED_UNCOMMITTED)]
)
def test_past_the_limit_a_turn_fails_unless_only_its_commit_was_left(answered, ending):
    record = recovery.resume(turn_with(resumes=recovery.RESUME_LIMIT, answered=answered), CAUSE)
    assert record == r.StopOrdered("t", ending, record.reason)


@pytest.mark.parametrize(
    ("state", "endings"),
    [
        *((state, [OperationState.CANCELLED]) for state in NOT_BEGUN),
        (OperationState.UNCERTAIN, [OperationState.UNKNOWN]),
        (OperationState.SUCCEEDED, []),
        (OperationState.DENIED, []),
    ],
)
def test_a_stop_leaves_every_call_with_one_result(state, endings):
    stop = r.StopOrdered("t", TurnState.INTERRUPTED, "Enough.")
    changes = r.Changes(total=1)
    turn = turn_with(operation(Effect.COMMAND, state), stop=stop)
    *results, ended = recovery.end_as_ordered(turn, changes, ("A note.",))
    assert [result.state for result in results] == endings
    assert ended == r.TurnEnded("t", TurnState.INTERRUPTED, "Enough.", changes=changes, notes=("A note.",))
