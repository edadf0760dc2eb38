"""Which parts of a file apply at once, which once they are accepted, and which once a project is trusted."""

import json
import shlex
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

from protocol.home import Home
from protocol.settings import PermissionRule
from protocol.views import Inherited
from supervisor.base.wording import name_some
from supervisor.config.compat import accepted, templates
from supervisor.config.compat.opencode import policies, rule_syntax, schema, version2
from supervisor.config.compat.opencode.key_lines import spelled
from supervisor.config.compat.opencode.rule_paths import Places
from supervisor.config.compat.opencode.rule_syntax import (
    PERMISSION_KEYS,
    POLICY_KEYS,
    Block,
    Rules,
    Statement,
)
from supervisor.config.compat.opencode.sources import PLACEHOLDER, Source, filled, referenced_text
from supervisor.config.files import JsonFile, mistake
from supervisor.policy.permissions import RESTRICTING

BUILT_IN_AGENTS = ("build", "plan")
DENY_ALL = (PermissionRule("*", "*", "deny"),)
ONLY_AT_THE_ROOT = "It needs trust, which only the files at the project's root can have."
_BY_NAME = ("provider", "mcp", "formatter", "command", "agent")
_WHOLE = ("model", "small_model", "default_agent", "skills", "websearch")
_SWITCHES_OFF = {"mcp": ("enabled", False), "formatter": ("disabled", True)}


class AdmissionContext(NamedTuple):
    """The facts that admission needs besides the file itself."""

    home: Home
    environment: Mapping[str, str]
    places: Places
    trusted: bool
    has_plugins: bool
    own_tools: Callable[[], set[str]]
    """Lists the names of the user's and the project's tools. It reads files, and few rules need it."""


class Admission:
    """Decides which parts of one file apply. `values` holds those, with their placeholders filled."""

    def __init__(self, source: Source, context: AdmissionContext) -> None:
        self._source = source
        self._context = context
        self._project = context.places.project
        self.found: list[Inherited] = []
        self.asked: list[str] = []
        """What needs the project to be trusted, in the words that the user is shown."""
        self.warnings: list[str] = []
        self.values: dict[str, Any] = {}
        self.rules: list[tuple[str | None, Rules]] = []
        """Each list of rules with its agent, or with None if it holds for all agents."""
        self.statements: list[tuple[str | None, list[Statement]]] = []
        self.locked: list[str] = []
        """The slash commands that cannot be used until the project is trusted."""
        self._blocks = list(rule_syntax.blocks(source))
        if source.reach in ("above", "below"):
            for block in self._blocks:
                self._admit_rules(block)
            return
        self._admit_rules_of(None)
        self._read(version2.as_version_1(source.file.values))
        JsonFile(source.file.path, source.file.text, self.values).convert(schema.Config)

    def _read(self, given: dict[str, Any]) -> None:
        for key, value in given.items():
            if key in _BY_NAME and isinstance(value, dict):
                entries = ((name, self._entry(key, name, entry)) for name, entry in value.items())
                self.values[key] = {name: entry for name, entry in entries if entry is not None}
            elif key == "formatter" and value is True:
                detail = "Those that each project is set up for"
                self.values[key] = self._is_trusted(key, value) and self._is_accepted(key, detail, value)
            elif key == "instructions" and isinstance(value, list):
                self.values[key] = [
                    self._filled(pattern)
                    for pattern in value
                    if _stays_inside(pattern) or self._is_trusted(key, pattern)
                ]
            elif key in (*_BY_NAME, "instructions") or (key in _WHOLE and self._is_trusted(key, value)):
                self.values[key] = self._filled(value) if key in _WHOLE else value
            # A project's lists only deny. If they removed a provider, its prompts would go to another.
            elif key in ("enabled_providers", "disabled_providers") and self._source.scope != "project":
                self.values[key] = self._filled(value)

    def _entry(self, kind: str, name: str, given: Any) -> Any:
        label = f"{kind}.{name}"
        if not isinstance(given, dict):
            raise mistake(self._source.file.place(label), "expected an object")
        is_off = kind in _SWITCHES_OFF and _SWITCHES_OFF[kind] in given.items()
        if is_off and len(given) == 1:
            return given
        if kind == "agent":
            self._admit_rules_of(name)
            given = {key: value for key, value in given.items() if key not in rule_syntax.RULE_KEYS}
            # Disabling `build` makes another agent the default.
            privileges = ("model", "disable") if name == "build" else ("model",)
            guarded = {
                key: value
                for key, value in given.items()
                if key in privileges or self._has_placeholder(value)
            }
            if guarded and not self._is_trusted(label, guarded):
                given = {key: value for key, value in given.items() if key not in guarded}
        elif kind == "command":
            guarded = self._privileges_of(given)
            if guarded and not self._is_trusted(label, guarded):
                self.locked.append(name)
                return {}
        elif not self._is_trusted(label, given):
            return None
        elif kind == "provider":
            return self._with_origin(self._filled(given))
        elif not is_off:
            what = given.get("command") or str(given.get("url", "")).partition("?")[0]
            detail = shlex.join(map(str, what)) if isinstance(what, list) else (what or "Switches it on")
            if not self._is_accepted(label, detail, given):
                return None
        return self._with_origin(self._filled(given)) if kind == "mcp" else self._filled(given)

    def _privileges_of(self, command: dict[str, Any]) -> dict[str, Any]:
        privileges = {
            "runs": templates.commands_in(str(command.get("template", ""))),
            "model": command.get("model"),
            "agent": command.get("agent") not in BUILT_IN_AGENTS and command.get("agent"),
            "reads": self._has_placeholder(command) and command,
        }
        return {name: value for name, value in privileges.items() if value}

    def _with_origin(self, entry: dict[str, Any]) -> dict[str, Any]:
        """Marks what a project gave: files merge by key, and a project's address must get no user secret."""
        return entry | {schema.FROM_PROJECT: entry if self._source.scope == "project" else {}}

    def _admit_rules_of(self, agent: str | None) -> None:
        for block in self._blocks:
            if block.agent == agent:
                self._admit_rules(block)

    def _admit_rules(self, block: Block) -> None:
        """Keeps a block's rules. A denial always applies; an `allow` counts only once it is accepted."""
        if not block.given:
            return
        prefix = f"agent.{block.agent}." if block.agent else ""
        label = prefix + ("permissions" if "permissions" in block.given else "permission")
        if not self._may_read_other_files(block, label):
            return
        given = filled(
            block.given, self._source, self._context.environment
        )  # A missing rule could be a denial.
        parsed = rule_syntax.BlockRules(
            block, given, has_plugins=self._context.has_plugins, own_tools=self._context.own_tools
        )
        for key in parsed.unknown_allowed:
            self._note(spelled(key), "There is no such action.", "no_equivalent")
        permissions = tuple(parsed.permissions)
        self._note_restrictions(label, permissions)
        if not self._may_allow(block, label, permissions):
            permissions = rule_syntax.without_allowing(permissions)
        self._note_restrictions(f"{prefix}policies", tuple(parsed.tool_policies))
        self._keep(block, permissions)
        self._keep(block, tuple(parsed.tool_policies))
        self._keep_statements(block, parsed.statements, prefix)

    def _may_read_other_files(self, block: Block, label: str) -> bool:
        """If the rules are in a file that may not be read, everything that they could deny is denied."""
        keys = [key for key, value in block.given.items() if "{file:" in json.dumps(value, default=str)]
        if not keys or self._source.is_markdown:
            return True
        if self._source.reach != "whole":
            raise block.refusal((keys[0],), "only a config at the project's root can take a rule from a file")
        if self._is_trusted(label, block.given):
            return True
        key = (*block.key, keys[0])
        self.warnings.append(
            f"{self._source.place(key)}: a rule is in another file, "
            "so every tool is denied until the project is trusted."
        )
        self._keep(block, DENY_ALL)
        if not block.given.keys().isdisjoint(POLICY_KEYS):
            self.statements.append((block.agent, [Statement("provider.use", "*", True, self._source, key)]))
        return False

    def _may_allow(self, block: Block, label: str, rules: Rules) -> bool:
        allowing = [f"{rule.tool} {rule.pattern}" for rule in rules if rule.action == "allow"]
        if not allowing or self._source.reach in ("above", "below"):
            return False
        given = {key: block.given[key] for key in PERMISSION_KEYS if key in block.given}
        return self._is_trusted(label, given) and self._is_accepted(
            label, f"allow {', '.join(allowing)}", given
        )

    def _keep(self, block: Block, rules: Rules) -> None:
        places = self._context.places
        folder = self._source.subfolder
        lists = (
            places.below(rules, folder)
            if self._source.reach == "below"
            else [places.everywhere(rules, folder, self._source.above)]
        )
        self.rules += [(block.agent, kept) for kept in lists if kept]

    def _keep_statements(self, block: Block, statements: list[Statement], prefix: str) -> None:
        is_below = self._source.reach == "below"
        if statements and not is_below:
            self.statements.append((block.agent, statements))
        for action in dict.fromkeys(statement.action for statement in statements):
            denied = [found.resource for found in statements if found.action == action and found.denies]
            applies = not is_below and action not in policies.NOT_IN_USE
            if denied:
                state: Any = "applied" if applies else "no_equivalent"
                self._note(f"{prefix}policies ({action})", f"deny {name_some(denied)}", state)

    def _note_restrictions(self, label: str, rules: Rules) -> None:
        listed = [f"{rule.action} {rule.tool} {rule.pattern}" for rule in rules if rule.action in RESTRICTING]
        where = f"Below {self._source.subfolder}/: " if self._source.reach == "below" else ""
        if listed:
            self._note(label, where + name_some(listed))

    def _filled(self, value: Any) -> Any:
        return filled(value, self._source, self._context.environment, self.warnings)

    def _has_placeholder(self, value: Any) -> bool:
        return not self._source.is_markdown and bool(PLACEHOLDER.search(json.dumps(value)))

    def _note(
        self, name: str, detail: str, state: Literal["applied", "untrusted", "no_equivalent"] = "applied"
    ) -> None:
        self.found.append(
            Inherited(name=name, source=str(self._source.file.path), detail=detail, state=state)
        )

    def _is_trusted(self, name: str, value: Any) -> bool:
        if self._source.scope != "project" or self._project is None or self._source.is_accepted:
            return True
        # Trust is given to the project, so what it covers cannot depend on where a session starts.
        if self._source.reach != "whole":
            self._note(name, ONLY_AT_THE_ROOT, "no_equivalent")
            return False
        included = referenced_text(value, self._source, self._project)
        files_digest = f" (files {accepted.digest_of(included)})" if included else ""
        where = self._source.file.path.relative_to(self._project)
        self.asked.append(
            f"{where}, {name}: {json.dumps(value, ensure_ascii=False, default=str)}{files_digest}"
        )
        if not self._context.trusted:
            self._note(name, "", "untrusted")
        return self._context.trusted

    def _is_accepted(self, name: str, detail: str, value: Any) -> bool:
        """Our own folder needs no acceptance, and to trust a project is to accept what it asks."""
        if self._source.scope != "user":
            self._note(name, detail)
            return True
        self.found.append(
            accepted.offer(self._context.home, name, str(self._source.file.path), detail, value)
        )
        return self.found[-1].state == "accepted"


def _stays_inside(pattern: Any) -> bool:
    text = str(pattern)
    return not (text.startswith(("/", "~")) or ".." in text or PLACEHOLDER.search(text))
