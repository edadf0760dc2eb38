"""Starts every child process, each with a ticket by which the next supervisor can find it."""

import contextlib
import dataclasses
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import psutil
import trio

from protocol.channel import Channel
from protocol.frames import INBOUND_LIMIT
from protocol.home import Home
from supervisor.processes import tickets
from supervisor.processes.watchdog import Watchdog

START_SECONDS = 60
DESKTOP_VARIABLES = (
    "DISPLAY",
    "XAUTHORITY",
    "WAYLAND_DISPLAY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
)


def inherit(*names: str) -> dict[str, str]:
    """A child's environment is always a chosen few of our variables, so that no key leaks into one."""
    basics = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "XDG_CONFIG_HOME")
    return {"PATH": os.defpath} | {name: os.environ[name] for name in (*basics, *names) if name in os.environ}


def python_module(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


class Forked:
    """A hatchery's child, with as much of `trio.Process` as we use. psutil notices a reused id."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self._process = psutil.Process(pid)

    @property
    def returncode(self) -> int | None:
        process = self._process
        with contextlib.suppress(psutil.NoSuchProcess):
            # A killed process is a zombie while its other threads may still be writing.
            if process.is_running() and (
                process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
            ):
                return None
        return 0

    async def wait(self) -> None:
        while self.returncode is None:  # noqa: ASYNC110 - only its parent is told.
            await trio.sleep(0.002)


@dataclasses.dataclass
class Child:
    process: trio.Process | Forked
    ticket: Path

    def kill(self) -> None:
        # While it has no return code, the id is still its own.
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    async def end(self, grace: float = 0) -> None:
        with trio.CancelScope(shield=True):
            with trio.move_on_after(grace):
                await self.process.wait()
            self.kill()
            await self.process.wait()
        self.ticket.unlink(missing_ok=True)


Input = bytes | IO[bytes]


@dataclasses.dataclass(frozen=True)
class Completed:
    code: int
    output: bytes
    errors: str
    truncated: bool


class Children:
    def __init__(self, home: Home) -> None:
        self._folder = home.run / "children"
        self._folder.mkdir(exist_ok=True)
        self._hatcheries: dict[str, tuple[Child, socket.socket]] = {}
        self._ordering = trio.Lock()
        self.watchdog = Watchdog(home)

    async def spawn(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        **streams: Any,
    ) -> Child:
        with tickets.issue(self._folder) as ticket:
            process = await trio.lowlevel.open_process(
                command,
                env=environment,
                pass_fds=[ticket.lock, *pass_fds],
                start_new_session=True,
                cwd="/",
                **streams,
            )
            ticket.sign(process.pid)
            return Child(process, ticket.path)

    async def spawn_linked(
        self, command: Sequence[str], environment: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> tuple[Child, Channel]:
        """With a pipe as its standard input. Our own children exit when that pipe closes."""
        ours, theirs = socket.socketpair()
        with theirs:
            child = await self.spawn(command, environment, pass_fds, stdin=theirs, stdout=subprocess.DEVNULL)
        return child, Channel.over(ours, INBOUND_LIMIT)

    async def fork(
        self, module: str, environment: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> tuple[Child, Channel]:
        """As `spawn_linked`, but forked by a process that has imported the module. Or `EOFError`."""
        with contextlib.suppress(EOFError):
            return await self._hatch(module, environment, pass_fds)
        return await self._hatch(module, environment, pass_fds)  # A hatchery that had died is replaced.

    async def _hatch(
        self, module: str, environment: Mapping[str, str], pass_fds: Sequence[int]
    ) -> tuple[Child, Channel]:
        ours, theirs = socket.socketpair()
        channel = Channel.over(ours, INBOUND_LIMIT)
        with theirs, tickets.issue(self._folder) as ticket, contextlib.ExitStack() as on_failure:
            on_failure.callback(channel.close)
            try:
                with trio.fail_after(START_SECONDS):
                    await channel.send(handed := [ticket.lock, *pass_fds])
                    await self._order(module, environment, [theirs.fileno(), *handed])
                    theirs.close()
                    process = Forked(await channel.receive(int))
            except (EOFError, ConnectionError, trio.TooSlowError, psutil.NoSuchProcess) as error:
                await self._end_hatchery(module)
                raise EOFError(f"{module} did not start") from error
            ticket.sign(process.pid)
            on_failure.pop_all()
            return Child(process, ticket.path), channel

    async def _order(self, module: str, environment: Mapping[str, str], descriptors: list[int]) -> None:
        async with self._ordering:
            if module not in self._hatcheries:
                ours, theirs = socket.socketpair()
                with theirs:
                    streams: dict[str, Any] = {"stdin": theirs, "stdout": subprocess.DEVNULL}
                    self._hatcheries[module] = (
                        await self.spawn(python_module(module), environment, **streams),
                        ours,
                    )
            socket.send_fds(self._hatcheries[module][1], [b"."], descriptors)

    async def _end_hatchery(self, module: str) -> None:
        if found := self._hatcheries.pop(module, None):
            found[1].close()
            await found[0].end()

    async def end_forkservers(self) -> None:
        for module in list(self._hatcheries):
            await self._end_hatchery(module)

    async def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        stdin: Input = b"",
        limit: int | None = None,
    ) -> Completed:
        """To its end, or until it has printed more than `limit` bytes."""
        with contextlib.ExitStack() as files:
            given = files.enter_context(_scratch_file(stdin)) if isinstance(stdin, bytes) else stdin
            errors = files.enter_context(_scratch_file(b""))
            child = await self.spawn(command, environment, stdin=given, stdout=subprocess.PIPE, stderr=errors)
            assert isinstance(child.process, trio.Process)
            assert child.process.stdout
            output = bytearray()
            try:
                async with child.process.stdout as pipe:
                    async for data in pipe:
                        output += data
                        if limit is not None and len(output) > limit:
                            return Completed(0, bytes(output[:limit]), "", truncated=True)
                code = await child.process.wait()
            finally:
                await child.end()
            errors.seek(0)
            return Completed(code, bytes(output), errors.read(8192).decode(errors="replace").strip(), False)

    async def end_earlier_generation(self) -> None:
        async with trio.open_nursery() as nursery:
            for ticket in self._folder.iterdir():
                nursery.start_soon(tickets.end_holder, ticket)


def _scratch_file(content: bytes) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file
