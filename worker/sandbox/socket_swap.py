"""Gives a command that has the host's network the session's loopback as well.

The kernel stops the command at each `bind`, `listen` and `connect`, and tells the keeper, which is on the
session's loopback. For a TCP server, or a client of one of the session's servers, the keeper puts a socket
of its own in place of the command's. Everything else goes on untouched.

A command could race with this check. So Landlock also forbids it to bind a port by itself.
"""

import contextlib
import fcntl
import ipaddress
import os
import re
import socket
import struct
from typing import NamedTuple

from protocol.listeners import listeners_in
from worker.sandbox import loopback, seccomp
from worker.sandbox.linux import call_libc

_RECEIVE = 0xC0502100
_SEND = 0xC0182101
_ADD_DESCRIPTOR = 0x40182103
_NOTIFICATION = struct.Struct("QIIiIQ6Q")
_CONTINUE = 1
_REPLACE = 1
_PIDFD_GETFD = 438
_SO_NETNS_COOKIE = 71
_COPIED_OPTIONS = (
    (socket.SOL_SOCKET, socket.SO_REUSEADDR),
    (socket.SOL_SOCKET, socket.SO_REUSEPORT),
    (socket.SOL_SOCKET, socket.SO_KEEPALIVE),
    (socket.SOL_SOCKET, socket.SO_RCVTIMEO),
    (socket.SOL_SOCKET, socket.SO_SNDTIMEO),
    (socket.IPPROTO_TCP, socket.TCP_NODELAY),
    (socket.IPPROTO_IPV6, socket.IPV6_V6ONLY),
)

Address = tuple[str, int]


class _Call(NamedTuple):
    id: int
    thread: int
    name: str
    descriptor: int
    address_at: int


class SocketSwap:
    def __init__(self, notifications: int, proc: int) -> None:
        """`proc` is a descriptor of the host's `/proc`, which the sandbox's own now covers."""
        self.notifications = notifications
        self._proc = proc
        self._tables = loopback.open_tables(proc)
        with socket.socket() as ours:
            self._our_network = _network_of(ours)

    def answer_one(self) -> None:
        message = bytearray(_NOTIFICATION.size)
        with contextlib.suppress(OSError):  # A signal may have interrupted the call.
            fcntl.ioctl(self.notifications, _RECEIVE, message)
            identity, thread, _, number, _, _, descriptor, address_at, *_ = _NOTIFICATION.unpack(message)
            call = _Call(identity, thread, seccomp.socket_calls()[number], descriptor, address_at)
            error = None
            with contextlib.suppress(OSError, OverflowError, struct.error):  # The kernel will name the fault.
                error = self._handle(call)
            reply = struct.pack("QqiI", call.id, 0, -(error or 0), _CONTINUE if error is None else 0)
            fcntl.ioctl(self.notifications, _SEND, reply)

    def _handle(self, call: _Call) -> int | None:
        """Returns the call's error number, which is 0 for success, or None if the kernel is to run it."""
        with self._socket_of(call) as theirs:
            if theirs.family not in (socket.AF_INET, socket.AF_INET6) or theirs.type != socket.SOCK_STREAM:
                return None
            if call.name == "bind":
                return self._bind(call, theirs)
            if _network_of(theirs) == self._our_network:
                return None
            if call.name == "listen":
                self._swap(call, theirs, theirs.getsockname()[:2])
            elif self._is_served_here(self._address_in(call)):
                self._swap(call, theirs, None)
        return None

    def _bind(self, call: _Call, theirs: socket.socket) -> int | None:
        address = self._address_in(call)
        bound_to = theirs.getsockname()[1]
        if not address[1]:  # It may yet be a client, so it is swapped only if it listens.
            return None
        if bound_to:  # A call that a signal interrupted is made again.
            return 0 if bound_to == address[1] else None
        try:
            self._swap(call, theirs, address)
        except OSError as error:
            return error.errno
        return 0

    def _is_served_here(self, address: Address) -> bool:
        host = ipaddress.ip_address(address[0])
        host = getattr(host, "ipv4_mapped", None) or host
        is_local = host.is_loopback or host.is_unspecified
        return is_local and any(listener.port == address[1] for listener in listeners_in(self._tables))

    def _swap(self, call: _Call, theirs: socket.socket, bind_to: Address | None) -> None:
        with socket.socket(theirs.family) as ours:
            for level, option in _COPIED_OPTIONS:
                with contextlib.suppress(OSError):
                    ours.setsockopt(level, option, theirs.getsockopt(level, option, 16))
            os.set_blocking(ours.fileno(), os.get_blocking(theirs.fileno()))
            if bind_to:
                ours.bind(bind_to)
            flags = int(self._field(f"{call.thread}/fdinfo/{call.descriptor}", "flags"), 8) & os.O_CLOEXEC
            order = struct.pack("QIIII", call.id, _REPLACE, ours.fileno(), call.descriptor, flags)
            fcntl.ioctl(self.notifications, _ADD_DESCRIPTOR, order)

    def _socket_of(self, call: _Call) -> socket.socket:
        process = os.pidfd_open(int(self._field(f"{call.thread}/status", "Tgid")))
        try:
            copy = call_libc("syscall", _PIDFD_GETFD, process, call.descriptor, 0)
        finally:
            os.close(process)
        try:
            return socket.socket(fileno=copy)
        except OSError:
            os.close(copy)
            raise

    def _address_in(self, call: _Call) -> Address:
        raw = self._read(f"{call.thread}/mem", call.address_at, 24)
        [family] = struct.unpack_from("H", raw)
        host = raw[8:24] if family == socket.AF_INET6 else raw[4:8]
        if family not in (socket.AF_INET, socket.AF_INET6) or len(host) not in (4, 16):
            raise OSError("It is no Internet address.")
        return str(ipaddress.ip_address(host)), int.from_bytes(raw[2:4])

    def _field(self, name: str, field: str) -> str:
        found = re.search(rf"(?m)^{field}:\s*(\d+)$", self._read(name, 0, 4096).decode(errors="replace"))
        if found is None:
            raise OSError(f"{name} has no {field}")
        return found[1]

    def _read(self, name: str, offset: int, size: int) -> bytes:
        file = os.open(name, os.O_RDONLY, dir_fd=self._proc)
        try:
            return os.pread(file, size, offset)
        finally:
            os.close(file)


def is_possible() -> bool:
    """Linux tells a socket's network from 5.14 on."""
    with contextlib.suppress(OSError), socket.socket() as trial:
        return bool(_network_of(trial))
    return False


def _network_of(connection: socket.socket) -> bytes:
    return connection.getsockopt(socket.SOL_SOCKET, _SO_NETNS_COOKIE, 8)
