"""A call of an MCP server's tool. The server describes it to the model, so this is in no table."""

import json
from typing import Any

from protocol.states import Effect
from protocol.tools.tool import Data, Tool

MCP_PREFIX = "mcp__"
"""The name of every MCP server's tool begins with this."""


class McpCall(Tool, frozen=True):
    name = "mcp"
    effect = Effect.COMMAND

    tool: str
    arguments: dict[str, Any]

    @classmethod
    def subject(cls, arguments: Data, preview: str) -> str:
        return json.dumps(arguments, indent=2, ensure_ascii=False)
