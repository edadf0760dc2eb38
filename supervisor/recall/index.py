"""Keeping the search index current. Before each query, it indexes whatever has changed."""

import contextlib
import sqlite3
from collections.abc import Callable
from typing import TypeVar

import trio

from protocol.errors import Failure
from protocol.home import Home
from protocol.session import Session
from supervisor.base.layout import SessionFiles, session_ids
from supervisor.base.storage import NewerFormat, writing_to
from supervisor.config import notes
from supervisor.journal.catalogue import journal_stamp
from supervisor.journal.projections import file_stamp
from supervisor.recall.store import Store, fresh_store
from supervisor.sessions.live import read_state
from supervisor.sessions.registry import Sessions

T = TypeVar("T")
NOTES = "notes:"


class Index:
    def __init__(self, home: Home, sessions: Sessions) -> None:
        self._home = home
        self._sessions = sessions
        self._path = home.state / "recall.db"
        self._lock = trio.Lock()
        self._store: Store | None = None
        self._last_stamp: object = None
        """The database file's stamp after our last write. Any other shows a change from outside."""
        self._stamps: dict[str, str] = {}

    async def read(self, query: Callable[[sqlite3.Connection], T]) -> T:
        async with self._lock:
            changed = self._sessions.written
            self._sessions.written = set()
            live = {
                name: session.state for name, session in self._sessions.loaded.items() if not session.damage
            }
            try:
                return await trio.to_thread.run_sync(self._read, query, changed, live)
            except BaseException:
                self._sessions.written |= changed
                raise

    async def catch_up(self) -> None:
        """Updates the index, if there is one, so that nothing of a deleted session stays in it."""
        if self._path.exists():
            await self.read(lambda _: None)

    def _read(
        self, query: Callable[[sqlite3.Connection], T], changed: set[str], live: dict[str, Session]
    ) -> T:
        with writing_to(self._path):
            try:
                return self._answer(query, changed, live, Store)
            except (sqlite3.DatabaseError, NewerFormat):
                self.close()
                return self._answer(query, changed, live, fresh_store)

    def _answer(
        self,
        query: Callable[[sqlite3.Connection], T],
        changed: set[str],
        live: dict[str, Session],
        open_store: Callable[..., Store],
    ) -> T:
        if self._store is None or self._last_stamp != file_stamp(self._path):
            self.close()
            self._store = (open_store if self._path.exists() else fresh_store)(self._path)
            self._stamps = self._store.stamps()
            changed = {
                *session_ids(self._home),
                *(name for name in self._stamps if not name.startswith(NOTES)),
            }
        self._last_stamp = None
        self._update(self._store, changed, live)
        self._last_stamp = file_stamp(self._path)
        return query(self._store.database)

    def _update(self, store: Store, changed: set[str], live: dict[str, Session]) -> None:
        files = {name: SessionFiles(self._home, name) for name in changed}
        journals = {name: file_stamp(session.journal) for name, session in files.items()}
        written = {name: facts[2] for name, facts in journals.items() if facts}
        if gone := [name for name in changed - written.keys() if name in self._stamps]:
            store.drop(gone)
            self._stamps = store.stamps()
        # The oldest first: where a search must cut its matches short, it keeps the later entries.
        for name in sorted(written, key=written.__getitem__):
            # A session in memory may be written to meanwhile, so its stamp vouches for nothing.
            stamp = "" if name in live else journal_stamp(files[name].journal)
            if not stamp or self._stamps.get(name) != stamp:
                store.put_session(live.get(name) or read_state(files[name]), stamp)
                self._stamps[name] = stamp
        for key in store.project_keys() | {file.stem for file in notes.all_files(self._home)}:
            with contextlib.suppress(Failure):  # The next prompt says what is wrong with the file.
                self._update_notes(store, key)

    def _update_notes(self, store: Store, project_key: str) -> None:
        name = f"{NOTES}{project_key}"
        facts = list(map(file_stamp, notes.files_of(self._home, project_key)))
        stamp = repr(facts)
        if self._stamps.get(name) != stamp:
            written = max((file[2] / 1e9 for file in facts if file), default=0)
            store.put_notes(name, project_key, stamp, written, notes.Notes(self._home, project_key).by_id)
            self._stamps[name] = stamp

    def close(self) -> None:
        if self._store:
            self._store.database.close()
        self._store = None
