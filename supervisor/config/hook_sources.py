"""Where hooks come from, and which of them may run."""

import contextlib
from collections.abc import Mapping

import msgspec

from protocol.home import Home
from supervisor.config.compat import managed_hooks
from supervisor.config.files import read_json, write_json
from supervisor.config.hooks import Hook, parse
from supervisor.config.resolve import Resolved


class HookState(msgspec.Struct, frozen=True, rename="camel"):
    enabled: bool | None = None
    trusted_hash: str | None = None


class _Stored(msgspec.Struct):
    hooks: dict[str, HookState] = {}


def hook_states(home: Home) -> dict[str, HookState]:
    return read_json(home.state / "hooks.json").convert(_Stored).hooks


def all_hook_states(home: Home, resolved: Resolved) -> dict[str, HookState]:
    """Adds what the user decided about the same hooks in another tool. A decision made here wins."""
    with contextlib.suppress(msgspec.ValidationError):
        return msgspec.convert(resolved.smallharness.hook_standings(), dict[str, HookState]) | hook_states(
            home
        )
    return hook_states(home)


def save_hook_states(home: Home, changed: Mapping[str, HookState]) -> None:
    write_json(home.state / "hooks.json", msgspec.to_builtins(_Stored({**hook_states(home), **changed})))


def has_managed(environment: Mapping[str, str]) -> bool:
    return managed_hooks.are_given(environment)


def managed(environment: Mapping[str, str]) -> tuple[list[Hook], list[str]]:
    """Returns the hooks that a launcher has passed in, and any warnings."""
    events, prefix = managed_hooks.read(environment)
    return parse(events, "managed", prefix)


def discover(home: Home, resolved: Resolved, environment: Mapping[str, str]) -> tuple[list[Hook], list[str]]:
    """Returns every hook with its status, in order of precedence, and any warnings."""
    project = resolved.trust.project if resolved.trust else ""
    sources = [
        parse(resolved.saved.get("hooks", {}), "user", "user"),
        parse(resolved.project_hooks, "project", f"project:{project}/agent.config.json"),
        managed(environment),
    ]
    hooks = [hook for found, _ in sources for hook in found]
    known = all_hook_states(home, resolved) if hooks else {}
    is_trusted = bool(resolved.trust and resolved.trust.trusted)
    return (
        [hook._replace(status=_status(hook, known.get(hook.key, HookState()), is_trusted)) for hook in hooks],
        [warning for _, warnings in sources for warning in warnings],
    )


def _status(hook: Hook, standing: HookState, project_is_trusted: bool) -> str:
    if hook.status == "invalid" or hook.source == "managed":
        return hook.status or "managed"
    if standing.enabled is False:
        return "disabled"
    if hook.source == "user" or project_is_trusted or standing.trusted_hash == hook.hash:
        return "trusted"
    return "modified" if standing.trusted_hash else "new"
