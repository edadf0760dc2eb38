"""The loopback that all of a session's commands share, and the supervisor's sockets on it."""

import collections
import os
import socket
import threading
from collections.abc import Callable

import trio

from protocol.listeners import Listener, listeners_in
from protocol.sandbox import MakeLoopback, MakeSockets, Namespaces
from supervisor.processes.children import Children, inherit
from supervisor.processes.runner import END_SECONDS, MODULE, RunnerLost

_SOCKETS_AT_A_TIME = 8


class Loopback:
    def __init__(self, children: Children, descriptors: list[int]) -> None:
        self._children = children
        self.namespaces = Namespaces(*descriptors[:2])
        self._tables = descriptors[2:]
        self._reading = threading.Lock()
        self._unused: dict[int, list[int]] = collections.defaultdict(list)
        self._making = trio.Lock()

    @classmethod
    async def make(cls, children: Children) -> "Loopback":
        return cls(children, await _descriptors_from(children, MakeLoopback, ()))

    def listeners(self) -> list[Listener]:
        """It takes a millisecond or more, so use a thread."""
        with self._reading:
            return listeners_in(self._tables)

    async def new_socket(self, family: int) -> trio.socket.SocketType:
        """Raises `RunnerLost`. Making sockets takes a process, so a few are made ahead."""
        spaces = self.namespaces
        async with self._making:
            if not self._unused[family]:
                self._unused[family] = await _descriptors_from(
                    self._children,
                    lambda reply_to: MakeSockets(reply_to, spaces, family, _SOCKETS_AT_A_TIME),
                    (spaces.users, spaces.network),
                )
            return trio.socket.socket(fileno=self._unused[family].pop())

    def close(self) -> None:
        unused = (descriptor for made in self._unused.values() for descriptor in made)
        with self._reading:
            for descriptor in (self.namespaces.users, self.namespaces.network, *self._tables, *unused):
                os.close(descriptor)
            self._tables = []


async def _descriptors_from(
    children: Children, order: Callable[[int], MakeLoopback | MakeSockets], passed: tuple[int, ...]
) -> list[int]:
    ours, theirs = socket.socketpair()
    reason = b""
    descriptors: list[int] = []
    with ours, theirs, trio.move_on_after(END_SECONDS, shield=True):
        try:
            child, channel = await children.fork(MODULE, inherit(), (theirs.fileno(), *passed))
        except (EOFError, OSError) as error:
            raise RunnerLost(f"The session's loopback could not be used ({error}).") from None
        try:
            await channel.send(order(theirs.fileno()))
            theirs.close()
            await trio.lowlevel.wait_readable(ours)
            reason, descriptors, *_ = socket.recv_fds(ours, 1024, _SOCKETS_AT_A_TIME)
        except EOFError:
            pass
        finally:
            channel.close()
            await child.end()
    if not descriptors:
        raise RunnerLost(f"The session's loopback could not be used ({reason.decode() or 'no answer'}).")
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors
