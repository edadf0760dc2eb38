"""SIGKILL leaves the page cache alone, so a kill cannot show that we sync. A trace of system calls can.

The trace is replayed against a disk that keeps only what was synced. At each effect, and at each
record of success, that disk must already hold what the design says it holds.
"""

import contextlib
import os
import re
import subprocess

import pytest

from protocol import requests as q
from tests.support.desk import EXECUTABLE, eventually
from tests.support.model import edits, runs
from tests.support.needs import program

_CALLS = "write,pwrite64,fsync,fdatasync,execve,rename,renameat,renameat2,link,sendto"
_RECORD = re.compile(
    r'\\"type\\":\\"(\w+)\\",\\"turn\\":\\"[\w-]+\\"(?:,\\"operation\\":\\"[\w-]+-(o\d)\\")?'
)


def system_calls(trace):
    """Each call in the place where it returned, but for exec, which counts from its start."""
    begun = {}
    for line in trace.splitlines():
        thread, text = line.split(None, 1)
        if text.endswith("<unfinished ...>") and not text.startswith("execve"):
            begun[thread] = text
        elif text.startswith("<..."):
            yield begun.pop(thread, "") + text
        else:
            yield text


class Disk:
    def __init__(self):
        self.unsynced = {}
        self.synced = set()
        self.records = set()

    def apply(self, text):
        found = re.match(r"(\w+)\(\d+<([^>]+)>", text)
        if found and found[1] in ("write", "pwrite64"):
            records = _RECORD.findall(text) if found[2].endswith("journal.db-wal") else ()
            self.unsynced.setdefault(found[2], set()).update(records)
        elif found and found[1] in ("fsync", "fdatasync") and text.endswith("= 0"):
            self.records |= self.unsynced.pop(found[2], set())
            self.synced.add(found[2])

    def holds(self, pattern):
        is_synced = any(re.search(pattern, path) for path in self.synced)
        return is_synced and not any(re.search(pattern, path) for path in self.unsynced)


def check(trace, desk):
    disk, effects, is_shown = Disk(), [], False
    for text in system_calls(trace):
        is_effect = {
            "o1": text.startswith("renameat") and ".tinyharness-" in text,
            "o2": text.startswith('execve("/bin/bash"'),
            "o3": text.startswith("execve(") and '"commit-tree"' in text and "ENOENT" not in text,
        }
        for operation in [name for name, holds in is_effect.items() if holds and name not in effects]:
            effects.append(operation)
            assert ("intent_committed", operation) in disk.records, (
                f"{operation} began before its intent was synced"
            )
            assert ("checkpoint_taken", "") in disk.records
            assert disk.holds(r"checkpoints/.*\.db-wal$")
            assert disk.holds("/open$")
            assert disk.holds(r"\.tinyharness-.*\.tmp$")
        # The record that starts a turn shares the sync of its first request, which comes much later.
        if text.startswith("sendto") and r"\"state\":\"running\"" in text:
            assert ("turn_started", "") in disk.records, "a client saw a record before it was synced"
            is_shown = True
        disk.apply(text)
        if ("operation_ended", "o1") in disk.records:
            assert str(desk.work) in disk.synced, "the rename was not synced before its success"
        if ("operation_ended", "o3") in disk.records:
            assert disk.holds(r"\.git/objects/../tmp_obj")
            assert disk.holds(rf"\.git/refs/heads/{desk.branch}\.lock$")
    assert effects == ["o1", "o2", "o3"]
    assert ("turn_ended", "") in disk.records
    assert is_shown


def test_everything_is_synced_before_anything_depends_on_it(plain_desk):
    desk, output = plain_desk, plain_desk.root / "trace"
    desk.open().stop()
    options = ["-f", "--seccomp-bpf", "-y", "-s", "4200", "-e", f"trace={_CALLS}", "-o", output]
    # Only the root of a user namespace can read the arguments that a sandbox passes to exec.
    as_root = [program("unshare"), "--map-root-user"] if os.getuid() else []
    command = [*as_root, program("strace"), *options, EXECUTABLE, "serve"]
    with subprocess.Popen(command, env=desk.env, stderr=subprocess.DEVNULL):
        try:
            eventually(desk.client().is_running)
            with contextlib.closing(desk.client().stream(q.Follow(desk.id))) as updates:
                next(updates)
                desk.turn(edits("README.md", "Apples", "Pears"), runs("echo run >> runs"))
        finally:
            desk.stop()
    trace = output.read_text()

    check(trace, desk)

    without_journal_syncs = re.sub(r"(?m)^\d+ +f(data)?sync\(\d+<[^>]*journal.*\n", "", trace)
    with pytest.raises(AssertionError, match=r"before (it|its intent) was synced"):
        check(without_journal_syncs, desk)
