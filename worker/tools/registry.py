"""How a file in this folder says which tool it runs."""

import dataclasses
import ssl
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from protocol.jobs import Act
from protocol.tools.tool import Tool
from worker.repomap.index import Index

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclasses.dataclass
class ToolContext:
    """What a tool gets besides its arguments."""

    order: Act
    worktree: Path
    subfolder: str
    """Relative paths in calls and results start there."""
    index: Index
    certificates: ssl.SSLContext
    read_hash: str | None = None

    @property
    def path(self) -> Path:
        """The resolved path that the supervisor allowed."""
        return Path(self.order.path or "")


RUNNERS: dict[type[Tool], Callable[[Any, ToolContext], Any]] = {}


def runs(tool: type[Tool]) -> Callable[[Function], Function]:
    """A plain function runs in a thread, and returns its result. An async one returns an `Outcome`."""

    def register(function: Function) -> Function:
        RUNNERS[tool] = function
        return function

    return register
