"""Which sessions are in memory: those with open work or a user, and a few that were used lately."""

import collections
import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Iterable
from pathlib import Path

import trio

from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.session import Session
from supervisor.base.concurrency import Signal, all_of
from supervisor.base.layout import SessionFiles, checkpoint_file, session_ids
from supervisor.base.redaction import Redactor
from supervisor.checkpoints.store import Store
from supervisor.sessions.live import LiveSession
from supervisor.sessions.queue import Queue

IDLE_SESSIONS_KEPT = 8


class Sessions:
    def __init__(
        self, home: Home, generation: int, redactor: Redactor, on_open_work: Callable[[LiveSession], None]
    ) -> None:
        self.home = home
        self.loaded: dict[str, LiveSession] = {}
        self._load = functools.partial(
            LiveSession, generation=generation, redactor=redactor, on_change=self._changed, loaded=self.loaded
        )
        self._on_open_work = on_open_work
        self._loading: dict[str, trio.Lock] = collections.defaultdict(trio.Lock)
        self._users: collections.Counter[str] = collections.Counter()
        self._stores: dict[Path, Store] = {}
        self.changed = Signal()
        self.cataloguing = trio.Lock()
        self.are_known = trio.Event()
        """Set once every session with open work has been loaded. No turn starts before that."""
        self.slots = 1
        """`maxTurns`, as it was when a turn last asked for a slot."""
        self.starting: set[str] = set()
        """The turns that have been given a slot, and are recording that."""
        self.written: set[str] = set()
        """The ids of the sessions that have changed since the recall index last read them."""

    def in_line(self) -> list[Session]:
        """Returns the sessions that may run. One that cannot go on must not hold a slot."""
        return [session.state for session in self.loaded.values() if not (session.fault or session.damage)]

    async def until_synced(self, prefix: str) -> None:
        """Waits for the sessions whose id begins so, and for their subagents."""
        named = [session for name, session in self.loaded.items() if name.startswith(prefix.strip().lower())]
        unsynced = {one for session in named for one in (session, *session.subagents) if not one.is_synced}
        if unsynced:
            await all_of(*(session.until_synced for session in unsynced))

    def store(self, project_key: str) -> Store:
        path = checkpoint_file(self.home, project_key)
        return self._stores.setdefault(path, Store(path))

    def existing(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if SessionFiles(self.home, name).folder.exists()]

    def queue(self) -> Queue:
        return Queue(self.in_line(), self.starting)

    @contextlib.asynccontextmanager
    async def use(self, prefix: str) -> AsyncIterator[LiveSession]:
        name = self.find(prefix)
        self._users[name] += 1
        try:
            if name not in self.loaded:
                await self._open(name)
            session = self.loaded.pop(name)
            self.loaded[name] = session  # The most recently used comes last.
            yield session
        finally:
            self._users -= collections.Counter([name])

    async def _open(self, name: str) -> None:
        async with self._loading[name]:
            if name not in self.loaded:
                self.loaded[name] = await trio.to_thread.run_sync(self._load, SessionFiles(self.home, name))
                self._changed(self.loaded[name])
        idle = [session for session in self.loaded.values() if self._is_idle(session)]
        for session in idle[:-IDLE_SESSIONS_KEPT]:
            async with self._loading[session.files.id]:
                if self._is_idle(session) and self.loaded.get(session.files.id) is session:
                    session.processes.network.close()
                    await trio.to_thread.run_sync(self.loaded.pop(session.files.id).close)

    def _is_idle(self, session: LiveSession) -> bool:
        is_awaited = session.parent is not None and session in session.parent.subagents
        is_in_use = self._users[session.files.id] or is_awaited
        return not is_in_use and (bool(session.damage) or not session.state.has_open_work)

    def find(self, prefix: str) -> str:
        prefix = prefix.strip().lower()
        if prefix in self.loaded:
            return prefix
        matches = [name for name in session_ids(self.home) if prefix and name.startswith(prefix)]
        if len(matches) != 1:
            problem = f"{len(matches)} sessions begin with" if matches else "There is no session"
            raise Refusal(Code.NO_SUCH_SESSION, f"{problem} {prefix[:40]!r}.")
        return matches[0]

    def _changed(self, session: LiveSession) -> None:
        self.changed.fire()
        if session.parent:
            session.parent.changed.fire()
        self.written.add(session.files.id)
        if session.state.has_open_work and not session.damage:
            self._on_open_work(session)

    def forget(self, session: LiveSession) -> None:
        self.loaded.pop(session.files.id, None)
        session.processes.network.close()
        session.close()

    def close(self) -> None:
        for session in list(self.loaded.values()):
            self.forget(session)
        for store in self._stores.values():
            store.close()
