"""Calls of the tools that a user adds. Each describes itself to the model, so these are in no table."""

import json
from typing import Any

from protocol.states import Effect
from protocol.tools.tool import Data, Tool

MCP_PREFIX = "mcp__"
"""The name of every MCP server's tool begins with this."""
OWN_PREFIX = "my__"
"""The name of every tool in a `tools` folder begins with this, so that none can pass for one of ours."""
ADDED_PREFIXES = (MCP_PREFIX, OWN_PREFIX)


class AddedCall(Tool, frozen=True):
    effect = Effect.COMMAND

    tool: str
    arguments: dict[str, Any]

    @classmethod
    def subject(cls, arguments: Data, preview: str) -> str:
        return json.dumps(arguments, indent=2, ensure_ascii=False)


class McpCall(AddedCall, frozen=True):
    name = "mcp"


class OwnCall(AddedCall, frozen=True):
    name = "own"
