"""Reading a repository inside a worktree, such as a submodule.

A command can write such a repository's config, and `git` would run the programs that it names.
So these are read only with libgit2, which runs none.
"""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pygit2

UNREADABLE = (pygit2.GitError, KeyError, ValueError, OSError)
_IGNORED = pygit2.enums.FileStatus.IGNORED


def open_repository(folder: Path) -> pygit2.Repository | None:
    with contextlib.suppress(*UNREADABLE):
        return pygit2.Repository(str(folder), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
    return None


def objects_folder(folder: Path, within: Sequence[Path]) -> Path | None:
    """Returns a repository's objects folder, or None if it is missing or not inside one of `within`."""
    repository = open_repository(folder)
    objects = Path(os.path.realpath(Path(repository.path if repository else folder / ".git", "objects")))
    is_inside = any(objects.is_relative_to(os.path.realpath(root)) for root in within)
    return objects if is_inside and objects.is_dir() else None


def changed_and_ignored(repository: pygit2.Repository) -> tuple[list[str], list[str]]:
    """Returns the changed and the ignored paths. An ignored folder is one name that ends in a slash."""
    status = repository.status(untracked_files="normal", ignored=True)
    changed = [path for path, flags in status.items() if not flags & _IGNORED]
    return changed, [path for path, flags in status.items() if flags & _IGNORED]


def local_tips(repository: pygit2.Repository) -> set[str]:
    """Returns the commits of HEAD, the branches and the stash."""
    tips = set(_tips(repository, "refs/heads/", "refs/stash"))
    return tips if repository.head_is_unborn else tips | {str(repository.head.target)}


def is_on_a_remote(repository: pygit2.Repository, commit: str) -> bool:
    """Whether a remote has the commit, as of the last fetch or push."""
    with contextlib.suppress(*UNREADABLE):
        remote_tips = _tips(repository, "refs/remotes/")
        return any(tip == commit or repository.descendant_of(tip, commit) for tip in remote_tips)
    return False


def _tips(repository: pygit2.Repository, *prefixes: str) -> Iterator[str]:
    for name in repository.references:
        target = repository.references[name].target
        if name.startswith(prefixes) and isinstance(target, pygit2.Oid):
            yield str(target)
