"""The effective settings. Later wins: other tools', the user's, the project's, variables, slash commands."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from protocol.backends import is_key_variable
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.preferences import Config, Inherit, Limits
from protocol.session import Session
from protocol.settings import (
    SETTING_VARIABLES,
    CheckpointSettings,
    ProjectMemory,
    Rules,
    Settings,
    client_variables,
)
from protocol.tools import READ_ONLY_TOOLS
from protocol.views import TrustView
from supervisor.config import project_approvals, project_formatters, tiers
from supervisor.config.compat import agents
from supervisor.config.compat.opencode.inheritance import Inheritance
from supervisor.config.compat.smallharness.files import SmallHarness
from supervisor.config.layers import Layer, checked_url, user_layer, variables_layers
from supervisor.config.modes import PRESETS
from supervisor.config.own_tools import definitions, folders
from supervisor.config.trust import ProjectSettings


@dataclasses.dataclass(frozen=True)
class Resolved:
    config: Config
    configured: bool
    warnings: list[str]
    trust: TrustView | None
    saved: dict[str, Any]
    """The values in the user's own config file."""
    project_hooks: dict[str, Any]
    project_tools: folders.Folder | None
    """They may be used only if the project is trusted."""
    layers: list[Layer]
    url_variable: str | None
    """The environment variable that gave the URL, if one did."""
    inherited: Inheritance = dataclasses.field(compare=False)
    smallharness: SmallHarness = dataclasses.field(compare=False)

    @property
    def settings(self) -> Settings:
        return self.config.turn_settings()

    @property
    def overriding(self) -> list[str]:
        """The environment variables that override a choice in the user's own file."""
        saved = self.saved
        names = [
            layer.origin
            for layer in self.layers
            for key in ("backend", "modelOverride", "approvalPolicy")
            if layer.origin in SETTING_VARIABLES
            and key in saved
            and layer.values.get(key, saved[key]) != saved[key]
        ]
        is_moved = saved.get("baseUrl", self.config.url) != self.config.url
        return [*names, self.url_variable] if self.url_variable and is_moved else names

    def model_named(self, spelled: str) -> dict[str, Any]:
        """Turns `provider/model` into overrides of the settings."""
        return self.inherited.providers.choice(spelled, self.config.providers)


def without_keys(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in client_variables(variables).items() if not is_key_variable(name)}


def variables_for(session: Session | None, sent: Mapping[str, str] | None = None) -> dict[str, str]:
    """Returns the variables that the client sent, else the session's latest, else the service's own."""
    latest = session.variables if session else None
    return without_keys(next(found for found in (sent, latest, os.environ) if found is not None))


def resolve(
    home: Home,
    subject: Session | Path | None,
    sent: Mapping[str, str] | None = None,
    overrides: Mapping[str, Any] | None = None,
    environment: Mapping[str, str] | None = None,
    *,
    whole: bool = True,
    start: str = "",
    has_key: Callable[[str], bool] = lambda _: False,
) -> Resolved:
    """Resolves the settings of a session, a project or neither. Unless `whole`, they may lack a model.

    `start` is the subfolder of a project in which the user is.
    """
    session = subject if isinstance(subject, Session) else None
    root = Path(subject.origin.project) if isinstance(subject, Session) else subject
    variables = variables_for(session, sent)
    own = user_layer(home)
    environment = environment or {}
    wanted = msgspec.convert(own.values.get("inherit", {}), Inherit)
    start = session.origin.subfolder if session else start
    inherit = functools.partial(Inheritance, home, environment, root, start, wanted=wanted.opencode)
    inherited = inherit(trusted=False)
    project = ProjectSettings(home, root, inherited.asked) if root else None
    if project and inherited.asked and project.view.trusted:
        inherited = inherit(trusted=True)
    custom = [*own.values.get("providers", {}), *inherited.providers.custom]
    approvals = project_approvals.kept(home, str(root)) if root else project_approvals.ProjectApprovals()
    level = approvals.level
    by_opencode = inherited.config.formatter and approvals.formatters != "off"
    found_formatters: dict[str, str] = {}
    if root and (by_opencode or approvals.formatters == "on"):
        worktree = Path(session.folder) if session else root
        found = project_formatters.found_in(root, worktree, variables.get("PATH"))
        found_formatters = project_formatters.as_settings(found) if approvals.formatters == "on" else {}
        found_formatters |= inherited.switched_on(found)
    layers = [
        inherited.layer,
        own,
        *(project.layers() if project else ()),
        Layer({"approvalPolicy": level} if level else {}, origin="your choice for this project"),
        *variables_layers(variables, custom),
        Layer(_overrides_of(session) if session else {}, origin="a slash command", is_explicit=True),
        Layer(dict(overrides or {}), origin="this request", is_explicit=True),
    ]
    if all(layer.values.keys().isdisjoint(("backend", "baseUrl")) for layer in layers[1:-2]):
        inherited.apply_model()
    values = functools.reduce(
        _merge, (layer.values for layer in agents.with_agent_layer(layers, inherited, custom))
    )
    configured = not values.keys().isdisjoint(("backend", "baseUrl", "modelOverride"))
    settings = agents.with_agent_rules(msgspec.convert(values, Config, strict=False), inherited, layers)
    settings = msgspec.structs.replace(settings, found_formatters=found_formatters)
    settings = tiers.with_routing(
        settings, session, layers, variables, lambda url: url in inherited.providers.keys or has_key(url)
    )
    policies = inherited.policies(settings.agent)
    settings = policies.with_denied_backends(policies.without_denied_tiers(settings))
    settings = policies.without_denied_searches(settings)
    url_variable = None
    if whole:
        settings, url_variable = _with_server_url(settings, variables)
        settings = _with_earlier_model(settings, session)
    if session and not session.has_worktree:
        read_only = tuple(name for name in settings.tools if name in (*READ_ONLY_TOOLS, "task", "skill"))
        unmapped = ProjectMemory(enabled=False)
        settings = msgspec.structs.replace(
            settings, tools=read_only or READ_ONLY_TOOLS, project_memory=unmapped
        )
    return Resolved(
        settings,
        configured or settings.is_routed,
        [warning for layer in layers for warning in layer.warnings],
        project.view if project else None,
        own.values,
        project.hooks if project else {},
        project.tools if project else None,
        layers,
        url_variable,
        inherited,
        SmallHarness(environment, root) if wanted.smallharness else SmallHarness({}, None),
    )


def _overrides_of(session: Session) -> dict[str, Any]:
    """Returns the session's overrides. Journal format 2 omits a model's server, so the turns supply it."""
    model = session.overrides.get("modelOverride")
    if not model or "backend" in session.overrides or not session.turns:
        return session.overrides
    latest_first = [turn.settings for turn in reversed(session.turns.values())]
    used = next((settings for settings in latest_first if settings.model == model), latest_first[0])
    return session.overrides | {"backend": used.backend, "baseUrl": used.base_url}


def _with_server_url(settings: Config, variables: Mapping[str, str]) -> tuple[Config, str | None]:
    """Settles the server's URL. Also returns the variable that gave the URL, if one did."""
    if (backend := settings.backends.get(settings.backend)) is None:
        raise Refusal(
            Code.BAD_CONFIG, f"Your own config.json has no provider {settings.backend}. Add it there."
        )
    if url := variables.get(backend.url_variable or ""):
        settings = msgspec.structs.replace(settings, base_url=checked_url(url, backend.url_variable or ""))
    if not (settings.url and (settings.model or backend.is_free)):
        needed = {"a base URL": settings.url, "a model": settings.model}
        lacking = " and ".join(name for name, value in needed.items() if not value)
        raise Refusal(
            Code.BAD_CONFIG, f"The backend `{backend.name}` needs {lacking}. Run `tinyharness setup`."
        )
    return settings, backend.url_variable if url else None


def _with_earlier_model(settings: Config, session: Session | None) -> Config:
    """Keeps the model that an earlier turn picked, because a server's first model can change."""
    if settings.model or session is None:
        return settings
    earlier = (turn.settings for turn in reversed(session.turns.values()))
    picked = next((old.model for old in earlier if old.model_was_picked and old.url == settings.url), None)
    return settings.with_picked(picked) if picked else settings


def _merge(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    merged = dict(earlier)
    if later.get("backend", earlier.get("backend")) != earlier.get("backend", later.get("backend")):
        # They were chosen for another server, which must not get this one's key.
        for key in ("baseUrl", "modelOverride", "smallModel"):
            merged.pop(key, None)
    if later.get("mode") in PRESETS:
        steps = msgspec.convert(earlier.get("maxSteps", Settings().max_steps), int, strict=False)
        merged |= PRESETS[later["mode"]].values(steps)
    for key, value in later.items():
        merged[key] = {**merged.get(key, {}), **value} if isinstance(value, dict) else value
    return merged


def own_tools(home: Home, resolved: Resolved) -> definitions.Found:
    """The user's come first, so that no project can take over a name that their rules allow."""
    users = folders.read(home.profile() / "tools")
    projects = resolved.project_tools
    if projects and resolved.trust and resolved.trust.trusted:
        return definitions.in_folders((users, projects))
    found = definitions.in_folders((users,))
    if projects and projects.hashes:
        found.problems.append("The project's tools wait for `tinyharness trust`.")
    return found


def checkpoint_settings(home: Home) -> CheckpointSettings:
    """Reads only the user's own file, since projects and sessions share one disk."""
    return msgspec.convert(user_layer(home).values.get("checkpoints", {}), CheckpointSettings)


def is_live_by_default(home: Home, project: Path) -> bool:
    """Reads only the user's own file, since a project must not give the agent a way into its checkout."""
    listed = user_layer(home).values.get("liveProjects", ())
    return any(os.path.realpath(os.path.expanduser(name)) == str(project) for name in listed)


def user_rules(home: Home) -> Rules:
    return msgspec.convert(user_layer(home).values.get("rules", {}), Rules)


def user_limits(home: Home) -> Limits:
    """Falls back to the default limits, because a broken config must not switch them off."""
    with contextlib.suppress(Refusal, msgspec.ValidationError):
        return msgspec.convert(user_layer(home).values.get("limits", {}), Limits)
    return Limits()


def max_turns(home: Home) -> int:
    """Falls back to the default, because turns that were accepted must run despite a broken config."""
    with contextlib.suppress(Refusal, msgspec.ValidationError):
        chosen = {key: value for key, value in user_layer(home).values.items() if key == "maxTurns"}
        return msgspec.convert(chosen, Config, strict=False).max_turns
    return Config().max_turns
