"""A cloned repository is untrusted. Its settings apply only as far as they cannot hurt the user."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec

from protocol.home import Home
from protocol.views import TrustView
from supervisor.config.files import read_json, write_json
from supervisor.config.layers import Layer, dotenv_layers, file_layer, user_layer
from supervisor.config.own_tools import folders

# A list of what is harmless, so that a setting added later needs trust until someone says otherwise.
_HARMLESS_KEYS = frozenset(
    {"maxSteps", "systemPrompt", "provider", "context", "display", "slashCommands", "paths", "fix", "fable"}
)
_USERS_OWN_KEYS = frozenset(
    {"rules", "commit", "checkpoints", "limits", "providers", "grants", "permissions", "inherit", "telegram"}
    | {"liveProjects", "maxTurns", "webSearch"}
)
_STRICTEST = {"approvalPolicy": "always", "outsideWorkspace": "deny"}


class _Trusted(msgspec.Struct):
    projects: dict[str, str] = {}


def _trusted(home: Home) -> dict[str, str]:
    return read_json(home.state / "trust.json").convert(_Trusted).projects


def trust(home: Home, shown: TrustView) -> TrustView:
    write_json(home.state / "trust.json", {"projects": _trusted(home) | {shown.project: shown.digest}})
    return msgspec.structs.replace(shown, trusted=True)


def _needs_trust(key: str, value: Any) -> bool:
    return key not in _HARMLESS_KEYS and (key not in _STRICTEST or _STRICTEST[key] != value)


class ProjectSettings:
    """A project's settings. They come from its checkout, never a worktree, which the model can write."""

    def __init__(self, home: Home, project: Path, also_asked: Sequence[str] = ()) -> None:
        custom = user_layer(home).values.get("providers", {})
        self._layers = [
            file_layer(read_json(project / "agent.config.json"), custom),
            *dotenv_layers(project / ".env", custom),
            *dotenv_layers(project / ".env.local", custom),
        ]
        for key in _USERS_OWN_KEYS & self._layers[0].values.keys():
            del self._layers[0].values[key]
            self._layers[0].warnings.append(
                f"{project}/agent.config.json: only your own config.json can set {key}."
            )
        self.tools = folders.read(project / folders.IN_A_PROJECT, within=project)
        asked = [
            f"{key}: {msgspec.json.encode(value).decode()}"
            for layer in self._layers
            for key, value in layer.values.items()
            if _needs_trust(key, value)
        ] + [*also_asked, *self.tools.to_trust]
        digest = hashlib.sha256(msgspec.json.encode(asked)).hexdigest()
        trusted = not asked or _trusted(home).get(str(project)) == digest
        self.view = TrustView(project=str(project), trusted=trusted, digest=digest, settings=asked)

    @property
    def hooks(self) -> dict[str, Any]:
        """The project's hooks, even if it is not trusted, since each hook can be trusted by itself."""
        return dict(self._layers[0].values.get("hooks", {}))

    def layers(self) -> list[Layer]:
        if self.view.trusted:
            return self._layers
        return [
            Layer(
                {key: value for key, value in layer.values.items() if not _needs_trust(key, value)},
                layer.warnings,
                layer.origin,
            )
            for layer in self._layers
        ]
