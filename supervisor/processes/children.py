"""Starts every child process, each with a pid file by which the next supervisor can find it."""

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
from supervisor.processes import pid_files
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
    """Returns a child's environment: a few basic variables and the named ones, so that no key leaks."""
    basics = ("PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "LC_CTYPE", "TZ", "XDG_CONFIG_HOME")
    return {"PATH": os.defpath} | {name: os.environ[name] for name in (*basics, *names) if name in os.environ}


def python_module(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", module, *arguments]


class Forked:
    """A forkserver's child, with the part of `trio.Process` that we use. psutil detects a reused id."""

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
        while self.returncode is None:  # noqa: ASYNC110 - only its parent can wait for it.
            await trio.sleep(0.001)


@dataclasses.dataclass
class Child:
    process: trio.Process | Forked
    pid_file: Path

    def kill(self) -> None:
        # Until the process has a return code, its id cannot have been reused.
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    async def end(self, grace: float = 0) -> None:
        with trio.CancelScope(shield=True):
            with trio.move_on_after(grace):
                await self.process.wait()
            self.kill()
            await self.process.wait()
        self.pid_file.unlink(missing_ok=True)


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
        self._forkservers: dict[str, tuple[Child, socket.socket]] = {}
        self._fork_lock = trio.Lock()
        self.watchdog = Watchdog(home)

    async def spawn(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        pass_fds: Sequence[int] = (),
        **streams: Any,
    ) -> Child:
        with pid_files.create(self._folder) as pid_file:
            process = await trio.lowlevel.open_process(
                command,
                env=environment,
                pass_fds=[pid_file.lock, *pass_fds],
                start_new_session=True,
                cwd="/",
                **streams,
            )
            pid_file.write_pid(process.pid)
            return Child(process, pid_file.path)

    async def spawn_linked(
        self, command: Sequence[str], environment: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> tuple[Child, Channel]:
        """Starts a child with a channel as its standard input. Our own children exit when that closes."""
        parent_end, child_end = socket.socketpair()
        with child_end:
            child = await self.spawn(
                command, environment, pass_fds, stdin=child_end, stdout=subprocess.DEVNULL
            )
        return child, Channel.over(parent_end, INBOUND_LIMIT)

    async def fork(
        self, module: str, environment: Mapping[str, str], pass_fds: Sequence[int] = ()
    ) -> tuple[Child, Channel]:
        """Like `spawn_linked`, but forks from a server that has imported the module. Raises `EOFError`."""
        with contextlib.suppress(EOFError):
            return await self._fork_once(module, environment, pass_fds)
        return await self._fork_once(module, environment, pass_fds)  # This replaces a forkserver that died.

    async def _fork_once(
        self, module: str, environment: Mapping[str, str], pass_fds: Sequence[int]
    ) -> tuple[Child, Channel]:
        parent_end, child_end = socket.socketpair()
        channel = Channel.over(parent_end, INBOUND_LIMIT)
        with child_end, pid_files.create(self._folder) as pid_file, contextlib.ExitStack() as on_failure:
            on_failure.callback(channel.close)
            try:
                with trio.fail_after(START_SECONDS):
                    inherited = [pid_file.lock, *pass_fds]
                    await channel.send(inherited)
                    await self._request_fork(module, environment, [child_end.fileno(), *inherited])
                    child_end.close()
                    process = Forked(await channel.receive(int))
            except (EOFError, ConnectionError, trio.TooSlowError, psutil.NoSuchProcess) as error:
                await self._end_forkserver(module)
                raise EOFError(f"{module} did not start") from error
            pid_file.write_pid(process.pid)
            on_failure.pop_all()
            return Child(process, pid_file.path), channel

    async def _request_fork(
        self, module: str, environment: Mapping[str, str], descriptors: list[int]
    ) -> None:
        await self.start_forkserver(module, environment)
        socket.send_fds(self._forkservers[module][1], [b"."], descriptors)

    async def start_forkserver(self, module: str, environment: Mapping[str, str]) -> None:
        """Returns at once. The forkserver does its imports meanwhile."""
        async with self._fork_lock:
            if module not in self._forkservers:
                parent_end, child_end = socket.socketpair()
                with child_end:
                    command = python_module(module)
                    server = await self.spawn(
                        command, environment, stdin=child_end, stdout=subprocess.DEVNULL
                    )
                    self._forkservers[module] = (server, parent_end)

    async def _end_forkserver(self, module: str) -> None:
        if module in self._forkservers:
            server, connection = self._forkservers.pop(module)
            connection.close()
            await server.end()

    async def end_forkservers(self) -> None:
        """Their children go on. A fork that is under way finds its server gone, and tries again."""
        for module in list(self._forkservers):
            await self._end_forkserver(module)

    async def run(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        stdin: Input = b"",
        limit: int | None = None,
    ) -> Completed:
        """Runs a program until it exits or has printed more than `limit` bytes."""
        with contextlib.ExitStack() as files:
            if isinstance(stdin, bytes) and stdin:
                stdin = files.enter_context(_scratch_file(stdin))
            given = stdin or subprocess.DEVNULL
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
            for pid_file in self._folder.iterdir():
                nursery.start_soon(pid_files.end_holder, pid_file)


def _scratch_file(content: bytes) -> IO[bytes]:
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file
