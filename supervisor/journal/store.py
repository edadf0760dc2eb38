"""One session's journal: an append-only SQLite file. When `append` returns, the records survive a kill."""

import contextlib
import dataclasses
import hashlib
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from protocol.fold import apply
from protocol.records import Entry
from protocol.session import Session
from protocol.states import IllegalTransition
from supervisor.base.storage import NewerFormat, StorageFailed, open_database, transaction, writing_to
from supervisor.journal.migrations import decode_record

FORMAT = 3
INLINE_BYTES = 64 * 1024
_CACHE_KIB = 128
"""Appending needs only the last few pages."""

_SCHEMA = """
CREATE TABLE blobs (hash TEXT PRIMARY KEY, content BLOB NOT NULL);
CREATE TABLE records (
    number INTEGER PRIMARY KEY, at REAL NOT NULL, generation INTEGER NOT NULL,
    body BLOB, blob TEXT REFERENCES blobs, crc INTEGER NOT NULL
);
CREATE TRIGGER no_update BEFORE UPDATE ON records BEGIN SELECT RAISE(ABORT, 'append-only'); END;
CREATE TRIGGER no_delete BEFORE DELETE ON records BEGIN SELECT RAISE(ABORT, 'append-only'); END
"""
_READ = """
SELECT number, at, generation, CAST(coalesce(body, content, '') AS BLOB), crc
FROM records LEFT JOIN blobs ON blob = hash ORDER BY number
"""
_TRANSIENT_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR_SHM", "SQLITE_BUSY", "SQLITE_NOMEM")


class Journal:
    """Appends to a journal. It opens the file only when there is something to write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._connection: sqlite3.Connection | None = None

    def append(self, entries: Sequence[Entry], *, sync: bool = True) -> None:
        """With `sync`, these records and all earlier ones also survive a power cut."""
        with self._writing(sync=sync) as connection:
            for entry in entries:
                _insert(connection, entry)

    def sync(self) -> None:
        with self._writing(sync=True) as connection:
            # SQLite syncs only a transaction that writes something.
            connection.execute(f"PRAGMA user_version={FORMAT}")

    @contextlib.contextmanager
    def _writing(self, *, sync: bool) -> Iterator[sqlite3.Connection]:
        with writing_to(self.path):
            if self._connection is None:
                self._connection = open_database(self.path, _SCHEMA, FORMAT)
                self._connection.execute(f"PRAGMA cache_size=-{_CACHE_KIB}")
            self._connection.execute(f"PRAGMA synchronous={'FULL' if sync else 'NORMAL'}")
            with transaction(self._connection):
                yield self._connection

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _insert(connection: sqlite3.Connection, entry: Entry) -> None:
    body = msgspec.json.encode(entry.record)
    blob = hashlib.sha256(body).hexdigest() if len(body) > INLINE_BYTES else None
    if blob:
        connection.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?)", (blob, body))
    # The number is the primary key, so a second writer could not fork the history either.
    row = (entry.number, entry.at, entry.generation, None if blob else body, blob, zlib.crc32(body))
    connection.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?)", row)


@dataclasses.dataclass
class Reading:
    """The readable part of a journal. `damage` says why the rest cannot be read."""

    entries: list[Entry] = dataclasses.field(default_factory=list)
    session: Session | None = None
    damage: str | None = None


def read_journal(path: Path, *, thorough: bool = False, after: Session | None = None) -> Reading:
    """Reads a journal without ever changing the file. Records up to `after` are checked but not folded."""
    reading = Reading(session=after)
    try:
        for entry in _entries(path, thorough, after.number if after else 0):
            reading.session = apply(reading.session, entry)
            reading.entries.append(entry)
    except NewerFormat as refusal:
        reading.damage = refusal.message
    except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError, IllegalTransition) as error:
        if getattr(error, "sqlite_errorname", "").startswith(_TRANSIENT_ERRORS):
            raise StorageFailed(path, error) from error
        reading.damage = (
            f"The journal cannot be read past record {len(reading.entries)} ({error}). "
            f"It is kept as it is, at {path}. Start a new session to go on."
        )
    return reading


def _entries(path: Path, thorough: bool, known: int) -> Iterator[Entry]:
    # With no log to replay, SQLite need not create its side files, which a full disk would refuse.
    how = "mode=ro" if Path(f"{path}-wal").exists() else "mode=ro&immutable=1"
    with contextlib.closing(sqlite3.connect(f"{path.as_uri()}?{how}", uri=True)) as connection:
        # Otherwise SQLite refuses the whole of a file that has lost its end.
        connection.execute("PRAGMA writable_schema=ON")
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT:
            raise NewerFormat(path, version)
        count = 0
        for count, (number, at, generation, body, crc) in enumerate(connection.execute(_READ), 1):
            if zlib.crc32(body) != crc:
                raise sqlite3.DatabaseError("wrong checksum")
            if count > known:
                yield Entry(number, at, generation, decode_record(body))
        if count < known:
            raise sqlite3.DatabaseError("records are missing")
        connection.execute("PRAGMA writable_schema=OFF")
        check = "integrity_check" if thorough else "quick_check"
        finding = connection.execute(f"PRAGMA {check}(1)").fetchone()[0]
        if finding != "ok":
            raise sqlite3.DatabaseError(" ".join(finding.split()))
