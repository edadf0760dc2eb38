"""What a call is about, as rules and grants see it: a page, a search, a file, a command or an added tool."""

import dataclasses
import fnmatch
import ipaddress
from collections.abc import Collection, Iterable
from pathlib import Path
from urllib.parse import urlsplit

from protocol.added_tools import Access, AddedTool
from protocol.settings import Settings
from protocol.states import Effect
from protocol.tools.added import AddedCall, OwnCall
from protocol.tools.shell import Shell
from protocol.tools.tool import Tool
from protocol.tools.web_fetch import WebFetch
from protocol.tools.web_search import WebSearch
from supervisor.policy import permissions, programs, shell

EDIT = "edit"
"""The rule for every tool that changes files."""
LOOK = "look"
"""The rule for every read-only command."""
READ = "read"
"""The rule that opens a path outside the workspace, to file tools and to programs."""


class Page:
    def __init__(self, tool: WebFetch) -> None:
        self.tool = tool
        try:
            parts = urlsplit(tool.url)
            # Nothing on which two parsers could disagree about the host, and no wildcard for a grant.
            is_plain = parts.scheme in ("http", "https") and not set(parts.netloc) & set("@\\%* ")
            self.host = (parts.hostname or "").rstrip(".") if is_plain and tool.url.isprintable() else ""
        except ValueError:
            self.host = ""

    def touches(self, rule: str) -> bool:
        name, _, pattern = rule.partition(":")
        return name == self.tool.name and fnmatch.fnmatchcase(self.host, pattern.lower() or "*")

    @property
    def is_private(self) -> bool:
        try:
            return self.tool.private or not ipaddress.ip_address(self.host).is_global
        except ValueError:
            return self.tool.private or self.host == "localhost"


@dataclasses.dataclass
class Search:
    tool: WebSearch

    def touches(self, rule: str) -> bool:
        name, _, pattern = rule.partition(":")
        return name == self.tool.name and fnmatch.fnmatchcase(self.tool.query.lower(), pattern.lower() or "*")


@dataclasses.dataclass
class Added:
    tool: AddedCall
    access: Collection[Access]

    def is_named_by(self, rule: str) -> bool:
        return fnmatch.fnmatchcase(self.tool.tool, rule)

    def touches(self, rule: str) -> bool:
        """Matches a deny or ask rule. One on every edit, or on the network, covers what a tool declares."""
        name, _, pattern = rule.partition(":")
        declared = None if pattern.strip("*") else {EDIT: "write", "network": "network"}.get(name)
        return self.is_named_by(rule) or (isinstance(self.tool, OwnCall) and declared in self.access)


@dataclasses.dataclass
class File:
    tool: Tool
    path: Path | None
    worktree: Path

    def touches(self, rule: str) -> bool:
        name, _, pattern = rule.partition(":")
        is_an_edit = name == EDIT and self.tool.effect is Effect.WRITE
        is_named = is_an_edit or name in (self.tool.name, *self.tool.also_ruled_as)
        if not is_named or not pattern or self.path is None:
            return is_named
        inside = self.path.is_relative_to(self.worktree)
        return fnmatch.fnmatchcase(
            str(self.path.relative_to(self.worktree) if inside else self.path), pattern
        )


class ShellCommand:
    def __init__(self, tool: Shell, is_routine: bool) -> None:
        self.tool = tool
        self.is_routine = is_routine
        self.line = shell.parse(tool.command)

    def touches(self, rule: str) -> bool:
        """Matches a deny or ask rule. One matching command is enough, whatever its program's path."""
        name, _, prefix = rule.partition(":")
        if name != "shell" and not (name == "network" and self.tool.network):
            return False
        commands = self.line.commands
        spellings = [*commands, *((shell.program(words), *words[1:]) for words in commands)]
        return not prefix or any(programs.begins_with(words, prefix) for words in spellings)

    def is_covered_by(self, rules: Collection[str], name: str) -> bool:
        """Matches allow rules. Every command must be understood, and be named by a rule or be harmless."""
        prefixes = [rule.partition(":")[2] for rule in rules if rule.partition(":")[0] == name]
        if "" in prefixes or not prefixes:
            return bool(prefixes)
        rest = [
            words
            for words in self.line.commands
            if not any(programs.begins_with(words, prefix) for prefix in prefixes)
        ]
        # With the network, a test run could send things out.
        is_harmless = programs.only_looks if name == "network" else programs.needs_no_rule
        return self._is_plain() and len(rest) < len(self.line.commands) and all(map(is_harmless, rest))

    @property
    def only_looks(self) -> bool:
        return self._is_plain() and all(map(programs.only_looks, self.line.commands))

    def similar(self) -> str | None:
        """Returns the rule for commands like this one, if there is a sensible one."""
        if self.only_looks and not self.tool.network:
            return LOOK
        acting = [words for words in self.line.commands if not programs.only_looks(words)]
        prefix_of = programs.network_prefix_of if self.tool.network else programs.prefix_of
        prefixes = set(map(prefix_of, acting))
        if not self._is_plain() or len(prefixes) != 1 or None in prefixes:
            return None
        return f"{'network' if self.tool.network else 'shell'}:{prefixes.pop()}"

    def _is_plain(self) -> bool:
        return self.line.understood and set(self.line.redirected_to) <= {"/dev/null"}


Subject = Page | Search | Added | File | ShellCommand


def subject_of(
    tool: Tool, path: Path | None, worktree: Path, added: Iterable[AddedTool], *, routine: bool
) -> Subject:
    match tool:
        case Shell():
            return ShellCommand(tool, routine)
        case WebFetch():
            return Page(tool)
        case WebSearch():
            return Search(tool)
        case AddedCall():
            declared = (known.access for known in added if known.name == tool.tool)
            return Added(tool, next(declared, ("write", "network")))
    return File(tool, path, worktree)


def ruled_hosts(settings: Settings) -> tuple[str, ...]:
    rules = (rule.partition(":") for rule in (*settings.rules.deny, *settings.rules.ask))
    from_rules = [pattern.lower() for name, _, pattern in rules if name == WebFetch.name and pattern]
    from_permissions = [
        rule.pattern.lower().split("://")[-1].partition("/")[0].partition(":")[0]
        for listed in settings.permissions
        for rule in listed
        if rule.action in permissions.RESTRICTING and permissions.governs(rule.tool, WebFetch.name)
    ]
    return (*from_rules, *from_permissions)
