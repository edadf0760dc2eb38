"""Signs that another program is writing a file at this moment."""

import contextlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path

import psutil
import trio

from supervisor.checkpoints.activity import change_time

_LOOK_SECONDS = 0.02


def open_for_writing(root: Path) -> set[bytes]:
    """The files under the root that a process holds open, as a server does its log or its database."""
    prefix = os.fsencode(os.path.realpath(root)) + b"/"
    found = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            # Only Linux tells the mode. Elsewhere every open file counts.
            paths = (file.path for file in process.open_files() if getattr(file, "mode", "w") != "r")
            found |= {
                path.removeprefix(prefix) for path in map(os.fsencode, paths) if path.startswith(prefix)
            }
    return found


async def changing(root: Path, groups: Mapping[bytes, Collection[bytes]], seconds: float) -> set[bytes]:
    """The groups in which a path changes within this time. It returns as soon as all have."""

    def look(names: Collection[bytes]) -> dict[bytes, list[float | None]]:
        return {name: [change_time(root, path) for path in groups[name]] for name in names}

    still = await trio.to_thread.run_sync(look, groups)
    deadline = trio.current_time() + seconds
    while still and trio.current_time() < deadline:
        await trio.sleep(_LOOK_SECONDS)
        now = await trio.to_thread.run_sync(look, still)
        still = {name: times for name, times in still.items() if now[name] == times}
    return groups.keys() - still.keys()
