"""One project's objects, each named by the SHA-256 of its content. An object is never changed.

A folder is an object that lists its children, so whatever did not change costs no space.
"""

import contextlib
import enum
import hashlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from protocol.errors import Code, Refusal
from protocol.frames import MIB
from supervisor.base.storage import make_folder, open_database, transaction

FORMAT = 2
PART_BYTES = 4 * MIB
_BATCH_SIZE = 500
_CACHE_KIB = 16 * 1024
_SCHEMA = """
CREATE TABLE objects (digest BLOB NOT NULL, part INTEGER NOT NULL, data BLOB NOT NULL, UNIQUE (digest, part));
CREATE TABLE seen (session TEXT NOT NULL, folder BLOB NOT NULL, files BLOB NOT NULL, UNIQUE (session, folder))
"""


class CheckpointError(Refusal):
    """A checkpoint cannot be taken or read."""

    def __init__(self, message: str) -> None:
        super().__init__(Code.STORAGE_FAILED, message)


class Kind(enum.IntEnum):
    FILE = 0
    LINK = 1
    FOLDER = 2
    SPECIAL = 3
    """A socket, FIFO or device: noted, and left alone."""
    BUSY = 4
    """An ignored path that kept changing while it was read. Its content is unknown, so it is left alone."""


class Node(msgspec.Struct, frozen=True, array_like=True):
    kind: Kind
    permissions: int
    digest: bytes


Folder = dict[bytes, Node]


class Manifest(msgspec.Struct, frozen=True, omit_defaults=True):
    """An empty field is not stored, so the same worktree has the same id as in format 1."""

    root: bytes
    head: str
    staged: bytes
    """How the index differs from HEAD, as `git diff-index --cached -z` prints it."""
    stopped: bytes = b""
    """Git's record of an operation that has stopped in the worktree, such as a merge.

    Empty if there is none.
    """
    busy: tuple[bytes, ...] = ()
    """The paths of the kind `BUSY`."""


class Store:
    """A project's checkpoint objects. Use it inside `reading` or `writing`, which admit one thread."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self.writes = 0
        """Tells the collector whether a checkpoint was taken while it read the journals."""
        self.listings: dict[bytes, bytes] = {}
        """The stored listing of each folder of the latest walk, by a hash of all that `stat` showed in it."""

    @property
    def database(self) -> sqlite3.Connection:
        if self._connection is None:
            make_folder(self.path.parent)
            self._connection = open_database(self.path, _SCHEMA, FORMAT, shrinks=True)
            # The cache must hold the whole index, since a first checkpoint writes all over it.
            self._connection.execute(f"PRAGMA cache_size=-{_CACHE_KIB}")
        return self._connection

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
                if self._connection:  # Otherwise every project's cache would stay full for good.
                    self._connection.execute("PRAGMA shrink_memory")
            except (OSError, sqlite3.Error) as error:
                self.close()
                raise CheckpointError(f"storage_failed: cannot use {self.path} ({error}).") from error

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        with self.reading(), transaction(self.database):
            self.writes += 1
            yield

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self.listings = {}

    def bytes_on_disk(self) -> int:
        return sum(file.stat().st_size for file in (self.path, Path(f"{self.path}-wal")) if file.exists())

    def has(self, digest: bytes) -> bool:
        return bool(self.database.execute("SELECT 1 FROM objects WHERE digest = ?", (digest,)).fetchone())

    def put(self, digest: bytes, content: bytes) -> bool:
        """Stores an object, and returns whether it is new."""
        query = "INSERT OR IGNORE INTO objects VALUES (?, 0, ?)"
        return self.database.execute(query, (digest, content)).rowcount > 0

    def put_parts(self, digest: bytes, parts: Iterable[bytes]) -> None:
        rows = ((digest, number, part) for number, part in enumerate(parts))
        self.database.executemany("INSERT INTO objects VALUES (?, ?, ?)", rows)

    def parts(self, digest: bytes) -> Iterator[bytes]:
        """Yields an object's parts. After the last, it raises if they are missing or fail the digest."""
        found = hashlib.sha256()
        count = 0
        query = "SELECT data FROM objects WHERE digest = ? ORDER BY part"
        for (part,) in self.database.execute(query, (digest,)):
            found.update(part)
            count += 1
            yield part
        if not count or found.digest() != digest:
            raise CheckpointError(f"Object {digest.hex()[:12]} in {self.path} is missing or damaged.")

    def verify(self, digest: bytes) -> None:
        for _ in self.parts(digest):
            pass

    def verify_all(self, digests: list[bytes]) -> None:
        """Verifies objects. Most have one part, and those are read in batches."""
        for start in range(0, len(digests), _BATCH_SIZE):
            batch = digests[start : start + _BATCH_SIZE]
            placeholders = ",".join("?" * len(batch))
            query = f"SELECT digest, data FROM objects WHERE part = 0 AND digest IN ({placeholders})"
            rows = self.database.execute(query, batch)
            sound = {digest for digest, data in rows if hashlib.sha256(data).digest() == digest}
            for digest in set(batch) - sound:
                self.verify(digest)

    def get(self, digest: bytes) -> bytes:
        return b"".join(self.parts(digest))

    def size(self, digest: bytes) -> int:
        query = "SELECT total(length(data)) FROM objects WHERE digest = ?"
        return int(self.database.execute(query, (digest,)).fetchone()[0])

    def folder(self, digest: bytes) -> Folder:
        return msgspec.msgpack.decode(self.get(digest), type=Folder)

    def manifest(self, checkpoint: str) -> Manifest:
        return msgspec.msgpack.decode(self.get(bytes.fromhex(checkpoint)), type=Manifest)
