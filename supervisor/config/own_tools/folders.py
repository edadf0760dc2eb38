"""The files of a `tools` folder, each with its hash. What is trusted and what runs are the same bytes."""

import dataclasses
import functools
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from protocol.frames import MIB
from supervisor.config.files import mistake

IN_A_PROJECT = ".tinyharness/tools"
MOST_FILES = 200
LARGEST_FILE = 64 * MIB


@dataclasses.dataclass(frozen=True)
class Folder:
    path: Path
    hashes: dict[str, str]
    """By each file's path within the folder."""
    problems: list[str]

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr(sorted(self.hashes.items())).encode()).hexdigest()

    @property
    def to_trust(self) -> list[str]:
        return [
            f"{IN_A_PROJECT}/{name}: a tool's file, SHA-256 {digest}" for name, digest in self.hashes.items()
        ]

    def content(self, name: str) -> bytes:
        try:
            content = (self.path / name).read_bytes()
        except OSError as error:
            raise mistake(self.path / name, f"cannot read it ({error.strerror})") from None
        if hashlib.sha256(content).hexdigest() != self.hashes[name]:
            raise mistake(self.path / name, "it changed while it was read")
        return content


def read(path: Path, *, within: Path | None = None) -> Folder:
    """Lists a folder's files. With `within`, a link that leads out of that folder is left out."""
    folder = Folder(path, {}, [])
    for file in _files_below(path):
        name = file.relative_to(path).as_posix()
        if len(folder.hashes) + len(folder.problems) >= MOST_FILES:
            folder.problems.append(f"{path} has over {MOST_FILES} files, and the rest are left out.")
            break
        if within and not Path(os.path.realpath(file)).is_relative_to(within):
            folder.problems.append(f"{file} is a link to something outside the project, and is left out.")
            continue
        try:
            status = file.stat()
            if status.st_size > LARGEST_FILE:
                folder.problems.append(f"{file} is over {LARGEST_FILE // MIB} MiB, and is left out.")
            else:
                folder.hashes[name] = _hash_of(file, (status.st_ino, status.st_size, status.st_ctime_ns))
        except OSError as error:
            folder.problems.append(f"{file} cannot be read ({error.strerror}).")
    return folder


def _files_below(path: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(path):
        folders[:] = sorted(filter(_counts, folders))
        files = (Path(parent, name) for name in sorted(filter(_counts, names)))
        yield from filter(os.path.isfile, files)


def _counts(name: str) -> bool:
    return name.isprintable() and not name.startswith(".") and name != "__pycache__"


@functools.lru_cache(4 * MOST_FILES)
def _hash_of(file: Path, stamp: object) -> str:
    """Every request resolves the settings, so a file is read again only when its stamp changes."""
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
