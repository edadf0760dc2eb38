"""Ends a session's processes before they use up the machine's memory or the journal's disk."""

import collections
import contextlib
import functools
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn, Protocol

import psutil
import trio

from protocol.frames import GIB, MIB
from protocol.home import Home
from protocol.preferences import Limits
from supervisor.base.concurrency import Signal, all_of

CHECK_EVERY_SECONDS = 0.1
RESERVE_BYTES = 16 * MIB
_CGROUP_LIMIT_FILES = {"": ("", "memory.max"), "memory": ("memory", "memory.limit_in_bytes")}
"""The folder and file of the memory limit, by controller. The empty name is cgroup version 2."""


class Watched(Protocol):
    async def end_because(self, reason: str) -> None: ...


class Watchdog:
    def __init__(self, home: Home) -> None:
        self._folders = (home.state, home.data)
        self._reserve = home.run / "reserve"
        """A file that reserves space. It is deleted when the disk fills, so the journal can record that."""
        self._watched: dict[Watched, tuple[str, int]] = {}
        self._changed = Signal()
        self._checking = trio.Lock()
        self._read_limits: Callable[[], Limits] = Limits
        self._limits = Limits()
        self._memory = 0
        self._least_free: dict[Path, float] = {}

    async def watch(self, runner: Watched, session: str, pid: int) -> None:
        if not self._watched:
            await trio.to_thread.run_sync(self._begin)
        self._watched[runner] = session, pid
        self._changed.fire()

    def forget(self, runner: Watched) -> None:
        self._watched.pop(runner, None)

    async def run(self, read_limits: Callable[[], Limits]) -> NoReturn:
        self._read_limits = read_limits
        while True:
            await self._changed.until(lambda: self._watched)
            await trio.sleep(CHECK_EVERY_SECONDS)
            await self.check()

    async def check(self) -> None:
        async with self._checking:
            watched = dict(self._watched)
            reasons = await trio.to_thread.run_sync(self._over_a_limit, list(watched.values()))
            ending = [
                (runner, reasons[session]) for runner, (session, _) in watched.items() if session in reasons
            ]
            await all_of(*(functools.partial(runner.end_because, reason) for runner, reason in ending))
            if ending and self._disk_problem():
                self._reserve.unlink(missing_ok=True)

    def _begin(self) -> None:
        self._limits = self._read_limits()
        self._memory = machine_memory()
        self._least_free = {}
        for folder in self._folders:
            with contextlib.suppress(OSError):
                disk = shutil.disk_usage(folder)
                floor = min(self._limits.free_gib * GIB, disk.total * self._limits.free_percent / 100)
                # On a disk that is already low, a command must still be able to run, if only to make room.
                self._least_free[folder] = (
                    floor if disk.free > floor else max(disk.free / 2, disk.free - RESERVE_BYTES)
                )
        with contextlib.suppress(OSError):
            disk = shutil.disk_usage(self._reserve.parent)
            size = min(RESERVE_BYTES, disk.total // 25)
            if not self._reserve.exists() and disk.free - 2 * size > self._least_free[self._folders[0]]:
                _allocate(self._reserve, size)

    def _over_a_limit(self, runners: list[tuple[str, int]]) -> dict[str, str]:
        """Returns a sentence, for the user and the model, for each session that is over a limit."""
        pids = collections.defaultdict(list)
        for session, pid in runners:
            pids[session].append(pid)
        if problem := self._disk_problem():
            return dict.fromkeys(pids, problem)
        limit = self._memory * self._limits.memory_percent / 100
        machine = psutil.virtual_memory()
        # Listing processes is slow, and no session can hold more than the whole machine has in use.
        if machine.total - machine.available < limit:
            return {}
        held = {session: _memory_held(own, limit) for session, own in pids.items()}
        return {
            session: f"This session's commands were ended, because they held {size / GIB:.1f} GiB of the "
            f"machine's {self._memory / GIB:.1f} GiB of memory. Do it in smaller parts, or with fewer jobs."
            for session, size in held.items()
            if size >= limit
        }

    def _disk_problem(self) -> str | None:
        for folder, least in self._least_free.items():
            with contextlib.suppress(OSError):
                free = shutil.disk_usage(folder).free
                if free < least:
                    return (
                        f"This session's commands were ended, because only {free / MIB:,.0f} MiB were free "
                        f"on the disk of {folder}. Remove what they wrote before you go on."
                    )
        return None


def _allocate(path: Path, size: int) -> None:
    with path.open("wb") as file:
        if sys.platform == "linux":
            os.posix_fallocate(file.fileno(), 0, size)
        else:
            file.write(bytes(size))


def machine_memory() -> int:
    """Returns the machine's memory in bytes, or the container's limit if that is lower."""
    sizes = [psutil.virtual_memory().total]
    with contextlib.suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in _CGROUP_LIMIT_FILES:
                folder, name = _CGROUP_LIMIT_FILES[controller]
                for level in (Path(group), *Path(group).parents):
                    with contextlib.suppress(OSError, ValueError):
                        sizes.append(int(Path(f"/sys/fs/cgroup/{folder}{level}", name).read_text()))
    return min(sizes)


def _memory_held(runners: list[int], enough: float) -> int:
    processes = []
    for pid in runners:
        with contextlib.suppress(psutil.Error):
            processes += psutil.Process(pid).children(recursive=True)
    in_files = _in_private_shared_memory(processes)
    resident = _total(processes, lambda process: process.memory_info().rss)
    if resident + in_files < enough or not psutil.LINUX:
        return resident + in_files
    # RSS counts a shared page once for each process. PSS does not, but is slow to read.
    return _total(processes, lambda process: process.memory_full_info().pss) + in_files


def _total(processes: list[psutil.Process], size_of: Callable[[psutil.Process], int]) -> int:
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += size_of(process)
    return total


def _in_private_shared_memory(processes: list[psutil.Process]) -> int:
    """Files in a sandbox's own /dev/shm are in memory, and belong to no process."""
    used = {}
    for process in processes:
        with contextlib.suppress(OSError):
            folder = f"/proc/{process.pid}/root/dev/shm"
            device = os.stat(folder).st_dev
            if device != os.stat("/dev/shm").st_dev:
                used[device] = shutil.disk_usage(folder).used
    return sum(used.values())
