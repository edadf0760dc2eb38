"""Files in a folder that a confined program can write. No link in it is ever followed."""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from protocol.frames import MIB

_LARGEST_READ = 256 * MIB
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW

Stamp = tuple[int, int, int]
"""A file's inode, size and modification time. Git replaces a file whenever it changes one."""


class UntrustedFolder:
    """A folder whose links are never followed. Names are relative to it, and may have slashes."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def open(self, name: str) -> IO[bytes] | None:
        """Opens a regular file for reading. Returns None for anything else."""
        try:
            with self._parent_of(name) as (parent, last):
                descriptor = os.open(last, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        except OSError:
            return None
        if stat.S_ISREG(os.fstat(descriptor).st_mode):
            return open(descriptor, "rb")
        os.close(descriptor)
        return None

    def read(self, name: str) -> bytes | None:
        """Reads a regular file. Returns None for anything else, and for one too large to be Git's."""
        file = self.open(name)
        if file is None:
            return None
        with file:
            return file.read() if os.fstat(file.fileno()).st_size <= _LARGEST_READ else None

    def stamp(self, name: str) -> Stamp | None:
        try:
            with self._parent_of(name) as (parent, last):
                found = os.stat(last, dir_fd=parent, follow_symlinks=False)
        except OSError:
            return None
        return found.st_ino, found.st_size, found.st_mtime_ns

    def names_in(self, folder: str) -> list[str]:
        try:
            with self._parent_of(f"{folder}/.") as (parent, _):
                return sorted(os.listdir(parent))
        except OSError:
            return []

    def files_in(self, folder: str) -> list[str]:
        """Lists the files at any depth, with `folder` at the start of each name."""
        with contextlib.suppress(OSError), self._parent_of(folder) as (parent, last):
            walk = os.fwalk(last, dir_fd=parent)
            prefix = folder.removesuffix(last)
            return [f"{prefix}{above}/{name}" for above, _, names, _ in walk for name in names]
        return []

    def write(self, name: str, content: bytes, *, modified_ns: int | None = None) -> None:
        with self._replacing(name) as (parent, staging):
            descriptor = os.open(staging, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent)
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                if modified_ns:
                    os.utime(descriptor, ns=(modified_ns, modified_ns))

    def link(self, name: str, target: Path) -> None:
        with self._replacing(name) as (parent, staging):
            os.symlink(target, staging, dir_fd=parent)

    def remove(self, name: str) -> None:
        with (
            contextlib.suppress(FileNotFoundError, NotADirectoryError),
            self._parent_of(name) as (parent, last),
        ):
            if _is_folder(parent, last):
                shutil.rmtree(last, dir_fd=parent)
            else:
                os.unlink(last, dir_fd=parent)

    @contextlib.contextmanager
    def _replacing(self, name: str) -> Iterator[tuple[int, str]]:
        staging = f".{secrets.token_hex(8)}"
        with self._parent_of(name, make=True) as (parent, last):
            yield parent, staging
            if _is_folder(parent, last):
                shutil.rmtree(last, dir_fd=parent)
            os.rename(staging, last, src_dir_fd=parent, dst_dir_fd=parent)

    @contextlib.contextmanager
    def _parent_of(self, name: str, *, make: bool = False) -> Iterator[tuple[int, str]]:
        *folders, last = name.split("/")
        parent = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for folder in folders:
                if make and not _is_folder(parent, folder):
                    with contextlib.suppress(FileNotFoundError):
                        os.unlink(folder, dir_fd=parent)
                    os.mkdir(folder, dir_fd=parent)
                inner = os.open(folder, _FOLDER, dir_fd=parent)
                os.close(parent)
                parent = inner
            yield parent, last
        finally:
            os.close(parent)


def _is_folder(parent: int, name: str) -> bool:
    try:
        return stat.S_ISDIR(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return False
