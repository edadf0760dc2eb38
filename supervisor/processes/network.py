"""Relays between a session's loopback and the host's. Any protocol over TCP works through them."""

import contextlib
import functools
import socket
from collections.abc import Awaitable, Callable, Collection
from typing import NoReturn

import trio

from protocol.listeners import Listener
from protocol.peers import peer_of
from protocol.sandbox import Namespaces
from supervisor.base.concurrency import all_of
from supervisor.processes import own_name
from supervisor.processes.children import Children
from supervisor.processes.loopback import Loopback
from supervisor.processes.runner import RunnerLost

HOST = "127.0.0.1"
MOST_CONNECTIONS = 128
"""More than this, each way, wait. The supervisor must not run out of descriptors."""
_RETRY_SECONDS = 0.1

Socket = trio.socket.SocketType
Exchange = Callable[[Socket], Awaitable[None]]


class Relay:
    """Accepts the connections to one listening socket, and has `exchange` pass each on."""

    def __init__(self, listener: Socket, exchange: Exchange, room: trio.Semaphore) -> None:
        self.port: int = listener.getsockname()[1]
        self._listener = listener
        self._exchange = exchange
        self._room = room
        self._accepting = trio.CancelScope()
        self._passing_on = trio.CancelScope()

    async def run(self) -> None:
        with self._passing_on, self._listener:
            async with trio.open_nursery() as connections:
                with self._accepting:
                    await self._accept(connections)

    def stop_accepting(self) -> None:
        """Frees the port. The connections that are open go on."""
        self._accepting.cancel()
        self._listener.close()

    def close(self) -> None:
        self.stop_accepting()
        self._passing_on.cancel()

    async def _accept(self, connections: trio.Nursery) -> NoReturn:
        while True:
            try:
                connection, _ = await self._listener.accept()
            except (OSError, trio.ClosedResourceError):
                await trio.sleep(_RETRY_SECONDS)
            else:
                await connections.start(self._pass_on, connection)

    async def _pass_on(self, near: Socket, task_status: trio.TaskStatus[None]) -> None:
        with near:
            async with self._room:
                task_status.started()
                with contextlib.suppress(OSError, RunnerLost, trio.BrokenResourceError):
                    await self._exchange(near)


async def _copy_both_ways(near: Socket, far: Socket) -> None:
    ends = trio.SocketStream(near), trio.SocketStream(far)
    await all_of(functools.partial(_copy, *ends), functools.partial(_copy, *ends[::-1]))


async def _copy_under_the_name(name: str, near: Socket, far: Socket) -> None:
    """Like `_copy_both_ways`, but a browser that used another host name is only told the right one."""
    client = trio.SocketStream(near)
    server = trio.SocketStream(far)
    checked = trio.Event()

    async def from_the_client() -> None:
        message = await own_name.first_message(client)
        if answer := own_name.redirect(message, name):
            await near.send(answer)
            raise ConnectionAbortedError
        checked.set()
        await server.send_all(message)
        await _copy(client, server)

    async def from_the_server() -> None:
        await own_name.pass_on_a_greeting(server, client, checked)
        await _copy(server, client)

    await all_of(from_the_client, from_the_server)


async def _copy(source: trio.SocketStream, target: trio.SocketStream) -> None:
    async for data in source:
        await target.send_all(data)
    await target.send_eof()


class Network:
    """A session's loopback, which is made on first use, and the relays into it and out of it."""

    def __init__(self, session: str) -> None:
        self._name = f"{session}.localhost"
        self._loopback: Loopback | None = None
        self._changing = trio.Lock()
        self._granted: dict[int, list[Relay]] = {}
        self._earlier_ports: dict[int, int] = {}
        # Each way has its own, so that a server's connections to a database cannot keep the user out.
        self._room_inward = trio.Semaphore(MOST_CONNECTIONS)
        self._room_outward = trio.Semaphore(MOST_CONNECTIONS)

    async def open(self, children: Children, nursery: trio.Nursery, granted: Collection[int]) -> Namespaces:
        """Also makes exactly the `granted` ports of the host reachable. Raises `RunnerLost`."""
        async with self._changing:
            self._loopback = self._loopback or await Loopback.make(children)
            for port in self._granted.keys() - granted:
                for relay in self._granted.pop(port):
                    relay.close()
            for port in set(granted).difference(self._granted):
                self._granted[port] = await self._relays_outward(self._loopback, port)
                for relay in self._granted[port]:
                    nursery.start_soon(relay.run)
            return self._loopback.namespaces

    def listeners(self) -> list[Listener]:
        return self._loopback.listeners() if self._loopback else []

    async def _relays_outward(self, loopback: Loopback, port: int) -> list[Relay]:
        relays = []
        for address in (HOST, "::1"):
            with contextlib.suppress(OSError, RunnerLost):  # IPv6 may be switched off.
                listener = await _listening(await loopback.new_socket(_family_of(address)), address, port)
                relays.append(Relay(listener, functools.partial(_to_the_host, port), self._room_outward))
        return relays

    async def relay_inward(self, server: Listener, chosen: int | None) -> Relay:
        """Opens one of the session's ports on the host. The system picks the number, unless the user has."""
        loopback = self._loopback
        assert loopback

        async def exchange(near: Socket) -> None:
            if peer_of(near) != "ours":
                return
            unconnected = await loopback.new_socket(_family_of(server.address))
            with await _connected(unconnected, *server[:2]) as far:
                if relay.port == chosen:  # The user wants this very address, as for an OAuth callback.
                    await _copy_both_ways(near, far)
                else:
                    await _copy_under_the_name(self._name, near, far)

        # A server that is started again keeps its address, so an open page finds it.
        wanted = chosen or self._earlier_ports.get(server.port, 0)
        try:
            listener = await _listening(trio.socket.socket(), HOST, wanted)
        except OSError:
            listener = await _listening(trio.socket.socket(), HOST, 0)
        relay = Relay(listener, exchange, self._room_inward)
        if relay.port != chosen:
            self._earlier_ports[server.port] = relay.port
        return relay

    def close(self) -> None:
        for relays in self._granted.values():
            for relay in relays:
                relay.close()
        self._granted = {}
        if self._loopback:
            self._loopback.close()
            self._loopback = None


async def is_free(port: int) -> bool:
    """Whether a relay could listen on this port of the host."""
    with contextlib.suppress(OSError), await _listening(trio.socket.socket(), HOST, port):
        return True
    return False


def _family_of(address: str) -> int:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


async def _listening(listener: Socket, address: str, port: int) -> Socket:
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(listener)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        await listener.bind((address, port))
        listener.listen(MOST_CONNECTIONS)
        on_failure.pop_all()
    return listener


async def _connected(connection: Socket, address: str, port: int) -> Socket:
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(connection)
        await connection.connect((address, port))
        on_failure.pop_all()
    return connection


async def _to_the_host(port: int, near: Socket) -> None:
    with (await trio.open_tcp_stream("localhost", port)).socket as far:
        await _copy_both_ways(near, far)
