"""The states of each thing, and the only moves between them. A state with no row has ended."""

from collections.abc import Mapping
from enum import StrEnum, auto
from typing import TypeVar


class SessionState(StrEnum):
    IDLE = auto()
    ACTIVE = auto()
    NEEDS_ATTENTION = auto()
    COMPLETED_UNCOMMITTED = auto()
    CONFLICT = auto()
    READ_ONLY = auto()
    ABANDONED = auto()


class TurnState(StrEnum):
    QUEUED = auto()
    RUNNING = auto()
    AWAITING_APPROVAL = auto()
    AWAITING_ANSWER = auto()
    NEEDS_ATTENTION = auto()
    COMMITTING = auto()
    COMPLETED = auto()
    COMPLETED_UNCOMMITTED = auto()
    INTERRUPTED = auto()
    FAILED = auto()


class AttemptState(StrEnum):
    PREPARED = auto()
    IN_FLIGHT = auto()
    COMPLETE = auto()
    INTERRUPTED = auto()
    FAILED = auto()


class OperationState(StrEnum):
    PROPOSED = auto()
    AWAITING_APPROVAL = auto()
    READY = auto()
    INTENT_COMMITTED = auto()
    UNCERTAIN = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    DENIED = auto()
    CANCELLED = auto()
    UNKNOWN = auto()


class Effect(StrEnum):
    """What an operation may do to the world, which decides how it is recovered. The values are stored."""

    READ = auto()
    """Changes nothing, so it is safe to repeat."""
    DELEGATE = auto()
    """Runs a subagent, whose work is all in the journal as attempts and operations of its own."""
    WRITE = auto()
    """Changes files that it names, so a hash can prove whether it happened."""
    FETCH = auto()
    """Reaches a server, and changes no file."""
    COMMAND = auto()
    """May do anything that the sandbox allows, and leaves no proof."""

    @property
    def is_harmless(self) -> bool:
        return self in (Effect.READ, Effect.DELEGATE)


class ApprovalState(StrEnum):
    PENDING = auto()
    ALLOWED = auto()
    DENIED = auto()
    VOID = auto()


State = TypeVar("State", bound=StrEnum)


def _table(kind: type[State], **rows: str) -> Mapping[State, frozenset[State]]:
    return {kind(start): frozenset(map(kind, ends.split())) for start, ends in rows.items()}


TURN_MOVES = _table(
    TurnState,
    queued="running needs_attention interrupted failed",
    running="queued awaiting_approval awaiting_answer needs_attention committing "
    "completed completed_uncommitted interrupted failed",
    awaiting_approval="queued interrupted",
    awaiting_answer="queued interrupted",
    needs_attention="queued interrupted",
    committing="needs_attention completed completed_uncommitted interrupted",
    # An ending, except that its commit can be tried again.
    completed_uncommitted="completed completed_uncommitted",
)
ATTEMPT_MOVES = _table(
    AttemptState,
    prepared="in_flight complete interrupted failed",
    in_flight="in_flight complete interrupted failed",
)
# Nothing leads back to intent_committed: running something again is a new operation.
OPERATION_MOVES = _table(
    OperationState,
    proposed="awaiting_approval intent_committed failed denied cancelled",
    awaiting_approval="ready denied cancelled",
    ready="awaiting_approval intent_committed failed denied cancelled",
    intent_committed="succeeded failed cancelled uncertain",
    uncertain="unknown",
)
APPROVAL_MOVES = _table(ApprovalState, pending="allowed denied void")

OPEN_TURN_STATES = frozenset(TURN_MOVES) - {TurnState.COMPLETED_UNCOMMITTED}
HOLDING_A_SLOT = frozenset({TurnState.RUNNING, TurnState.COMMITTING})
WAITING_FOR_A_PERSON = frozenset(
    {TurnState.AWAITING_APPROVAL, TurnState.AWAITING_ANSWER, TurnState.NEEDS_ATTENTION}
)


class IllegalTransition(Exception):
    """The records describe a history that a correct writer cannot produce."""


def move(moves: Mapping[State, frozenset[State]], name: str, start: State, end: State) -> State:
    if end not in moves.get(start, ()):
        raise IllegalTransition(f"{name} is {start} and cannot become {end}")
    return end


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise IllegalTransition(otherwise)
