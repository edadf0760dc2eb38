"""Each tool as a model is told of it."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

import msgspec

from protocol.records import McpTool
from protocol.tools import TOOLS

_UNSAID = ("title", "minLength")


@functools.cache
def describe(name: str) -> dict[str, Any]:
    schema = msgspec.json.schema(TOOLS[name])
    parameters = _inline(schema, schema.pop("$defs"))
    del parameters["description"]
    return {"name": name, "description": inspect.getdoc(TOOLS[name]), "parameters": parameters}


def described(names: Iterable[str], served: Iterable[McpTool]) -> list[dict[str, Any]]:
    theirs = (
        {"name": each.name, "description": each.description, "parameters": each.parameters} for each in served
    )
    return [*map(describe, names), *theirs]


def _inline(node: Any, definitions: dict[str, Any]) -> Any:
    """Without references, which many servers cannot follow, and without what only costs tokens."""
    if isinstance(node, list):
        return [_inline(each, definitions) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inline(definitions[node["$ref"].rpartition("/")[2]], definitions)
    kept = {key: _inline(value, definitions) for key, value in node.items() if key not in _UNSAID}
    if kept.get("type") == "string":
        kept.pop("pattern", None)  # A server that turns it into a grammar would take it for the whole text.
    if isinstance(kept.get("enum"), list):
        kept["type"] = "string"
    return kept
