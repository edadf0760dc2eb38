"""JSON Schemas for a model's reply, in the strict form that every API accepts."""

from typing import Any

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}
NUMBER: Schema = {"type": "number"}
WHOLE_NUMBER: Schema = {"type": "integer"}
ASK_AGAIN = "Your last reply could not be read. Reply with the JSON alone."


def object_of(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def list_of(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def one_of(*names: str) -> Schema:
    return TEXT | {"enum": list(names)}
