"""One project's objects, each named by the SHA-256 of its content. An object is never changed.

A folder is an object that lists its children, so whatever did not change costs no space.
A large file is a list of pieces, and each piece is an object. So a small change to it costs little.
"""

import contextlib
import enum
import hashlib
import itertools
import sqlite3
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import msgspec
from pyfastcdc import FastCDC

from protocol.errors import Code, Refusal
from protocol.frames import MIB
from supervisor.base.storage import make_folder, open_database, transaction

FORMAT = 2
LARGE_BYTES = MIB
_USUAL_PIECE_BYTES = 128 * 1024
_DIGEST_BYTES = 32
# In the column `part`: 0 is a whole object, and this is a list of pieces.
# Format 1 cut large files into the parts 0, 1, 2 and so on.
_PIECE_LIST = -1
_BATCH_SIZE = 500
_TURN_SECONDS = 0.05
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


def cut_into_pieces(file: BinaryIO) -> Iterator[bytes]:
    """The content decides where the cuts fall, so an insertion moves none but the nearest."""
    return (bytes(piece.data) for piece in FastCDC(_USUAL_PIECE_BYTES).cut_stream(file))


class Store:
    """A project's checkpoint objects. Use it inside `reading` or `writing`, which admit one thread.

    Long work calls `let_others_in` now and then, so that one session never stalls another.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._next_in_line = threading.Lock()
        """Held while waiting for `_lock`, so that a thread which lets go cannot take it straight back."""
        self._held_since = 0.0
        self._is_shared = True
        self._connection: sqlite3.Connection | None = None
        self.writes = 0
        """Tells the collector whether a checkpoint was taken while it read the journals."""
        self.writers = 0
        """How many threads are within `writing`."""
        self.sweeps = 0
        self.listings: dict[str, dict[bytes, bytes]] = {}
        """For each session, the listing of each folder of its latest walk, by a hash of its `stat`s."""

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
        self._acquire()
        try:
            yield
            if self._connection and not self._next_in_line.locked():
                self._connection.execute("PRAGMA shrink_memory")  # Or its cache would stay full for good.
        except (OSError, sqlite3.Error) as error:
            self.close()
            raise CheckpointError(f"storage_failed: cannot use {self.path} ({error}).") from error
        finally:
            self._lock.release()

    @contextlib.contextmanager
    def writing(self, *, alone: bool = False) -> Iterator[None]:
        """Only with `alone` is it sure to be one transaction."""
        with self.reading(), transaction(self.database):
            self.writes += 1
            self.writers += 1
            self._is_shared = not alone
            try:
                yield
            finally:
                self.writers -= 1
                self._is_shared = True

    def _acquire(self) -> None:
        with self._next_in_line:
            self._lock.acquire()
        self._held_since = time.monotonic()

    def let_others_in(self) -> None:
        """Commits what has been written so far. An object that no checkpoint names yet does no harm."""
        if not (self._next_in_line.locked() and self._is_shared):
            return
        if time.monotonic() - self._held_since < _TURN_SECONDS:
            return
        connection = self.database
        is_writing = connection.in_transaction
        if is_writing:
            connection.execute("COMMIT")
        self._lock.release()
        self._acquire()
        if is_writing:
            connection.execute("BEGIN IMMEDIATE")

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

    def put_piece_list(self, digest: bytes, pieces: list[bytes]) -> None:
        """Call it after the pieces are stored, since others may look, and commit, at any moment."""
        self.database.execute("INSERT INTO objects VALUES (?, ?, ?)", (digest, _PIECE_LIST, b"".join(pieces)))

    def pieces(self, digest: bytes) -> list[bytes]:
        """The digests of a large file's pieces. Empty for any other object."""
        listed = self._row(digest, _PIECE_LIST) or b""
        return [listed[start : start + _DIGEST_BYTES] for start in range(0, len(listed), _DIGEST_BYTES)]

    def large_files(self) -> set[bytes]:
        query = "SELECT digest FROM objects WHERE part = ?"
        return {digest for (digest,) in self.database.execute(query, (_PIECE_LIST,))}

    def parts(self, digest: bytes) -> Iterator[bytes]:
        """Yields an object's content in parts. After the last, it raises if any is missing or wrong."""
        found = hashlib.sha256()
        for part in self._unchecked_parts(digest):
            found.update(part)
            yield part
            if found.digest() == digest:
                return
        raise CheckpointError(f"Object {digest.hex()[:12]} in {self.path} is missing or damaged.")

    def _unchecked_parts(self, digest: bytes) -> Iterator[bytes]:
        for number in itertools.count():
            self.let_others_in()
            if (part := self._row(digest, number)) is None:
                break
            yield part
        for piece in self.pieces(digest):
            self.let_others_in()
            yield self._row(piece, 0) or b""

    def _row(self, digest: bytes, part: int) -> bytes | None:
        query = "SELECT data FROM objects WHERE digest = ? AND part = ?"
        rows = self.database.execute(query, (digest, part)).fetchall()
        return rows[0][0] if rows else None

    def verify(self, digest: bytes) -> None:
        for _ in self.parts(digest):
            pass

    def verify_all(self, digests: list[bytes]) -> None:
        """Verifies objects. Most have one part, and those are read in batches."""
        for start in range(0, len(digests), _BATCH_SIZE):
            self.let_others_in()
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
        stored = self.pieces(digest) or [digest]
        return sum(int(self.database.execute(query, (piece,)).fetchone()[0]) for piece in stored)

    def folder(self, digest: bytes) -> Folder:
        return msgspec.msgpack.decode(self.get(digest), type=Folder)

    def manifest(self, checkpoint: str) -> Manifest:
        return msgspec.msgpack.decode(self.get(bytes.fromhex(checkpoint)), type=Manifest)
