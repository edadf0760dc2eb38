"""Opening exactly what was checked: a resolved path, walked again without following any link."""

import contextlib
import os
import stat
import subprocess
from collections.abc import Iterator
from pathlib import Path

from protocol.frames import MIB
from protocol.tools.outcome import ToolError

FILE_LIMIT = 64 * MIB
_SEARCH = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


@contextlib.contextmanager
def open_folder(folder: Path, *, create: bool = False) -> Iterator[int]:
    current = os.open("/", _SEARCH)
    try:
        for name in folder.parts[1:]:
            try:
                deeper = os.open(name, _SEARCH, dir_fd=current)
            except FileNotFoundError:
                if not create:
                    raise
                os.mkdir(name, dir_fd=current)
                sync_folder(current)
                deeper = os.open(name, _SEARCH, dir_fd=current)
            os.close(current)
            current = deeper
        yield current
    finally:
        os.close(current)


def sync_folder(folder: int) -> None:
    readable = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        os.fsync(readable)
    finally:
        os.close(readable)


def read_file(path: Path) -> tuple[bytes, int] | None:
    """The bytes and the permissions, or None if there is no such file."""
    try:
        with open_folder(path.parent) as folder:
            # Without O_NONBLOCK, opening a FIFO would wait for ever.
            descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    except FileNotFoundError:
        return None
    try:
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{path.name} is not a file. For a folder, use list_dir.")
        if status.st_size > FILE_LIMIT:
            raise ToolError(f"{path.name} is over the limit of {FILE_LIMIT // MIB} MiB. Use the shell on it.")
        with open(descriptor, "rb", closefd=False) as file:
            return file.read(), stat.S_IMODE(status.st_mode)
    finally:
        os.close(descriptor)


def is_binary(content: bytes) -> bool:
    """Applies Git's test: a NUL in the first 8,000 bytes."""
    return b"\0" in content[:8000]


def listed_by_git(worktree: Path, *options: str) -> list[str]:
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", *options]
    done = subprocess.run(command, cwd=worktree, capture_output=True)
    if done.returncode:
        raise ToolError(f"git ls-files failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").split("\0")[:-1]
