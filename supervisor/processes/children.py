"""Starts every child process, in a way that lets the next supervisor find it.

Each child inherits a lock on a file of its own, which holds its id. While the file is locked, that
child lives and the id is its own; once it is not, the child is certainly gone.
"""

import contextlib
import dataclasses
import fcntl
import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import trio

from protocol.channel import Channel
from protocol.frames import INBOUND_LIMIT
from protocol.home import Home
from supervisor.storage import writing_to

GRACE_SECONDS = 2
DESKTOP_VARIABLES = (
    "DISPLAY",
    "XAUTHORITY",
    "WAYLAND_DISPLAY",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
)
log = logging.getLogger(__name__)


def inherit(*names: str) -> dict[str, str]:
    """A child's environment is always a chosen few of our variables, so that no key leaks into one."""
    basics = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "XDG_CONFIG_HOME")
    return {"PATH": os.defpath} | {name: os.environ[name] for name in (*basics, *names) if name in os.environ}


def python_module(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


@dataclasses.dataclass
class Child:
    process: trio.Process
    ticket: Path

    def kill(self) -> None:
        # Until we have waited for it, the id cannot go to another process.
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

    async def spawn(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        **streams: Any,
    ) -> Child:
        with contextlib.ExitStack() as cleanup:
            with writing_to(self._folder):
                writable, name = tempfile.mkstemp(dir=self._folder)
                cleanup.callback(os.close, writable)
                lock = os.open(name, os.O_RDONLY)
                cleanup.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                process = await trio.lowlevel.open_process(
                    command,
                    env=environment,
                    pass_fds=[lock, *pass_fds],
                    start_new_session=True,
                    cwd="/",
                    **streams,
                )
            except BaseException:
                os.unlink(name)
                raise
            # On a full disk the next supervisor can still wait for this child, though not end it.
            with contextlib.suppress(OSError):
                os.write(writable, b"%d" % process.pid)
            return Child(process, Path(name))

    async def spawn_linked(
        self, command: Sequence[str], environment: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> tuple[Child, Channel]:
        """With a pipe as its standard input. Our own children exit when that pipe closes."""
        ours, theirs = socket.socketpair()
        with theirs:
            child = await self.spawn(command, environment, pass_fds, stdin=theirs, stdout=subprocess.DEVNULL)
        return child, Channel.over(ours, INBOUND_LIMIT)

    async def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        stdin: bytes = b"",
        limit: int | None = None,
    ) -> Completed:
        """To its end, or until it has printed more than `limit` bytes."""
        with contextlib.ExitStack() as files:
            given = files.enter_context(_scratch_file(stdin))
            errors = files.enter_context(_scratch_file(b""))
            child = await self.spawn(command, environment, stdin=given, stdout=subprocess.PIPE, stderr=errors)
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
                nursery.start_soon(_end_orphan, ticket)


def _scratch_file(content: bytes) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


async def _end_orphan(ticket: Path) -> None:
    with ticket.open() as file:
        # First a moment to end by itself: a runner must outlive its commands, and Git should drop its locks.
        if not await _is_released(file, GRACE_SECONDS):
            if (pid := file.read()).isdecimal():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(int(pid), signal.SIGKILL)
            if not await _is_released(file, GRACE_SECONDS * 5):
                log.warning("Process %s of an earlier generation does not end.", pid)
    ticket.unlink()


async def _is_released(file: IO[str], seconds: float) -> bool:
    with trio.move_on_after(seconds):
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            await trio.sleep(0.01)
    return False
