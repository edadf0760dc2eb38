"""Who holds the run slot and who is next. It is derived from the journals, so a restart keeps the order."""

from collections.abc import Iterable

from protocol.session import Session, Turn
from protocol.states import HOLDING_THE_SLOT, WAITING_FOR_A_PERSON, TurnState


def line(sessions: Iterable[Session]) -> list[Turn]:
    """Returns the queue: the slot's holder, turns that a person has answered, then the rest by age."""
    turns = [
        session.current_turn for session in sessions if session.current_turn and not _is_installing(session)
    ]
    return sorted(
        (turn for turn in turns if turn.state not in WAITING_FOR_A_PERSON),
        key=lambda turn: (
            turn.state not in HOLDING_THE_SLOT,
            turn.started is None,
            turn.accepted_at,
            turn.id,
        ),
    )


def _is_installing(session: Session) -> bool:
    return session.open_operation is not None and session.open_operation.kind == "install"


def may_start(sessions: Iterable[Session], turn: Turn) -> bool:
    waiting = line(sessions)
    return turn.state is TurnState.QUEUED and not turn.stop and bool(waiting) and waiting[0].id == turn.id


def waits_for_person(session: Session, turn: Turn) -> bool:
    if turn.state is TurnState.QUEUED:
        ahead = session.current_turn
        return turn.held or (ahead is not None and ahead is not turn and waits_for_person(session, ahead))
    return turn.awaits_commit or (turn.state in WAITING_FOR_A_PERSON and not turn.stop)


def behind(sessions: Iterable[Session], session: Session, turn: Turn) -> Turn | None:
    if turn.state is not TurnState.QUEUED or turn.held:
        return None
    first = session.current_turn if session.current_turn is not turn else next(iter(line(sessions)), None)
    return first if first and first.id != turn.id else None


def why_queued(session: Session, turn: Turn, ahead: Turn | None) -> str:
    if turn.held:
        return "Held, because the turn before it did not complete. Release it or withdraw it."
    if _is_installing(session):
        return "Waiting for the project's dependencies to be installed."
    if ahead is None:
        return "Next to run."
    whose = "this" if ahead.id in session.turns else "another"
    return f"Waiting for turn {ahead.id} of {whose} session ({ahead.state.replace('_', ' ')})."
