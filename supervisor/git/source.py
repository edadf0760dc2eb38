"""The user's own checkout. This module only reads it."""

import contextlib
import dataclasses
import os
from pathlib import Path

import pygit2

from protocol.errors import Code, Refusal
from protocol.paths import printable
from supervisor.git.program import Git
from supervisor.processes.children import Children


@dataclasses.dataclass(frozen=True)
class Source:
    root: Path
    git_dir: Path
    """The Git directory that all of the repository's worktrees share."""
    own_git_dir: Path
    """The one with this checkout's index."""
    git: Git

    async def position(self) -> tuple[str | None, str | None]:
        """Returns HEAD's commit unless there is none yet, and its branch unless HEAD is detached."""
        # libgit2 saves a process, but cannot read every kind of repository.
        with contextlib.suppress(pygit2.GitError, KeyError, ValueError):
            repository = pygit2.Repository(str(self.own_git_dir), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
            head = repository.head
            branch = None if repository.head_is_detached else head.raw_name.decode(errors="replace")
            return str(head.peel(pygit2.Commit).id), branch and branch.removeprefix("refs/heads/")
        found = await self.git.attempt("rev-parse", "HEAD^{commit}", "--symbolic-full-name", "HEAD")
        if found.code != 0:
            return None, (await self.git.text("symbolic-ref", "HEAD")).removeprefix("refs/heads/")
        commit, name = (line.decode(errors="replace") for line in found.output.splitlines())
        return commit, None if name == "HEAD" else name.removeprefix("refs/heads/")

    async def head(self) -> tuple[str, str | None]:
        commit, branch = await self.position()
        if commit is None:
            raise Refusal(Code.NOT_A_REPOSITORY, f"{self.root} has no commit yet. Make a first commit there.")
        return commit, branch


def is_ignored(root: Path, path: Path) -> bool:
    """Starts no process. Where libgit2 cannot open the repository, nothing counts as ignored."""
    try:
        repository = pygit2.Repository(str(root), pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
        return repository.path_is_ignored(str(path.relative_to(root)))
    except (pygit2.GitError, ValueError):
        return False


def existing_folder(folder: str) -> Path:
    """A relative path is refused, since the service's working folder is not the client's."""
    path = None if "\0" in folder else Path(os.path.expanduser(folder))
    if not (path and path.is_absolute() and os.path.isdir(path)):
        raise Refusal(
            Code.NOT_A_REPOSITORY, f"There is no folder {folder}. Give the full path of a Git checkout."
        )
    return path


async def find_source(children: Children, folder: str) -> Source:
    path = existing_folder(folder)
    arguments = ("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir", "--git-dir")
    found = await Git(children, "-C", str(path)).attempt(*arguments)
    if found.code != 0:
        cause = f" ({found.errors.splitlines()[0]})" if "ownership" in found.errors else ""
        raise Refusal(
            Code.NOT_A_REPOSITORY,
            f"{path} is not a Git checkout{cause}. Choose one, or run `git init` there.",
        )
    lines = found.output.splitlines()
    if len(lines) != 3 or any(printable(line).encode() != line for line in lines):
        raise Refusal(Code.NOT_A_REPOSITORY, "The path has a line break or is not UTF-8. Rename the folder.")
    root, git_dir, own_git_dir = (Path(line.decode()) for line in lines)
    return Source(root, git_dir, own_git_dir, Git(children, "-C", str(root)))
