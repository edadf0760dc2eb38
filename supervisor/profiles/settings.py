"""Merging one config into another. A server, a provider or a model is taken whole or not at all."""

import json
from collections.abc import Iterator
from typing import Any

from supervisor.base.redaction import MARKER
from supervisor.profiles.scrubbing import HOME, PATH

_OF_ONE_SERVER = ("backend", "baseUrl", "modelOverride", "smallModel")
_ADDING_UP = ("rules", "hooks", "permissions")


def what_is_new(
    given: dict[str, Any], own: dict[str, Any], scrubbed: dict[str, Any], home: str
) -> dict[str, Any]:
    """`scrubbed` is `own` as it would be exported. What differs only by what was left out is not new."""

    def new(theirs: dict[str, Any], *ours: Any) -> dict[str, Any]:
        return {
            key: each for key, each in theirs.items() if all(each != (known or {}).get(key) for known in ours)
        }

    found = {
        key: new(each, own.get(key), scrubbed.get(key)) if isinstance(each, dict) else each
        for key, each in new(given, own, scrubbed).items()
    }
    if not found.keys().isdisjoint(_OF_ONE_SERVER):
        found |= {key: given[key] for key in _OF_ONE_SERVER if key in given}
    text = json.dumps({key: each for key, each in found.items() if each != {}})
    filled: dict[str, Any] = json.loads(text.replace(HOME, json.dumps(home)[1:-1]))
    for name, server in filled.get("mcpServers", {}).items():
        _keep_its_secrets(server, own.get("mcpServers", {}).get(name, {}))
    return filled


def _keep_its_secrets(server: dict[str, Any], own: dict[str, Any]) -> None:
    """Unless they would go to another program or address."""
    if all(server.get(key) == own.get(key) for key in ("command", "args", "url")):
        for block in ("env", "headers"):
            blank = (name for name, value in server.get(block, {}).items() if value == MARKER)
            server.get(block, {}).update(
                {name: own[block][name] for name in blank if name in own.get(block, {})}
            )


def blanks(value: Any, where: str = "") -> Iterator[str]:
    """The keys under which something was left out."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from blanks(each, f"{where}.{key}".lstrip("."))
    elif MARKER in str(value) or PATH in str(value):
        yield where


def merged(own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    spelling = {key.lower(): key for key in (*_OF_ONE_SERVER, *given)}
    result = {spelling.get(key.lower(), key): each for key, each in own.items()}
    if given.get("backend", result.get("backend")) != result.get("backend"):
        result = {key: each for key, each in result.items() if key not in _OF_ONE_SERVER}
    for key, theirs in given.items():
        ours = result.get(key)
        join = _added if key in _ADDING_UP else lambda _, later: later
        if isinstance(ours, dict) and isinstance(theirs, dict):
            result[key] = ours | {name: join(ours.get(name), each) for name, each in theirs.items()}
        else:
            result[key] = join(ours, theirs)
    return result


def _added(ours: Any, theirs: Any) -> Any:
    are_lists = isinstance(ours, list) and isinstance(theirs, list)
    return [*ours, *(each for each in theirs if each not in ours)] if are_lists else theirs
