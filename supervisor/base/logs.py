"""Keeping the service's log to a bounded size."""

import contextlib
import os
import shutil
from pathlib import Path
from typing import NoReturn

import trio

from protocol.frames import MIB

LARGEST_BYTES = 4 * MIB
FILES_KEPT = 3
CHECK_EVERY_SECONDS = 60


async def rotate_periodically(log: Path) -> NoReturn:
    while True:
        with contextlib.suppress(OSError):
            if os.path.getsize(log) > LARGEST_BYTES:
                await trio.to_thread.run_sync(_rotate, log)
        await trio.sleep(CHECK_EVERY_SECONDS)


def _rotate(log: Path) -> None:
    """Copies and truncates the log, since all of our processes have it open for appending."""
    for number in reversed(range(1, FILES_KEPT)):
        with contextlib.suppress(FileNotFoundError):
            os.replace(f"{log}.{number}", f"{log}.{number + 1}")
    shutil.copy(log, f"{log}.1")
    os.truncate(log, 0)
