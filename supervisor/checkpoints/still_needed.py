"""Which checkpoints a session holds, and which of them it could do without."""

from typing import NamedTuple

from protocol import records as r
from protocol.checkout import TransferEvidence
from protocol.session import Session


class Holding(NamedTuple):
    at: float
    session: str
    turn: str | None
    """None for the session's latest checkpoint."""
    checkpoints: tuple[str, ...]
    essential: bool


def holdings(session: Session) -> list[Holding]:
    unsettled = [operation.evidence for operation in session.operations.values() if operation.is_open]
    essential = {*session.open_turn_ids, *(turn.id for turn in session.carried_by())}
    essential |= {evidence.turn for evidence in unsettled if isinstance(evidence, r.RestoreEvidence)}
    found = []
    for turn in session.turns.values():
        edges = tuple(edge for span in turn.spans for edge in (span.before, span.after) if edge)
        edges += (turn.checkpoint,) if turn.checkpoint else ()
        if edges and (turn.id in essential or not turn.expired):
            found.append(Holding(turn.accepted_at, session.id, turn.id, edges, turn.id in essential))
    in_evidence = (
        evidence.checkpoint
        for evidence in unsettled
        if isinstance(evidence, r.RestoreEvidence | r.RefEvidence | r.PathEvidence)
    )
    transfers = [evidence for evidence in unsettled if isinstance(evidence, TransferEvidence)]
    touched = (
        edge for transfer in (*session.applied, *transfers) for edge in (transfer.before, transfer.after)
    )
    if saved := tuple(path.checkpoint for path in session.paths.values()):
        found.append(Holding(session.last_activity, session.id, None, saved, essential=True))
    if latest := tuple(filter(None, (session.checkpoint, *in_evidence, *touched))):
        # Only a session that was merged and cleaned up can lose its latest checkpoint.
        is_essential = session.abandoned or not session.cleaned or bool(unsettled)
        found.append(Holding(session.last_activity, session.id, None, latest, is_essential))
    return found


def expire(session: Session, chosen: list[Holding]) -> list[r.Record]:
    """Expires the chosen holdings that are still unchanged and still not essential."""
    expiring = [holding for holding in holdings(session) if holding in chosen and not holding.essential]
    turns = tuple(holding.turn for holding in expiring if holding.turn)
    return [r.CheckpointsExpired(turns, len(turns) < len(expiring))] if expiring else []
