"""What a call is about, as rules and grants see it: a page, a file or a command."""

import dataclasses
import fnmatch
from collections.abc import Collection
from pathlib import Path
from urllib.parse import urlsplit

from protocol.tools import ApplyPatch, BatchEdit, Effect, Shell, Tool, WebFetch
from supervisor.rules import programs, shell

EDIT = "edit"
"""The rule for every tool that changes files."""
LOOK = "look"
"""The rule for every command that only looks."""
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


@dataclasses.dataclass
class File:
    tool: Tool
    path: Path | None
    worktree: Path

    def touches(self, rule: str) -> bool:
        name, _, pattern = rule.partition(":")
        # What is kept from the two plain tools must not be open to the two that stand in for them.
        stands_in = isinstance(self.tool, ApplyPatch | BatchEdit) and name in ("file_write", "file_edit")
        is_named = stands_in or name == self.tool.name or (name == EDIT and self.tool.effect is Effect.WRITE)
        if not is_named or not pattern or self.path is None:
            return is_named
        inside = self.path.is_relative_to(self.worktree)
        return fnmatch.fnmatchcase(
            str(self.path.relative_to(self.worktree) if inside else self.path), pattern
        )


class Command:
    def __init__(self, tool: Shell, is_routine: bool) -> None:
        self.tool = tool
        self.is_routine = is_routine
        self.line = shell.parse(tool.command)

    def touches(self, rule: str) -> bool:
        """For deny and ask: any one part is enough, by whatever path its program is named."""
        name, _, prefix = rule.partition(":")
        if name != "shell" and not (name == "network" and self.tool.network):
            return False
        spellings = (
            each for words in self.line.commands for each in (words, (shell.program(words), *words[1:]))
        )
        return not prefix or any(programs.begins_with(words, prefix) for words in spellings)

    def is_covered_by(self, rules: Collection[str], name: str) -> bool:
        """For allow: every part must be understood, and be named by a rule or only inspect."""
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
        """The rule for commands like this one, if there is a sensible one."""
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
