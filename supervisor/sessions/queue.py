"""Which turns hold a slot and which are next. It derives from the journals, so a restart keeps the order."""

from collections.abc import Collection

from protocol.session import Session, Turn
from protocol.states import HOLDING_A_SLOT, WAITING_FOR_A_PERSON, TurnState
from supervisor.sessions import titles


class Queue:
    """The turns that run or want to: those with a slot, those that a person has answered, the rest by age."""

    def __init__(self, sessions: Collection[Session], starting: Collection[str] = ()) -> None:
        """`starting` has the turns that have been given a slot, and are recording that."""
        ready = [
            (session, turn)
            for session in sessions
            if (turn := session.current_turn)
            and turn.state not in WAITING_FOR_A_PERSON
            and not _is_installing(session)
        ]

        def place(entry: tuple[Session, Turn]) -> tuple[bool, bool, float, str]:
            turn = entry[1]
            has_a_slot = turn.state in HOLDING_A_SLOT or turn.id in starting
            return not has_a_slot, turn.started is None, turn.accepted_at, turn.id

        # A turn leaves its slot while it has subagents. Otherwise they could wait for each other.
        parents = {
            session.origin.parent for session in sessions if session.origin.task and session.open_turn_ids
        }
        own_work = (
            entry for entry in ready if not (entry[0].id in parents and entry[1].state in HOLDING_A_SLOT)
        )
        self._line = sorted(own_work, key=place)

    def may_start(self, turn: Turn, slots: int) -> bool:
        is_due = any(turn.id == own.id for _, own in self._line[:slots])
        return turn.state is TurnState.QUEUED and not turn.stop and is_due

    def ahead_of(self, session: Session, turn: Turn, slots: int) -> list[tuple[Session, Turn]]:
        """Returns the turns that a queued one waits for."""
        if turn.state is not TurnState.QUEUED or turn.held:
            return []
        if session.current_turn and session.current_turn is not turn:
            return [(session, session.current_turn)]
        is_in_line = any(turn.id == own.id for _, own in self._line[slots:])
        return self._line[:slots] if is_in_line else []


def _is_installing(session: Session) -> bool:
    return session.open_operation is not None and session.open_operation.kind == "install"


def waits_for_person(session: Session, turn: Turn) -> bool:
    if turn.state is TurnState.QUEUED:
        ahead = session.current_turn
        return turn.held or (ahead is not None and ahead is not turn and waits_for_person(session, ahead))
    return turn.awaits_commit or (turn.state in WAITING_FOR_A_PERSON and not turn.stop)


def why_queued(session: Session, turn: Turn, ahead: list[tuple[Session, Turn]]) -> str:
    if turn.held:
        return "Held, because the turn before it did not complete. Release it or withdraw it."
    if _is_installing(session):
        return "Waiting for the project's dependencies to be installed."
    if not ahead:
        return "Next to run."
    if ahead[0][0].id == session.id:
        before = ahead[0][1]
        state = before.state.replace("_", " ")
        return f"Waiting for the turn before it, {titles.quoted(before.prompt)} ({state})."
    running = titles.name_some_sessions(other for other, _ in ahead)
    return f"Waiting for another session's turn to end (maxTurns is {len(ahead)}): {running}."
