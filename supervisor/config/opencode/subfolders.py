"""Finding the subfolders of a project that have OpenCode's config.

Settings are resolved for every request, so a folder is listed again only when its change time has moved.
"""

import collections
import contextlib
import dataclasses
import functools
import os
import time
from pathlib import Path
from typing import NamedTuple

import pygit2

FOLDERS_OUTSIDE_GIT = 2000
"""Without a repository nothing is ignored, and the project could be a whole home folder."""
_MANY_FOLDERS = 500
_REUSE_SECONDS = 1
"""A request resolves the settings several times. In a project with many folders, they share one search."""
_CONFIG_NAMES = frozenset({"opencode.json", "opencode.jsonc", ".opencode"})
_NEVER_ENTERED = frozenset({".git", ".opencode", "node_modules"})
_SETTLED_NANOSECONDS = 2 * 10**9
"""A second change within one tick of the file system's clock would leave the change time as it is."""


class _Listing(NamedTuple):
    changed: int | None
    """None if the listing cannot be used again."""
    has_config: bool
    subfolders: tuple[str, ...]


@dataclasses.dataclass
class _Memory:
    listings: dict[str, _Listing] = dataclasses.field(default_factory=dict)
    found: list[str] = dataclasses.field(default_factory=list)
    good_until: float = 0


@functools.lru_cache(16)
def _memory_of(project: Path, ignore_rules: tuple[int | None, ...]) -> _Memory:
    """It is dropped when Git may have come to ignore other folders."""
    return _Memory()


def with_config(project: Path) -> list[str]:
    """Their paths from the project's root. Folders that Git ignores are left out."""
    memory = _memory_of(
        project, (_change_time(f"{project}/.gitignore"), _change_time(f"{project}/.git/index"))
    )
    if time.monotonic() >= memory.good_until:
        memory.found = _search(project, memory.listings)
        if len(memory.listings) > _MANY_FOLDERS:
            memory.good_until = time.monotonic() + _REUSE_SECONDS
    return memory.found


def _search(project: Path, known: dict[str, _Listing]) -> list[str]:
    root = f"{project}/"
    repository = _Repository(project)
    limit = None if os.path.exists(f"{root}.git") else FOLDERS_OUTSIDE_GIT
    found = []
    waiting = collections.deque([""])
    visited = 0
    while waiting and visited != limit:
        folder = waiting.popleft()
        visited += 1
        changed = _change_time(root + folder)
        if changed is None:
            continue
        listing = known.get(folder)
        if listing is None or listing.changed != changed:
            listing = _list(root, folder, changed, repository)
            known[folder] = listing
        if folder and listing.has_config:
            found.append(folder.removesuffix("/"))
        waiting.extend(listing.subfolders)
    return found


def _change_time(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None


def _list(root: str, folder: str, changed: int, repository: "_Repository") -> _Listing:
    is_settled = time.time_ns() - changed > _SETTLED_NANOSECONDS
    has_config = False
    names = []
    with contextlib.suppress(OSError), os.scandir(root + folder) as entries:
        for entry in entries:
            has_config = has_config or entry.name in _CONFIG_NAMES
            if entry.name not in _NEVER_ENTERED and entry.is_dir(follow_symlinks=False):
                names.append(f"{folder}{entry.name}/")
    # A name that is not UTF-8 cannot be recorded, and no file tool accepts it.
    entered = (name for name in sorted(names) if _is_utf8(name) and not repository.ignores(name))
    return _Listing(changed if is_settled else None, has_config, tuple(entered))


def _is_utf8(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


class _Repository:
    """It is opened only when a folder has to be listed."""

    def __init__(self, project: Path) -> None:
        self._project = project

    @functools.cached_property
    def _opened(self) -> pygit2.Repository | None:
        try:
            return pygit2.Repository(str(self._project), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
        except (pygit2.GitError, ValueError, OSError):
            return None

    def ignores(self, folder: str) -> bool:
        """An ignored folder that holds committed files is still part of the project."""
        if self._opened is None:
            return False
        try:
            if not self._opened.path_is_ignored(folder):
                return False
            return self._opened.head_is_unborn or folder[:-1] not in self._opened.head.peel(pygit2.Tree)
        except (pygit2.GitError, ValueError, OSError):
            return False
