"""Which account is at the other end of a connection to 127.0.0.1. Every account can connect there."""

import contextlib
import os
import socket
import struct
import sys
from typing import Literal, Protocol

from protocol.listeners import LISTENING, TABLES, Address, ListedSocket, sockets_in

Peer = Literal["ours", "another account", "gone", "unknown"]

# Linux finds one socket by its addresses, as sock_diag(7) describes.
_NETLINK_SOCK_DIAG = 4
_BY_FAMILY = 20
_IS_A_REQUEST = 1
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
_QUESTION = struct.Struct("=BBxxI36sIII")
_ANSWER = struct.Struct("=xB62xII")
_ESTABLISHED = 1


class Connection(Protocol):
    def getsockname(self) -> Address: ...
    def getpeername(self) -> Address: ...
    def getsockopt(self, level: int, option: int, length: int, /) -> bytes: ...


def peer_of(connection: Connection) -> Peer:
    """Root counts as ours: it can read our files anyway, and it runs the relays of containers."""
    if sys.platform != "linux":
        return "ours"
    try:
        near, far = connection.getsockname(), connection.getpeername()
        found = _ask_the_kernel(far, near) or _read_the_tables(far, near)
        is_open = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == _ESTABLISHED
    except OSError:
        return "gone"
    if found is None and not is_open:
        return "gone"
    if found is None:  # In WSL, a connection from Windows has no socket in this kernel.
        return "ours" if _is_wsl() else "unknown"
    if not found.inode:  # A socket that its program has closed no longer has an owner.
        return "gone"
    return "ours" if found.owner in (os.getuid(), 0) else "another account"


def _is_wsl() -> bool:
    return "microsoft" in os.uname().release.lower()


def _read_the_tables(source: Address, target: Address) -> ListedSocket | None:
    """It is slower than asking, but needs no netlink, and also finds a socket that is bound to a device."""
    for name in TABLES:
        with contextlib.suppress(FileNotFoundError), open(f"/proc/self/net/{name}", "rb") as table:
            for found in sockets_in([table.fileno()]):
                if (found.local, found.remote) == (source, target):
                    return found
    return None


def _ask_the_kernel(source: Address, target: Address) -> ListedSocket | None:
    hosts = (socket.inet_aton(source[0]), socket.inet_aton(target[0]))
    addresses = struct.pack("!HH16s16s", source[1], target[1], *hosts)
    question = _QUESTION.pack(socket.AF_INET, socket.IPPROTO_TCP, _ANY, addresses, 0, _ANY, _ANY)
    header = _HEADER.pack(_HEADER.size + len(question), _BY_FAMILY, _IS_A_REQUEST, 0, 0)
    with (
        contextlib.suppress(OSError),
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _NETLINK_SOCK_DIAG) as kernel,
    ):
        kernel.send(header + question)
        answer = kernel.recv(4096, socket.MSG_DONTWAIT)
        if _HEADER.unpack_from(answer)[1] == _BY_FAMILY:
            found = ListedSocket(source, target, *_ANSWER.unpack_from(answer, _HEADER.size))
            return None if found.state == LISTENING else found
    return None
