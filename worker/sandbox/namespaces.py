"""A private view of the machine: read-only files, hidden secrets, and for commands their own network."""

import contextlib
import fcntl
import os
import socket
import stat
import struct
from collections.abc import Iterable
from pathlib import Path

from protocol.sandbox import Policy
from worker.sandbox.linux import call_libc

MOUNTS = 0x20000
IPC = 0x8000000
USERS = 0x10000000
PROCESSES = 0x20000000
NETWORK = 0x40000000

_NOSUID = 2
_NODEV = 4
_NOEXEC = 8
_BIND = 0x1000
_RECURSIVE = 0x4000
_PRIVATE = 0x40000
_MOUNT_SETATTR = 442
_AT_FDCWD = -100
_AT_RECURSIVE = 0x8000
_READ_ONLY = 1
_SIOCSIFFLAGS = 0x8914
_IFF_UP = 1
# Services listen here, and a read-only mount does not stop a connection.
_SOCKET_FOLDERS = ("/run", "/var/tmp")
_STILL_NEEDED = ("/etc/resolv.conf", "/run/current-system")


def unshare(kinds: int) -> None:
    user = os.getuid()
    group = os.getgid()
    call_libc("unshare", USERS | MOUNTS | IPC | kinds)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def join(namespace: int) -> None:
    call_libc("setns", namespace, 0)


def unshare_within(users: int, kinds: int) -> None:
    """Like `unshare`, but in an existing user namespace, whose network namespace can then be joined."""
    join(users)
    call_libc("unshare", MOUNTS | IPC | kinds)


def start_loopback() -> None:
    with socket.socket() as control:
        fcntl.ioctl(control, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


def build_view(policy: Policy) -> None:
    _mount(None, "/", None, _RECURSIVE | _PRIVATE)
    needed = [os.path.realpath(path) for path in _STILL_NEEDED] + list(_STILL_NEEDED[1:])
    # Each is opened now, because a folder above it may be about to be hidden.
    shown = {path: (_pin(path), False) for path in (*policy.read_only, *needed) if os.path.exists(path)}
    shown |= {path: (_pin(path), True) for path in policy.writable}
    shown |= {path: (_pin(other), False) for path, other in policy.replaced if os.path.isfile(path)}
    if policy.temporary:
        shown["/tmp"] = (_pin(policy.temporary), True)
    _set_read_only("/", True, _AT_RECURSIVE)

    covers = []
    closed = filter(None, (*policy.hidden, policy.home, *_SOCKET_FOLDERS))
    for path in sorted({*shown, *closed}, key=lambda path: len(Path(path).parts)):
        if path == policy.home and path not in shown and path.startswith("/tmp/"):
            os.makedirs(path, exist_ok=True)  # The private /tmp lacks it.
        if path in shown:
            _show(path, *shown[path])
        elif os.path.isdir(path):
            _mount("tmpfs", path, "tmpfs", _NOSUID | _NODEV, "mode=755")
            covers.append(path)
        elif os.path.exists(path):
            _mount(os.devnull, path, None, _BIND)
    for link, target in policy.links:
        if not os.path.lexists(link):
            os.makedirs(os.path.dirname(link), exist_ok=True)
            os.symlink(target, link)
    for path in covers:
        _set_read_only(path, True)


def cover_sockets(paths: Iterable[str]) -> None:
    for path in paths:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            if stat.S_ISSOCK(os.lstat(path).st_mode):
                _mount(os.devnull, path, None, _BIND)


def mount_process_folders() -> None:
    """Mounts a fresh /proc, /dev/shm and /dev/pts. Must run in a new PID namespace's first process."""
    _mount("proc", "/proc", "proc", _NOSUID | _NODEV | _NOEXEC)
    _mount("tmpfs", "/dev/shm", "tmpfs", _NOSUID | _NODEV, "mode=1777")
    _mount("devpts", "/dev/pts", "devpts", _NOSUID | _NOEXEC, "newinstance,ptmxmode=666")
    _mount("/dev/pts/ptmx", "/dev/ptmx", None, _BIND)


def _pin(path: str) -> int:
    return os.open(path, os.O_PATH)


def _show(path: str, pinned: int, writable: bool) -> None:
    source = f"/proc/self/fd/{pinned}"
    if os.path.realpath(path) != path and writable:
        raise OSError(f"{path} leads through a symbolic link")
    if os.path.isdir(source):
        os.makedirs(path, exist_ok=True)
    elif not os.path.exists(path):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        Path(path).touch()
    _mount(source, path, None, _BIND | _RECURSIVE)
    _set_read_only(path, not writable)
    os.close(pinned)


def _mount(source: str | None, target: str, kind: str | None, flags: int, options: str | None = None) -> None:
    names = [None if name is None else os.fsencode(name) for name in (source, target, kind, options)]
    call_libc("mount", *names[:3], flags, names[3])


def _set_read_only(path: str, read_only: bool, flags: int = 0) -> None:
    change = struct.pack("QQQQ", *((_READ_ONLY, 0) if read_only else (0, _READ_ONLY)), 0, 0)
    call_libc("syscall", _MOUNT_SETATTR, _AT_FDCWD, os.fsencode(path), flags, change, len(change))
