"""Merging one config into another. A server, a provider or a model is taken whole or not at all."""

import json
from collections.abc import Iterator
from typing import Any

from supervisor.base.redaction import MARKER
from supervisor.profiles.scrubbing import HOME, PATH

_SERVER_KEYS = ("backend", "baseUrl", "modelOverride", "smallModel")
_ADDITIVE_KEYS = ("rules", "hooks", "permissions")


def what_is_new(
    given: dict[str, Any], own: dict[str, Any], scrubbed: dict[str, Any], home: str
) -> dict[str, Any]:
    """Returns the settings in `given` that differ from `own`.

    `scrubbed` is `own` as it would be exported. What differs only by what an export leaves out is not new.
    """

    def new(block: dict[str, Any], *baselines: Any) -> dict[str, Any]:
        return {
            key: value
            for key, value in block.items()
            if all(value != (known or {}).get(key) for known in baselines)
        }

    found = {
        key: new(value, own.get(key), scrubbed.get(key)) if isinstance(value, dict) else value
        for key, value in new(given, own, scrubbed).items()
    }
    if not found.keys().isdisjoint(_SERVER_KEYS):
        found |= {key: given[key] for key in _SERVER_KEYS if key in given}
    text = json.dumps({key: value for key, value in found.items() if value != {}})
    filled: dict[str, Any] = json.loads(text.replace(HOME, json.dumps(home)[1:-1]))
    for name, server in filled.get("mcpServers", {}).items():
        _keep_secrets(server, own.get("mcpServers", {}).get(name, {}))
    return filled


def _keep_secrets(server: dict[str, Any], own: dict[str, Any]) -> None:
    """Refills a server's blanked secrets from `own`, unless they would go to another program or address."""
    if all(server.get(key) == own.get(key) for key in ("command", "args", "url")):
        for block in ("env", "headers"):
            blank = (name for name, value in server.get(block, {}).items() if value == MARKER)
            server.get(block, {}).update(
                {name: own[block][name] for name in blank if name in own.get(block, {})}
            )


def blanks(value: Any, where: str = "") -> Iterator[str]:
    """Yields the keys under which an export left something out."""
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from blanks(inner, f"{where}.{key}".lstrip("."))
    elif MARKER in str(value) or PATH in str(value):
        yield where


def merged(own: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    spelling = {key.lower(): key for key in (*_SERVER_KEYS, *given)}
    result = {spelling.get(key.lower(), key): value for key, value in own.items()}
    if given.get("backend", result.get("backend")) != result.get("backend"):
        result = {key: value for key, value in result.items() if key not in _SERVER_KEYS}
    for key, incoming in given.items():
        present = result.get(key)
        join = _added if key in _ADDITIVE_KEYS else lambda _, later: later
        if isinstance(present, dict) and isinstance(incoming, dict):
            result[key] = present | {name: join(present.get(name), value) for name, value in incoming.items()}
        else:
            result[key] = join(present, incoming)
    return result


def _added(present: Any, incoming: Any) -> Any:
    are_lists = isinstance(present, list) and isinstance(incoming, list)
    return [*present, *(item for item in incoming if item not in present)] if are_lists else incoming
