"""Finding the subfolders of a project that have OpenCode's config."""

import dataclasses
import functools
import os
import time
from pathlib import Path

import pygit2

from supervisor.base.folder_search import FolderSearch, change_time

FOLDERS_OUTSIDE_GIT = 2000
"""Without a repository nothing is ignored, and the project could be a whole home folder."""
_MANY_FOLDERS = 500
_REUSE_SECONDS = 1
"""A request resolves the settings several times. In a project with many folders, they share one search."""
_CONFIG_NAMES = frozenset({"opencode.json", "opencode.jsonc", ".opencode"})
_NEVER_ENTERED = frozenset({".git", ".opencode", "node_modules"})


@dataclasses.dataclass
class _Cache:
    search: FolderSearch
    found: list[str] = dataclasses.field(default_factory=list)
    good_until: float = 0


@functools.lru_cache(16)
def _cache_of(project: Path, ignore_rules: tuple[int | None, ...]) -> _Cache:
    """Returns the project's cache. A change in `ignore_rules` starts a new one."""
    return _Cache(FolderSearch(project, _CONFIG_NAMES.__contains__))


def with_config(project: Path) -> list[str]:
    """Lists the subfolders with a config, relative to the root. Folders that Git ignores are left out."""
    cache = _cache_of(project, (change_time(f"{project}/.gitignore"), change_time(f"{project}/.git/index")))
    if time.monotonic() >= cache.good_until:
        cache.found = _search(project, cache.search)
        if cache.search.folders_known > _MANY_FOLDERS:
            cache.good_until = time.monotonic() + _REUSE_SECONDS
    return cache.found


def _search(project: Path, search: FolderSearch) -> list[str]:
    repository = _Repository(project)

    def enters(folder: str) -> bool:
        # A name that is not UTF-8 cannot be recorded, and no file tool accepts it.
        return Path(folder).name not in _NEVER_ENTERED and _is_utf8(folder) and not repository.ignores(folder)

    limit = None if os.path.exists(project / ".git") else FOLDERS_OUTSIDE_GIT
    folders = map(os.path.dirname, search.run(enters, limit))
    return [folder for folder in dict.fromkeys(folders) if folder]


def _is_utf8(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


class _Repository:
    """A Git repository that is opened only when a folder has to be listed."""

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
