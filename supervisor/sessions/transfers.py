"""Files between a session and a client.

The model can write in both the worktree and the attachments at any moment, so no link is followed.
"""

import contextlib
import hashlib
import os
import re
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from protocol.attachments import ATTACHMENT_LIMIT, FETCH_LIMIT, MEGABYTE, SESSION_ATTACHMENTS_LIMIT
from protocol.errors import Code, Refusal
from protocol.page_views import Entry, EntryKind, FileView
from protocol.paths import printable, resolve
from supervisor.base.storage import make_folder, sync_folder, writing_to

NAME_CHARACTERS = 50


@contextlib.contextmanager
def _opened(root: Path, parts: Sequence[str]) -> Iterator[int]:
    with contextlib.ExitStack() as closing:
        descriptor = None
        for name in (str(root), *parts):
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            closing.callback(os.close, descriptor)
        assert descriptor is not None
        yield descriptor


def safe_name(name: str, content: bytes) -> str:
    """The same file gets the same name, so storing it again changes nothing."""
    plain = re.sub(r"[^\w.-]+", "_", re.split(r"[/\\]", name)[-1])[-NAME_CHARACTERS:].strip("._-")
    return f"{hashlib.sha256(content).hexdigest()[:12]}-{plain or 'file'}"


def store(folder: Path, name: str, content: bytes) -> Path:
    if len(content) > ATTACHMENT_LIMIT:
        raise Refusal(Code.TOO_LARGE, f"An attachment may have {ATTACHMENT_LIMIT // MEGABYTE} MB.")
    name = safe_name(name, content)
    with writing_to(folder):
        make_folder(folder.parent)
        with contextlib.suppress(FileExistsError):
            folder.mkdir(0o700)
            sync_folder(folder.parent)
        with _opened(folder, ()) as inside:
            _check_room(folder, inside, name, len(content))
            staging = f".{name}"
            with contextlib.suppress(FileNotFoundError):
                os.unlink(staging, dir_fd=inside)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(staging, flags, 0o600, dir_fd=inside), "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(staging, name, src_dir_fd=inside, dst_dir_fd=inside)
            os.fsync(inside)
    return folder / name


def _check_room(folder: Path, inside: int, name: str, size: int) -> None:
    others = (other for other in os.listdir(inside) if other != name)
    if size + sum(os.lstat(other, dir_fd=inside).st_size for other in others) > SESSION_ATTACHMENTS_LIMIT:
        limit = SESSION_ATTACHMENTS_LIMIT // MEGABYTE
        raise Refusal(
            Code.TOO_LARGE, f"A session's attachments may have {limit} MB. Delete some in {folder}."
        )


def fetch(worktree: Path, name: str) -> bytes:
    path = None if "\0" in name else resolve(worktree, name)
    parts = path.relative_to(worktree).parts if path and path.is_relative_to(worktree) else None
    if parts is None or ".git" in map(str.lower, parts):
        raise Refusal(Code.BAD_REQUEST, f"{name[:200]} is not one of the worktree's files.")
    try:
        with _opened(worktree, parts) as descriptor:
            found = os.fstat(descriptor)
            if not stat.S_ISREG(found.st_mode):
                raise Refusal(Code.BAD_REQUEST, f"{name[:200]} is not a file. Name one.")
            if found.st_size > FETCH_LIMIT:
                raise Refusal(
                    Code.TOO_LARGE, f"{name[:200]} is over the limit of {FETCH_LIMIT // MEGABYTE} MB."
                )
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(found.st_size)
    except OSError as error:
        raise Refusal(Code.BAD_REQUEST, f"Cannot read {name[:200]} ({error.strerror}).") from None


def view(worktree: Path, path: str, largest: int) -> FileView:
    """`path` is normalized, and from the root. A link is shown as its target's name."""
    *folders, name = path.split("/")
    try:
        with _opened(worktree, folders) as parent:
            if name and stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode):
                return FileView(
                    path=path, content=os.fsencode(os.readlink(name, dir_fd=parent)), is_link=True
                )
        with _opened(worktree, [*folders, name or "."]) as descriptor:
            found = os.fstat(descriptor)
            if stat.S_ISDIR(found.st_mode):
                with os.scandir(descriptor) as entries:
                    return FileView(
                        path=path, entries=[_entry(entry) for entry in entries if entry.name != ".git"]
                    )
            if not stat.S_ISREG(found.st_mode) or found.st_size > largest:
                raise Refusal(
                    Code.TOO_LARGE, f"{path[:200]} is no plain file of up to {largest // 2**20} MiB."
                )
            with open(descriptor, "rb", closefd=False) as file:
                return FileView(path=path, content=file.read(largest))
    except OSError as error:
        raise Refusal(Code.BAD_REQUEST, f"Cannot read {path[:200]} ({error.strerror}).") from None


def _entry(found: os.DirEntry[str]) -> Entry:
    kinds: dict[EntryKind, bool] = {
        "link": found.is_symlink(),
        "folder": found.is_dir(follow_symlinks=False),
        "file": found.is_file(follow_symlinks=False),
        "other": True,
    }
    return Entry(name=printable(os.fsencode(found.name)), kind=next(kind for kind in kinds if kinds[kind]))
