"""What exists only in a worktree, and that `git status` there does not show."""

import contextlib
import dataclasses
import filecmp
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import pygit2
import trio

from supervisor.git import entries, nested
from supervisor.git.worktree import Worktree
from supervisor.worktrees import rebuildable
from supervisor.worktrees.workspace import Workspace

_GENERATED_GITIGNORE = ".small-harness/.gitignore"


@dataclasses.dataclass
class Leftovers:
    files: set[str] = dataclasses.field(default_factory=set)
    """Files that are ignored or otherwise hidden from Git, and of which the source has no equal copy."""
    in_repositories: set[str] = dataclasses.field(default_factory=set)
    """Uncommitted files of submodules and other repositories inside the worktree."""
    repositories: set[str] = dataclasses.field(default_factory=set)
    """Repositories with commits that neither the source nor a remote has, or that cannot be read."""
    rebuildable: set[str] = dataclasses.field(default_factory=set)


async def find(workspace: Workspace) -> Leftovers:
    worktree = workspace.worktree
    git = worktree.git
    ignored = await git.names("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    rows = await git.names("ls-files", "-z", "-v", "--stage")
    # Git does not look at a file that is marked skip-worktree (S) or assume-unchanged (lower case).
    marked = [row.partition(b"\t")[2] for row in rows if row[:1] not in b"HM"]
    search = _Search(worktree)
    submodules = _submodules(entries.parse_index(row[2:] for row in rows))
    await trio.to_thread.run_sync(search.run, map(os.fsdecode, ignored), map(os.fsdecode, marked), submodules)
    return search.found


async def outside_checkpoints(workspace: Workspace) -> Leftovers:
    """`git submodule` keeps a worktree's submodules in the Git directory, which no checkpoint holds."""
    search = _Search(workspace.worktree)
    await trio.to_thread.run_sync(search.look_at_kept_submodules)
    return search.found


async def uncommitted_in_submodules(workspace: Workspace) -> list[str]:
    worktree = workspace.worktree
    if not (worktree.path / ".gitmodules").is_file():
        return []

    def look(submodules: list[str]) -> list[str]:
        found: list[str] = []
        for path in submodules:
            with contextlib.suppress(*nested.UNREADABLE):
                if repository := nested.open_repository(worktree.path / path):
                    found += (f"{path}/{name}" for name in nested.changed_and_ignored(repository)[0])
        return found

    return await trio.to_thread.run_sync(look, _submodules(await entries.index_entries(worktree.git)))


def _submodules(index: dict[bytes, bytes]) -> list[str]:
    return [os.fsdecode(path) for path, entry in index.items() if entry.startswith(entries.GITLINK)]


class _Search:
    def __init__(self, worktree: Worktree) -> None:
        self._root = worktree.path
        self._source = Path(worktree.origin.project)
        self._kept_submodules = worktree.git_dir / "modules"
        self._source_submodules = worktree.common_dir / "modules"
        self._seen: set[Path] = set()
        self.found = Leftovers()

    def run(self, ignored: Iterable[str], marked: Iterable[str], submodules: Iterable[str]) -> None:
        for path in ignored:
            self._look_at_ignored(path.removesuffix("/"))
        for path in marked:
            self._look_at_file(path)
        for path in submodules:
            if not (self._root / path / ".git").exists():  # Git ignores all that is in an unfilled one.
                self._look_at_ignored(path)
        for path in self._repositories():
            self._look_at_repository(path)
        self.look_at_kept_submodules()

    def _look_at_ignored(self, path: str) -> None:
        trio.from_thread.check_cancelled()
        full = self._root / path
        if full.is_symlink() or not full.is_dir():
            if rebuildable.is_file(full.name):
                self.found.rebuildable.add(path)
            elif path != _GENERATED_GITIGNORE:
                self._look_at_file(path)
            return
        try:
            children = os.listdir(full)
        except OSError:
            self.found.files.add(f"{path}/")
            return
        if rebuildable.is_folder(full.name, children):
            self.found.rebuildable.add(f"{path}/")
        elif ".git" not in children:
            for name in children:
                self._look_at_ignored(f"{path}/{name}")

    def _look_at_file(self, path: str) -> None:
        in_worktree = self._root / path
        if (in_worktree.is_symlink() or in_worktree.is_file()) and not self._source_has_a_copy(path):
            self.found.files.add(path)

    def _source_has_a_copy(self, path: str) -> bool:
        in_worktree = self._root / path
        in_source = self._source / path
        try:
            if (
                in_worktree.is_symlink()
            ):  # A copied link that led into the source now leads into the worktree.
                link = os.readlink(in_worktree)
                return os.readlink(in_source) in (link, link.replace(str(self._root), str(self._source), 1))
            is_elsewhere = not in_source.resolve().is_relative_to(self._root)
            return is_elsewhere and filecmp.cmp(in_worktree, in_source, shallow=False)
        except OSError:
            return False

    def _repositories(self) -> Iterator[str]:
        for folder, folders, files in os.walk(self._root):
            trio.from_thread.check_cancelled()
            # Tools leave an empty file of this name in their caches.
            has_one = ".git" in folders or (".git" in files and os.lstat(f"{folder}/.git").st_size > 0)
            if has_one and folder != str(self._root):
                yield os.path.relpath(folder, self._root)
            folders[:] = [name for name in folders if name != ".git"]

    def _look_at_repository(self, path: str) -> None:
        repository = nested.open_repository(self._root / path)
        if repository is None:
            self.found.repositories.add(path)
            return
        self._seen.add(Path(repository.path).resolve())
        self._look_at_commits(path, repository, self._source / path)
        try:
            changed, ignored = nested.changed_and_ignored(repository)
        except nested.UNREADABLE:
            self.found.repositories.add(path)
            return
        self.found.in_repositories.update(f"{path}/{name}" for name in changed)
        for name in ignored:
            self._look_at_ignored(f"{path}/{name.removesuffix('/')}")

    def _look_at_commits(self, name: str, repository: pygit2.Repository, in_source: Path) -> None:
        source_copy = nested.open_repository(in_source)
        try:
            is_safe = all(
                (source_copy is not None and tip in source_copy) or nested.is_on_a_remote(repository, tip)
                for tip in nested.local_tips(repository)
            )
        except nested.UNREADABLE:
            is_safe = False
        if not is_safe:
            self.found.repositories.add(name)

    def look_at_kept_submodules(self) -> None:
        for folder, folders, files in os.walk(self._kept_submodules):
            if not ("HEAD" in files and "objects" in folders):
                continue
            folders[:] = [name for name in folders if name == "modules"]
            if Path(folder).resolve() in self._seen:
                continue
            name = os.path.relpath(folder, self._kept_submodules)
            if repository := nested.open_repository(Path(folder)):
                self._look_at_commits(name, repository, self._source_submodules / name)
            else:
                self.found.repositories.add(name)
