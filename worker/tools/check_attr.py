"""Asks Git for paths' attributes. One `git check-attr` is kept running, since starting it takes longest."""

import contextlib
import functools
import os
import subprocess
import threading
from collections.abc import Sequence
from pathlib import Path

_FIELDS_IN_AN_ANSWER = 3
"""The path, the attribute and its value."""


class CheckAttr:
    def __init__(self, worktree: Path, attributes: tuple[str, ...]) -> None:
        self._worktree = worktree
        self._attributes = attributes
        self._lock = threading.Lock()
        self._git: subprocess.Popen[bytes] | None = None
        self._stamps: dict[Path, object] = {}

    def values_for(self, path: Path) -> Sequence[str]:
        """Returns each attribute's value, or nothing if Git cannot tell, as outside a repository."""
        with self._lock:
            if self._has_a_changed_file(path):
                self._end()
            answer = self._ask(path)
        return [os.fsdecode(value) for value in answer[2::_FIELDS_IN_AN_ANSWER]]

    def _has_a_changed_file(self, path: Path) -> bool:
        """A running Git does not read a `.gitattributes` again."""
        folders = (folder for folder in path.parents if folder.is_relative_to(self._worktree))
        stamps = {folder: _stamp(folder / ".gitattributes") for folder in folders}
        has_changed = any(self._stamps.get(folder, stamp) != stamp for folder, stamp in stamps.items())
        self._stamps |= stamps
        return has_changed

    def _ask(self, path: Path) -> list[bytes]:
        if self._git is None or self._git.poll() is not None:
            self._end()
            self._git = subprocess.Popen(
                ["git", "-c", "core.fsmonitor=false", "check-attr", "-z", "--stdin", *self._attributes],
                bufsize=0,
                cwd=self._worktree,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._git.stdin
        assert self._git.stdout
        with contextlib.suppress(BrokenPipeError):
            self._git.stdin.write(bytes(path.relative_to(self._worktree)) + b"\0")
        answer = b""
        while answer.count(b"\0") < _FIELDS_IN_AN_ANSWER * len(self._attributes):
            if not (more := self._git.stdout.read(65536)):
                self._end()
                return []
            answer += more
        return answer.split(b"\0")

    def _end(self) -> None:
        if self._git:
            self._git.communicate()
        self._git = None


@functools.lru_cache(maxsize=1)
def running_in(worktree: Path, attributes: tuple[str, ...]) -> CheckAttr:
    return CheckAttr(worktree, attributes)


def _stamp(file: Path) -> object:
    try:
        facts = os.lstat(file)
    except OSError:
        return None
    return facts.st_ino, facts.st_size, facts.st_ctime_ns
