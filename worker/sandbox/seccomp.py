"""Filters for system calls. One denies sockets, and one reports their use to another process."""

import contextlib
import ctypes
import errno
import os
import socket
import struct

from worker.sandbox.linux import PR_SET_SECCOMP, call_libc, prctl

# For each machine: its audit architecture, and the numbers of socket and socketpair.
_MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
# For each machine: the number of seccomp, and the calls that give a socket an address.
_REPORTING = {
    "x86_64": (317, {42: "connect", 49: "bind", 50: "listen"}),
    "aarch64": (277, {203: "connect", 200: "bind", 201: "listen"}),
}
_IO_URING_SETUP = 425
_X32_CALLS = 0x40000000
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
_CALL = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16
_SECOND_ARGUMENT = 24
_VERDICTS = {"deny": 0x50000 | errno.EPERM, "allow": 0x7FFF0000, "report": 0x7FC00000}
_FILTER_MODE = 2
_SET_FILTER = 1
_NEW_LISTENER = 8
_WAIT_KILLABLE = 32

# An operation, its value, and the labels to jump to if a test holds or does not.
Instruction = tuple[int, int, str | None, str | None]


def deny_sockets(*, but_internet: bool) -> None:
    architecture, socket_call, pair_call = _MACHINES[_machine()]
    internet = "allow" if but_internet else "deny"
    code = _assemble(
        (_LOAD, _ARCHITECTURE, None, None),
        (_IF_EQUAL, architecture, None, "deny"),
        (_LOAD, _CALL, None, None),
        (_IF_AT_LEAST, _X32_CALLS, "deny", None),
        (_IF_EQUAL, _IO_URING_SETUP, "deny", None),
        (_IF_EQUAL, pair_call, "pair", None),
        (_IF_EQUAL, socket_call, None, "allow"),
        (_LOAD, _FIRST_ARGUMENT, None, None),
        (_IF_EQUAL, socket.AF_INET, internet, None),
        (_IF_EQUAL, socket.AF_INET6, internet, "deny"),
        "pair",  # One end of a datagram pair could still be pointed at any socket.
        (_LOAD, _SECOND_ARGUMENT, None, None),
        (_AND, 0xF, None, None),
        (_IF_EQUAL, socket.SOCK_STREAM, "allow", None),
        (_IF_EQUAL, socket.SOCK_SEQPACKET, "allow", "deny"),
        "deny",
        (_RETURN, _VERDICTS["deny"], None, None),
        "allow",
        (_RETURN, _VERDICTS["allow"], None, None),
    )
    buffer = ctypes.create_string_buffer(code)
    prctl(PR_SET_SECCOMP, _FILTER_MODE, struct.pack("HP", len(code) // 8, ctypes.addressof(buffer)))


def socket_calls() -> dict[int, str]:
    return _REPORTING[_machine()][1]


def report_socket_calls() -> int:
    """Returns a descriptor on which each such call is announced. The call waits for an answer there."""
    code = _assemble(
        (_LOAD, _ARCHITECTURE, None, None),
        (_IF_EQUAL, _MACHINES[_machine()][0], None, "allow"),
        (_LOAD, _CALL, None, None),
        *((_IF_EQUAL, number, "report", None) for number in socket_calls()),
        "allow",
        (_RETURN, _VERDICTS["allow"], None, None),
        "report",
        (_RETURN, _VERDICTS["report"], None, None),
    )
    buffer = ctypes.create_string_buffer(code)
    program = struct.pack("HP", len(code) // 8, ctypes.addressof(buffer))
    number = _REPORTING[_machine()][0]
    with contextlib.suppress(OSError):  # From Linux 5.19 on, a signal need not interrupt the wait.
        return call_libc("syscall", number, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, program)
    return call_libc("syscall", number, _SET_FILTER, _NEW_LISTENER, program)


def _machine() -> str:
    machine = os.uname().machine
    if machine not in _MACHINES:
        raise OSError(f"no seccomp filter for {machine}")
    return machine


def _assemble(*lines: Instruction | str) -> bytes:
    program: list[Instruction] = []
    labels: dict[str, int] = {}
    for line in lines:
        if isinstance(line, str):
            labels[line] = len(program)
        else:
            program.append(line)
    return b"".join(
        struct.pack("HBBI", operation, *(labels[to] - here - 1 if to else 0 for to in targets), value)
        for here, (operation, value, *targets) in enumerate(program)
    )
