"""Reading a server's JSON. Every server has a dialect, so a field of the wrong type counts as absent."""

from typing import Any

import msgspec

Json = dict[str, Any]
_LARGEST_NUMBER = 2**40


def at(value: object, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text(value: object, *path: str) -> str:
    found = at(value, *path)
    return found if isinstance(found, str) else ""


def amount(value: object, *path: str) -> float | None:
    """Some servers send a number as a string."""
    try:
        found = msgspec.convert(at(value, *path), float, strict=False)
    except msgspec.ValidationError:
        return None
    return found if 0 <= found < _LARGEST_NUMBER else None


def count(value: object, *path: str) -> int:
    return int(amount(value, *path) or 0)


def mapping(value: object, *path: str) -> Json:
    found = at(value, *path)
    return found if isinstance(found, dict) else {}


def sequence(value: object, *path: str) -> list[Any]:
    found = at(value, *path)
    return found if isinstance(found, list) else []


def objects(value: object, *path: str) -> list[Json]:
    return [item for item in sequence(value, *path) if isinstance(item, dict)]


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def merged(base: Json, extra: Json) -> Json:
    """Objects are merged key by key, and a null removes a key."""
    result = dict(base)
    for key, value in extra.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict):
            result[key] = merged(mapping(result, key), value)
        else:
            result[key] = value
    return result
