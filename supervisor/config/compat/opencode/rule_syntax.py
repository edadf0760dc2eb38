"""Reading the rules of both versions of OpenCode. Whatever may be a rule is understood, or else refused."""

import dataclasses
import difflib
import functools
import re
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, cast

from protocol.errors import Refusal
from protocol.settings import PermissionRule
from protocol.tools import TOOLS
from protocol.tools.added import OWN_PREFIX
from supervisor.config.compat.opencode.key_lines import KeyPath, spelled
from supervisor.config.compat.opencode.sources import AGENT_KEYS, Source, in_any_case
from supervisor.config.files import mistake
from supervisor.policy import permissions

Rules = tuple[PermissionRule, ...]
Effect = Literal["allow", "ask", "deny"]

PERMISSION_KEYS = ("tools", "permission", "permissions")
"""The keys that hold permissions, in the order in which OpenCode joins their rules."""
POLICY_KEYS = ("enabled_providers", "disabled_providers", "policies")
RULE_KEYS = (*PERMISSION_KEYS, *POLICY_KEYS)

# These hold free text or another program's options, in which the word "deny" is no rule.
_KEYS_WITHOUT_RULES = frozenset(
    {
        *("provider", "providers", "mcp", "command", "commands", "formatter", "lsp", "plugin", "plugins"),
        *("instructions", "skills", "description", "prompt", "system", "template", "options", "request"),
        *("name", "disable", "disabled", "agent", "default_agent"),
    }
)
_EDITING = ("write", "patch", "multiedit", "apply_patch")
_ACTIONS_IN_USE = (
    *("edit", "bash", "grep", "task", "read", "list", "webfetch", "todowrite", "shell", "subagent"),
    *("glob", "skill", "question", "external_directory", "websearch"),
)
_ACTIONS_OF_TOOLS_WE_LACK = (
    *("codesearch", "lsp", "todoread", "batch", "execute", "browser", "invalid"),
    *("doom_loop", "plan_enter", "plan_exit"),
)
_POLICY_ACTIONS = (
    *("tool.use", "provider.use", "mcp.use", "skill.use", "integration.use"),
    *("integration.connect", "plugin.use", "websearch.use"),
)
_A_RULE = '{"action": …, "resource": …, "effect": …}'


class Statement(NamedTuple):
    """A policy on something other than a tool, such as `provider.use`."""

    action: str
    resource: str
    denies: bool
    source: Source
    key: KeyPath


@dataclasses.dataclass
class Block:
    """The top of a file, or one agent in it, and the rules that it gives."""

    source: Source
    key: KeyPath
    agent: str | None
    given: dict[str, Any]
    """The block's keys that hold rules, as they are written."""

    def refusal(self, key: KeyPath, problem: str) -> Refusal:
        return mistake(self.source.place((*self.key, *key)), problem)


def blocks(source: Source) -> Iterator[Block]:
    _refuse_repeated_keys(source)
    values = source.file.values
    if source.is_markdown:
        ((kind, named),) = values.items()
        ((name, fields),) = named.items()
        if kind == "agent":
            yield _block(source, (), name, fields)
        else:
            _refuse_stray_rules(source, (), fields)
        return
    top = {key: value for key, value in values.items() if key not in (*AGENT_KEYS, "experimental")}
    yield _block(source, (), None, top)
    experimental = values.get("experimental")
    if isinstance(experimental, dict):
        yield _block(source, ("experimental",), None, experimental)
    for key in AGENT_KEYS:
        agents = values.get(key, {})
        if not isinstance(agents, dict):
            raise mistake(source.place((key,)), "expected an object")
        for name, fields in agents.items():
            if not isinstance(fields, dict):
                raise mistake(source.place((key, name)), "expected an object")
            if name in RULE_KEYS and _holds_a_restriction(fields) and fields.keys().isdisjoint(RULE_KEYS):
                raise mistake(source.place((key, name)), "rules belong inside an agent, or at the top")
            yield _block(source, (key, name), name, in_any_case(fields))


def _block(source: Source, key: KeyPath, agent: str | None, fields: dict[str, Any]) -> Block:
    given = {name: fields[name] for name in RULE_KEYS if name in fields}
    _refuse_stray_rules(source, key, {name: value for name, value in fields.items() if name not in given})
    return Block(source, key, agent, given)


def _refuse_repeated_keys(source: Source) -> None:
    """A parser keeps only the last of two equal keys, and the first may hold a rule."""
    seen = set()
    for path, line in source.positions:
        folded = _folded(path)
        if folded in seen:
            inside = (_folded(other.path) for other in source.positions)
            if any(other[: len(path)] == folded and not set(other).isdisjoint(RULE_KEYS) for other in inside):
                place = f"{source.file.path}, line {line}, key {spelled(path)}"
                raise mistake(place, "it is given twice, so the rules of the first would be lost")
        seen.add(folded)


def _folded(path: KeyPath) -> KeyPath:
    return tuple(str(key).lower() if str(key).lower() in (*RULE_KEYS, *AGENT_KEYS) else key for key in path)


def _refuse_stray_rules(source: Source, key: KeyPath, fields: dict[str, Any]) -> None:
    """A misspelt key or a wrong indent leaves a rule where nothing looks for one."""
    for name, value in fields.items():
        if name in _KEYS_WITHOUT_RULES:
            continue
        meant = _nearest(name.lower(), (*RULE_KEYS, "disabled"))
        if meant and meant != name:
            raise mistake(source.place((*key, name)), f"there is no such key, and `{meant}` may be meant")
        if _holds_a_restriction(value, name.lower()):
            problem = "this looks like a rule, but it is not under `permissions` or `policies`"
            raise mistake(source.place((*key, name)), problem)


def _holds_a_restriction(value: Any, key: str = "") -> bool:
    if re.match(r"deny|denied|disallow", key):
        return bool(value)
    match value:
        case str():
            # "Ask" is also the name of many agents and options.
            return value.lower() == "deny" or (value.lower() == "ask" and key in ("effect", *_ACTIONS_IN_USE))
        case list():
            return any(map(_holds_a_restriction, value))
        case dict():
            return any(_holds_a_restriction(inner, str(name).lower()) for name, inner in value.items())
    return False


@functools.lru_cache(1024)
def _nearest(name: str, known: tuple[str, ...]) -> str | None:
    return next(iter(difflib.get_close_matches(name, known, n=1, cutoff=0.8)), None)


class BlockRules:
    """The rules of one block. Raises `Refusal` for any that cannot be understood."""

    def __init__(
        self, block: Block, given: dict[str, Any], *, has_plugins: bool, own_tools: Callable[[], set[str]]
    ) -> None:
        """`given` is the block with its placeholders filled. With plugins, an action may have any name."""
        self._block = block
        self._has_plugins = has_plugins
        self._own_tools = own_tools
        self.permissions: list[PermissionRule] = []
        self.tool_policies: list[PermissionRule] = []
        """An `allow` among policies only lifts an earlier `deny`, so it is recorded as `default`."""
        self.statements: list[Statement] = []
        self.unknown_allowed: list[KeyPath] = []
        """Where an unknown action is allowed. Leaving such a rule out cannot loosen anything."""
        self._read_switches(given.get("tools", {}))
        self._read_version_1(given.get("permission", {}))
        self.permissions += self._rules(("permissions",), given.get("permissions", []))
        self._read_provider_lists(given)
        self._read_policies(given.get("policies", []))

    def _read_switches(self, given: Any) -> None:
        if not isinstance(given, dict):
            raise self._block.refusal(("tools",), "expected an object with true or false for each tool")
        for tool, is_on in given.items():
            if not isinstance(is_on, bool):
                raise self._block.refusal(("tools", str(tool)), "expected true or false")
            effect: Any = "default" if is_on else "deny"
            self.permissions += self._permit(("tools", str(tool)), str(tool), "*", effect)

    def _read_version_1(self, given: Any) -> None:
        if isinstance(given, list):
            raise self._block.refusal(("permission",), "a list of rules belongs under `permissions`")
        for action, key, rules in _by_pattern(("permission",), given):
            for pattern, inner_key, effect in _by_pattern(key, rules):
                self.permissions += self._permit(key, action, pattern, self._effect(inner_key, effect))

    def _rules(self, key: KeyPath, given: Any) -> Iterator[PermissionRule]:
        for number, rule in enumerate(self._list(key, given)):
            action, resource, effect = self._fields((*key, number), rule)
            # Version 2 ignores the older names, so one of them must not lift a denial here.
            if not (effect == "allow" and action in (*_EDITING, "bash", "task")):
                yield from self._permit((*key, number, "action"), action, resource, effect)

    def _read_provider_lists(self, given: dict[str, Any]) -> None:
        for key, denies in (("enabled_providers", False), ("disabled_providers", True)):
            names = given.get(key, [])
            if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise self._block.refusal((key,), "expected a list of providers' names")
            if key in given and not denies:
                self._add_statement((key,), "provider.use", "*", denies=True)
            for name in names:
                self._add_statement((key,), "provider.use", name, denies=denies)

    def _read_policies(self, given: Any) -> None:
        for number, policy in enumerate(self._list(("policies",), given)):
            key = ("policies", number)
            # OpenCode's manual also shows a list of permissions as one policy.
            if isinstance(policy, dict) and list(policy) == ["permissions"]:
                rules = self._rules((*key, "permissions"), policy["permissions"])
                self.tool_policies += without_allowing(tuple(rules))
                continue
            action, resource, effect = self._fields(key, policy)
            if effect == "ask":
                raise self._block.refusal((*key, "effect"), "a policy cannot ask. Write allow or deny")
            if action not in _POLICY_ACTIONS:
                problem = f"there is no policy {action[:60]!r}. Choose from {', '.join(_POLICY_ACTIONS)}"
                raise self._block.refusal((*key, "action"), problem)
            if action != "tool.use":
                self._add_statement(key, action, resource, denies=effect == "deny")
                continue
            for tool, pattern in _split_at_the_colon(resource):
                recorded: Any = "deny" if effect == "deny" else "default"
                self.tool_policies += self._permit((*key, "resource"), tool, pattern, recorded)

    def _add_statement(self, key: KeyPath, action: str, resource: str, *, denies: bool) -> None:
        kind, colon, name = resource.partition(":")
        if action == "integration.use" and colon and kind in ("mcp", "skill", "plugin"):
            action = f"{kind}.use"
            resource = name
        block = self._block
        self.statements.append(Statement(action, resource, denies, block.source, (*block.key, *key)))

    def _list(self, key: KeyPath, given: Any) -> list[Any]:
        if not isinstance(given, list):
            raise self._block.refusal(key, f"expected a list of {_A_RULE}")
        return given

    def _fields(self, key: KeyPath, rule: Any) -> tuple[str, str, Effect]:
        if not isinstance(rule, dict):
            raise self._block.refusal(key, f"expected {_A_RULE}")
        fields = {str(name).lower(): value for name, value in rule.items()}
        for name in ("action", "resource", "effect"):
            if name not in fields:
                raise self._block.refusal(key, f"the rule has no `{name}`")
            if not (isinstance(fields[name], str) and fields[name].strip()):
                raise self._block.refusal((*key, name), "expected some text")
        effect = self._effect((*key, "effect"), fields["effect"])
        return fields["action"].strip().lower(), fields["resource"], effect

    def _effect(self, key: KeyPath, given: Any) -> Effect:
        effect = str(given).strip().lower()
        if effect not in ("allow", "ask", "deny"):
            raise self._block.refusal(key, f"expected allow, ask or deny, not {str(given)[:60]!r}")
        return cast(Effect, effect)

    def _permit(
        self, key: KeyPath, action: str, pattern: str, effect: Effect | Literal["default"]
    ) -> Iterator[PermissionRule]:
        action = action.strip().lower()
        action = "edit" if action in _EDITING else action
        problem = self._problem_with(action)
        if problem is None:
            yield PermissionRule(action, pattern, effect)
        elif effect in permissions.RESTRICTING:
            raise self._block.refusal(key, problem)
        else:
            self.unknown_allowed.append((*self._block.key, *key))

    def _problem_with(self, action: str) -> str | None:
        if action in (*_ACTIONS_IN_USE, *_ACTIONS_OF_TOOLS_WE_LACK, *TOOLS):
            return None
        unknown = f"there is no action {action[:60]!r}"
        if re.fullmatch(r"[\w*?-]+", action):
            if "*" in action or "?" in action:
                return None
            if action.startswith(OWN_PREFIX) or action in self._own_tools():
                return None
            if meant := _nearest(action, _ACTIONS_IN_USE):
                return f"{unknown}, and `{meant}` may be meant"
            if "_" in action or self._has_plugins:
                return None
        added = f"SERVER_* for an MCP server, or {OWN_PREFIX}NAME for a tool of your own"
        return f"{unknown}. Choose from {', '.join(_ACTIONS_IN_USE)}, or write {added}"


def without_allowing(rules: Rules) -> Rules:
    """Each `allow` still lifts an earlier rule of its list, but leaves the call to our own policy."""
    return tuple(
        PermissionRule(rule.tool, rule.pattern, "default") if rule.action == "allow" else rule
        for rule in rules
    )


def _by_pattern(key: KeyPath, given: Any) -> list[tuple[str, KeyPath, Any]]:
    """In version 1, a lone value stands for an object whose one key is `*`."""
    if isinstance(given, dict):
        return [(str(name), (*key, str(name)), value) for name, value in given.items()]
    return [("*", key, given)]


def _split_at_the_colon(resource: str) -> Iterator[tuple[str, str]]:
    """Yields the (action, pattern) pairs that together match what one `action:value` pattern does."""
    action, colon, pattern = resource.partition(":")
    if colon or "*" not in action:
        yield action, pattern if colon else "*"
    # A star can also stand for the colon, as in `*.env`.
    for star in re.finditer(r"\*", action):
        yield resource[: star.end()], resource[star.start() :]
