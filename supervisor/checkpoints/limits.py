"""What is too much for a checkpoint. A refusal names the paths that make it so."""

import collections
import contextlib
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from protocol.frames import GIB
from protocol.paths import printable
from protocol.settings import CheckpointSettings
from supervisor.checkpoints.store import CheckpointError


class Tally:
    def __init__(self, limits: CheckpointSettings) -> None:
        self._limits = limits
        self._most_bytes = limits.max_gib * GIB
        self._files_in: collections.Counter[bytes] = collections.Counter()
        self._bytes_in: collections.Counter[bytes] = collections.Counter()
        self.files = 0
        self._bytes = 0

    def add(self, path: bytes, size: int, files: int = 1) -> None:
        """Counts a file, or several in the folder at this path. Raises once a limit is passed."""
        top = path.partition(b"/")[0]
        self._files_in[top] += files
        self._bytes_in[top] += size
        self.files += files
        self._bytes += size
        if self.files > self._limits.max_files:
            raise _too_much(f"{self._limits.max_files:,} files", "maxFiles", self._files_in)
        if self._bytes > self._most_bytes:
            raise _too_much(f"{self._limits.max_gib:g} GiB", "maxGib", self._bytes_in)


def _too_much(limit: str, setting: str, shares: collections.Counter[bytes]) -> CheckpointError:
    largest = [printable(name) for name, share in shares.most_common(3) if share * 10 > shares.total()]
    where = f", most of it in {', '.join(largest)}" if largest else ""
    return CheckpointError(
        f"The worktree is over the limit of {limit}{where}. Move some out, or raise checkpoints.{setting}."
    )


def survey(worktree: bytes, limits: CheckpointSettings, check_cancelled: Callable[[], None]) -> Tally:
    """Counts a worktree's files without reading them. The capture reports what cannot be listed."""
    tally = Tally(limits)
    folders = [b""]
    while folders:
        check_cancelled()
        folder = folders.pop()
        sizes = []
        with contextlib.suppress(OSError), os.scandir(os.path.join(worktree, folder)) as entries:
            for entry in entries:
                if not folder and entry.name == b".git":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(folder + entry.name + b"/")
                elif folder:
                    sizes.append(entry.stat(follow_symlinks=False).st_size)
                else:
                    tally.add(entry.name, entry.stat(follow_symlinks=False).st_size)
        tally.add(folder, sum(sizes), len(sizes))
    return tally


def require_room(store_folder: Path, path: bytes, size: int) -> None:
    """Requires twice the file's size to be free, since SQLite writes it to its log first."""
    free = shutil.disk_usage(store_folder).free
    if free < 2 * size:
        raise CheckpointError(
            f"storage_failed: a checkpoint of {printable(path)} needs {2 * size / GIB:.2f} GiB, "
            f"and {store_folder} has {free / GIB:.2f} free. Make room, or move the file out."
        )
