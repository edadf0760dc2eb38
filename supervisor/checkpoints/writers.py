"""Signs that another program is writing a file at this moment."""

import contextlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path

import psutil
import trio

from supervisor.checkpoints.activity import change_time

_POLL_SECONDS = 0.02


def open_for_writing(root: Path) -> set[bytes]:
    """Returns the files under the root that a process has open for writing, such as a server's log."""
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
    """Returns the groups in which a path changes within `seconds`. It ends early once all have changed."""

    def change_times(names: Collection[bytes]) -> dict[bytes, list[float | None]]:
        return {name: [change_time(root, path) for path in groups[name]] for name in names}

    still = await trio.to_thread.run_sync(change_times, groups)
    deadline = trio.current_time() + seconds
    while still and trio.current_time() < deadline:
        await trio.sleep(_POLL_SECONDS)
        now = await trio.to_thread.run_sync(change_times, still)
        still = {name: times for name, times in still.items() if now[name] == times}
    return groups.keys() - still.keys()
