"""What must happen around the writing of a record: a search for secrets before it, and a sync after it."""

from collections.abc import Sequence

from protocol import records as r
from protocol.session import Session
from protocol.states import TurnState
from supervisor.sessions.project_redaction import OUTSIDE_TEXT


def needs_a_search_for_secrets(record: r.Record, state: Session) -> bool:
    """Whether it may quote a file. An intent counts, since its effect may print a file and then remove it."""
    if isinstance(record, r.IntentCommitted):
        return not _quotes_no_file(record.evidence)
    if isinstance(record, r.OperationEnded) and (turn := state.turns.get(record.turn or "")):
        operation = turn.operations.get(record.operation)
        if operation and _quotes_no_file(operation.evidence):
            return False
    return any(getattr(record, field) for field in OUTSIDE_TEXT.get(type(record), ()))


def _quotes_no_file(evidence: r.Evidence | None) -> bool:
    """A new file has only the model's text. The output of a commit's hooks is in the turn's last record."""
    is_a_new_file = isinstance(evidence, r.FileEvidence) and evidence.before is None
    return is_a_new_file or isinstance(evidence, r.CommitEvidence)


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
