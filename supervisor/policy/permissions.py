"""Matching a call against the `permissions` setting: ordered lists of patterns, in which the last match wins.

A rule whose action begins with a folder, such as `pkg/read`, holds only below that folder. Its paths start
from there. All the rules of one list have the same folder, or none.
"""

import dataclasses
import fnmatch
import functools
import glob
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from protocol.added_tools import AddedTool
from protocol.settings import PermissionRule, Permissions
from protocol.states import Effect
from protocol.tools import TOOLS
from protocol.tools.added import ADDED_PREFIXES, AddedCall, OwnCall
from protocol.tools.file_read import FileRead
from protocol.tools.file_write import FileWrite
from protocol.tools.list_dir import ListDir
from protocol.tools.shell import Shell
from protocol.tools.tool import Tool
from supervisor.policy import named_files, shell

RESTRICTING = ("deny", "ask")
MATCHES_OF_A_GLOB = 2000


def matches(text: str, pattern: str) -> bool:
    """Only `*` and `?` are special, and `git *` also matches a bare `git`."""
    return _compiled(pattern).match(text) is not None


@functools.lru_cache(4096)
def _compiled(pattern: str) -> re.Pattern[str]:
    plain = pattern.replace("[", "[[]")
    return re.compile("|".join(map(fnmatch.translate, {plain, plain.removesuffix(" *")})))


@functools.lru_cache(4096)
def governs(action: str, tool: str) -> bool:
    """Whether a rule's action covers our tool, by its own name or by one of its `permission_names`."""
    action = action.rpartition("/")[2]
    names = (TOOLS[tool].permission_names if tool in TOOLS else ()) or (tool,)
    return action == tool or any(matches(name, action) for name in names)


def governing(permissions: Permissions, tool: str) -> Permissions:
    return tuple(tuple(rule for rule in rules if governs(rule.tool, tool)) for rules in permissions)


def _folder_of(rules: tuple[PermissionRule, ...]) -> str:
    return rules[0].tool.rpartition("/")[0] if rules else ""


def _lists_of(permissions: Permissions, folder: str) -> Permissions:
    return tuple(rules for rules in permissions if _folder_of(rules) == folder)


def ruling(
    permissions: Permissions, tool: str, subject: str, *spellings: str, folder: str = ""
) -> PermissionRule | None:
    """Returns the rule that decides. No list lifts another's denial, and `spellings` can only restrict."""

    def applies(rule: PermissionRule) -> bool:
        texts = (subject, *spellings) if rule.action in RESTRICTING else (subject,)
        return governs(rule.tool, tool) and any(matches(text, rule.pattern) for text in texts)

    found = [next(filter(applies, reversed(rules)), None) for rules in _lists_of(permissions, folder)]
    decided = [rule for rule in reversed(found) if rule and rule.action != "default"]
    return next((rule for rule in decided if rule.action == "deny"), None) or next(iter(decided), None)


def forbids(permissions: Permissions, tool: str) -> bool:
    """Whether every call of the tool is denied, so that it need not be offered."""
    last = (
        next((rule for rule in reversed(rules) if governs(rule.tool, tool)), None)
        for rules in _lists_of(permissions, "")
    )
    return any(rule and (rule.pattern, rule.action) == ("*", "deny") for rule in last)


def _on_disk(folder: Path, pattern: str) -> Iterator[tuple[str, bool]]:
    for name in itertools.islice(glob.iglob(pattern, root_dir=folder), MATCHES_OF_A_GLOB):
        yield name, any(glob.iglob(f"{glob.escape(name)}/", root_dir=folder))


@dataclasses.dataclass(frozen=True)
class Matcher:
    lists: Permissions
    worktree: Path
    own_folders: tuple[Path, ...]
    resolve: Callable[[str], Path]
    find: Callable[[Path, str], Iterable[tuple[str, bool]]] = _on_disk
    """Lists the names that a glob matches in a folder, each with whether it is a folder itself.

    A word of a command counts as a file only if that file exists: `grep process.env` reads no `*.env`.
    """

    def ruling(self, tool: Tool, path: Path | None, added: Iterable[AddedTool]) -> PermissionRule | None:
        """Returns the strictest rule on any part of the call. It allows only if every part is allowed."""
        parts = self._for_command(tool) if isinstance(tool, Shell) else self._for_tool(tool, path, added)
        order = ("deny", "ask", None, "allow")
        return min(
            [*parts, *self._outside(path)], key=lambda rule: order.index(rule.action if rule else None)
        )

    def hides_something(self, tool: Tool) -> bool:
        """Whether this is a command that a denial might have matched, had it been understood."""
        if not isinstance(tool, Shell):
            return False
        line = shell.parse(tool.command)
        ruled = [
            rule.pattern.partition(" ")[0]
            for folder in ("", *self._folders_reached(line))
            for rules in _lists_of(self.lists, folder)
            for rule in rules
            if rule.action == "deny" and governs(rule.tool, tool.name)
        ]
        vague = [shell.program(words) for words in line.commands if None in words]
        return bool(ruled) and (
            line.is_opaque or any(matches(program, first) for program in vague for first in ruled)
        )

    def _for_tool(
        self, tool: Tool, path: Path | None, added: Iterable[AddedTool]
    ) -> list[PermissionRule | None]:
        name = tool.name
        subjects = ["*"]
        match tool:
            case AddedCall():
                return self._for_added(tool, added)
            case _ if tool.permission_subjects is not None:
                subjects = tool.permission_subjects
            case ListDir() if path:
                # To list a folder is also to read it.
                as_a_read = _restricting(self._for_path(FileRead.name, path, is_folder=True))
                return [*self._for_path(name, path, str(Path(tool.path))), *as_a_read]
            case _ if path:
                as_given = [] if tool.named_path is None else [str(Path(tool.named_path))]
                return self._for_path(name, path, *as_given)
            case _ if tool.effect is Effect.WRITE:
                return [None]  # Each of its files is judged.
        around = self._folders_around(path) if path else []
        below = (ruling(self.lists, name, *subjects, folder=folder) for folder in around)
        return [ruling(self.lists, name, *subjects), *_restricting(below)]

    def _for_added(self, call: AddedCall, added: Iterable[AddedTool]) -> list[PermissionRule | None]:
        """OpenCode's name for the tool decides. Our name, and what it declares, can only restrict."""
        known = next((listed for listed in added if listed.name == call.tool), None)
        theirs = "_".join(filter(None, (known.server, known.own_name))) if known else call.tool
        by_their_name = ruling(self.lists, re.sub(r"[^A-Za-z0-9_-]", "_", theirs).lower(), "*")
        by_our_name = ruling(self.lists, call.tool.lower(), "*")
        further: list[PermissionRule | None] = []
        if by_our_name and by_our_name.tool.startswith(ADDED_PREFIXES):
            further.append(by_our_name)
        if isinstance(call, OwnCall) and (known is None or "write" in known.access):
            further.append(ruling(self.lists, FileWrite.name, "*"))
        if known and known.method != "tools/call":
            return [self._for_resources(known, call), *_restricting([by_their_name, *further])]
        return [by_their_name, *_restricting(further)]

    def _for_resources(self, known: AddedTool, call: AddedCall) -> PermissionRule | None:
        if known.method == "resources/list":
            return ruling(self.lists, "opencode_list_mcp_resources", known.server)
        return ruling(self.lists, "opencode_read_mcp_resource", f"{known.server}:{call.arguments.get('uri')}")

    def _for_path(
        self, tool: str, path: Path, *spellings: str, is_folder: bool = False
    ) -> list[PermissionRule | None]:
        """Returns the global rule for the path, then the restricting rules of the folders around it."""

        def seen_from(folder: str) -> PermissionRule | None:
            base = self._prefix_of(folder)
            name = f"{path}/".removeprefix(base).removesuffix("/")
            names = [name or "."] if folder else [name or ".", str(path), *spellings]
            if is_folder:
                # The slash makes `private/*` cover the folder, and `.*` must not cover the base.
                names = [f"{name}/", *names] if name else [""]
            return ruling(self.lists, tool, *names, folder=folder)

        return [seen_from(""), *_restricting(map(seen_from, self._folders_around(path)))]

    def _for_command(self, tool: Shell) -> Iterator[PermissionRule | None]:
        line = shell.parse(tool.command)
        for folder in ("", *self._folders_reached(line)):
            found = self._for_words(tool, line, folder)
            yield from _restricting(found) if folder else found
        for word in _operands(line):
            if (word.startswith(("/", "~")) or ".." in word) and not word.startswith("/dev/"):
                yield from self._outside(self.resolve(word))
        if self._restricts(FileRead.name):
            yield from _restricting(self._for_reads(tool, line))
        if self._restricts(FileWrite.name):
            yield from filter(_protects_a_path, self._for_writes(tool, line))

    def _for_words(
        self, tool: Shell, line: shell.CommandLine, folder: str
    ) -> Iterator[PermissionRule | None]:
        if not line.commands:
            yield ruling(self.lists, tool.name, tool.command, folder=folder)
        for text, words in zip(line.texts, line.commands, strict=True):
            if folder and shell.program(words) in named_files.CHANGES_FOLDER:
                continue  # A folder's rules judge what is done there, not the step into it.
            unquoted = " ".join([shell.program(words), *(word or "?" for word in words[1:])])
            yield ruling(self.lists, tool.name, text, unquoted, folder=folder)

    def _for_reads(self, tool: Shell, line: shell.CommandLine) -> Iterator[PermissionRule | None]:
        folders = named_files.working_folders(line)
        bases = set(map(self.resolve, folders))
        for pattern in named_files.read(tool.command, line):
            for base in [self.resolve("~")] if pattern.startswith("~/") else bases:
                for name, is_folder in self.find(base, pattern.removeprefix("~/")):
                    path = self.resolve(str(base / name))
                    if not any(path.is_relative_to(folder) for folder in (*self.own_folders, Path("/dev"))):
                        yield from self._for_path(FileRead.name, path, is_folder=is_folder)

    def _for_writes(self, tool: Shell, line: shell.CommandLine) -> Iterator[PermissionRule | None]:
        for path in map(self.resolve, named_files.written(tool.command, line)):
            if path.is_relative_to(self.worktree):
                is_folder = any(found for _, found in self.find(self.worktree, glob.escape(str(path))))
                yield from self._for_path(FileWrite.name, path, is_folder=is_folder)

    def _restricts(self, tool: str) -> bool:
        rules = itertools.chain.from_iterable(self.lists)
        return any(rule.action in RESTRICTING and governs(rule.tool, tool) for rule in rules)

    @functools.cached_property
    def _folders(self) -> list[str]:
        """The folders that have rules of their own."""
        return sorted(set(map(_folder_of, self.lists)) - {""})

    def _prefix_of(self, folder: str) -> str:
        """Returns the prefix of paths in the folder. Strings beat `Path` when a search checks each file."""
        return f"{folder}/" if folder.startswith("/") else f"{self.worktree}/{folder}".removesuffix("/") + "/"

    def _folders_around(self, path: Path) -> list[str]:
        text = f"{path}/"
        return [
            folder for folder in self._folders if folder in text and text.startswith(self._prefix_of(folder))
        ]

    def _folders_reached(self, line: shell.CommandLine) -> list[str]:
        """Returns the folders with rules of their own that a line enters, or in which it names a path."""
        if not self._folders:
            return []
        folders = named_files.working_folders(line)
        names = {".", *_operands(line), *(words[0] for words in line.commands if words and words[0])}
        paths = {self.resolve(named_files.within(folder, name)) for folder in folders for name in names}
        return sorted({folder for path in paths for folder in self._folders_around(path)})

    def _outside(self, path: Path | None) -> Iterator[PermissionRule]:
        inside = tuple(f"{folder}/" for folder in (self.worktree, *self.own_folders))
        if path and not f"{path}/".startswith(inside):
            yield from _restricting([ruling(self.lists, "external_directory", str(path), f"{path}/")])


def _restricting(rules: Iterable[PermissionRule | None]) -> Iterator[PermissionRule]:
    return (rule for rule in rules if rule and rule.action in RESTRICTING)


def _protects_a_path(rule: PermissionRule | None) -> bool:
    """Whether the rule denies a path. Denying `edit` for `*` only removes the edit tools, not commands."""
    return rule is not None and rule.action == "deny" and (rule.pattern != "*" or "/" in rule.tool)


def _operands(line: shell.CommandLine) -> Iterator[str]:
    return filter(None, (*(word for words in line.commands for word in words[1:]), *line.redirected_to))
