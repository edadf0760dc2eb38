"""Gemini's subset of JSON Schema."""

from worker.provider import fields
from worker.provider.fields import Json

_TYPES = ("string", "number", "integer", "boolean", "array", "object")
_KEPT = ("description", "minimum", "maximum", "minItems", "maxItems", "minLength", "maxLength")


class Inexpressible(Exception):
    """The subset has no way to say "any value", or "an object with any keys"."""


def gemini_subset(schema: Json) -> Json:
    subset = {key: schema[key] for key in _KEPT if key in schema}
    kinds = fields.sequence(schema, "type")
    branches = fields.objects(schema, "anyOf") or fields.objects(schema, "oneOf")
    branches = branches or [schema | {"type": kind} for kind in kinds]
    if branches:
        return subset | _alternatives(branches)

    choices = [schema["const"]] if "const" in schema else fields.sequence(schema, "enum")
    is_a_choice_of_words = bool(choices) and all(isinstance(choice, str) for choice in choices)
    kind = "string" if is_a_choice_of_words else schema.get("type")
    if kind not in _TYPES:
        raise Inexpressible
    subset["type"] = kind
    if is_a_choice_of_words:
        subset["enum"] = choices
    elif choices:
        subset["description"] = (
            f"{fields.text(schema, 'description')} One of {fields.as_json(choices)}.".strip()
        )
    if kind == "array":
        subset["items"] = gemini_subset(fields.mapping(schema, "items"))
    if kind == "object":
        subset |= _properties(schema)
    return subset


def _alternatives(branches: list[Json]) -> Json:
    others = [gemini_subset(branch) for branch in branches if branch.get("type") != "null"]
    if not others:
        raise Inexpressible
    nullable = {"nullable": True} if len(others) < len(branches) else {}
    return (others[0] if len(others) == 1 else {"anyOf": others}) | nullable


def _properties(schema: Json) -> Json:
    given = fields.mapping(schema, "properties")
    if not given:
        raise Inexpressible
    properties = {name: gemini_subset(fields.mapping(given, name)) for name in given}
    required = [name for name in properties if name in fields.sequence(schema, "required")]
    return {"properties": properties} | ({"required": required} if required else {})
