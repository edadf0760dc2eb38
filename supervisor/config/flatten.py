"""The settings as a flat list of keys."""

import functools
from collections.abc import Container, Iterator
from typing import Any

import msgspec


@functools.cache
def settable(kind: type[msgspec.Struct]) -> list[msgspec.structs.FieldInfo]:
    derived = ("routing", "model_was_picked", "denied_backends", "found_formatters")
    return [field for field in msgspec.structs.fields(kind) if field.name not in derived]


def flatten(
    block: msgspec.Struct, prefix: str = "", among: Container[str] | None = None
) -> Iterator[tuple[str, Any, Any]]:
    """Yields each dotted key with its type and its value. `among` chooses some of the outermost keys."""
    for field in settable(type(block)):
        if among is not None and field.encode_name not in among:
            continue
        key = prefix + field.encode_name
        value = getattr(block, field.name)
        if isinstance(field.default, msgspec.Struct):
            yield from flatten(value, f"{key}.")
        else:
            yield key, field.type, value
