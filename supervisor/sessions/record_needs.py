"""What must happen around the writing of a record: a search for secrets before it, and a sync after it."""

from collections.abc import Sequence

from protocol import records as r
from protocol.session import Session
from protocol.states import TurnState
from supervisor.sessions.project_redaction import OUTSIDE_TEXT

_SHOW_NO_OTHER_FILE = (r.FileEvidence, r.FilesEvidence, r.CommitEvidence)


def needs_a_search_for_secrets(record: r.Record, state: Session) -> bool:
    """Whether it may quote a file that nobody has named. An effect may print a file, and then remove it."""
    if isinstance(record, r.IntentCommitted):
        return not isinstance(record.evidence, _SHOW_NO_OTHER_FILE)
    if isinstance(record, r.OperationEnded) and (turn := state.turns.get(record.turn or "")):
        operation = turn.operations.get(record.operation)
        # What a commit's hooks print is in the record that ends the turn.
        if operation and isinstance(operation.evidence, _SHOW_NO_OTHER_FILE):
            return False
    return any(getattr(record, field) for field in OUTSIDE_TEXT.get(type(record), ()))


def can_share_the_next_sync(records: Sequence[r.Record], after: Session) -> bool:
    """In a running turn, these lead to an intent or a request, and no effect begins before that is synced."""
    turn = after.current_turn
    if turn is None or turn.state is not TurnState.RUNNING:
        return False

    def is_routine(record: r.Record) -> bool:
        if isinstance(record, r.OperationEnded):
            return record.turn == turn.id and turn.operations[record.operation].kind == "tool"
        return isinstance(record, r.TurnStarted | r.AttemptCompleted | r.OperationProposed | r.FileSeen)

    return all(map(is_routine, records))
