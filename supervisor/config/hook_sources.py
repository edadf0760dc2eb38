"""Where hooks come from, and which of them may run."""

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path

import msgspec

from protocol.home import Home
from supervisor.config.files import mistake, read_json, read_text, write_json
from supervisor.config.hooks import Hook, parse
from supervisor.config.resolve import Resolved

_INLINE = "SMALL_HARNESS_MANAGED_HOOKS_JSON"
_FILE = "SMALL_HARNESS_MANAGED_HOOKS_FILE"


class Standing(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool | None = None
    trusted_hash: str | None = None


class _Stored(msgspec.Struct):
    hooks: dict[str, Standing] = {}


def standings(home: Home) -> dict[str, Standing]:
    return read_json(home.state / "hooks.json").convert(_Stored).hooks


def all_standings(home: Home, resolved: Resolved) -> dict[str, Standing]:
    """With what the user has said of the very same hooks in SmallHarness."""
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.convert(resolved.smallharness.hook_standings(), dict[str, Standing]) | standings(home)
    return standings(home)


def save_standings(home: Home, changed: Mapping[str, Standing]) -> None:
    write_json(home.state / "hooks.json", msgspec.to_builtins(_Stored({**standings(home), **changed})))


def has_managed(environment: Mapping[str, str]) -> bool:
    return any(environment.get(name, "").strip() for name in (_INLINE, _FILE))


def managed(environment: Mapping[str, str]) -> tuple[list[Hook], list[str]]:
    """A document that cannot be read is a refusal: whoever set it relies on it."""
    texts = {_INLINE: environment.get(_INLINE, "")}
    if name := environment.get(_FILE, "").strip():
        if not (path := Path(environment.get("PWD", "/"), name)).is_file():
            raise mistake(_FILE, f"there is no file {path}")
        texts[str(path)] = read_text(path)
    label = None
    events = dict[str, list[object]]()
    for place, text in ((place, text) for place, text in texts.items() if text.strip()):
        try:
            document = json.loads(text)
            source = document.pop("source", None)
            label = label or source
            for event, groups in document.get("hooks", document).items():
                events.setdefault(event, []).extend(groups if isinstance(groups, list) else [groups])
        except (ValueError, AttributeError, TypeError, RecursionError) as error:
            raise mistake(place, f"this is not a JSON object of hooks ({error})") from None
    return parse(events, "managed", f"managed-launch:{label or 'launch'}")


def discover(home: Home, resolved: Resolved, environment: Mapping[str, str]) -> tuple[list[Hook], list[str]]:
    """All of them in the order in which they count, each with its status, and any warnings."""
    project = resolved.trust.project if resolved.trust else ""
    sources = [
        parse(resolved.saved.get("hooks", {}), "user", "user"),
        parse(resolved.project_hooks, "project", f"project:{project}/agent.config.json"),
        managed(environment),
    ]
    hooks = [hook for found, _ in sources for hook in found]
    known = all_standings(home, resolved) if hooks else {}
    is_trusted = bool(resolved.trust and resolved.trust.trusted)
    return (
        [hook._replace(status=_status(hook, known.get(hook.key, Standing()), is_trusted)) for hook in hooks],
        [warning for _, warnings in sources for warning in warnings],
    )


def _status(hook: Hook, standing: Standing, project_is_trusted: bool) -> str:
    if hook.status == "invalid" or hook.source == "managed":
        return hook.status or "managed"
    if standing.enabled is False:
        return "disabled"
    if hook.source == "user" or project_is_trusted or standing.trusted_hash == hook.hash:
        return "trusted"
    return "modified" if standing.trusted_hash else "new"
