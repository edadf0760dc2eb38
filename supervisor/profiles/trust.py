"""What of an imported profile may apply at once, and what waits until the user trusts it."""

from collections.abc import Iterator
from typing import Any

import msgspec

from protocol.approval_levels import is_looser
from protocol.backends import BACKENDS
from protocol.preferences import Config

# A list of what is harmless, so that a setting added later waits until someone says otherwise.
_HARMLESS = frozenset(
    """maxSteps systemPrompt provider context display slashCommands paths fix iterate auto fable warmup effort
    workerTimeoutSec budget tools rules.deny rules.ask history.enabled history.maxEntries
    scorecard.enabled scorecard.qualityThreshold scorecard.nudgeMinTurns
    rubric.enabled rubric.passThreshold rubric.verifyTimeoutSecs
    projectMemory.enabled projectMemory.autoInject projectMemory.autoIndex projectMemory.maxFileBytes
    projectMemory.maxInjectedBytes""".split()  # noqa: SIM905
)
_STRICTEST_FIRST = ("deny", "prompt", "allow")
_CHOOSING_A_MODEL = ("backend", "modelOverride", "smallModel", "modelSystem")
_BY_PART = ("rules", "history", "scorecard", "rubric", "projectMemory")


def names_a_local_model(own: dict[str, Any]) -> bool:
    config = msgspec.convert(own, Config)
    names = [config.backend] if own.keys() & {"backend", "modelOverride"} else []
    names += backends_in(own["modelSystem"]) if config.model_system.enabled else ()
    backends = (config.backends.get(config.backend_named(name)) for name in names)
    return any(backend and backend.local for backend in backends)


def split(
    values: dict[str, Any], own: dict[str, Any], *, is_local: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits imported settings into those that apply at once and those that wait for trust."""
    present = msgspec.convert(own, Config)
    chosen = {key: values.get(key) for key in _CHOOSING_A_MODEL}
    if values.get("modelSystem", {}).get("enabled"):  # That also activates the tiers that are already set.
        chosen["modelSystem"] = own.get("modelSystem", {}) | values["modelSystem"]
    servers = [BACKENDS.get(present.backend_named(name)) for name in backends_in(chosen)]
    changes_server = "baseUrl" in values or values.get("modelSystem", {}).get("allowCloud")
    changes_server = changes_server or not all(
        server and server.base_url and (server.local or not is_local) for server in servers
    )

    def applies(key: str, value: Any) -> bool:
        if key == "approvalPolicy":
            return not is_looser(value, present.approval_policy)
        if key == "outsideWorkspace":
            return _STRICTEST_FIRST.index(value) <= _STRICTEST_FIRST.index(present.outside_workspace)
        if key == "models":  # An option can choose another upstream, or a paid plugin.
            return not any("options" in facts for facts in value.values())
        return key in _HARMLESS or (key in _CHOOSING_A_MODEL and not changes_server)

    sides: dict[bool, dict[str, Any]] = {True: {}, False: {}}
    for key, value in values.items():
        if key in _BY_PART:
            for part, inner in value.items():
                sides[applies(f"{key}.{part}", inner)].setdefault(key, {})[part] = inner
        else:
            sides[applies(key, value)][key] = value
    return sides[True], sides[False]


def backends_in(value: Any) -> Iterator[str]:
    if not isinstance(value, dict):
        return
    for key, inner in value.items():
        if key == "backend" and inner:
            yield inner
        else:
            yield from backends_in(inner)
