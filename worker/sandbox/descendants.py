"""This process's descendants. On Linux orphans are handed to it, so none gets away by daemonizing."""

import contextlib
import os
import signal
import sys

import psutil

from worker.sandbox import linux


def adopt_orphans() -> None:
    if sys.platform == "linux":
        linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)


def reap() -> tuple[dict[int, int], bool]:
    """The exit codes of the children that have ended, and whether any is left."""
    ended: dict[int, int] = {}
    try:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                return ended, True
            ended[pid] = os.waitstatus_to_exitcode(status)
    except ChildProcessError:
        return ended, False


def descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def signal_all(number: signal.Signals, but: set[psutil.Process] | None = None) -> int:
    """Signals each descendant by its id, again and again until no new one has been forked."""
    reached = set(but or ())
    while fresh := descendants() - reached:
        for process in fresh:
            # psutil checks that the id still belongs to the same process.
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)
        reached |= fresh
    return len(reached) - len(but or ())


def end_all() -> None:
    if reap()[1]:
        signal_all(signal.SIGKILL)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.wait()
