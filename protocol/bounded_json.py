"""Reading the JSON of a model or a hook. What comes out is shallow enough for any code to walk."""

from typing import Any, TypeVar

import msgspec

NESTING_LIMIT = 100

T = TypeVar("T")


class TooDeep(msgspec.DecodeError):
    pass


def decode_shallow(text: str | bytes, kind: type[T]) -> T:
    """Raises only `msgspec.DecodeError`."""
    data = text.encode() if isinstance(text, str) else text
    try:
        has_few_brackets = data.count(b"[") + data.count(b"{") <= NESTING_LIMIT
        if has_few_brackets or depth_of(msgspec.json.decode(data)) <= NESTING_LIMIT:
            return msgspec.json.decode(data, type=kind)
    except UnicodeDecodeError:
        raise msgspec.DecodeError("JSON is not UTF-8") from None
    except RecursionError:
        pass
    raise TooDeep(f"JSON is nested more than {NESTING_LIMIT} deep")


def depth_of(value: Any) -> int:
    depth = 0
    level = [value]
    while containers := [node for node in level if isinstance(node, dict | list)]:
        depth += 1
        level = []
        for container in containers:
            level += container.values() if isinstance(container, dict) else container
    return depth


def json_in(reply: str) -> dict[str, Any]:
    """Extracts the JSON object from a reply, ignoring any prose around it. Empty if there is none."""
    try:
        return decode_shallow(reply[reply.find("{") : reply.rfind("}") + 1], dict[str, Any])
    except msgspec.DecodeError:
        return {}
