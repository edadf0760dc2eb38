"""The test's side of the crash points: it counts them, and at the chosen ones it kills."""

import collections
import contextlib
import itertools
import json
import socket
import tempfile
import threading
from typing import NamedTuple

import psutil

from tests.support.desk import is_gone, kill

_WORKERS_OWN = ("effect confine", "effect write", "effect rename")
_READING = (
    "cat-file check-ignore commit-tree config diff-index diff-tree for-each-ref grep hash-object log "
    "ls-files ls-tree merge-base merge-tree mktree rev-list rev-parse status symbolic-ref version write-tree"
)


class Point(NamedTuple):
    label: str
    side: str
    occurrence: int


class Crash(NamedTuple):
    victim: str
    point: Point

    def __str__(self):
        return f"{self.victim} {self.point.side} {self.point.label} #{self.point.occurrence}"


def distinct(crashes):
    """Where one step ends and the next begins, a single kill is after the one and before the other."""
    own = [crash for crash in crashes if crash.victim == "supervisor"]
    doubled = {
        first
        for first, then in itertools.pairwise(own)
        if (first.point.side, then.point.side) == ("after", "before")
    }

    def is_distinct(crash):
        if crash.victim == "supervisor" or crash.point.label in _WORKERS_OWN:
            return crash not in doubled or crash.point.label.startswith("effect")
        # The supervisor finishes the step that it is in before it can notice a worker's death.
        return crash.point.side == "before"

    return list(filter(is_distinct, crashes))


def only_reads(crash):
    """Or only adds objects. A kill at such a Git command is the same as at its neighbour."""
    return crash.point.label.split()[-1] in _READING.split()


class Director:
    """Counting starts afresh after each kill, so a second crash is placed within the recovery."""

    def __init__(self, crashes=()):
        self.crashes = list(crashes)
        self.armed = False
        self.acts = [[]]
        """The crashes that were possible: before the first kill, after it, and so on."""
        self.durable = {}
        """The records whose commit had returned, by number."""
        self.processes = {}
        self._busy = {}
        self._counts = collections.Counter()
        self._lock = threading.Lock()
        self._folder = tempfile.TemporaryDirectory()
        self.address = f"{self._folder.name}/socket"
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(self.address)
        self._listener.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._folder.cleanup()

    @contextlib.contextmanager
    def watching(self, *crashes):
        """One more rehearsal or crash, on processes that have been through others."""
        self.crashes, self.acts = list(crashes), [[]]
        self._counts.clear()
        self.armed = True
        try:
            yield
        finally:
            self.armed = False

    def count(self, label, side="before"):
        seen = (crash.point for act in self.acts for crash in act if crash.victim == "supervisor")
        return sum(point[:2] == (label, side) for point in seen)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, connection):
        with connection, contextlib.suppress(ConnectionError, psutil.NoSuchProcess):
            while message := connection.recv(1 << 16):
                with self._lock:
                    self._reached(*json.loads(message))
                connection.send(b".")

    def _reached(self, role, pid, label, side, numbers):
        self._busy[role] = self.processes[pid] = self.processes.get(pid) or psutil.Process(pid)
        self.durable |= dict(zip(numbers, label.removeprefix("journal ").split("+"), strict=False))
        if not self.armed:
            return
        self._counts[label, side] += 1
        point = Point(label, side, self._counts[label, side])
        possible = [Crash(victim, point) for victim, process in self._busy.items() if not is_gone(process)]
        self.acts[-1] += possible
        if self.crashes and self.crashes[0] in possible:
            kill(self._busy[self.crashes.pop(0).victim])
            self._counts.clear()
            self.acts.append([])
