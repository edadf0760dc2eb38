"""Durable files and databases, and the one error that their failures become."""

import contextlib
import os
import shutil
import sqlite3
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from protocol.errors import Code, Failure, Refusal
from protocol.frames import MIB
from protocol.text import decode

LARGEST_FILE = MIB

_LOG_KEPT_BYTES = 8 * MIB


class StorageFailed(Failure):
    """A write failed. Unlike after a refusal, it may have happened in part, so the work cannot go on."""

    def __init__(self, where: Path, cause: object) -> None:
        detail = cause.strerror if isinstance(cause, OSError) and cause.strerror else cause
        super().__init__(
            Code.STORAGE_FAILED, f"Cannot write to {where} ({detail}). Free some space or check the disk."
        )


class NewerFormat(Refusal):
    def __init__(self, path: Path, version: object) -> None:
        super().__init__(
            Code.READ_ONLY, f"{path} has format {version}, from a newer TinyHarness. Upgrade to use it."
        )


@contextlib.contextmanager
def writing_to(where: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.Error) as error:
        raise StorageFailed(where, error) from error


@contextlib.contextmanager
def opened_folder(path: Path | str | bytes) -> Iterator[int]:
    """A `stat` from here is much quicker than one that follows the whole path."""
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def sync_folder(folder: Path) -> None:
    with opened_folder(folder) as descriptor:
        os.fsync(descriptor)


def make_folder(folder: Path) -> None:
    """Makes a private folder and its parents, and syncs them so that they survive a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def remove_tree(root: Path) -> None:
    """Removes a folder that TinyHarness owns. It may be absent, and may hold read-only folders."""
    if not root.is_dir():
        return
    root.chmod(0o700)
    for parent, names, _ in os.walk(root):
        for folder in (Path(parent, name) for name in names):
            if not folder.is_symlink():
                folder.chmod(0o700)
    shutil.rmtree(root)


def replace_file(path: Path, content: bytes) -> None:
    """Writes a private file atomically. If the path is a link, the link stays and its target is written."""
    path = path.resolve()
    with writing_to(path):
        descriptor, staging = tempfile.mkstemp(prefix=f".{path.name}.", dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            os.replace(staging, path)
        finally:
            Path(staging).unlink(missing_ok=True)
        sync_folder(path.parent)


def open_database(path: Path, schema: str, version: int, *, shrinks: bool = False) -> sqlite3.Connection:
    """Opens a database for writing, with every commit synced. Only one thread may use it at a time."""
    is_new = not path.exists()
    if is_new:
        # Not for an existing file: closing any descriptor of it would drop SQLite's locks.
        path.touch(0o600)
    connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
    try:
        found = connection.execute("PRAGMA user_version").fetchone()[0]
        if found > version:
            raise NewerFormat(path, found)
        connection.executescript(
            "PRAGMA synchronous=FULL; PRAGMA fullfsync=ON; PRAGMA checkpoint_fullfsync=ON"
        )
        connection.execute(f"PRAGMA journal_size_limit={_LOG_KEPT_BYTES}")
        if found == 0 and shrinks:
            connection.execute("PRAGMA auto_vacuum=FULL")
        mode = connection.execute("PRAGMA journal_mode=WAL").fetchone()[0]
        if (mode, connection.execute("PRAGMA synchronous").fetchone()[0]) != ("wal", 2):
            raise sqlite3.OperationalError("this file system cannot give SQLite a synced write-ahead log")
        if found == 0:
            connection.executescript(f"BEGIN; {schema}; PRAGMA user_version={version}; COMMIT")
        elif found < version:
            connection.execute(f"PRAGMA user_version={version}")
        if is_new:
            sync_folder(path.parent)
    except BaseException:
        connection.close()
        raise
    return connection


@contextlib.contextmanager
def transaction(connection: sqlite3.Connection) -> Iterator[None]:
    connection.execute("BEGIN IMMEDIATE")
    try:
        yield
        connection.execute("COMMIT")
    finally:
        if connection.in_transaction:
            connection.execute("ROLLBACK")


def remove_database(path: Path) -> None:
    for suffix in ("", "-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def check_file_system(folder: Path) -> None:
    """Refuses a folder in which SQLite cannot keep a durable journal."""
    trial = folder / "trial.db"
    try:
        remove_database(trial)
        open_database(trial, "CREATE TABLE trial(x)", 1).close()
        remove_database(trial)
    except (OSError, sqlite3.Error) as error:
        message = (
            f"Cannot keep journals in {folder} ({error}). Set TINYHARNESS_HOME to a local disk with room."
        )
        raise Refusal(Code.STORAGE_FAILED, message) from error


def text_of(path: Path, limit: int = LARGEST_FILE) -> str:
    """Returns a file's text, or "" unless it is a readable regular file.

    Reading a named pipe would block, or take another process's input.
    """
    with contextlib.suppress(OSError):
        if stat.S_ISREG(os.stat(path).st_mode):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                return decode(file.read(limit) or b"").text
    return ""
