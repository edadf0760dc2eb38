"""Where a new session starts: the checkout as it stands, a commit, or a folder that is no repository yet."""

import dataclasses
import os
from pathlib import Path

import trio

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.home import Home
from supervisor.base.storage import make_folder, writing_to
from supervisor.config.hidden_paths import hidden_paths
from supervisor.config.resolve import is_live_by_default
from supervisor.config.worktree_choices import remembered
from supervisor.git import commits, uncommitted
from supervisor.git.program import Git
from supervisor.git.source import Source, find_source
from supervisor.processes.children import Children
from supervisor.worktrees import rebuildable

MOST_FILES_FOR_INIT = 20_000


@dataclasses.dataclass(frozen=True)
class Start:
    commit: str
    branch: str | None
    """The session's target."""
    status: uncommitted.Status | None = None
    """The uncommitted work to copy, if the session starts from the checkout as it stands."""
    unborn: bool = False
    live: bool = False


async def choose(home: Home, source: Source, request: q.NewSession) -> Start:
    if request.clean and request.start is not None:
        raise Refusal(Code.BAD_REQUEST, "Give either --clean or --from.")
    is_from_a_commit = request.clean or request.start is not None
    if request.live and is_from_a_commit:
        raise Refusal(
            Code.BAD_REQUEST, "A live session starts from the checkout as it stands, not from a commit."
        )
    if request.start is not None:
        return await _from_a_name(source, request.start)
    status = None if request.clean else await uncommitted.status(source, hidden_paths(home))
    head, branch = (status.head, status.branch) if status else await source.position()
    is_live = request.live
    if is_live is None:
        is_live = not is_from_a_commit and is_live_by_default(home, source.root)
    commit = head or await commits.stand_in(source.git, await commits.empty_tree(source.git), [])
    return Start(commit, branch, status, unborn=head is None, live=is_live)


async def head_if_deferred(
    home: Home, source: Source, request: q.NewSession
) -> tuple[str, str | None] | None:
    """Returns HEAD and its branch if the worktree can wait.

    It cannot in a live session, or where the first request must say which dependencies it has.
    """
    if not request.defer or request.clean or request.start is not None:
        return None
    is_live = is_live_by_default(home, source.root) if request.live is None else request.live
    choice = remembered(home, str(source.root))
    if is_live or (choice and choice.install) or (source.root / ".worktreeinclude").is_file():
        return None
    head, branch = await source.position()
    return (head, branch) if head else None


async def _from_a_name(source: Source, name: str) -> Start:
    """A branch wins over a tag of the same name."""
    git = source.git
    branch = name.removeprefix("refs/heads/")
    is_usable = name.isprintable() and not name.startswith("-")
    is_a_branch = (
        is_usable and (await git.attempt("show-ref", "-q", "--verify", f"refs/heads/{branch}")).code == 0
    )
    wanted = f"refs/heads/{branch}" if is_a_branch else name
    found = await git.attempt("rev-parse", "-q", "--verify", f"{wanted}^{{commit}}") if is_usable else None
    if found is None or found.code != 0:
        raise Refusal(Code.BAD_REQUEST, f"{source.root} has no branch, tag or commit {name[:200]!r}.")
    is_the_users = is_a_branch and not branch.startswith("tinyharness/")
    return Start(found.output.decode().strip(), branch if is_the_users else None)


async def find_or_make(children: Children, home: Home, folder: str, *, init: bool) -> Source:
    """Without `init`, the refusal of a plain folder says whether one could be made there."""
    try:
        return await find_source(children, folder)
    except Refusal as refusal:
        path = Path(os.path.realpath(os.path.expanduser(folder))) if "\0" not in folder else None
        if refusal.code != Code.NOT_A_REPOSITORY or path is None or not _is_plain(folder, path):
            raise
    found = f"{path} is not a Git checkout" if path.exists() else f"There is no folder {path}"
    if reason := await trio.to_thread.run_sync(_why_no_project, home, path):
        raise Refusal(Code.NOT_A_REPOSITORY, f"{found}, and {reason}. Choose a project's own folder.")
    if not init:
        raise Refusal(
            Code.NOT_A_REPOSITORY, f"{found}. `tinyharness new --init` makes it a repository.", remedy="init"
        )
    with writing_to(path):
        make_folder(path)
    await Git(children, "-C", str(path)).output("init", "-q")
    return await find_source(children, str(path))


def _is_plain(typed: str, path: Path) -> bool:
    """Whether this is, or can become, a folder that has nothing to do with any repository."""
    if not (os.path.isabs(os.path.expanduser(typed)) and str(path).isprintable()):
        return False
    around = (path, *path.parents)
    has_git = any(os.path.lexists(folder / ".git") or os.path.isfile(folder / "HEAD") for folder in around)
    return not has_git and os.path.isdir(next(folder for folder in around if os.path.lexists(folder)))


def _why_no_project(home: Home, path: Path) -> str | None:
    if Path.home().resolve().is_relative_to(path):
        return "it holds all of your home folder"
    if any(
        path.is_relative_to(hidden) or hidden.is_relative_to(path)
        for hidden in hidden_paths(home)
        if hidden.exists()
    ):
        return "it holds credentials or TinyHarness's own files"
    files = 0
    for folder, folders, names in os.walk(path):
        if ".git" in (*folders, *names) and Path(folder).parent == path:
            return f"it holds the repository {Path(folder).name}"
        if rebuildable.is_folder(os.path.basename(folder), [*folders, *names]):
            folders.clear()
            continue
        files += len(names) + 1
        if files > MOST_FILES_FOR_INIT:
            return f"it has more than {MOST_FILES_FOR_INIT:,} files"
    return None
