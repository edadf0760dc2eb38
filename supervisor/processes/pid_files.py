"""How the next supervisor finds this one's processes.

Each process inherits a lock on its pid file, which holds its id. While the file is locked, the
process lives and the id is still its own. Once it is unlocked, the process is certainly gone.
"""

import contextlib
import fcntl
import logging
import os
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

import trio

from supervisor.base.storage import writing_to

GRACE_SECONDS = 2
log = logging.getLogger(__name__)


class PidFile(NamedTuple):
    path: Path
    lock: int

    def write_pid(self, pid: int) -> None:
        # On a full disk the next supervisor can still wait for this process, though not end it.
        # The file is not truncated, since ext4 would then write it to the disk at once.
        with contextlib.suppress(OSError), self.path.open("r+b", buffering=0) as file:
            file.write(b"%d" % pid)


@contextlib.contextmanager
def create(folder: Path) -> Iterator[PidFile]:
    """Makes a locked pid file. Start the process inside the block; afterwards it alone holds the lock."""
    with writing_to(folder):
        writable, name = tempfile.mkstemp(dir=folder)
        os.close(writable)
        lock = os.open(name, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield PidFile(Path(name), lock)
    except BaseException:
        os.unlink(name)
        raise
    finally:
        os.close(lock)


async def end_holder(pid_file: Path) -> None:
    with pid_file.open() as file:
        # Let it exit by itself first: a runner must outlive its commands, and Git should drop its locks.
        if not await _is_released(file, GRACE_SECONDS):
            pid = file.read()
            if pid.isdecimal():
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(int(pid), signal.SIGKILL)
            if not await _is_released(file, GRACE_SECONDS * 5):
                log.warning("Process %s of an earlier generation does not end.", pid)
    pid_file.unlink()


async def _is_released(file: IO[str], seconds: float) -> bool:
    with trio.move_on_after(seconds):
        while True:
            with contextlib.suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                return True
            await trio.sleep(0.01)
    return False
