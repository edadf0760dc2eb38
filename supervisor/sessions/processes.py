"""A session's background processes as they are now. The journal says only which began, and how they ended.

One that the journal has as running, and that is not here, ended with an earlier supervisor.
"""

import contextlib
import functools
from collections.abc import AsyncIterator

import trio

from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.processes import ProcessState
from protocol.session import Session
from supervisor.base.concurrency import Signal, all_of
from supervisor.base.layout import SessionFiles
from supervisor.processes.background import BackgroundProcess
from supervisor.processes.log import KEPT_CHARACTERS, Log, end_of
from supervisor.processes.network import Network
from supervisor.sessions.project_redaction import ProjectRedactor

MOST_RUNNING = 8
ENDED_KEPT = 10
"""This many ended processes are listed, and keep their logs."""
_LAST_CHARACTERS = 2000


class Processes:
    def __init__(self, files: SessionFiles, redactor: ProjectRedactor, changed: Signal) -> None:
        self._files = files
        self._redactor = redactor
        self._changed = changed
        self.network = Network(files.id)
        self.running: dict[str, BackgroundProcess] = {}
        self._logs: dict[str, Log] = {}
        self._last_lines: dict[str, str] = {}
        self._are_paused = False

    def add(self, name: str, process: BackgroundProcess) -> None:
        self.running[name] = process
        self._logs[name] = process.log

    def remove(self, name: str, state: Session) -> None:
        del self.running[name]
        for old in state.processes.keys() - self.listed(state):
            self._logs.pop(old, None)
            self._last_lines.pop(old, None)
            with contextlib.suppress(OSError):
                self._files.process_log(old).unlink()
        self._changed.fire()

    def listed(self, state: Session) -> list[str]:
        ended = [name for name in state.processes if name not in self.running][-ENDED_KEPT:]
        return [name for name in state.processes if name in self.running or name in ended]

    def find(self, state: Session, given: str) -> str:
        name = f"p{given.strip().lower().removeprefix('p')}"
        if name not in state.processes:
            known = ", ".join(self.listed(state)) or "none"
            raise Refusal(Code.BAD_REQUEST, f"There is no process {given[:40]!r}. This session has {known}.")
        return name

    # Logs

    def log_of(self, name: str) -> Log:
        if name not in self._logs:
            self._logs[name] = Log()
            with contextlib.suppress(OSError):
                self._logs[name] = Log(self._files.process_log(name).read_text("utf-8", "replace"))
        return self._logs[name]

    def redacted(self, name: str, text: str) -> str:
        return self._redactor.so_far(text) if name in self.running else self._redactor.text(text)

    async def show_output(self, name: str, *, is_final: bool = False) -> None:
        """Tells clients of new output, and saves the log so that it can be read after a kill."""
        text = end_of(self.log_of(name).text, KEPT_CHARACTERS)

        def redact_and_save() -> str:
            shown = self._redactor.text(text) if is_final else self._redactor.so_far(text)
            with contextlib.suppress(OSError):  # A full disk costs only the saved copy.
                self._files.process_log(name).write_text(shown, "utf-8")
            return end_of(shown, _LAST_CHARACTERS)

        self._last_lines[name] = await trio.to_thread.run_sync(redact_and_save)
        self._changed.fire()

    # Views

    def view(self, state: Session, name: str, *, with_whole_log: bool = False) -> v.ProcessView:
        recorded = state.processes[name]
        running = self.running.get(name) if recorded.ending is None else None
        links = running.links if running else {}
        now: ProcessState = recorded.ending or ("running" if running else "interrupted")
        if with_whole_log:
            log = self.redacted(name, end_of(self.log_of(name).text, KEPT_CHARACTERS))
        elif running or name in self._last_lines:
            log = self._last_lines.get(name, "")
        else:
            log = self._last_lines[name] = end_of(self.log_of(name).text, _LAST_CHARACTERS)
        return v.ProcessView(
            id=name,
            command=str(state.call_that_started(name).arguments["command"]),
            state=now,
            turn=recorded.turn,
            ports=[v.PortView(port=port, url=url) for port, url in links.items()],
            exit_code=recorded.exit_code,
            reason=recorded.reason,
            log=log,
        )

    def views(self, state: Session, *, with_whole_logs: bool = False) -> list[v.ProcessView]:
        return [self.view(state, name, with_whole_log=with_whole_logs) for name in self.listed(state)]

    # Control

    async def look_for_ports(self) -> None:
        await all_of(*(process.look_for_ports for process in self.running.values()))

    async def stop(self, *names: str) -> None:
        """Returns once they have ended, and that has been recorded."""
        for name in self.running.keys() & names:
            self.running[name].stop()
        await self._changed.until(lambda: self.running.keys().isdisjoint(names))

    def paused(self) -> contextlib.AbstractAsyncContextManager[None]:
        """The supervisor is not confined, so no process may change the worktree while it works there."""
        return self._while(are_paused=True)

    def resumed(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Lets the processes run for a part of `paused` in which the supervisor only waits."""
        return self._while(are_paused=False)

    @contextlib.asynccontextmanager
    async def _while(self, *, are_paused: bool) -> AsyncIterator[None]:
        before = self._are_paused
        await self._set_paused(are_paused)
        try:
            yield
        finally:
            await self._set_paused(before)

    async def _set_paused(self, are_paused: bool) -> None:
        self._are_paused = are_paused
        if self.running:
            with trio.CancelScope(shield=True):
                await all_of(
                    *(functools.partial(one.set_paused, are_paused) for one in self.running.values())
                )
