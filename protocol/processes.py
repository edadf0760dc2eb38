"""A background process: a command that outlives its turn, and belongs to the session."""

from typing import Literal

import msgspec

Ending = Literal["exited", "stopped", "killed"]
"""It ended by itself, was asked to, or was ended by a limit or the loss of its sandbox."""
ProcessState = Literal["running", "exited", "stopped", "killed", "interrupted"]
"""An `interrupted` process ended with the service, which could not record that."""


class Process(msgspec.Struct, frozen=True):
    id: str
    turn: str
    operation: str
    """The `shell` call that started it."""
    ending: Ending | None = None
    exit_code: int | None = None
    reason: str | None = None


class PortChoices(msgspec.Struct, frozen=True):
    """Only the user makes these."""

    granted: tuple[int, ...] = ()
    """The ports of the host that the session's commands can reach."""
    numbers: tuple[tuple[int, int], ...] = ()
    """Pairs of a port of the session, and the port of the host at which it is opened."""
