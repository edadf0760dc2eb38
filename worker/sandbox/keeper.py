"""The outer process of a runner. It is out of the commands' reach, and ends them all when its pipe closes."""

import os
import select
import signal
import socket
import sys

from protocol.sandbox import Policy
from worker.sandbox import descendants, namespaces
from worker.sandbox.socket_swap import SocketSwap


def keep(pipe: socket.socket, link: socket.socket, inner: int, policy: Policy, proc: int | None) -> None:
    """`link` leads to the inner process. With `proc`, the keeper also swaps the commands' sockets."""
    watch = select.poll()
    watch.register(pipe, select.POLLHUP)
    watch.register(link, select.POLLIN)
    swap = None
    try:
        while True:
            [(descriptor, event), *_] = watch.poll()
            if swap and (descriptor, event) == (swap.notifications, select.POLLIN):
                swap.answer_one()
            elif (descriptor, event) == (link.fileno(), select.POLLIN) and proc and policy.loopback:
                namespaces.join(policy.loopback.network)
                swap = SocketSwap(socket.recv_fds(link, 1, 1)[1][0], proc)
                watch.register(swap.notifications, select.POLLIN)
            else:
                return
    finally:
        if sys.platform == "linux":
            # It is our child and not yet waited for, so the id is still its own.
            os.kill(inner, signal.SIGKILL)
            os.waitpid(inner, 0)
        descendants.end_all()
