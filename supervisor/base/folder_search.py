"""Finding files by name in a tree that is searched again and again.

A folder is listed again only when its change time has moved.
"""

import collections
import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from supervisor.base.storage import opened_folder

_CLOCK_TICK_NS = 50_000_000
_COARSE_CLOCK_TICK_NS = 2_000_000_000
"""A second change within one tick of the file system's clock would leave the change time as it is."""


class _Listing(NamedTuple):
    changed: int | None
    """The folder's change time, or None if the listing cannot be reused."""
    matches: tuple[str, ...]
    subfolders: tuple[str, ...]


class FolderSearch:
    """A search with cached listings. Paths are relative to the root, and a folder's ends in a slash."""

    def __init__(self, root: Path, matches: Callable[[str], object]) -> None:
        self._root = f"{root}/"
        self._matches = matches
        self._listings: dict[str, _Listing] = {}

    @property
    def folders_known(self) -> int:
        return len(self._listings)

    def run(self, enters: Callable[[str], bool], limit: int | None) -> list[str]:
        """Looks in at most `limit` folders, those nearest to the root first."""
        with contextlib.suppress(OSError), opened_folder(self._root) as root:
            return self._search(root, enters, limit)
        return []

    def _search(self, root: int, enters: Callable[[str], bool], limit: int | None) -> list[str]:
        found: list[str] = []
        waiting = collections.deque([""])
        visited = 0
        while waiting and visited != limit:
            folder = waiting.popleft()
            visited += 1
            changed = change_time(folder or ".", root)
            if changed is None:
                continue
            listing = self._listings.get(folder)
            if listing is None or listing.changed != changed:
                listing = self._list(folder, changed, enters)
                self._listings[folder] = listing
            found += listing.matches
            waiting.extend(listing.subfolders)
        return found

    def _list(self, folder: str, changed: int, enters: Callable[[str], bool]) -> _Listing:
        matches = []
        subfolders = []
        with contextlib.suppress(OSError), os.scandir(self._root + folder) as entries:
            for entry in entries:
                if self._matches(entry.name):
                    matches.append(folder + entry.name)
                if entry.is_dir(follow_symlinks=False):
                    subfolders.append(f"{folder}{entry.name}/")
        entered = filter(enters, sorted(subfolders))
        return _Listing(changed if is_settled(changed) else None, tuple(sorted(matches)), tuple(entered))


def change_time(path: str, within: int | None = None) -> int | None:
    try:
        return os.stat(path, dir_fd=within).st_ctime_ns
    except OSError:
        return None


def is_settled(changed: int, now: int | None = None) -> bool:
    """Whether any later change is sure to move this change time. Both are in nanoseconds."""
    tick = _CLOCK_TICK_NS if changed % 10**9 else _COARSE_CLOCK_TICK_NS
    return changed < (now or time.time_ns()) - tick
