"""Landlock: the kernel's own list of what this process and its children may open.

It can only allow. A folder is hidden by allowing everything beside it, at each level above it.
"""

import os
import stat
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

from worker.sandbox.linux import call_libc

_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_EXECUTE = 1
_WRITE_FILE = 2
_READ_FILE = 4
_READ_DIR = 8
_REFER = 1 << 13
_TRUNCATE = 1 << 14
_IOCTL_DEV = 1 << 15
_RESOLVE_UNIX = 1 << 16
_RIGHTS_BY_VERSION = {1: (1 << 13) - 1, 2: _REFER, 3: _TRUNCATE, 5: _IOCTL_DEV, 9: _RESOLVE_UNIX}
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV | _RESOLVE_UNIX
_PORTS_SINCE = 4
_PORT_RULE = 2
_BIND_TCP = 1
_SCOPES_SINCE = 6
_ABSTRACT_SOCKETS_AND_SIGNALS = 3
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty")


def restrict(
    writable: Iterable[str], readable: Iterable[str], hidden: Iterable[str], home: str | None
) -> None:
    version = call_libc("syscall", _CREATE_RULESET, None, 0, 1)
    every_right = sum(rights for since, rights in _RIGHTS_BY_VERSION.items() if since <= version)
    scopes = _ABSTRACT_SOCKETS_AND_SIGNALS if version >= _SCOPES_SINCE else 0
    handled = struct.pack("QQQ", every_right, 0, scopes)
    ruleset = call_libc("syscall", _CREATE_RULESET, handled, len(handled), 0)

    # Disks and other people's terminals are files too.
    unlisted = {Path(home)} if home else set()
    secrets = unlisted | {Path(path) for path in (*hidden, "/dev")}
    for root in ("/", *readable):
        for path in _beside(Path(root), unlisted):
            _allow(ruleset, str(path), _READ_DIR)
        for path in _beside(Path(root), secrets):
            _allow(ruleset, str(path), _READ_FILE | _EXECUTE)
    for name in (*writable, *_DEVICES):
        _allow(ruleset, name, every_right)
    call_libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def forbid_choosing_a_port() -> None:
    """A TCP socket can then be bound only to a port that the system picks. Linux has this from 6.7 on."""
    if call_libc("syscall", _CREATE_RULESET, None, 0, 1) < _PORTS_SINCE:
        return
    # Every ruleset forbids moving a file to another folder, unless it says otherwise.
    handled = struct.pack("QQ", _REFER, _BIND_TCP)
    ruleset = call_libc("syscall", _CREATE_RULESET, handled, len(handled), 0)
    _allow(ruleset, "/", _REFER)
    call_libc("syscall", _ADD_RULE, ruleset, _PORT_RULE, struct.pack("QQ", _BIND_TCP, 0), 0)
    call_libc("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _beside(root: Path, secrets: set[Path]) -> Iterator[Path]:
    """The fewest paths that cover everything under `root` but the secrets."""
    if root in secrets:
        return
    if not any(root in secret.parents for secret in secrets):
        yield root
    elif os.access(root, os.R_OK) and root.is_dir():
        for child in root.iterdir():
            yield from _beside(child, secrets)


def _allow(ruleset: int, path: str, rights: int) -> None:
    try:
        pinned = os.open(path, os.O_PATH | os.O_NOFOLLOW)
    except (FileNotFoundError, PermissionError):
        return
    mode = os.fstat(pinned).st_mode
    rights = rights if stat.S_ISDIR(mode) else rights & _FILE_RIGHTS
    # A link is judged by what it leads to.
    if rights and not stat.S_ISLNK(mode):
        call_libc("syscall", _ADD_RULE, ruleset, 1, struct.pack("=Qi", rights, pinned), 0)
    os.close(pinned)
