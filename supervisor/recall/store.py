"""`recall.db`: a projection of every journal and of the notes. Deleted or damaged, it is made again."""

import sqlite3
import unicodedata
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from protocol import __version__
from protocol.session import Session, Turn
from supervisor.base.storage import open_database, remove_database, transaction
from supervisor.recall import habits, terms
from supervisor.sessions import titles

FORMAT = 1
FIELD_CHARACTERS = 50_000
FIELDS = ("prompt", "answer", "message", "commands", "paths")
_SCHEMA = f"""
CREATE TABLE made (by TEXT NOT NULL);
CREATE TABLE sources (
    id TEXT PRIMARY KEY, stamp TEXT NOT NULL, project TEXT NOT NULL, key TEXT NOT NULL, title TEXT NOT NULL
);
CREATE TABLE entries (
    number INTEGER PRIMARY KEY, source TEXT NOT NULL, id TEXT NOT NULL, signature TEXT NOT NULL,
    at REAL NOT NULL, state TEXT NOT NULL, undone INTEGER NOT NULL, UNIQUE (source, id)
);
CREATE TABLE texts (number INTEGER PRIMARY KEY, {", ".join(FIELDS)});
CREATE VIRTUAL TABLE words USING fts5({", ".join(FIELDS)}, content='', tokenize='porter ascii');
CREATE TABLE observations (
    number INTEGER NOT NULL, kind TEXT NOT NULL, key TEXT NOT NULL, detail TEXT NOT NULL
);
CREATE INDEX observations_by_entry ON observations (number);
CREATE INDEX observations_by_habit ON observations (kind, key)
"""
# To remove a text's words, the very same words must come out of it again.
_MADE_BY = repr((__version__, unicodedata.unidata_version, zlib.crc32(Path(terms.__file__).read_bytes())))


class Entry(NamedTuple):
    id: str
    at: float
    state: str
    undone: bool
    texts: tuple[str, ...]
    observations: Iterable[habits.Observation] = ()


class Store:
    """The recall database. Only one thread may use it at a time."""

    def __init__(self, path: Path) -> None:
        self.database = open_database(path, _SCHEMA, FORMAT)
        try:
            self.database.executescript("PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON")
            made = self.database.execute("SELECT by FROM made").fetchall()
            if made not in ([], [(_MADE_BY,)]):
                raise sqlite3.DatabaseError("another version made it")
            if not made:
                self.database.execute("INSERT INTO made VALUES (?)", (_MADE_BY,))
        except sqlite3.Error:
            self.database.close()
            raise

    def stamps(self) -> dict[str, str]:
        return dict(self.database.execute("SELECT id, stamp FROM sources"))

    def project_keys(self) -> set[str]:
        return {key for (key,) in self.database.execute("SELECT DISTINCT key FROM sources WHERE key != ''")}

    def put_session(self, session: Session, stamp: str) -> None:
        """Only the turns that have changed are indexed again."""
        origin = session.origin
        turns = [turn for turn in session.turns.values() if not turn.inherited]
        signatures = {turn.id: _signature(turn) for turn in turns}
        with transaction(self.database):
            kept = self._keep_only(session.id, signatures)
            about = (session.id, stamp, origin.project, origin.project_key, titles.title(session))
            self.database.execute("REPLACE INTO sources VALUES (?, ?, ?, ?, ?)", about)
            before = None
            for turn in turns:
                if turn.id not in kept:
                    self._add(session.id, signatures[turn.id], _entry(turn, before))
                before = turn if turn.kind == "prompt" else before

    def put_notes(self, source: str, key: str, stamp: str, at: float, notes: dict[str, str]) -> None:
        with transaction(self.database):
            kept = self._keep_only(source, notes)
            self.database.execute("REPLACE INTO sources VALUES (?, ?, '', ?, 'A note')", (source, stamp, key))
            for name in notes.keys() - kept:
                self._add(source, notes[name], Entry(name, at, "note", False, (notes[name], "", "", "", "")))

    def drop(self, sources: list[str]) -> None:
        """Removes these sources, then merges the index, whose older segments would still hold their words."""
        with transaction(self.database):
            for source in sources:
                self._keep_only(source, {})
                self.database.execute("DELETE FROM sources WHERE id = ?", (source,))
            self.database.execute("INSERT INTO words (words) VALUES ('optimize')")
        self.database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _keep_only(self, source: str, signatures: dict[str, str]) -> set[str]:
        rows = self.database.execute("SELECT number, id, signature FROM entries WHERE source = ?", (source,))
        kept = set()
        for number, name, signature in rows.fetchall():
            if signatures.get(name) == signature:
                kept.add(name)
                continue
            _, *texts = self.database.execute("SELECT * FROM texts WHERE number = ?", (number,)).fetchone()
            self.database.execute(
                f"INSERT INTO words (words, rowid, {', '.join(FIELDS)}) VALUES ('delete', ?, ?, ?, ?, ?, ?)",
                (number, *map(terms.indexed, texts)),
            )
            for table in ("entries", "texts", "observations"):
                self.database.execute(f"DELETE FROM {table} WHERE number = ?", (number,))
        return kept

    def _add(self, source: str, signature: str, entry: Entry) -> None:
        run = self.database.execute
        texts = [text[:FIELD_CHARACTERS] for text in entry.texts]
        row = (source, entry.id, signature, entry.at, entry.state, entry.undone)
        number = run("INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
        run("INSERT INTO texts VALUES (?, ?, ?, ?, ?, ?)", (number, *texts))
        run(
            f"INSERT INTO words (rowid, {', '.join(FIELDS)}) VALUES (?, ?, ?, ?, ?, ?)",
            (number, *map(terms.indexed, texts)),
        )
        self.database.executemany(
            "INSERT INTO observations VALUES (?, ?, ?, ?)",
            ((number, *observation) for observation in entry.observations),
        )


def fresh_store(path: Path) -> Store:
    remove_database(path)
    return Store(path)


def _signature(turn: Turn) -> str:
    ended = sum(not part.is_open for parts in (turn.attempts, turn.operations) for part in parts.values())
    approvals = (operation.approval for operation in turn.operations.values())
    answered = sum(1 for approval in approvals if approval and approval.state != "pending")
    return f"{turn.state} {turn.undone} {ended} {answered} {len(turn.interjections)} {turn.rewritten is None}"


def _entry(turn: Turn, before: Turn | None) -> Entry:
    def arguments(*names: str) -> Iterator[str]:
        calls = (operation.call for operation in turn.operations.values() if operation.call)
        given = (call.arguments.get(name) for call in calls for name in names)
        return (value for value in given if isinstance(value, str))

    replies = (reply.text for reply in (*turn.replies(), *turn.replies("query")))
    message = turn.commit.message.partition("\n\nTinyHarness-")[0] if turn.commit else ""
    fields = (
        [
            turn.task,
            *(interjection.text for interjection in turn.interjections if interjection.source == "user"),
        ],
        reversed(list(replies)),  # The answer comes first, in case the rest is cut.
        [message],
        dict.fromkeys(arguments("command")),
        dict.fromkeys([*(change.path for change in turn.changes.listed), *arguments("path")]),
    )
    texts = tuple("\n".join(filter(None, field)) for field in fields)
    return Entry(turn.id, turn.accepted_at, turn.state, turn.undone, texts, habits.observe(turn, before))
