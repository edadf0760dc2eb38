"""Which checkpoints a session holds, and which of them it could do without."""

from typing import NamedTuple

from protocol import records as r
from protocol.session import Session


class Holding(NamedTuple):
    at: float
    session: str
    turn: str | None
    """None for the session's latest checkpoint."""
    checkpoints: tuple[str, ...]
    essential: bool


def holdings(session: Session) -> list[Holding]:
    unsettled = [each.evidence for each in session.operations.values() if each.is_open]
    essential = {*session.open_turn_ids, *(turn.id for turn in session.carried_by())}
    essential |= {each.turn for each in unsettled if isinstance(each, r.RestoreEvidence)}
    found = []
    for turn in session.turns.values():
        edges = tuple(edge for span in turn.spans for edge in (span.before, span.after) if edge)
        if edges and (turn.id in essential or not turn.expired):
            found.append(Holding(turn.accepted_at, session.id, turn.id, edges, turn.id in essential))
    evidence = (
        each.checkpoint
        for each in unsettled
        if isinstance(each, r.RestoreEvidence | r.RefEvidence | r.PathEvidence)
    )
    if saved := tuple(path.checkpoint for path in session.paths.values()):
        found.append(Holding(session.last_activity, session.id, None, saved, essential=True))
    if latest := tuple(filter(None, (session.checkpoint, *evidence))):
        # Only a worktree that was merged and cleaned up can do without.
        is_essential = session.abandoned or not session.cleaned or bool(unsettled)
        found.append(Holding(session.last_activity, session.id, None, latest, is_essential))
    return found


def expire(session: Session, chosen: list[Holding]) -> list[r.Record]:
    """Of those chosen earlier, the ones that are still the same and still dispensable."""
    going = [each for each in holdings(session) if each in chosen and not each.essential]
    turns = tuple(each.turn for each in going if each.turn)
    return [r.CheckpointsExpired(turns, len(turns) < len(going))] if going else []
