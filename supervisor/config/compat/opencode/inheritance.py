"""Merging all the files in OpenCode's formats into settings, agents, skills and rules."""

import functools
import os
import posixpath
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.preferences import McpServer
from protocol.settings import PermissionRule, Permissions
from protocol.views import Inherited
from supervisor.config import project_formatters
from supervisor.config.compat.opencode import other_folders, reasons, schema, sources, version2
from supervisor.config.compat.opencode.admission import (
    DENY_ALL,
    ONLY_AT_THE_ROOT,
    Admission,
    AdmissionContext,
)
from supervisor.config.compat.opencode.policies import Policies
from supervisor.config.compat.opencode.providers import Providers
from supervisor.config.compat.opencode.rule_paths import Places
from supervisor.config.compat.opencode.rule_syntax import RULE_KEYS, Rules, Statement, without_allowing
from supervisor.config.compat.opencode.skills import Skills
from supervisor.config.compat.opencode.sources import Scope, Source
from supervisor.config.files import split_error
from supervisor.config.layers import Layer
from supervisor.config.own_tools import definitions, folders

_PLANNING = (
    "You are planning, and must change nothing. Read and search until you understand the task, "
    "ask what only the user can decide, then lay out the steps, the files and the risks."
)
_BUILT_IN = {
    "build": {"description": "Every tool", "mode": "primary"},
    "plan": {"description": "Plans, and edits nothing", "mode": "primary", "prompt": _PLANNING},
}
_NO_EDITS = (PermissionRule("edit", "*", "deny"),)
_PLUGIN_FOLDERS = ("plugin", "plugins", "tool", "tools")
_UNREAD_FOLDERS = (*_PLUGIN_FOLDERS, "themes")
_SWITCH_OFF = 'To go on without it, put "inherit": {"opencode": false} into your own config.json.'


class Pattern(NamedTuple):
    """A glob pattern that names instruction files."""

    text: str
    scope: Scope


class Inheritance:
    def __init__(
        self,
        home: Home,
        environment: Mapping[str, str],
        project: Path | None,
        start: str = "",
        *,
        trusted: bool,
        wanted: bool,
    ) -> None:
        """Unless OpenCode's own files are `wanted`, only our config folder is read.

        `start` is the subfolder in which the session was started.
        """
        self.found: list[Inherited] = []
        self.asked: list[str] = []
        self.instructions: list[Pattern] = []
        self.origins: dict[str, Source] = {}
        """Where each of `model`, `command.NAME` and the like was last given."""
        self.unusable: dict[str, str] = {}
        """Why a slash command or an agent cannot be used, by `command.NAME` or `agent.NAME`."""
        self._rules: dict[str | None, list[Rules]] = {"plan": [_NO_EDITS]}
        self._statements: dict[str | None, list[list[Statement]]] = {}
        self._named_default: str | None = None
        """The last `default_agent` that a file gives, whether or not it may choose one."""
        self._merged: dict[str, Any] = {"agent": _BUILT_IN}
        self._files: list[Source] = []
        self._folders = (
            [folder for folder, _ in sources.folders(environment, project, start)] if wanted else []
        )
        self.layer = Layer(origin="OpenCode's files")
        try:
            files = list(sources.of_opencode(environment, project, start)) if wanted else []
            places = Places(environment.get("HOME"), project, start)
            own_tools = functools.cache(functools.partial(_names_of_own_tools, home, project))
            context = AdmissionContext(
                home, environment, places, trusted, self._has_plugins(files), own_tools
            )
            for source in (*files, *sources.in_markdown(home.profile(), "own")):
                offer = other_folders.offer(home, source)
                self.found += [offer] if offer else []
                self._admit(other_folders.as_far_as_accepted(source, offer), context)
        except Refusal as refusal:
            # Its deny rules cannot be known, so nothing may run.
            raise Refusal(refusal.code, f"{refusal.message} {_SWITCH_OFF}") from None
        config = msgspec.convert(self._merged, schema.Config)
        self.config = config
        self.providers = Providers()
        for name, provider in config.provider.items():
            is_enabled = name not in config.disabled_providers and name in (
                config.enabled_providers or (name,)
            )
            if is_enabled:
                self.providers.add(name, provider, environment)
        self.agents = {
            name: agent for name, agent in config.agent.items() if not agent.disable or name == "build"
        }
        self.skills = Skills(home, environment, project, config.skills.paths, start=start, wanted=wanted)
        self.model: dict[str, Any] = {}
        """The backend and models that the files choose. A choice in our settings replaces all of it."""
        self.model_problem: str | None = None
        self._translate(config)

    def _has_plugins(self, found: Sequence[Source]) -> bool:
        lists = [source.file.values.get(key) for source in found for key in ("plugin", "plugins")]
        # A leading dash switches one of OpenCode's own plugins off.
        named = (plugin for plugins in lists if isinstance(plugins, list) for plugin in plugins)
        return any(not str(plugin).startswith("-") for plugin in named) or any(
            os.path.isdir(folder / name) for folder in self._folders for name in _PLUGIN_FOLDERS
        )

    def _admit(self, source: Source, context: AdmissionContext) -> None:
        names = [
            name
            for key, value in version2.as_version_1(source.file.values).items()
            for name in _dotted_names(key, value)
        ]
        try:
            if source.problem:
                raise Refusal(Code.BAD_CONFIG, source.problem)
            admitted = Admission(source, context)
        except Refusal as refusal:
            if source.reach == "below":
                self._deny_its_folder(source, context.places, refusal.message)
            elif not source.is_markdown:
                raise
            elif source.reach != "above" or names[0] == "agent":
                self.origins |= dict.fromkeys(names, source)
                self.unusable[names[-1]] = refusal.message
            return
        if source.scope != "own":
            self.found += admitted.found
        for agent, rules in admitted.rules:
            self._rules.setdefault(agent, []).append(rules)
        for agent, statements in admitted.statements:
            self._statements.setdefault(agent, []).append(statements)
        self._files.append(source)
        if source.reach in ("above", "below"):
            return
        self.origins |= dict.fromkeys(names, source)
        self.asked += admitted.asked
        self.layer.warnings += admitted.warnings
        default = source.file.values.get("default_agent")
        if isinstance(default, str):
            self._named_default = default
        for name in admitted.values.get("command", ()):
            self.unusable.pop(f"command.{name}", None)
        for name in admitted.locked:
            self.unusable[f"command.{name}"] = f"/{name} runs a program or chooses a model" + (
                f". {ONLY_AT_THE_ROOT}"
                if source.subfolder
                else ", so the project must be trusted first. Run `tinyharness trust` there."
            )
        self.instructions += [
            Pattern(text if "://" in text else posixpath.join(source.subfolder, text), source.scope)
            for text in admitted.values.get("instructions", ())
        ]
        self._merged = schema.merged(self._merged, admitted.values)

    def _deny_its_folder(self, source: Source, places: Places, problem: str) -> None:
        """Denies everything below a broken file's subfolder, since it could have denied anything there."""
        if source.is_markdown and "agent" not in source.file.values:
            return
        agent = next(iter(source.file.values["agent"])) if source.is_markdown else None
        self._rules.setdefault(agent, []).extend(places.below(DENY_ALL, source.subfolder))
        to_whom = f" to the agent {agent}" if agent else ""
        self.layer.warnings.append(f"Everything below {source.subfolder}/ is denied{to_whom}. {problem}")

    def apply_model(self) -> None:
        """Puts the model that the files choose into `layer`, or warns that it cannot be used."""
        self.layer.values = schema.merged(self.layer.values, self.model)
        if self.model_problem:
            self.layer.warnings.append(f"OpenCode's model is not used. {self.model_problem}")

    def permissions(self, agent: str | None) -> Permissions:
        """Returns the rules of one agent alone or, given None, the rules that hold for all agents."""
        skill_policies = Policies(self._statements.get(agent, ()), self.providers).skill_rules()
        lists = [*self._rules.get(agent, ()), *skill_policies]
        if agent is None:
            # Without its rules, such an agent would run as an ordinary subagent.
            disabled = [name for name, found in self.config.agent.items() if found.disable]
            broken = [name.removeprefix("agent.") for name in self.unusable if name.startswith("agent.")]
            lists.append(tuple(PermissionRule("task", name, "deny") for name in (*disabled, *broken)))
        return tuple(self.skills.with_skill_names(rules) for rules in lists if rules)

    def restrictions(self, agent: str) -> Permissions:
        """The rules of an agent without what they allow. If its file is broken, they deny everything."""
        if f"agent.{agent}" in self.unusable:
            return (DENY_ALL,)
        return tuple(map(without_allowing, self.permissions(agent)))

    def policies(self, agent: str) -> Policies:
        return Policies([*self._statements.get(None, ()), *self._statements.get(agent, ())], self.providers)

    @property
    def skipped_defaults(self) -> list[str]:
        """Each `default_agent` that is not the default, because it is disabled or its file is not trusted."""
        named = dict.fromkeys((self.config.default_agent, self._named_default))
        return [name for name in named if name and name != self._default_agent()]

    def _default_agent(self) -> str | None:
        name = self.config.default_agent
        # A broken agent stays the default, so that the prompt stops and does not run without its rules.
        if name in self.agents or f"agent.{name}" in self.unusable:
            return name
        if not self.agents["build"].disable:
            return None
        primary = (
            name for name, agent in self.agents.items() if agent.mode != "subagent" and not agent.disable
        )
        return next(primary, None)

    def _note(self, name: str, detail: str, *, applied: bool = True) -> None:
        source = self.origins.get(name)
        if source and source.scope != "own":
            state: Any = "applied" if applied else "no_equivalent"
            self.found.append(Inherited(name=name, source=str(source.file.path), detail=detail, state=state))

    def _translate(self, config: schema.Config) -> None:
        for name, url in self.providers.urls.items():
            self._note(f"provider.{name}", url)
        for name, problem in self.providers.problems.items():
            self._note(f"provider.{name}", problem, applied=False)
        self._choose_models(config)
        values = {
            "providers": self.providers.custom,
            "models": self.providers.models,
            "mcpServers": dict(filter(None, map(self._server, config.mcp, config.mcp.values()))),
            "formatters": self._formatters(config.formatter),
            "webSearch": self._search(config.websearch),
            "agent": self._default_agent(),
        }
        self.layer.values = {key: value for key, value in values.items() if value}

    def _choose_models(self, config: schema.Config) -> None:
        for key, spelled in (("model", config.model), ("small_model", config.small_model)):
            try:  # OpenCode ignores a variant here too.
                chosen = self.providers.choice(spelled.partition("#")[0]) if spelled else {}
            except Refusal as refusal:
                self._note(key, refusal.message, applied=False)
                self.model_problem = self.model_problem or (refusal.message if key == "model" else None)
                continue
            if key == "model":
                self.model = chosen
            elif chosen and chosen.get("backend") == self.model.get("backend"):
                self.model["smallModel"] = chosen["modelOverride"]
            elif chosen:
                self._note(key, "It is used only if it has the provider of `model`.", applied=False)
                continue
            if spelled:
                self._note(key, spelled)

    def _server(self, name: str, server: schema.Server) -> tuple[str, dict[str, Any]] | None:
        if not (server.enabled and (server.command or server.url)):
            return None
        entry: dict[str, Any] = (
            {
                "command": server.command[0],
                "args": server.command[1:],
                "env": server.environment,
                "cwd": server.cwd,
            }
            if server.command
            else {"url": server.url, "headers": server.headers, "oauth": _as_our_oauth(server.oauth)}
        )
        entry |= {"startTimeoutSec": server.timeout / 1000} if server.timeout else {}
        entry |= {"callTimeoutSec": server.call_timeout / 1000} if server.call_timeout else {}
        try:
            msgspec.convert(entry, McpServer)
        except msgspec.ValidationError as error:
            self._note(f"mcp.{name}", split_error(error)[0], applied=False)
            return None
        return name, entry

    def _search(self, given: schema.Search | bool) -> dict[str, str]:
        if isinstance(given, bool) or not given.provider:
            return {}
        is_ours_too = given.provider in ("exa", "tavily")
        self._note(
            "websearch",
            given.provider if is_ours_too else "Choose one of ours with /websearch.",
            applied=is_ours_too,
        )
        return {"service": given.provider} if is_ours_too else {}

    def _formatters(self, given: bool | dict[str, schema.Formatter]) -> dict[str, str]:
        if isinstance(given, bool):
            return {}
        commands: dict[str, str] = {}
        for name, formatter in given.items():
            if formatter.disabled:
                continue
            extensions = _extensions_of(name, formatter)
            if formatter.command and extensions:
                words = (
                    "{file}".join(shlex.quote(piece) if piece else "" for piece in word.split("$FILE"))
                    for word in (*_with_its_variables(formatter), *formatter.command)
                )
                commands |= dict.fromkeys((f"*{extension}" for extension in extensions), " ".join(words))
            elif name not in project_formatters.EXTENSIONS:
                self._note(f"formatter.{name}", "It needs both `command` and `extensions`.", applied=False)
        return commands

    def switched_on(self, found: list[project_formatters.Formatter]) -> dict[str, str]:
        """The commands, by file pattern, of the found formatters that `formatter` switches on."""
        given = self.config.formatter
        if isinstance(given, bool):
            return project_formatters.as_settings(found) if given else {}
        commands: dict[str, str] = {}
        for name, _, command in found:
            entry = given.get(name)
            if entry and not (entry.disabled or entry.command):
                whole = f"{shlex.join(_with_its_variables(entry))} {command}".lstrip()
                commands |= dict.fromkeys(
                    (f"*{extension}" for extension in _extensions_of(name, entry)), whole
                )
        return commands

    def report(self) -> list[Inherited]:
        """Lists everything that was found, including what is too slow to work out for every prompt."""
        found = list(self.found)
        for source in self._files:
            found += [
                Inherited(
                    name=key,
                    source=str(source.file.path),
                    detail=_why_not_in_use(source, key),
                    state="no_equivalent",
                )
                for key in _keys_not_in_use(source)
            ]
        found += [
            Inherited(
                name=f"{name}/", source=str(folder), detail=reasons.for_key(name), state="no_equivalent"
            )
            for folder in self._folders
            for name in _UNREAD_FOLDERS
            if os.path.isdir(folder / name)
        ]
        named = {f"command.{name}": command.description for name, command in self.config.command.items()}
        named |= {f"agent.{name}": agent.description for name, agent in self.agents.items()}
        for name, source in self.origins.items():
            if name in named and name not in self.unusable:
                found.append(
                    Inherited(
                        name=name, source=str(source.file.path), detail=named[name] or "", state="applied"
                    )
                )
        for pattern in self.instructions:
            is_remote = "://" in pattern.text
            found.append(
                Inherited(
                    name="instructions",
                    source=str(self.origins["instructions"].file.path),
                    detail=pattern.text + (". URLs are not fetched." if is_remote else ""),
                    state="no_equivalent" if is_remote else "applied",
                )
            )
        return found + [
            Inherited(
                name=f"skill.{name}", source=str(skill.folder), detail=skill.description, state="applied"
            )
            for name, skill in self.skills.by_name.items()
        ]


def _names_of_own_tools(home: Home, project: Path | None) -> set[str]:
    """A project's tools count before they are trusted, since a rule that names one runs nothing."""
    found = [folders.read(home.profile() / "tools")]
    if project:
        found.append(folders.read(project / folders.IN_A_PROJECT, within=project))
    return definitions.names_in(found)


def _extensions_of(name: str, formatter: schema.Formatter) -> tuple[str, ...]:
    usual = project_formatters.EXTENSIONS.get(name, ())
    return formatter.extensions or tuple(f".{extension}" for extension in usual)


def _with_its_variables(formatter: schema.Formatter) -> list[str]:
    """The words that go before its command."""
    return ["env", *map("=".join, formatter.environment.items())] if formatter.environment else []


def _as_our_oauth(given: schema.OAuth | bool) -> dict[str, str | None] | bool:
    if isinstance(given, bool):
        return given
    at_its_port = f"http://127.0.0.1:{given.callback_port}/callback" if given.callback_port else None
    return {
        "clientId": given.client_id or None,
        "clientSecret": given.client_secret or None,
        "scope": given.scope,
        "redirectUri": given.redirect_uri or at_its_port,
    }


def _dotted_names(key: str, value: Any) -> list[str]:
    inner = value if isinstance(value, dict) else ()
    return [key, *(f"{key}.{name}" for name in inner)]


def _keys_not_in_use(source: Source) -> list[str]:
    values = version2.as_version_1(source.file.values)
    experimental = values.pop("experimental", {})
    if isinstance(experimental, dict):
        values |= {f"experimental.{key}": value for key, value in experimental.items()}
    if source.reach in ("above", "below"):
        unused = [key for key in values if key != "agent"]
    else:
        unused = schema.unknown_keys(values, msgspec.inspect.type_info(schema.Config))
    return [key for key in unused if key.rpartition(".")[2] not in RULE_KEYS]


def _why_not_in_use(source: Source, key: str) -> str:
    if source.reach == "below":
        return "Only its restrictions apply, unless a session is started in that folder."
    if source.reach == "above" and key in other_folders.NEEDING_TRUST:
        return "Only its restrictions apply, unless you accept its config."
    return reasons.for_key(key)
