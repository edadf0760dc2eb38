"""What MCP servers offer, in the form in which a model and the user are offered it."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping
from typing import Any

from protocol.added_tools import AddedTool, ServerPrompt
from protocol.records import McpToolsListed
from protocol.tools.added import MCP_PREFIX
from supervisor.base.wording import one_line
from supervisor.mcp import tool_schemas

Json = dict[str, Any]

NAME_CHARACTERS = 64
DESCRIPTION_CHARACTERS = 4000
INSTRUCTION_CHARACTERS = 4000
_RESOURCE_TOOLS: list[Json] = [
    {
        "name": "list_resources",
        "method": "resources/list",
        "description": "List this server's resources, and its templates for URIs.",
    },
    {
        "name": "read_resource",
        "method": "resources/read",
        "description": "Read one of this server's resources.",
        "inputSchema": {"properties": {"uri": {"type": "string"}}, "required": ["uri"]},
    },
]


@dataclasses.dataclass
class Listing:
    """What a server says that it has."""

    tools: list[Json] = dataclasses.field(default_factory=list)
    prompts: list[Json] = dataclasses.field(default_factory=list)
    has_resources: bool = False
    instructions: str = ""


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def as_a_record(listings: Mapping[str, Listing]) -> McpToolsListed:
    """All is sorted, for the providers' caches."""
    tools = {}
    instructions = {}
    prompts = []
    for server, listing in sorted(listings.items()):
        for tool in (*(_RESOURCE_TOOLS if listing.has_resources else ()), *listing.tools):
            if tool["name"]:
                added = _tool(server, tool)
                tools[added.name] = added
        if text := listing.instructions.strip():
            instructions[server] = text[:INSTRUCTION_CHARACTERS]
        prompts += [_prompt(server, prompt) for prompt in listing.prompts]
    return McpToolsListed(tuple(tools[name] for name in sorted(tools)), instructions, tuple(prompts))


def _tool(server: str, tool: Json) -> AddedTool:
    """No name depends on which other tools there are."""
    name = f"{MCP_PREFIX}{server}__{tool['name']}"
    if name != _plain(name) or len(name) > NAME_CHARACTERS or "__" in server:
        digest = hashlib.sha256(repr((server, tool["name"])).encode()).hexdigest()[:6]
        name = f"{_plain(name)[: NAME_CHARACTERS - 7]}_{digest}"
    return AddedTool(
        name,
        server,
        tool["name"],
        tool.get("description", "")[:DESCRIPTION_CHARACTERS],
        tool_schemas.repaired(tool.get("inputSchema", {})),
        method=tool["method"] if tool in _RESOURCE_TOOLS else "tools/call",
    )


def _prompt(server: str, prompt: Json) -> ServerPrompt:
    arguments = prompt.get("arguments", ())
    return ServerPrompt(
        server,
        prompt["name"],
        one_line(prompt.get("description") or prompt.get("title", ""), 100),
        tuple(argument["name"] for argument in arguments),
        tuple(argument["name"] for argument in arguments if argument.get("required")),
    )
