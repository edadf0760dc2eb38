"""The hunks of a unified diff between two texts."""

import difflib
import itertools
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from protocol.text import with_lf
from protocol.tools.outcome import ToolError

# difflib takes quadratic time. Up to here, that is less than it takes to start Git.
_FEW_LINES = 1000
_HEADER = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")


class ChangedRange(NamedTuple):
    start: int
    """How many of the old lines come before it."""
    removed: int
    added: int


def hunks(before: str, after: str) -> list[str]:
    """Returns the lines of the hunks, without line ends."""
    old = _lines(with_lf(before))
    new = _lines(with_lf(after))
    if max(len(old), len(new)) > _FEW_LINES:
        return _by_git(old, new)
    return list(difflib.unified_diff(old, new, lineterm=""))[2:]


def changed_ranges(old: list[str], new: list[str]) -> Iterator[ChangedRange]:
    """Uses Git at any size, because difflib counts lines that repeat often as changed."""
    for line in _by_git(old, new, "--unified=0"):
        if header := _HEADER.match(line):
            removed = int(header[2] or 1)
            # A header names the first line removed or, if there is none, the line before.
            yield ChangedRange(int(header[1]) - bool(removed), removed, int(header[4] or 1))


def new_side(lines: list[str]) -> Iterator[tuple[int, str]]:
    """The lines that the hunks show of the new content, each with its number."""
    numbers = itertools.count(1)
    for line in lines:
        if header := _HEADER.match(line):
            numbers = itertools.count(int(header[3]))
        elif line.startswith((" ", "+")):
            yield next(numbers), line[1:]


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _by_git(old: list[str], new: list[str], *options: str) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in (("a", old), ("b", new)):
            Path(folder, name).write_bytes("\n".join([*content, ""]).encode())
        done = subprocess.run(
            ["git", "diff", "--no-index", "--text", *options, "a", "b"],
            cwd=folder,
            env={"PATH": os.environ["PATH"], "GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
            capture_output=True,
        )
    if done.returncode not in (0, 1):
        raise ToolError(f"git diff failed: {done.stderr.decode(errors='replace').strip()}")
    # Git adds the name of a function to each header, and may cut it within a character.
    printed = _lines(done.stdout.decode(errors="ignore"))
    lines = itertools.dropwhile(lambda line: not line.startswith("@@"), printed)
    return [header[0] if (header := _HEADER.match(line)) else line for line in lines]
