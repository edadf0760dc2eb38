"""Between an MCP server's tools and a model's: names that providers accept, and bounded results."""

import base64
import contextlib
import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from protocol.images import IMAGE_LIMIT, as_image
from protocol.records import McpTool
from protocol.tools.mcp import MCP_PREFIX
from protocol.tools.outcome import Outcome
from supervisor.mcp import tool_schemas

NAME_CHARACTERS = 64
DESCRIPTION_CHARACTERS = 4000
RESULT_CHARACTERS = 60_000
_LONGEST_WORD = 4000


def _plain(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def offered(listings: Mapping[str, Iterable[dict[str, Any]]]) -> tuple[McpTool, ...]:
    """Returns the tools sorted, for the providers' caches. No name depends on which other tools there are."""
    tools = {}
    for server, listed in listings.items():
        for tool in listed:
            if not tool["name"]:
                continue
            name = f"{MCP_PREFIX}{server}__{tool['name']}"
            if name != _plain(name) or len(name) > NAME_CHARACTERS or "__" in server:
                digest = hashlib.sha256(repr((server, tool["name"])).encode()).hexdigest()[:6]
                name = f"{_plain(name)[: NAME_CHARACTERS - 7]}_{digest}"
            parameters = tool_schemas.repaired(tool.get("inputSchema", {}))
            tools[name] = McpTool(
                name, server, tool["name"], tool.get("description", "")[:DESCRIPTION_CHARACTERS], parameters
            )
    return tuple(tools[name] for name in sorted(tools))


def result(answer: dict[str, Any]) -> Outcome:
    texts = []
    picture = None
    for part in answer.get("content", ()):
        resource = part.get("resource", part)
        if part["type"] == "image" and picture is None and len(part["data"]) < IMAGE_LIMIT * 4 / 3:
            with contextlib.suppress(ValueError):
                if picture := as_image(base64.b64decode(part["data"])):
                    continue
        texts.append(
            resource.get("text", resource.get("uri", f"[A part of type {part['type']} is left out.]"))
        )
    if not texts and "structuredContent" in answer:
        texts.append(msgspec.json.encode(answer["structuredContent"]).decode())
    text = "\n".join(texts)
    if len(text) > RESULT_CHARACTERS:
        # Cut at a space, so that no half of a secret slips past redaction, unless there is none near.
        end = max(text.rfind(blank, RESULT_CHARACTERS - _LONGEST_WORD, RESULT_CHARACTERS) for blank in " \n")
        kept = text[: end if end > 0 else RESULT_CHARACTERS]
        text = f"{kept}\n[The rest is left out. Ask for less at once.]"
    if answer.get("isError"):
        return Outcome.failure(text or "The tool failed.")
    image = {"type": "image", **msgspec.to_builtins(picture)} if picture else {}
    return Outcome(image | {"output": text})
