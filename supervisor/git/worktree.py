"""A session's worktree and branch. Commands name the Git directory, and never trust the `.git` file."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
import weakref
from collections.abc import Collection
from pathlib import Path

import pygit2
import trio

from protocol.records import SessionCreated
from supervisor.base.layout import slug
from supervisor.base.storage import writing_to
from supervisor.git import filter_data, unfinished
from supervisor.git.program import Git, GitFailed, only
from supervisor.git.unfinished import Unfinished
from supervisor.git.untrusted_folder import Stamp, UntrustedFolder
from supervisor.processes.children import Children

_ADDING = weakref.WeakValueDictionary[Path, trio.Lock]()
_THIS_FOLDER_ONLY = pygit2.enums.RepositoryOpenFlag.NO_SEARCH


def branch_name(session: str, source_branch: str | None) -> str:
    return f"tinyharness/{session}/{slug(source_branch or 'work')}"


@dataclasses.dataclass(frozen=True)
class CommitObject:
    id: str
    tree: str
    parents: list[str]
    message: str


def _holds(path: Path, content: bytes | None) -> bool:
    if content is None:
        return not os.path.lexists(path)
    is_file = path.is_file() and not path.is_symlink()
    return is_file and path.stat().st_size == len(content) and path.read_bytes() == content


def restore_file(path: Path, content: bytes | None) -> bool:
    """Makes the file hold `content`, or removes it for None. Returns whether anything changed."""
    if _holds(path, content):
        return False
    with writing_to(path):
        if path.is_dir() and not path.is_symlink():
            path.rename(tempfile.mkdtemp(prefix="displaced-git-", dir=path.parent))
        path.unlink(missing_ok=True)
        if content is not None:
            path.write_bytes(content)
    return True


class Worktree:
    def __init__(self, children: Children, origin: SessionCreated) -> None:
        self.origin = origin
        self.path = Path(origin.worktree)
        self.ref = f"refs/heads/{origin.branch}"
        self.common_dir = Path(origin.git_dir)
        self.git_dir = self.common_dir / "worktrees" / origin.entry
        self.staging = self.path.with_name(f".{origin.entry}.staging")
        """A path beside the worktree, so that a rename can move something in or out."""
        self.repository = Git(children, f"--git-dir={self.common_dir}")
        self.source = Git(children, "-C", origin.project)
        self.admin_git = Git(children, f"--git-dir={self.git_dir}")
        """Runs Git in the worktree's Git directory alone, so it works without the worktree's folder."""
        self.git = Git(
            children,
            *("-C", str(self.path), f"--git-dir={self.git_dir}", f"--work-tree={self.path}"),
            environment={"GIT_COMMON_DIR": str(self.common_dir)},
        )

    async def create(self, staged: str) -> None:
        """The index and the files start as the tree `staged`."""
        await self.check_out("-b", self.origin.branch, str(self.path), self.origin.base, tree=staged)

    async def check_out(self, *arguments: str, tree: str = "HEAD", with_filters: bool = True) -> None:
        """Adds the worktree and then its files, since a filter may need its data before it can run."""
        await self.add_without_files(*arguments)
        git = self.git if with_filters else await self.git.without_filters()
        await git.output("read-tree", "--reset", "-u", "--no-recurse-submodules", tree)

    async def add_without_files(self, *arguments: str) -> None:
        # Git fails if it finds another worktree's entry half written.
        async with _ADDING.setdefault(self.common_dir, trio.Lock()):
            await self.source.output("worktree", "add", "-q", "--lock", "--no-checkout", *arguments)
        await self.link_filter_data()

    async def link_filter_data(self) -> None:
        if await self.admin_git.filter_names() - {"lfs"}:
            with writing_to(self.git_dir):
                filter_data.link_into_worktree(self.common_dir, self.git_dir)

    async def discard_unfinished(self) -> None:
        """Deletes a worktree whose creation was never acknowledged. Any other may hold someone's work."""
        for folder in (self.path, self.git_dir):
            shutil.rmtree(folder, ignore_errors=True)
        self.remove_our_locks()
        await self.repository.attempt("update-ref", "-d", self.ref, self.origin.base)

    async def read_commit(self, name: str) -> CommitObject:
        try:
            repository = pygit2.Repository(str(self.common_dir), _THIS_FOLDER_ONLY)
            commit = repository.revparse_single(name).peel(pygit2.Commit)
            parents = [str(parent) for parent in commit.parent_ids]
            return CommitObject(
                str(commit.id), str(commit.tree_id), parents, commit.raw_message.decode(errors="replace")
            )
        except (pygit2.GitError, KeyError, ValueError):
            # libgit2 cannot open reftable, SHA-256 or partial repositories.
            text = await self.repository.text(
                "log", "-1", "--no-show-signature", "--format=%H%n%T%n%P%n%B", name, "--"
            )
            commit_id, tree, parent_ids, message = text.split("\n", 3)
            return CommitObject(commit_id, tree, parent_ids.split(), message)

    async def find_commit(self, name: str) -> str | None:
        try:
            return (await self.read_commit(name)).id
        except GitFailed:
            return None

    async def tip(self) -> str:
        return (await self.read_commit(self.ref)).id

    def index_stamp(self) -> Stamp | None:
        return UntrustedFolder(self.git_dir).stamp("index")

    async def is_on_branch(self) -> bool:
        with contextlib.suppress(OSError):
            if (self.git_dir / "HEAD").read_bytes() == f"ref: {self.ref}\n".encode():
                return True
        return (await self.git.attempt("symbolic-ref", "-q", "HEAD")).output.strip() == self.ref.encode()

    async def is_on_another_branch(self) -> bool:
        """Whether HEAD is on a branch other than the session's. A detached HEAD is on none."""
        if await self.is_on_branch():
            return False
        return (await self.admin_git.attempt("symbolic-ref", "-q", "HEAD")).code == 0

    @property
    def off_branch_advice(self) -> str:
        return f"The worktree is not on its branch. Run `git switch {self.origin.branch}` in {self.path}."

    async def unfinished(self) -> Unfinished:
        files = unfinished.read_files(self.git_dir)
        if await self.is_on_branch():
            return Unfinished(None, files)
        return Unfinished(await self.admin_git.text("rev-parse", "--verify", "HEAD"), files)

    async def set_unfinished(self, wanted: Unfinished) -> None:
        now = await self.unfinished()
        if wanted.detached_at is None and now.detached_at:
            await self.admin_git.output(
                "symbolic-ref", "-m", "tinyharness: back on the branch", "HEAD", self.ref
            )
        elif wanted.detached_at and wanted.detached_at != now.detached_at:
            await self.admin_git.output("update-ref", "--no-deref", "HEAD", wanted.detached_at)
        if wanted.files != now.files:
            with writing_to(self.git_dir):
                unfinished.write_files(self.git_dir, wanted.files)

    async def require_on_branch(self) -> None:
        if not await self.is_on_branch():
            raise GitFailed(self.off_branch_advice)

    async def is_surely_clean(self) -> bool:
        """Runs no filter and no Git in a submodule, so it needs no sandbox. False may only mean a filter."""
        git = await self.git.without_filters()
        found = await git.attempt("status", "--porcelain", "-unormal", "--ignore-submodules=dirty")
        return found.code == 0 and not found.output

    async def visible_paths(self, at_least: Collection[bytes] = ()) -> set[bytes]:
        """Returns the paths that Git tracks or does not ignore."""
        listing = ("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        return set(await self.git.names(*listing, *only(at_least)))

    async def ignored_among(self, paths: list[bytes], *, tracked_too: bool = False) -> set[bytes]:
        """Returns the paths that Git ignores, whether or not they exist."""
        # `check-ignore` rejects --literal-pathspecs.
        asking = ["--no-literal-pathspecs", "check-ignore", "-z", "--stdin"]
        if tracked_too:
            asking.append("--no-index")
        found = await self.git.attempt(*asking, stdin=b"".join(b"./%s\0" % path for path in paths))
        return {path.removeprefix(b"./") for path in found.output.split(b"\0")}

    async def paths_between(self, old: str, new: str) -> list[bytes]:
        return await self.repository.names("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    async def diff(self, old: str, new: str, limit: int) -> str:
        return await self.repository.patch(
            "diff-tree", "-p", "-M", "--no-ext-diff", "--no-textconv", old, new, limit=limit
        )

    async def recent_subjects(self) -> list[str]:
        text = await self.repository.text(
            "log", "-8", "--no-show-signature", "--format=%s", self.ref, "--", limit=2000
        )
        return text.splitlines()

    def _pointers(self) -> dict[Path, bytes]:
        return {
            self.path / ".git": b"gitdir: %s\n" % bytes(self.git_dir),
            self.git_dir / "commondir": b"../..\n",
            self.git_dir / "gitdir": b"%s\n" % bytes(self.path / ".git"),
        }

    def has_its_pointers(self) -> bool:
        return all(_holds(path, content) for path, content in self._pointers().items())

    def repair_pointers(self) -> bool:
        """Restores the files that link the worktree and its Git directory. Returns whether any was wrong.

        Only the full sandbox can keep a command from them. Pointed elsewhere, they would make the user's
        next `git` in the worktree obey a config that the model wrote.
        """
        if not (self.path.is_dir() and self.git_dir.is_dir()):
            return False
        repaired = [restore_file(path, content) for path, content in self._pointers().items()]
        return any(repaired)

    def remove_our_locks(self) -> None:
        """Deletes Git's locks. Only safe when an open intent explains them and its processes are gone."""
        for lock in (
            self.git_dir / "index.lock",
            self.git_dir / "HEAD.lock",
            self.common_dir / f"{self.ref}.lock",
        ):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                lock.unlink()
