"""Giving a new worktree the checkout's staged, unstaged and untracked work, each as it is there."""

import contextlib
import os
import shutil
from collections.abc import Collection
from pathlib import Path

import trio

from protocol import records as r
from protocol.checkout import Borrowed, SharedFiles
from supervisor.base.storage import sync_folder, writing_to
from supervisor.base.wording import name_paths
from supervisor.git import entries, gc_pins, tree_edits, uncommitted
from supervisor.git.confined import is_plain_file
from supervisor.git.source import Source
from supervisor.git.uncommitted import Status
from supervisor.git.worktree import Worktree
from supervisor.worktrees.workspace import Workspace


async def staged_tree(worktree: Worktree, source: Source, status: Status | None) -> str:
    """Returns the tree to check out. To edit the new index later, Git would read every file again."""
    committed = (await worktree.read_commit(worktree.origin.base)).tree
    if not (status and status.changed):
        return committed
    raw = await source.git.output(
        "diff-index", "--cached", "--ita-invisible-in-index", "-z", "--no-renames", committed, "--"
    )
    staged = {
        path: move.after
        for path, move in entries.parse_raw_diff(raw).items()
        if path not in status.unmerged and not entries.is_submodule(move)
    }
    return await tree_edits.edited_tree(source.git, committed, staged)


async def copy_uncommitted(
    workspace: Workspace, source: Source, status: Status, staged: str
) -> list[r.Record]:
    """Nothing of a model's may have run in the worktree yet, since filters run there unconfined."""
    if not status.changed:
        return []
    worktree = workspace.worktree
    base = worktree.origin.base
    with writing_to(worktree.path):
        await trio.to_thread.run_sync(_copy, bytes(source.root), bytes(worktree.path), status.changed)

    # The copy is read and not the checkout, where the user may be saving a file.
    scratch = workspace.service.scratch
    files = await uncommitted.with_files(worktree.git, worktree.path, staged, status.changed, scratch)
    committed = (await worktree.read_commit(base)).tree
    await gc_pins.pin(worktree, "files", [staged, files])
    steps = Borrowed(base, committed, staged), Borrowed(base, staged, files)
    borrowed = tuple(step for step in steps if step.before != step.after)
    return [r.FilesShared(SharedFiles(files, (base,)), borrowed)]


def _copy(source: bytes, target: bytes, paths: Collection[bytes]) -> None:
    for path in paths:
        if is_plain_file(target, path):
            os.unlink(os.path.join(target, path))
            with contextlib.suppress(OSError):  # Git shows no empty folder, and a file may take its place.
                os.removedirs(os.path.dirname(os.path.join(target, path)))
    for path in sorted(paths):
        new = os.path.join(target, path)
        if is_plain_file(source, path) and os.path.realpath(new) == new:
            os.makedirs(os.path.dirname(new), exist_ok=True)
            with contextlib.suppress(FileNotFoundError):  # A temporary file may be gone by now.
                shutil.copy2(os.path.join(source, path), new, follow_symlinks=False)
                _sync(new)


def _sync(path: bytes) -> None:
    """After a power cut, an empty copy would pass for the agent's change, and be applied."""
    if not os.path.islink(path):
        with open(path, "rb") as file:
            os.fsync(file.fileno())
    sync_folder(Path(os.fsdecode(path)).parent)


def notes(status: Status) -> list[str]:
    sentences = {
        "The session has a copy of your uncommitted work in {}.": status.changed - status.unwatched,
        "Copied with their conflict markers, and without the stopped merge: {}.": status.unmerged,
        "Not copied, since they are too large, unreadable or repositories of their own: {}.": status.left_out,
    }
    return [sentence.format(name_paths(paths)) for sentence, paths in sentences.items() if paths]
