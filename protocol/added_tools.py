"""What a journal holds about the tools that a user has added: their own, and those of MCP servers.

This is a stored format, under the same rules as `records`.
"""

from typing import Any, Literal

import msgspec

from protocol.states import Effect

Access = Literal["read", "write", "network"]
Method = Literal["tools/call", "resources/list", "resources/read"]


class AddedTool(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    """The name by which the model calls the tool."""
    server: str
    """Empty for a tool of the user's own."""
    own_name: str
    description: str
    parameters: dict[str, Any]
    access: tuple[Access, ...] = ("write", "network")
    """What its sandbox allows. Every tool may read."""
    method: Method = "tools/call"
    """A server's resources are offered as two more of its tools."""

    @property
    def effect(self) -> Effect:
        if "write" in self.access:
            return Effect.COMMAND
        return Effect.FETCH if "network" in self.access else Effect.READ


class ServerPrompt(msgspec.Struct, frozen=True):
    server: str
    own_name: str
    description: str
    arguments: tuple[str, ...]
    required: tuple[str, ...]
