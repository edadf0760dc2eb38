"""Finding the conflict markers that a change adds. Those that a file already had do not count."""

import re
from collections.abc import Collection, Sequence

from supervisor.git.program import Git, GitFailed, only

IN_THE_INDEX, ON_DISK = "--cached", "--no-cached"
_PATTERN = "^(<{7,}|>{7,})( |\r?$)"
_PLAINLY = ("--no-color", "--no-line-number", "--no-column", "--no-recurse-submodules", "--no-textconv")
_ROW = re.compile(rb"([^\0]*)\0([^\n]*)\n")


async def added(git: Git, where: str, parents: Sequence[str], paths: Collection[bytes]) -> set[bytes]:
    """The paths with new markers. `where` is a commit, `IN_THE_INDEX` or `ON_DISK`."""
    found = await _lines(git, where, paths)
    earlier = [await _lines(git, parent, found) for parent in parents]
    new = set()
    for path, lines in found.items():
        known = [line for parent in earlier for line in parent.get(path, ())]
        if len(lines) > len(known) or set(lines).difference(known):
            new.add(path)
    return new


async def _lines(git: Git, where: str, paths: Collection[bytes]) -> dict[bytes, list[bytes]]:
    if not paths:
        return {}
    is_commit = where not in (IN_THE_INDEX, ON_DISK)
    place = ["-e", _PATTERN, where] if is_commit else [where, "-e", _PATTERN]
    done = await git.attempt("grep", "-z", "-I", "-E", *_PLAINLY, *place, *only(paths))
    if done.code not in (0, 1):
        raise GitFailed(f"git grep failed: {done.errors}")
    wanted = set(paths)
    found: dict[bytes, list[bytes]] = {}
    for name, line in _ROW.findall(done.output):
        path = name.removeprefix(f"{where}:".encode()) if is_commit else name
        if path in wanted:
            found.setdefault(path, []).append(line)
    return found
