"""What a session needs from the user, in one word."""

from protocol.records import RefEvidence, RestoreEvidence
from protocol.session import Session, Turn
from protocol.states import OperationState, SessionState, TurnState
from protocol.views import Attention

_BRINGING_HOME = ("merge", "apply", "push", "pull_request")


def of(session: Session, state: SessionState, *, waits_for_person: bool) -> Attention:
    if state is SessionState.CONFLICT:
        return "conflict"
    if waits_for_person:
        return "waiting"
    if state is SessionState.ACTIVE:
        return "working"
    if state is SessionState.ABANDONED:
        return "idle"
    if state is not SessionState.IDLE or _has_failed(session):
        return "failed"
    if session.origin.task:  # Its work is its parent's.
        return "idle"
    if turns_to_bring_home(session) or _has_undone_what_is_home(session):
        return "ready"
    return "merged" if _last_brought_home(session) else "idle"


def _has_failed(session: Session) -> bool:
    """A failure counts until the user has undone it, gone on, or brought the work home all the same."""
    turn = session.latest_turn
    if turn is None or turn.undone or (turn.started or 0) < _last_brought_home(session):
        return False
    workflow = session.workflow
    if workflow and workflow.ending and turn.id in workflow.turns:
        return not workflow.ending.succeeded
    return turn.state in (TurnState.FAILED, TurnState.INTERRUPTED)


def _last_brought_home(session: Session) -> int:
    """Returns the record number of the latest merge, apply or push that still stands, or else 0."""
    standing: list[tuple[str, int]] = []
    for operation in session.operations.values():
        if operation.state is not OperationState.SUCCEEDED:
            continue
        if operation.kind in _BRINGING_HOME:
            standing.append((operation.kind, operation.number))
        elif operation.kind == "unapply" and standing and standing[-1][0] == "apply":
            standing.pop()
    return standing[-1][1] if standing else 0


def last_merge(session: Session) -> tuple[str, str] | None:
    number = _last_brought_home(session)
    merges = (op.evidence for op in session.operations.values() if op.number == number and op.kind == "merge")
    found = next(merges, None)
    return (found.merged, found.new) if isinstance(found, RefEvidence) and found.merged else None


def turns_to_bring_home(session: Session) -> list[Turn]:
    since = _last_brought_home(session)
    later = (turn for turn in session.started_turns if (turn.started or 0) > since)
    return [turn for turn in later if (turn.changes.total or turn.commit) and not turn.undone]


def _has_undone_what_is_home(session: Session) -> bool:
    since = _last_brought_home(session)
    flipped: set[str] = set()
    for operation in session.operations.values():
        is_a_restore = operation.kind in ("undo", "redo") and operation.state is OperationState.SUCCEEDED
        if is_a_restore and operation.number > since and isinstance(operation.evidence, RestoreEvidence):
            flipped ^= {operation.evidence.turn}
    return any((session.turns[name].started or 0) < since for name in flipped)
