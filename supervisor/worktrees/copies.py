"""Copies of what undo overwrites, where that may be the user's work.

A file that changed while a command ran counts as the turn's, but the user could have changed it then too.
"""

import os
import time
from pathlib import Path

from protocol.frames import MIB
from protocol.home import Home
from protocol.session import Turn
from supervisor.base.layout import copies_folder
from supervisor.base.storage import make_folder, remove_tree, writing_to
from supervisor.checkpoints.compare import Delta
from supervisor.checkpoints.store import Kind, Node, Store
from supervisor.worktrees.workspace import Workspace

MOST_IGNORED_FILES = 200
MOST_IGNORED_BYTES = 100 * MIB


async def keep(workspace: Workspace, turn: Turn, changes: Delta) -> None:
    """Copies the files that may hold the user's work. Call it before the undo changes anything."""
    files = _in_doubt(turn, changes)
    if not files:
        return
    visible = await workspace.worktree.visible_paths(files)
    folder = _folder(workspace, turn)

    def copy(store: Store) -> None:
        room = MOST_IGNORED_BYTES
        # An install leaves thousands of ignored files. One that a person edits is seldom deep down.
        ignored = sorted(files.keys() - visible, key=lambda path: (path.count(b"/"), path))
        fitting = []
        for path in ignored[:MOST_IGNORED_FILES]:
            room -= store.size(files[path].digest)
            if room > 0:
                fitting.append(path)
        with writing_to(folder):
            for path in (*files.keys() & visible, *fitting):
                _write(store, folder / os.fsdecode(path), files[path])
            if folder.exists():
                os.utime(folder)

    await workspace.read(copy)


def notes(workspace: Workspace, turn: Turn, undone: Delta) -> list[str]:
    folder = _folder(workspace, turn)
    if not (_in_doubt(turn, undone) and folder.is_dir()):
        return []
    return [
        f"In case you also edited a file while a command ran, copies from before the undo are in {folder}."
    ]


def remove_older_than(home: Home, seconds: float) -> None:
    for folder in copies_folder(home).glob("*"):
        if folder.stat().st_mtime < time.time() - seconds:
            remove_tree(folder)


def _in_doubt(turn: Turn, changes: Delta) -> dict[bytes, Node]:
    """The files whose present content no file tool of the turn wrote."""
    written = {write.after for operation in turn.operations.values() for write in operation.writes}
    return {
        path: present
        for path, (present, _) in changes.items()
        if present and present.kind is Kind.FILE and present.digest.hex() not in written
    }


def _folder(workspace: Workspace, turn: Turn) -> Path:
    return copies_folder(workspace.service.home) / turn.id


def _write(store: Store, path: Path, node: Node) -> None:
    make_folder(path.parent)
    with path.open("wb") as file:
        file.writelines(store.parts(node.digest))
