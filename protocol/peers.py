"""Which account is at the other end of a connection to 127.0.0.1. Every account can connect there."""

import contextlib
import os
import socket
import struct
import sys
from typing import Literal, Protocol

Peer = Literal["ours", "another account", "gone"]

# Linux finds one socket by its addresses, as sock_diag(7) describes.
_NETLINK_SOCK_DIAG = 4
_BY_FAMILY = 20
_IS_A_REQUEST = 1
_ANY = 0xFFFFFFFF
_HEADER = struct.Struct("=IHHII")
_QUESTION = struct.Struct("=BBxxI36sIII")
_ANSWER = struct.Struct("=xB62xII")
_ESTABLISHED = 1
_LISTENING = 10


class Connection(Protocol):
    def getsockname(self) -> tuple[str, int]: ...
    def getpeername(self) -> tuple[str, int]: ...
    def getsockopt(self, level: int, option: int, length: int, /) -> bytes: ...


def peer_of(connection: Connection) -> Peer:
    """Root counts as ours: it can read our files anyway, and it runs the relays of containers."""
    if sys.platform != "linux":
        return "ours"
    try:
        found = _look_up(connection.getpeername(), connection.getsockname())
        our_state = connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0]
    except OSError:
        return "gone"
    if found is None:  # An open connection may come from outside this kernel, as from Windows to WSL.
        return "ours" if our_state == _ESTABLISHED else "gone"
    owner, inode = found
    if not inode:  # A socket that its program has closed no longer has an owner.
        return "gone"
    return "ours" if owner in (os.getuid(), 0) else "another account"


def _look_up(source: tuple[str, int], target: tuple[str, int]) -> tuple[int, int] | None:
    """Returns the owner and the inode of the socket that is connected from `source` to `target`."""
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
            state, owner, inode = _ANSWER.unpack_from(answer, _HEADER.size)
            return None if state == _LISTENING else (owner, inode)
    return None
