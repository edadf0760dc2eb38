"""A session that the service has open. `state` is the fold of what is written, never ahead of it."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import trio

from protocol.checkout import Borrowed
from protocol.errors import Code, Failure, Refusal
from protocol.fold import fold
from protocol.records import Conflict, Entry, Record, SessionCreated, TurnAccepted, TurnEnded
from protocol.session import Session
from supervisor.base.concurrency import Signal
from supervisor.base.layout import SessionFiles
from supervisor.base.redaction import Redactor
from supervisor.base.storage import StorageFailed, make_folder, sync_folder, writing_to
from supervisor.checkpoints.capture import Walk
from supervisor.checkpoints.folder_watch import FolderWatch
from supervisor.git.entries import Moves
from supervisor.git.source import Source
from supervisor.journal import snapshot
from supervisor.journal.projections import Projections
from supervisor.journal.store import Journal, Reading, read_journal
from supervisor.processes.terminal import Terminal
from supervisor.sessions import marks
from supervisor.sessions.processes import Processes
from supervisor.sessions.project_redaction import ProjectRedactor
from supervisor.sessions.record_needs import can_share_the_next_sync, needs_a_search_for_secrets
from supervisor.sessions.secret_files import SecretFiles

NEXT_SYNC_SECONDS = 0.015
"""How long an answer to a client waits for the next record's sync, before it causes one of its own."""


class Live(NamedTuple):
    """The output of an attempt or a running command, which clients see before it is journaled."""

    id: str
    text: str
    reasoning: str = ""


def read_session(files: SessionFiles) -> tuple[Session, Reading]:
    reading = read_journal(files.journal)
    if reading.session is None and reading.damage is None:
        reading.damage = f"The journal at {files.journal} is empty. Start a new session to go on."
    unreadable = Session(SessionCreated(files.id, "", "", None, "", "", ""), 0, 0)
    return reading.session or unreadable, reading


def read_state(files: SessionFiles) -> Session:
    """Returns a session's state, as far as its journal can be read."""
    resumed = snapshot.resume(files)
    return resumed.session if resumed and resumed.session else read_session(files)[0]


def mark_open(files: SessionFiles) -> None:
    """Marks a session before its first record of open work, so that start-up reads only marked ones."""
    with writing_to(files.open_marker):
        make_folder(files.open_marker.parent)
        files.open_marker.touch()
        sync_folder(files.open_marker.parent)


class LiveSession:
    """An open session and the only writer of its journal. Creating one reads the disk: use a thread."""

    def __init__(
        self,
        files: SessionFiles,
        generation: int,
        redactor: Redactor,
        on_change: Callable[["LiveSession"], None],
        loaded: Mapping[str, "LiveSession"],
    ) -> None:
        self.files = files
        self._loaded = loaded
        self._generation = generation
        self.redactor = ProjectRedactor(redactor)
        self.secret_files = SecretFiles(self.redactor)
        self._on_change = on_change
        self._journal = Journal(files.journal)
        self._projections = Projections(files)
        self._writing = trio.Lock()
        self._searching = trio.CapacityLimiter(1)
        self._in_doubt = False
        self._synced = Signal()
        self.is_synced = True
        self._unsaved = 0
        """How many records the snapshot lacks."""
        self.recorded_at: float | None = None
        """The time of the latest record that this supervisor wrote."""
        self.changed = Signal()
        self.processes = Processes(files, self.redactor, self.changed)
        self.terminal: Terminal | None = None
        self.last_terminal = ""
        """The attached terminal that last changed the session."""
        self._attached: list[str] = []
        self.counted_lines: tuple[object, tuple[int, int] | None] | None = None
        """The turns whose lines were last counted for a listing, and the counts."""
        self.effects = trio.Lock()
        """Held by whatever is changing the worktree or the branch."""
        self.live: Live | None = None
        self.fault: Failure | None = None
        """The failure that keeps the session's open work from going on for now."""
        self.trouble: Refusal | None = None
        """The outside change to the checkout, worktree or branch that was last seen, if any."""
        self.pinned: tuple[str, bytes, bytes] | None = None
        """The Git state whose objects were last kept from `git gc`."""
        self.conflict_found: tuple[object, Conflict | None] | None = None
        """Git's state when it was last read, and the conflict in it. Reading it again takes a process."""
        self.source: Source | None = None
        """The user's checkout as it was last found. Finding it again takes a process."""
        self.checkout_seen: bytes | None = None
        """The fingerprint of the user's checkout when the model was last told how it stands."""
        self.borrowed_moves: dict[Borrowed, Moves] = {}
        """What each copy of the user's uncommitted work changed. Reading it again takes a process."""
        self.progress: str | None = None
        self.waits: dict[object, str] = {}
        """What each of the running turn's requests waits for, if it cannot be sent yet."""
        self.walk: Walk | None = None
        """What the latest checkpoint's walk noticed."""
        self.folder_watch: FolderWatch | None = None
        """The watch for the open span. It is lost when the service restarts."""
        self.environment: dict[str, str] | None = None
        """The environment of the client that last started a turn. Hooks get it; it is never stored."""
        self.marks = marks.of(files)
        self.state, self.damage = self._load()

    @property
    def search_path(self) -> str | None:
        return (self.state.variables or {}).get("PATH")

    @property
    def parent(self) -> "LiveSession | None":
        """For a subagent, the session whose turn it works for. That is in memory while the turn is open."""
        return self._loaded.get(self.state.origin.parent) if self.state.origin.task else None

    @property
    def subagents(self) -> list["LiveSession"]:
        """The sessions of the subagents whose results the running turn still waits for."""
        return [self._loaded[name] for name in self.subagent_names if name in self._loaded]

    @property
    def subagent_names(self) -> list[str]:
        turn = self.state.current_turn
        return [op.subagent for op in turn.operations.values() if op.is_open and op.subagent] if turn else []

    @property
    def waiting_or_progress(self) -> str | None:
        return next(iter(self.waits.values()), self.progress)

    @contextlib.contextmanager
    def showing_waits(self) -> Iterator[Callable[[str], None]]:
        """Gives a function that tells clients what a request waits for, until the block ends."""

        def show(reason: str) -> None:
            if self.waits.get(show) != reason:
                self.waits[show] = reason
                self.changed.fire()

        try:
            yield show
        finally:
            if self.waits.pop(show, None):
                self.changed.fire()

    def _load(self) -> tuple[Session, str | None]:
        self._journal.close()
        if (resumed := snapshot.resume(self.files)) and resumed.session:
            self._unsaved = len(resumed.entries)
            self._projections.accept()
            self._tidy_if_idle(resumed.session)
            return resumed.session, None
        state, reading = read_session(self.files)
        self._unsaved = state.number
        # Beside a damaged journal, the projections may hold more than can be read from it.
        if not reading.damage:
            self._projections.rebuild(reading.entries)
            self._tidy_if_idle(state)
        return state, reading.damage

    async def record(self, *records: Record) -> None:
        await self.decide(lambda _: records)

    async def decide(self, rule: Callable[[Session], Sequence[Record]]) -> Sequence[Record]:
        """Applies a rule to the latest state, and writes what it returns in one transaction."""
        async with self._writing:
            if self._in_doubt:
                await self._reload()
            if self.damage:
                raise Refusal(Code.READ_ONLY, self.damage)
            records = rule(self.state)
            is_first = records and not self.secret_files.were_searched
            if is_first or any(needs_a_search_for_secrets(record, self.state) for record in records):
                await self.learn_secrets()
            records = list(map(self.redactor.record, records))
            if records:
                first = self.state.number + 1
                now = time.time()
                entries = [
                    Entry(first + n, now, self._generation, record) for n, record in enumerate(records)
                ]
                after = fold(entries, self.state)
                sync = not can_share_the_next_sync(records, after)
                await self._store(lambda: self._write(entries, after, sync=sync), syncs=sync)
                self.state = after
                self.recorded_at = now
                self.announce()
            return records

    async def until_synced(self) -> None:
        """Returns once all that `state` holds now would survive a power cut, or once storage has failed.

        A failure does not hold an answer back, since clients must be able to show it.
        """
        if self.is_synced or self._in_doubt:
            return
        next_sync = self._synced.next
        with trio.move_on_after(NEXT_SYNC_SECONDS):
            await next_sync.wait()
        if not next_sync.is_set():
            async with self._writing:
                with contextlib.suppress(StorageFailed):
                    await self._store(self._journal.sync, syncs=True)

    async def _store(self, write: Callable[[], None], *, syncs: bool) -> None:
        try:
            await trio.to_thread.run_sync(write)
        except StorageFailed:
            # A commit that failed may still have reached the disk. Only the disk can say.
            self._in_doubt = True
            raise
        self.is_synced = syncs
        if syncs:
            self._synced.fire()

    async def learn_secrets(self, *, everywhere: bool = False) -> None:
        """In a large project, the deep folders are searched only once a second, unless `everywhere`."""
        origin = self.state.origin
        await trio.to_thread.run_sync(self.secret_files.refresh, origin, everywhere, limiter=self._searching)

    def _write(self, entries: list[Entry], after: Session, *, sync: bool) -> None:
        if after.has_open_work and not self.state.has_open_work:
            mark_open(self.files)
        self._journal.append(entries, sync=sync)
        self._projections.append(entries, self.state)
        self._unsaved += len(entries)
        self._mark_news(entries, after)
        self._tidy_if_idle(after)

    def _mark_news(self, entries: list[Entry], after: Session) -> None:
        with contextlib.suppress(StorageFailed):
            for record in (entry.record for entry in entries):
                if isinstance(record, TurnAccepted):
                    self.mark("archived", is_set=False)
                elif isinstance(record, TurnEnded) and after.turns[record.turn].started:
                    self.mark("unread", is_set=not after.origin.task)

    def mark(self, mark: marks.Mark, *, is_set: bool) -> None:
        if (mark in self.marks) != is_set:
            marks.change(self.files, mark, is_set=is_set)
            self.marks = self.marks ^ {mark}

    @property
    def controlling_terminal(self) -> str:
        """A terminal has control only while it is attached, so one that is closed locks nobody out."""
        holds = self.state.controller == "terminal" and self.last_terminal in self._attached
        return self.last_terminal if holds else ""

    @contextlib.asynccontextmanager
    async def attached(self, terminal: str) -> AsyncIterator[None]:
        self._attached.append(terminal)
        try:
            yield
        finally:
            self._attached.remove(terminal)
            self.changed.fire()

    def mark_as_read(self) -> None:
        if "unread" in self.marks:
            with contextlib.suppress(StorageFailed):
                self.mark("unread", is_set=False)
            self.changed.fire()

    def _tidy_if_idle(self, state: Session) -> None:
        if not state.has_open_work:
            with contextlib.suppress(OSError):  # A stale marker only costs a journal read at the next start.
                self.files.open_marker.unlink()
            if self._unsaved >= snapshot.EVERY_RECORDS and self._projections.are_current:
                snapshot.save(self.files, state)
                self._unsaved = 0

    async def _reload(self) -> None:
        self.state, self.damage = await trio.to_thread.run_sync(self._load)
        self._in_doubt = False
        self.announce()

    async def refresh(self) -> None:
        """Reloads if the projections are stale. Use it before any answer that names their files."""
        async with self._writing:
            if self._in_doubt or not (self.damage or self._projections.are_current):
                await self._reload()

    async def entries(self) -> list[Entry]:
        """Reads the whole journal, which is not kept in memory."""
        async with self._writing:
            reading = await trio.to_thread.run_sync(read_journal, self.files.journal)
        if reading.damage:
            raise Refusal(Code.READ_ONLY, reading.damage)
        return reading.entries

    async def check(self) -> list[str]:
        """Compares the state in memory and the projections with a fresh reading of the journal."""
        await self.refresh()
        async with self._writing:
            reading = await trio.to_thread.run_sync(lambda: read_journal(self.files.journal, thorough=True))
            if problem := reading.damage or self.damage:
                return [problem]
            differing = await trio.to_thread.run_sync(self._projections.differing, reading.entries)
            problems = [f"{path} does not match the journal." for path in differing]
            if reading.session != self.state:
                problems.append("The service's state is not the journal's.")
            return problems

    def show(self, live: Live | None) -> None:
        self.live = live
        self.changed.fire()

    def show_progress(self, progress: str | None) -> None:
        self.progress = progress
        self.changed.fire()

    def announce(self) -> None:
        self.changed.fire()
        self._on_change(self)

    def close(self) -> None:
        self._journal.close()
