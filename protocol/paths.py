"""What a path in a tool call means. The supervisor and the worker must agree on it."""

import os
from pathlib import Path


def resolve(start: Path, name: str) -> Path:
    """Makes a path absolute, following `~`, `..` and every symbolic link."""
    return Path(os.path.realpath(start / os.path.expanduser(name)))


def seen_from(subfolder: str, name: str) -> str:
    """Spells a path of the repository as a call from the subfolder must name it."""
    return os.path.relpath(f"/{name}", f"/{subfolder}") if subfolder and not os.path.isabs(name) else name


def folders_around(path: bytes) -> list[bytes]:
    """Returns the folders that lead to a path, the outermost first."""
    return [path[:end] for end, byte in enumerate(path) if byte == ord("/")]


def printable(name: str | bytes) -> str:
    """Escapes a file name that is not UTF-8, so that it can go into JSON."""
    return os.fsencode(name).decode(errors="backslashreplace")


def staging_name(operation: str, position: int) -> str:
    """The file that a write fills before it replaces its target. Recovery knows it by this name."""
    return f".tinyharness-{operation}-{position}.tmp"
