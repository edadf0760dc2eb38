"""A subagent that waits for a person does so through its parent, which the user watches."""

from protocol.session import Turn
from protocol.states import TurnState
from supervisor.sessions import queue
from supervisor.sessions.live import LiveSession


def asking(session: LiveSession) -> LiveSession | None:
    """Returns the first subagent that waits for a person. The parent's own wait comes before theirs."""
    turn = session.state.current_turn
    if turn is None or turn.state is not TurnState.RUNNING or turn.stop:
        return None
    for subagent in session.subagents:
        own = subagent.state.current_turn
        if own and queue.waits_for_person(subagent.state, own):
            return subagent
    return None


def waits_for_person(session: LiveSession, turn: Turn) -> bool:
    return queue.waits_for_person(session.state, turn) or (turn.is_open and asking(session) is not None)
