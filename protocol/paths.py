"""What a path in a tool call means. The supervisor and the worker must agree on it."""

import os
from pathlib import Path


def resolve(worktree: Path, name: str) -> Path:
    """Makes a path absolute, following `~`, `..` and every symbolic link."""
    return Path(os.path.realpath(worktree / os.path.expanduser(name)))


def printable(name: str | bytes) -> str:
    """Escapes a file name that is not UTF-8, so that it can go into JSON."""
    return os.fsencode(name).decode(errors="backslashreplace")


def staging_name(operation: str, position: int) -> str:
    """The file that a write fills before it replaces its target. Recovery knows it by this name."""
    return f".tinyharness-{operation}-{position}.tmp"
