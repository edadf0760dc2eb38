"""A process that has done its imports, and forks a fresh worker or runner whenever it is asked.

It is never told a key, a path or a prompt, so no turn can inherit anything from another.
"""

import contextlib
import fcntl
import gc
import os
import signal
import socket
import traceback
from collections.abc import Callable
from typing import NoReturn

from protocol.frames import BlockingChannel

MOST_DESCRIPTORS = 8


def serve(run_child: Callable[[BlockingChannel], None]) -> NoReturn:
    """Each order is a byte that carries descriptors. The first is the new process's pipe."""
    gc.freeze()  # Otherwise a child's first collection would copy every page.
    gc.enable()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    orders = socket.socket(fileno=0)
    while received := socket.recv_fds(orders, 1, MOST_DESCRIPTORS)[1]:
        if os.fork() == 0:
            orders.detach()
            fork(received, run_child)
        for descriptor in received:
            os.close(descriptor)
    os._exit(0)


def fork(received: list[int], run_child: Callable[[BlockingChannel], None]) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        os.dup2(received[0], 0)
        pipe = BlockingChannel(socket.socket(fileno=0))
        with contextlib.suppress(EOFError, ConnectionError):
            keep_only(dict(zip(pipe.receive(list[int]), received[1:], strict=True)))
            pipe.send(os.getpid())
            run_child(pipe)
    except BaseException:
        traceback.print_exc()
    os._exit(0)


def keep_only(descriptors: dict[int, int]) -> None:
    """Gives each descriptor its number in the supervisor, and closes all others but the standard three."""
    above = max(*descriptors, *descriptors.values()) + 1
    moved = {
        number: fcntl.fcntl(descriptor, fcntl.F_DUPFD, above) for number, descriptor in descriptors.items()
    }
    for number, descriptor in moved.items():
        os.dup2(descriptor, number)
    for number in set(map(int, os.listdir("/dev/fd"))).difference(descriptors, range(3)):
        with contextlib.suppress(OSError):  # One was the listing's own.
            os.close(number)
