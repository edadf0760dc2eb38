"""A subagent that waits for a person does so through its parent, which the user watches."""

from protocol.session import Turn
from protocol.states import TurnState
from supervisor.sessions import queue
from supervisor.sessions.live import LiveSession


def asking(session: LiveSession, approval: str | None = None) -> LiveSession | None:
    """Returns the subagent that has waited longest for a person, or the one that waits for this approval.

    So a question stays in view until it is answered. The parent's own wait comes before theirs.
    """
    turn = session.state.current_turn
    # A parent that is resumed after a crash is queued for a moment, while its subagents still wait.
    if turn is None or turn.state not in (TurnState.RUNNING, TurnState.QUEUED) or turn.stop:
        return None
    waiting = [
        (subagent, own)
        for subagent in session.subagents
        if (own := subagent.state.current_turn) and queue.waits_for_person(subagent.state, own)
    ]

    def precedence(own: Turn) -> tuple[bool, float]:
        is_named = own.pending and own.pending.approval and own.pending.approval.id == approval
        return not is_named, own.changed_at

    return min(waiting, key=lambda pair: precedence(pair[1]))[0] if waiting else None


def waits_for_person(session: LiveSession, turn: Turn) -> bool:
    return queue.waits_for_person(session.state, turn) or (turn.is_open and asking(session) is not None)
