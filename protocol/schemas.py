"""The name, description and JSON Schema with which each tool is offered to a model."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

import msgspec

from protocol.added_tools import AddedTool
from protocol.tools import TOOLS

_OMITTED_KEYS = ("title", "minLength")


@functools.cache
def describe(name: str) -> dict[str, Any]:
    schema = msgspec.json.schema(TOOLS[name])
    parameters = _inline(schema, schema.pop("$defs"))
    del parameters["description"]
    return {"name": name, "description": inspect.getdoc(TOOLS[name]), "parameters": parameters}


def described(names: Iterable[str], added: Iterable[AddedTool]) -> list[dict[str, Any]]:
    added_tools = (
        {"name": tool.name, "description": tool.description, "parameters": tool.parameters} for tool in added
    )
    return [*map(describe, names), *added_tools]


def _inline(node: Any, definitions: dict[str, Any]) -> Any:
    """Inlines references, which many servers cannot follow, and drops keys that only cost tokens."""
    if isinstance(node, list):
        return [_inline(child, definitions) for child in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inline(definitions[node["$ref"].rpartition("/")[2]], definitions)
    kept = {key: _inline(value, definitions) for key, value in node.items() if key not in _OMITTED_KEYS}
    if kept.get("type") == "string":
        kept.pop("pattern", None)  # A server that turns it into a grammar would take it for the whole text.
    if "type" in kept and kept.get("default", True) in ("", [], (), False):  # An empty default says nothing.
        del kept["default"]
    if isinstance(kept.get("enum"), list):
        kept["type"] = "string"
    return kept
