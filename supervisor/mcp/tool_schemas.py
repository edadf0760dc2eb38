"""Repairing an MCP tool's schema. A provider refuses the whole request over one that it cannot read."""

from collections.abc import Sequence
from typing import Any

import msgspec

from protocol.added_tools import AddedTool

Schema = dict[str, Any]

_DEEPEST = 12
_MOST_NODES = 2000
_TRIED_SINGLY = 8
_OFTEN_REFUSED = (b'"pattern":', b'"maxLength":', b'"maxItems":', b'"format":', b'"not":', b'Of":')
_COMBINERS = ("anyOf", "oneOf", "allOf")
_DROPPED = ("$schema", "$id", "$defs", "definitions", "$comment", "prefixItems", "additionalItems")
_NOT_AT_THE_ROOT = (*_COMBINERS, "enum", "const", "not", "if", "then", "else")


def repaired(schema: Schema) -> Schema:
    """Returns a schema that providers accept. It may be looser, but the MCP server still checks each call."""
    root = _Repair(schema).node(schema, ())
    properties = dict(root.get("properties", {}))
    required = list(root.get("required", ()))
    for combiner in _COMBINERS:
        branches = root.get(combiner, [])
        for branch in branches:
            for name, value in branch.get("properties", {}).items():
                properties[name] = _either(properties.get(name, value), value)
        demands = all if combiner != "allOf" else any
        required += [
            name
            for name in properties
            if branches and demands(name in branch.get("required", ()) for branch in branches)
        ]
    kept = {key: value for key, value in root.items() if key not in (*_NOT_AT_THE_ROOT, "required")}
    required = [name for name in dict.fromkeys(required) if name in properties]
    return kept | {"type": "object", "properties": properties} | ({"required": required} if required else {})


def suspects(tools: Sequence[AddedTool]) -> list[tuple[str, ...]]:
    """Lists the sets of tools to leave out in turn, when a provider does not say whose schema it refused."""
    likeliest = sorted(tools, key=_complexity, reverse=True)
    by_server: dict[str, tuple[str, ...]] = {}
    for tool in likeliest:
        by_server[tool.server] = (*by_server.get(tool.server, ()), tool.name)
    singly = [(tool.name,) for tool in likeliest[:_TRIED_SINGLY]]
    servers = list(by_server.values())[:_TRIED_SINGLY]
    everything = tuple(tool.name for tool in likeliest)
    return [group for group in dict.fromkeys([*singly, *servers, everything]) if group]


def _complexity(tool: AddedTool) -> tuple[int, int]:
    text = msgspec.json.encode(tool.parameters)
    return sum(keyword in text for keyword in _OFTEN_REFUSED), len(text)


def _either(first: Schema, second: Schema) -> Schema:
    known = first["anyOf"] if first.keys() == {"anyOf"} else [first]
    return first if second == first or second in known else {"anyOf": [*known, second]}


class _Repair:
    def __init__(self, document: Schema) -> None:
        self._document = document
        self._nodes = 0

    def node(self, node: object, path: tuple[str, ...]) -> Schema:
        """`path` has an entry for each level above, with the reference that led there, if any."""
        self._nodes += 1
        if not isinstance(node, dict) or len(path) > _DEEPEST or self._nodes > _MOST_NODES:
            return {}
        if "$ref" in node:
            reference = str(node["$ref"])
            target = {} if reference in path else self._target(reference)
            beside = {key: value for key, value in node.items() if key != "$ref"}
            return self.node(target | beside, (*path, reference))

        below = (*path, "")
        schema = {key: value for key, value in node.items() if key not in _DROPPED}
        for combiner in _COMBINERS:
            if isinstance(branches := schema.pop(combiner, None), list) and branches:
                schema[combiner] = [self.node(branch, below) for branch in branches]
        if isinstance(properties := schema.pop("properties", None), dict):
            schema["properties"] = {name: self.node(value, below) for name, value in properties.items()}
        if isinstance(schema.get("additionalProperties"), dict):
            schema["additionalProperties"] = self.node(schema["additionalProperties"], below)
        if isinstance(required := schema.pop("required", None), list):
            schema["required"] = [name for name in required if isinstance(name, str)]
        # llama.cpp refuses a pattern that does not cover the whole text.
        pattern = str(schema.get("pattern"))
        if not (pattern.startswith("^") and pattern.endswith("$")):
            schema.pop("pattern", None)
        kinds = schema.get("type")
        if "items" in schema or kinds == "array" or (isinstance(kinds, list) and "array" in kinds):
            schema["items"] = self.node(schema.get("items"), below)
        return schema

    def _target(self, reference: str) -> Schema:
        found: object = self._document if reference.startswith("#/") else None
        for key in reference.split("/")[1:]:
            found = found.get(key.replace("~1", "/").replace("~0", "~")) if isinstance(found, dict) else None
        return found if isinstance(found, dict) else {}
