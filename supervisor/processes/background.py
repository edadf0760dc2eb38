"""One background process: its own sandbox, its input and output, and the ports that it listens on."""

import contextlib
import os
from collections.abc import Callable, Mapping
from typing import NamedTuple, NoReturn

import psutil
import trio
from msgspec.structs import replace

from protocol.listeners import Listener
from protocol.processes import Ending
from protocol.sandbox import Policy, Serve
from supervisor.base.concurrency import Signal, first_of
from supervisor.processes.children import Children
from supervisor.processes.log import Log
from supervisor.processes.network import HOST, Network, Relay
from supervisor.processes.runner import Runner, RunnerLost, shell_command

MOST_PORTS = 16
STOP_SECONDS = 3
"""How long a process has to end by itself once it is asked to."""
_SHORTEST_PAUSE_SECONDS = 0.05
_USUAL_PAUSE_SECONDS = 0.5
_QUIET_PAUSE_SECONDS = 1.5
_REST_PER_WORK = 9
_PIPE_BYTES = 1024 * 1024


class Launch(NamedTuple):
    command: str
    folder: str
    policy: Policy
    environment: dict[str, str]


class Exit(NamedTuple):
    ending: Ending
    code: int | None = None
    reason: str | None = None


class BackgroundProcess:
    def __init__(self, children: Children, network: Network, chosen: Callable[[], Mapping[int, int]]) -> None:
        """`chosen` returns the host ports that the user has chosen."""
        self._children = children
        self._network = network
        self._chosen = chosen
        self.log = Log()
        self.links: dict[int, str] = {}
        """For each port that it listens on, the URL at which the user opens it."""
        self.changed = Signal()
        self._stopping = trio.Event()
        self._runner: Runner | None = None
        self._ordering = trio.Lock()
        self._input: trio.lowlevel.FdStream | None = None
        self._relays: dict[tuple[str, int, int | None], Relay] = {}
        self._looking = trio.Lock()
        self._nursery: trio.Nursery | None = None

    async def run(self, launch: Launch) -> Exit:
        """When this returns, the process, all that it started, and its relays are gone."""
        with contextlib.ExitStack() as pipes, contextlib.ExitStack() as their_ends:
            stdin, stdout, output = self._streams(pipes, their_ends)
            exit_pipe, exit_code = _pipe(pipes, their_ends)
            policy = replace(launch.policy, passed_descriptors=tuple({stdin, stdout, exit_pipe}))
            runner = self._runner = Runner(self._children, policy)
            order = self._order(launch, (stdin, stdout, stdout), exit_pipe)
            try:
                async with self._ordering:
                    await runner.serve(order)
                their_ends.close()
                return await self._attend(runner, output, exit_code)
            except RunnerLost as lost:
                return Exit("killed", reason=str(lost))
            finally:
                self._nursery = None
                self.links = {}
                await runner.end()

    def _streams(
        self, our_ends: contextlib.ExitStack, their_ends: contextlib.ExitStack
    ) -> tuple[int, int, trio.lowlevel.FdStream]:
        """Returns the process's input and output, and our end of its output."""
        stdin, self._input = _pipe(our_ends, their_ends, we_write=True)
        return stdin, *_pipe(our_ends, their_ends)

    def _order(self, launch: Launch, streams: tuple[int, int, int], exit_pipe: int) -> Serve:
        return Serve(shell_command(launch.command), launch.folder, launch.environment, streams, exit_pipe)

    def _take(self, data: bytes) -> None:
        self.log.add(data)

    async def _attend(
        self, runner: Runner, output: trio.lowlevel.FdStream, exit_code: trio.lowlevel.FdStream
    ) -> Exit:
        async def stop_when_asked() -> bytes:
            await self._stopping.wait()
            async with self._ordering:
                await runner.terminate()
            await trio.sleep(STOP_SECONDS)
            return b""

        async with trio.open_nursery() as outer:
            outer.start_soon(self._read, output)
            async with trio.open_nursery() as self._nursery:
                self._nursery.start_soon(self._watch_ports)
                code = await first_of(exit_code.receive_some, stop_when_asked)
                self._nursery.cancel_scope.cancel()
            self._nursery = None
            await runner.end()
            # Another command may have been handed its pipe, and would hold it open.
            outer.cancel_scope.deadline = trio.current_time() + STOP_SECONDS
        if self._stopping.is_set():
            return Exit("stopped")
        if not code:
            return Exit("killed", reason=runner.take_reason() or "Its sandbox ended.")
        return Exit("exited", int(code))

    def stop(self) -> None:
        self._stopping.set()

    async def set_paused(self, is_paused: bool) -> None:
        # A cancelled order would end the sandbox.
        with trio.CancelScope(shield=True):
            async with self._ordering:
                if self._runner and not self._stopping.is_set():
                    await (self._runner.pause() if is_paused else self._runner.resume())

    async def send(self, data: bytes) -> None:
        """Raises `OSError` if the process does not take it."""
        assert self._input
        try:
            with trio.fail_after(STOP_SECONDS):
                await self._input.send_all(data)
        except (trio.TooSlowError, trio.BrokenResourceError, trio.ClosedResourceError):
            raise OSError("It does not read its input.") from None

    async def _read(self, output: trio.lowlevel.FdStream) -> None:
        # A terminal reports its end as an error.
        with contextlib.suppress(trio.BrokenResourceError, trio.ClosedResourceError):
            while data := await output.receive_some(_PIPE_BYTES):
                began = trio.current_time()
                self._take(data)
                spent = trio.current_time() - began
                self.changed.fire()
                # A process that floods its output is slowed down, and the supervisor is not.
                await trio.sleep(max(len(data) / _PIPE_BYTES / 4, spent * _REST_PER_WORK))

    async def _watch_ports(self) -> NoReturn:
        """Nothing announces a new port. A server mostly prints when it has one, so output prompts a look."""
        pause = _SHORTEST_PAUSE_SECONDS
        while True:
            news = self.changed.next
            await self.look_for_ports()
            await trio.sleep(pause)
            if pause == _USUAL_PAUSE_SECONDS:
                with trio.move_on_after(_QUIET_PAUSE_SECONDS):
                    await news.wait()
            pause = min(pause * 1.2, _USUAL_PAUSE_SECONDS)

    async def look_for_ports(self) -> None:
        async with self._looking:
            runner = self._runner
            if not (runner and runner.pid and self._nursery):
                return
            if runner.listens_on_the_host:
                found = await trio.to_thread.run_sync(_listening_on_the_host, runner.pid)
                links = {port: _url(address, port) for address, port in found}
            else:
                servers = await trio.to_thread.run_sync(self._listening_in_the_session, runner.pid)
                links = await self._relayed(servers)
            if self._nursery and links != self.links:
                self.links = links
                self.changed.fire()

    def _listening_in_the_session(self, runner: int) -> list[Listener]:
        listeners = self._network.listeners()
        held = _open_files(runner) if listeners else set()
        # Of a port's two addresses, that of IPv4 comes last, and is kept.
        own = {found.port: found for found in reversed(listeners) if f"socket:[{found.inode}]" in held}
        return [own[port] for port in sorted(own)[:MOST_PORTS]]

    async def _relayed(self, servers: list[Listener]) -> dict[int, str]:
        chosen = self._chosen()
        wanted = {(server.address, server.port, chosen.get(server.port)): server for server in servers}
        for key in self._relays.keys() - wanted.keys():
            self._relays.pop(key).stop_accepting()
        for key, server in wanted.items():
            if key not in self._relays:
                with contextlib.suppress(OSError):  # It is tried again at the next look.
                    relay = await self._network.relay_inward(server, chosen.get(server.port))
                    if self._nursery is None:
                        relay.close()
                        return {}
                    self._relays[key] = relay
                    self._nursery.start_soon(relay.run)
        return {port: _url(HOST, relay.port) for (_, port, _), relay in sorted(self._relays.items())}


def _pipe(
    our_ends: contextlib.ExitStack, their_ends: contextlib.ExitStack, *, we_write: bool = False
) -> tuple[int, trio.lowlevel.FdStream]:
    read_end, write_end = os.pipe()
    theirs, ours = (read_end, write_end) if we_write else (write_end, read_end)
    stream = trio.lowlevel.FdStream(ours)
    our_ends.callback(stream.close)
    their_ends.callback(os.close, theirs)
    return theirs, stream


def _url(address: str, port: int) -> str:
    host = {"0.0.0.0": HOST, "::": "::1"}.get(address, address)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def _processes_of(runner: int) -> list[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        return psutil.Process(runner).children(recursive=True)
    return []


def _open_files(runner: int) -> set[str]:
    held = set()
    for process in _processes_of(runner):
        with contextlib.suppress(OSError), os.scandir(f"/proc/{process.pid}/fd") as descriptors:
            for descriptor in descriptors:
                with contextlib.suppress(OSError):
                    held.add(os.readlink(descriptor))
    return held


def _listening_on_the_host(runner: int) -> list[tuple[str, int]]:
    found = set()
    for process in _processes_of(runner):
        with contextlib.suppress(psutil.Error):
            listening = (own for own in process.net_connections("tcp") if own.status == psutil.CONN_LISTEN)
            found |= {(own.laddr.ip, own.laddr.port) for own in listening if own.laddr}
    return sorted(found, reverse=True)[:MOST_PORTS]
