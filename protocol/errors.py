"""Expected outcomes carry a stable code. Defects raise anything else."""

from enum import StrEnum, auto
from typing import Literal

Remedy = Literal["resolve", "apply", "init"]
"""A way on that a client can offer, where the code alone does not tell."""


class Code(StrEnum):
    ALREADY_RUNNING = auto()
    BAD_CONFIG = auto()
    BAD_REQUEST = auto()
    CONFLICT = auto()
    CONFLICT_MARKERS = auto()
    GIT_FAILED = auto()
    INTERNAL_ERROR = auto()
    KEY_CONFLICT = auto()
    NEEDS_ATTENTION = auto()
    NO_SUCH_SESSION = auto()
    NO_TARGET = auto()
    NOT_A_REPOSITORY = auto()
    NOT_IN_CONTROL = auto()
    NOTHING_PENDING = auto()
    NOTHING_TO_UNDO = auto()
    PORT_IN_USE = auto()
    PROVIDER_FAILED = auto()
    READ_ONLY = auto()
    SERVICE_STOPPED = auto()
    SERVICE_UNAVAILABLE = auto()
    SESSION_BUSY = auto()
    STORAGE_FAILED = auto()
    TOO_LARGE = auto()
    UNKNOWN_COMMAND = auto()
    WOULD_LOSE_WORK = auto()


class Failure(Exception):
    """An expected outcome. The message says why it happened, and what to do next."""

    def __init__(self, code: str, message: str, remedy: Remedy | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.remedy = remedy


class Refusal(Failure):
    """A request that was not carried out. A client gets every failure of the service as one of these."""
