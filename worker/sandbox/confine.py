"""Puts the mechanisms together, in the one order that works: namespaces first, Landlock last."""

import os
import socket
import sys
import sysconfig
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from protocol.sandbox import Policy
from worker.sandbox import landlock, linux, namespaces, seatbelt, seccomp, socket_swap

_PROCESS_FOLDERS = ("/dev/shm", "/dev/pts", "/dev/ptmx")
_PACKAGES = [str(Path(__file__).parents[2] / name) for name in ("worker", "protocol")]
_OUR_OWN_CODE = [os.path.realpath(path) for path in (sys.prefix, sys.base_prefix, *_PACKAGES)]
# Python may have been installed with the whole home folder, or all of `~/.local`, as its prefix.
_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
_OUR_MODULES = [os.path.realpath(path) for path in (*_LIBRARIES, *_PACKAGES)]


def confine_worker(policy: Policy) -> None:
    """The worker keeps the network, for its provider, and its process id, so that it can be ended."""
    # Landlock and seccomp bind only the calling thread.
    if sys.platform == "linux" and len(os.listdir("/proc/self/task")) != 1:
        raise OSError("the worker has more than one thread")
    policy = _with_our_own_code(policy)
    if policy.level == "full":
        namespaces.unshare(0)
        namespaces.build_view(policy)
    _restrict(policy)


def prepare_for_commands(policy: Policy) -> None:
    """Must run before forking: the next child is the first process of the new namespaces."""
    if policy.level == "full" and policy.loopback:
        namespaces.unshare_within(policy.loopback.users, namespaces.PROCESSES)
        if not policy.network:
            namespaces.join(policy.loopback.network)
    elif policy.level == "full":
        namespaces.unshare(namespaces.PROCESSES | (0 if policy.network else namespaces.NETWORK))
    elif policy.loopback:  # The user's own shell gets the loopback, and no confinement.
        namespaces.join(policy.loopback.users)


def confine_commands(policy: Policy, sockets: Iterable[str] = ()) -> None:
    """Must run in the child that is forked after `prepare_for_commands`."""
    policy = _with_our_own_code(policy)
    if policy.level == "full":
        namespaces.build_view(policy)
        namespaces.cover_sockets(sockets)
        namespaces.mount_process_folders()
        if not (policy.network or policy.loopback):
            namespaces.start_loopback()
        policy = replace(policy, writable=(*policy.writable, *_PROCESS_FOLDERS))
    _restrict(policy)


def report_sockets_to(keeper: socket.socket, policy: Policy) -> bool:
    """Lets the keeper swap this process's sockets. Returns False where a container does not allow that."""
    try:
        notifications = seccomp.report_socket_calls() if socket_swap.is_possible() else None
    except OSError:
        return False
    if notifications is None:
        return False
    socket.send_fds(keeper, [b"."], [notifications])
    os.close(notifications)
    if policy.level != "none":
        landlock.forbid_choosing_a_port()
    return True


def _restrict(policy: Policy) -> None:
    if policy.level == "seatbelt":
        seatbelt.restrict(policy)
    elif policy.level == "full":
        linux.drop_privileges()
        # The mounts have already hidden what must be hidden.
        private_tmp = ["/tmp"] if policy.temporary else []
        landlock.restrict((*policy.writable, *private_tmp), (), (), None)
    elif policy.level == "reduced":
        linux.drop_privileges()
        landlock.restrict(policy.writable, policy.read_only, policy.hidden, policy.home)
        seccomp.deny_sockets(but_internet=policy.network)


def _with_our_own_code(policy: Policy) -> Policy:
    """Keeps our code readable: Python imports lazily, and may be installed inside a hidden folder."""
    covered = tuple(f"{path}/" for path in (*policy.hidden, "/tmp", "/var/tmp", "/run"))
    inside = [path for path in _OUR_OWN_CODE if path.startswith(covered)]
    if policy.home:
        at_home = f"{policy.home}/"
        inside = [path for path in inside if not f"{path}/".startswith(at_home)]
        inside += [path for path in _OUR_MODULES if path.startswith(at_home)]
    return replace(policy, read_only=(*policy.read_only, *inside))
