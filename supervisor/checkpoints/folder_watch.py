"""Which names came and went while a program ran.

A deleted file has no change time, and moving a folder leaves those inside it as they are. So the folders
are scanned around each program. That costs one `stat` for each folder, and none for a file.
"""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from supervisor.base.storage import opened_folder
from supervisor.checkpoints.activity import Activity, file_clock
from supervisor.checkpoints.capture import Walk
from supervisor.checkpoints.compare import Tree, is_folder
from supervisor.checkpoints.store import Store

_CLOCK_TICK_SECONDS = 0.01


class FolderWatch:
    def __init__(self, root: Path, checkpoint: str, walk: Walk) -> None:
        self._root = bytes(root) + b"/"
        self._checkpoint = checkpoint
        self._folders = walk.folders
        self._since = walk.began - _CLOCK_TICK_SECONDS
        self._scanned_at = walk.began
        self.changed: set[bytes] = set()
        """The paths that programs added or removed, and the folders that they replaced."""
        self.is_complete = True
        """False from the start of a program until the scan after it."""

    def note_changes(self, store: Store) -> None:
        since = file_clock()
        for _, paths in self._differences(store):
            self.changed |= paths
        self._since = since
        self._scanned_at = time.time()

    def shows_outside_changes(self, store: Store, activity: Activity) -> bool:
        """Whether someone else has changed a folder since the last scan. Many editors do when they save."""
        written = {leading for path in activity.written for leading in path_and_parents(path)}
        return any(
            (changed_at > self._scanned_at and not activity.wrote_at(changed_at))
            or paths - written - self.changed
            for changed_at, paths in self._differences(store)
        )

    def _differences(self, store: Store) -> Iterator[tuple[float, set[bytes]]]:
        tree = Tree(store, self._checkpoint)
        for folder, facts in self._changed_folders(store):
            store.let_others_in()
            try:
                with os.scandir(self._root + folder) as entries:
                    now = {(entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries}
            except OSError:
                continue  # The folder above shows that it is gone.
            before = {(name, is_folder(node)) for name, node in tree.children(folder[:-1]).items()}
            paths = {folder + name for name, _ in now ^ before} - {b".git"}
            yield facts.st_ctime, paths if facts.st_ino == self._folders[folder] else paths | {folder[:-1]}

    def _changed_folders(self, store: Store) -> list[tuple[bytes, os.stat_result]]:
        changed = []
        with contextlib.suppress(OSError), opened_folder(self._root) as root:
            for folder in self._folders:
                store.let_others_in()
                try:
                    facts = os.stat(folder or b".", dir_fd=root)
                except OSError:
                    continue
                if facts.st_ctime >= self._since or facts.st_ctime.is_integer():
                    changed.append((folder, facts))
        return changed


def path_and_parents(path: bytes) -> Iterator[bytes]:
    while path:
        yield path
        path = path.rpartition(b"/")[0]
