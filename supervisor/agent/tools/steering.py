"""What the user says during a reply's calls reaches the model before any more of them run."""

from protocol import records as r
from protocol.session import Operation, Turn
from protocol.states import ApprovalState, OperationState
from protocol.tools.outcome import error_result

NOT_RUN = "Not run, because the user has said something since. Read that, and call again if it still fits."


def held_calls(turn: Turn) -> list[r.Record]:
    """Ends each call that the model made without having heard the user's latest words."""
    approvals = (operation.approval for operation in turn.operations.values() if operation.approval)
    last_message_at = max(
        (
            *(interjection.number for interjection in turn.interjections if interjection.source == "user"),
            *(approval.answered for approval in approvals if approval.note),
        ),
        default=0,
    )
    return [
        r.OperationEnded(turn.id, operation.id, OperationState.CANCELLED, error_result(NOT_RUN))
        for operation in turn.operations.values()
        if operation.is_open and not operation.intended and _is_overtaken(turn, operation, last_message_at)
    ]


def _is_overtaken(turn: Turn, operation: Operation, last_message_at: int) -> bool:
    if operation.kind != "tool" or operation.attempt is None or turn.parent_of(operation):
        return False
    approval = operation.approval
    is_allowed_since = (
        approval and approval.state is ApprovalState.ALLOWED and approval.answered >= last_message_at
    )
    is_retried_since = turn.repeats_a_cut_off_call(operation) and operation.number > last_message_at
    return turn.attempts[operation.attempt].number < last_message_at and not (
        is_allowed_since or is_retried_since
    )
