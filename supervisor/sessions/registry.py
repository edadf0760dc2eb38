"""Which sessions are in memory: those with open work or a user, and a few that were used lately."""

import collections
import contextlib
import functools
from collections.abc import AsyncIterator, Callable

import trio

from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.session import Session
from supervisor.base.concurrency import Signal
from supervisor.base.layout import SessionFiles, session_ids
from supervisor.base.redaction import Redactor
from supervisor.sessions.live import LiveSession

IDLE_SESSIONS_KEPT = 8


class Sessions:
    def __init__(
        self, home: Home, generation: int, redactor: Redactor, on_open_work: Callable[[LiveSession], None]
    ) -> None:
        self.home = home
        self._load = functools.partial(
            LiveSession, generation=generation, redactor=redactor, on_change=self._changed
        )
        self._on_open_work = on_open_work
        self._loading = trio.Lock()
        self._users: collections.Counter[str] = collections.Counter()
        self.loaded: dict[str, LiveSession] = {}
        self.changed = Signal()
        self.cataloguing = trio.Lock()
        self.slot = trio.Lock()
        """Makes looking at the queue and recording a start one step."""
        self.written: set[str] = set()
        """The ids of the sessions that have changed since the recall index last read them."""

    def in_line(self) -> list[Session]:
        """Returns the sessions that may run. One that cannot go on must not hold the run slot."""
        return [session.state for session in self.loaded.values() if not (session.fault or session.damage)]

    @contextlib.asynccontextmanager
    async def use(self, prefix: str) -> AsyncIterator[LiveSession]:
        name = self._find(prefix)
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
        async with self._loading:
            if name not in self.loaded:
                self.loaded[name] = await trio.to_thread.run_sync(self._load, SessionFiles(self.home, name))
                self._changed(self.loaded[name])
            idle = [session for session in self.loaded.values() if self._is_idle(session)]
            for session in idle[:-IDLE_SESSIONS_KEPT]:
                if self._is_idle(session):
                    session.processes.network.close()
                    await trio.to_thread.run_sync(self.loaded.pop(session.files.id).close)

    def _is_idle(self, session: LiveSession) -> bool:
        return not self._users[session.files.id] and (bool(session.damage) or not session.state.has_open_work)

    def _find(self, prefix: str) -> str:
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
