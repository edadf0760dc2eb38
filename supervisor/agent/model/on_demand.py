"""Many MCP tools would fill the context. The model then gets a short list, and loads those that it needs."""

import collections
import re

import msgspec

from protocol.added_tools import AddedTool
from protocol.session import Session

MOST_TOOLS = 40
MOST_BYTES = 20_000
FOUND_AT_ONCE = 8
_LIST_CHARACTERS = 1200


def is_needed(session: Session) -> bool:
    tools = session.served.tools
    return len(tools) > MOST_TOOLS or len(msgspec.json.encode(tools)) > MOST_BYTES


def described_tools(session: Session) -> tuple[AddedTool, ...]:
    """The added tools whose schemas go into a request."""
    if not is_needed(session):
        return session.added_tools
    return tuple(tool for tool in session.added_tools if not tool.server or tool.name in session.loaded_tools)


def short_list(session: Session) -> str:
    """Names each server, and as many of its tools as its share of the room holds."""
    by_server = collections.defaultdict(list)
    for tool in session.served.tools:
        by_server[tool.server].append(tool.own_name)
    room = _LIST_CHARACTERS // len(by_server)
    lines = (f"- {server}, {len(names)} tools: {', '.join(names)}" for server, names in by_server.items())
    return "\n".join(line if len(line) <= room else f"{line[:room]}…" for line in lines)


def search(session: Session, query: str) -> list[AddedTool]:
    """A query of exact names finds only those. Otherwise a word counts most in a name."""
    names = set(re.split(r"[\s,]+", query.strip()))
    named = [tool for tool in session.served.tools if names & {tool.name, tool.own_name}]
    if len(named) >= len(names):
        return named[:MOST_TOOLS]
    words = {word.removesuffix("s") for word in re.findall(r"[^\W_]{2,}", query.lower())}

    def score(tool: AddedTool) -> int:
        return sum(3 * (word in tool.name.lower()) + (word in tool.description.lower()) for word in words)

    return sorted(filter(score, session.served.tools), key=score, reverse=True)[:FOUND_AT_ONCE]


def loaded_after(session: Session, found: list[AddedTool]) -> tuple[str, ...]:
    """Past the limit, those that were loaded longest ago make room."""
    new = [tool.name for tool in found]
    return (*(name for name in session.loaded_tools if name not in new), *new)[-MOST_TOOLS:]
