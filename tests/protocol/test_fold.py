"""What the fold refuses can never be written, whatever a defect elsewhere asks for."""

import pytest

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.fold import fold
from protocol.settings import Settings
from protocol.states import IllegalTransition, OperationState, TurnState

PROPOSED = [
    r.SessionCreated("s", "", "", None, "", "", ""),
    r.TurnAccepted("t", "key", "Go.", "terminal", Settings()),
    r.TurnStarted("t"),
    r.OperationProposed("t", "o", "tool", call=ToolCall("c", "shell")),
]
CHECKPOINT = r.CheckpointTaken("t", "before", "")
INTENT = r.IntentCommitted("t", "o", "hash")
ASKED = r.ApprovalRequested("t", "o", "p", "another hash")


@pytest.mark.parametrize(
    ("records", "why"),
    [
        ([INTENT], "has no checkpoint"),
        ([r.OperationEnded("t", "o", OperationState.SUCCEEDED)], "is proposed and cannot become succeeded"),
        ([CHECKPOINT, INTENT, r.OperationUncertain("t", "o", ""), INTENT], "is uncertain"),
        ([CHECKPOINT, ASKED, r.IntentCommitted("t", "o", "another hash")], "is awaiting_approval"),
        (
            [CHECKPOINT, ASKED, r.ApprovalAnswered("t", "o", True), r.TurnStarted("t"), INTENT],
            "not what was approved",
        ),
        ([CHECKPOINT, r.StopOrdered("t", TurnState.INTERRUPTED, ""), INTENT], "is not running"),
        ([r.TurnEnded("t", TurnState.COMPLETED)], "has open work"),
        ([r.TurnStarted("other")], "does not exist"),
    ],
)
def test_an_impossible_history_is_refused_at_its_last_record(records, why):
    entries = [r.Entry(number, 0, 1, record) for number, record in enumerate([*PROPOSED, *records], 1)]
    fold(entries[:-1])
    with pytest.raises(IllegalTransition, match=why):
        fold(entries)
