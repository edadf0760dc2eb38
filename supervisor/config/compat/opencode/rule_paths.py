"""Rewriting the paths in rules, which start from a folder of the checkout, for a session's worktree."""

import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from protocol.settings import PermissionRule
from protocol.tools import TOOLS
from supervisor.config.compat.opencode.rule_syntax import Rules, without_allowing
from supervisor.policy.permissions import RESTRICTING, governs, matches

_ON_PATHS = ("read", "edit", "list")
_ON_PATHS_AND_COMMANDS = (*_ON_PATHS, "glob", "grep", "shell")


class Places(NamedTuple):
    user: str | None
    """The user's home folder."""
    project: Path | None
    start: str
    """The subfolder in which the session was started."""

    def everywhere(self, rules: Rules, folder: str, above: Path | None) -> Rules:
        """Rewrites rules that hold everywhere. A relative path counts from `folder`, `start` and `above`."""
        return tuple(
            PermissionRule(rule.tool, pattern, rule.action)
            for rule in rules
            for pattern in dict.fromkeys(self._patterns(rule, folder, above))
        )

    def below(self, rules: Rules, folder: str) -> list[Rules]:
        """Rewrites rules so that they hold below one subfolder only, in the worktree and the checkout."""
        kept = [
            PermissionRule(
                rule.tool,
                self._path(rule.pattern, folder) if _is_on_paths(rule) else rule.pattern,
                rule.action,
            )
            for rule in without_allowing(rules)
            if _is_on_paths(rule) or any(governs(rule.tool, tool) for tool in _ON_PATHS_AND_COMMANDS)
        ]
        return [
            tuple(PermissionRule(f"{place}/{rule.tool}", rule.pattern, rule.action) for rule in kept)
            for place in (folder, f"{self.project}/{folder}")
            if any(rule.action in RESTRICTING for rule in kept)
        ]

    def _patterns(self, rule: PermissionRule, folder: str, above: Path | None) -> Iterator[str]:
        if not _is_on_paths(rule):
            yield rule.pattern
            yield self._from_the_root(rule.pattern, "")
            if not any(governs(rule.tool, tool) for tool in _ON_PATHS):
                return
        path = self._path(rule.pattern, "")
        was_absolute = rule.pattern.startswith(("/", "~", "$HOME"))
        # A rule for every tool must not come to allow commands by the project's name.
        may_widen = _is_on_paths(rule) or rule.action in RESTRICTING
        if above and may_widen and not was_absolute and path != "*":
            yield from self._from_above(rule, posixpath.normpath(above / path))
        if path.startswith(("*", "/")):
            yield path
            return
        for base in [""] if was_absolute else [folder, self.start]:
            from_the_root = posixpath.normpath(posixpath.join(base, path))
            yield from_the_root
            # The same file in the user's checkout can be read by its absolute path.
            if self.project and rule.action in RESTRICTING and governs(rule.tool, "file_read"):
                yield posixpath.normpath(f"{self.project}/{from_the_root}")

    def _from_above(self, rule: PermissionRule, absolute: str) -> Iterator[str]:
        for inside in _rests_after(f"{self.project}/", absolute):
            # A lone `*` would take the tool away, and would not keep commands from the path.
            yield "**" if inside == "*" else inside
        # The checkout and the folders beside it can be read by their absolute paths.
        if (
            rule.action in RESTRICTING
            and governs(rule.tool, "file_read")
            and not rule.pattern.startswith("*")
        ):
            yield absolute

    def _path(self, pattern: str, folder: str) -> str:
        path = self._from_the_root(pattern.replace("\\", "/"), folder).removeprefix("./")
        return f"{path}*" if path.endswith("/") else path

    def _from_the_root(self, pattern: str, folder: str) -> str:
        """Expands `~` and strips the checkout's path, so that the pattern covers the worktree too."""
        for prefix in ("~", "$HOME"):
            if self.user and (pattern == prefix or pattern.startswith(f"{prefix}/")):
                pattern = self.user + pattern.removeprefix(prefix)
        return pattern.removeprefix(f"{self.project / folder}/") if self.project else pattern


def _rests_after(prefix: str, pattern: str) -> Iterator[str]:
    """Yields the patterns for what can follow `prefix` in a path that `pattern` matches."""
    for cut in range(1, len(pattern) + 1):
        head = pattern[:cut]
        if not head.endswith(("/", "*", "?")) or not matches(prefix, head):
            continue
        # A star that covers the end of the prefix can cover more.
        rest = pattern[cut - 1 :] if head.endswith("*") else pattern[cut:]
        if rest:
            yield rest


def _is_on_paths(rule: PermissionRule) -> bool:
    names = TOOLS[rule.tool].permission_names if rule.tool in TOOLS else ()
    return any(name in _ON_PATHS for name in (rule.tool, *names))
