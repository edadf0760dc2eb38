"""Handing the commits that a session made in a submodule to the source's copy of that submodule.

The target branch never comes to point to a commit that only the worktree has.
"""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

import trio

from protocol.errors import Code, Refusal
from supervisor.git import entries, nested
from supervisor.git.program import Git
from supervisor.worktrees.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Handover:
    path: str
    commit: str
    objects: Path
    """The folder in which the worktree's copy keeps the commit."""


async def moved(git: Git, old: str, new: str) -> dict[str, tuple[str | None, str]]:
    """For each submodule that `new` adds or moves, its commit before and after."""
    moves = await entries.tree_moves(git, old, new)
    return {
        os.fsdecode(path): (_commit_of(move.before), after)
        for path, move in moves.items()
        if (after := _commit_of(move.after))
    }


def _commit_of(entry: entries.Entry) -> str | None:
    return entry.split()[1].decode() if entry and entry.startswith(entries.GITLINK) else None


async def handovers(workspace: Workspace, old: str, new: str) -> list[Handover]:
    """Lists the commits to hand over. Refuses if the source lacks one that it needs and cannot be given."""
    git = workspace.worktree.repository
    known = {_commit_of(move.before) for move in (await entries.tree_moves(git, old, new)).values()}
    return await _needed(workspace, git, old, new, "", known)


async def _needed(
    workspace: Workspace, git: Git, old: str, new: str, inside: str, known: set[str | None]
) -> list[Handover]:
    """`known` has the commits that the target pointed to already, since a submodule can be renamed."""
    worktree = workspace.worktree
    found = []
    for name, (before, commit) in (await moved(git, old, new)).items():
        path = inside + name
        in_source = _in_source(workspace, path)
        if commit in known or (in_source and await _has(in_source, commit)):
            continue
        objects = nested.objects_folder(worktree.path / path, (worktree.path, worktree.git_dir))
        with_both = _borrowing(in_source, objects) if in_source and objects else None
        if with_both and objects and await _has(with_both, commit):
            found.append(Handover(path, commit, objects))
            start = before if before and await _has(with_both, before) else await _empty_tree(with_both)
            found += await _needed(workspace, with_both, start, commit, f"{path}/", known)
        elif not await trio.to_thread.run_sync(_is_pushed, worktree.path / path, commit):
            raise _exists_nowhere(workspace, path, commit, is_filled=in_source is not None)
    return found


def _in_source(workspace: Workspace, path: str) -> Git | None:
    folder = Path(workspace.worktree.origin.project, path)
    return Git(workspace.service.children, "-C", str(folder)) if (folder / ".git").exists() else None


def _borrowing(git: Git, objects: Path) -> Git:
    """Lets `git` read another repository's objects, but never its config."""
    quoted = str(objects).replace("\\", "\\\\").replace('"', '\\"')
    return git.given({"GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{quoted}"'})


async def _has(git: Git, commit: str) -> bool:
    return (await git.attempt("cat-file", "-e", f"{commit}^{{commit}}")).code == 0


async def _empty_tree(git: Git) -> str:
    return await git.text("hash-object", "-t", "tree", "--stdin")


def _is_pushed(folder: Path, commit: str) -> bool:
    repository = nested.open_repository(folder)
    return repository is not None and nested.is_on_a_remote(repository, commit)


def _exists_nowhere(workspace: Workspace, path: str, commit: str, *, is_filled: bool) -> Refusal:
    project = workspace.worktree.origin.project
    advice = (
        f"Fetch that commit in {project}/{path}"
        if is_filled
        else f"Push that commit from the worktree, or fill {path} with `git submodule update --init` there"
    )
    return Refusal(
        Code.WOULD_LOSE_WORK,
        f"The session points the submodule {path} to {commit[:10]}, which {project} does not have. "
        f"{advice}, and merge again.",
    )


async def hand_over(workspace: Workspace, wanted: Sequence[Handover]) -> None:
    """Copies the commits to the source. It only adds objects and a ref for them, so it can be repeated."""
    for handover in reversed(wanted):  # Inner ones first, since a retry passes over a commit that is there.
        git = _in_source(workspace, handover.path)
        assert git
        known = await git.text("rev-parse", "--all", "HEAD")
        revisions = "\n".join([handover.commit, "--not", *known.split(), ""]).encode()
        packing = ("pack-objects", "-q", "--revs", "--stdout")
        pack = await _borrowing(git, handover.objects).output(*packing, stdin=revisions)
        await git.output("index-pack", "--stdin", "--strict", stdin=pack)
        ref = f"refs/tinyharness/{workspace.session.state.id}/{handover.commit}"
        await git.output("update-ref", ref, handover.commit)
