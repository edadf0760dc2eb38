"""Finding the conflict markers that a change adds. Those that a file already had do not count."""

import re
from collections.abc import Collection, Sequence
from typing import Literal

from supervisor.git.program import Git, GitFailed, only

# A row of equals signs also underlines headings, so it proves nothing.
_MARKER = "^(<{7,}|>{7,})( |\r?$)"
_PLAINLY = ("--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules", "--no-textconv")
_ROW = re.compile(rb"([^\0]*)\0([^\n]*)\n")
_PLACES = {"index": "--cached", "disk": "--no-cached"}

Lines = dict[bytes, list[bytes]]
"""The markers of each path that has any."""


async def added_in(
    git: Git, place: Literal["index", "disk"], parents: Sequence[str], paths: Collection[bytes]
) -> set[bytes]:
    """Returns the paths with markers that the parents do not have there."""
    found = await _lines(git, paths, _PLACES[place])
    earlier = [await _lines_at(git, parent, found) for parent in parents]
    return {
        path
        for path, lines in found.items()
        if _has_new(lines, [line for parent in earlier for line in parent.get(path, ())])
    }


async def added_between(git: Git, old: str, new: str) -> set[bytes]:
    """Returns the paths that gained markers. Those that a renamed file already had do not count."""
    listing = ("diff-tree", "-r", "-z", "-M", "--name-status", "--text", f"-G{_MARKER}", old, new)
    words = iter(await git.names(*listing))
    former_names = {}
    for status in words:
        name = next(words)
        former_names[next(words) if status.startswith(b"R") else name] = name
    found = await _lines_at(git, new, former_names)
    earlier = await _lines_at(git, old, set(former_names.values()))
    return {path for path, lines in found.items() if _has_new(lines, earlier.get(former_names[path], []))}


def _has_new(lines: list[bytes], known: list[bytes]) -> bool:
    unknown = {line.rstrip() for line in lines} - {line.rstrip() for line in known}
    return bool(unknown) or len(lines) > len(known)


async def _lines_at(git: Git, tree: str, paths: Collection[bytes]) -> Lines:
    return await _lines(git, paths, tree, prefix=f"{tree}:".encode())


async def _lines(git: Git, paths: Collection[bytes], where: str, prefix: bytes = b"") -> Lines:
    if not paths:
        return {}
    done = await git.attempt("grep", "-z", "-I", "-E", *_PLAINLY, "-e", _MARKER, where, *only(paths))
    if done.code not in (0, 1):
        raise GitFailed(f"git grep failed: {done.errors}")
    wanted = set(paths)
    found: Lines = {}
    for name, line in _ROW.findall(done.output):
        path = name.removeprefix(prefix)
        if path in wanted:
            found.setdefault(path, []).append(line)
    return found
