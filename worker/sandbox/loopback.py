"""Makes a session's loopback, and sockets on it, for the supervisor.

Only a process with one thread can enter a user namespace, so the supervisor cannot do this itself.
The descriptors that it gets keep the namespaces alive, with no process in them.
"""

import contextlib
import os
import socket

from protocol.listeners import TABLES
from protocol.sandbox import MakeLoopback, MakeSockets
from worker.sandbox import namespaces


def answer(order: MakeLoopback | MakeSockets) -> None:
    """A failure is answered with its reason, and no descriptors."""
    with socket.socket(fileno=order.reply_to) as reply:
        try:
            made = _make_loopback() if isinstance(order, MakeLoopback) else _make_sockets(order)
            socket.send_fds(reply, [b"."], made)
        except OSError as error:
            reply.sendall(str(error).encode())


def open_tables(proc: int | None = None) -> list[int]:
    """Opens the tables of this process's network. `proc` is a descriptor that stands for `/proc`."""
    tables = []
    for name in TABLES:
        with contextlib.suppress(FileNotFoundError):  # IPv6 may be switched off.
            path = f"/proc/self/net/{name}" if proc is None else f"self/net/{name}"
            tables.append(os.open(path, os.O_RDONLY, dir_fd=proc))
    return tables


def _make_loopback() -> list[int]:
    namespaces.unshare(namespaces.NETWORK)
    namespaces.start_loopback()
    return [*(os.open(f"/proc/self/ns/{kind}", os.O_RDONLY) for kind in ("user", "net")), *open_tables()]


def _make_sockets(order: MakeSockets) -> list[int]:
    namespaces.join(order.loopback.users)
    namespaces.join(order.loopback.network)
    return [socket.socket(order.family).detach() for _ in range(order.count)]
