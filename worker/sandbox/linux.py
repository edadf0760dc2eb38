"""The system calls that Python does not wrap."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)

PR_SET_DUMPABLE = 4
PR_SET_SECCOMP = 22
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38
_CAPABILITY_VERSION_3 = 0x20080522


def call_libc(function: str, *arguments: int | bytes | None) -> int:
    widened = [ctypes.c_long(value) if isinstance(value, int) else value for value in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def prctl(option: int, value: int, argument: bytes | int = 0) -> None:
    call_libc("prctl", option, value, argument, 0, 0)


def drop_privileges() -> None:
    """Drops all capabilities for good: with no_new_privs, not even root's next exec brings one back."""
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    header = _CAPABILITY_VERSION_3.to_bytes(8, "little")
    call_libc("capset", header, bytes(24))
