"""What a turn did in its open span, and when. A file's change time is compared with these periods."""

import math
import os
import sys
import time
from pathlib import Path

import trio

from protocol.session import Operation, Turn
from protocol.states import OperationState

_LINUX_FILE_CLOCK = 5
"""CLOCK_REALTIME_COARSE, which lags by up to a tick."""
_LONGEST_TICK_SECONDS = 0.01
_COARSEST_FILE_SYSTEM_SECONDS = 2


class Activity:
    def __init__(self, turn: Turn) -> None:
        self.opened = turn.spans[-1].at
        intended = [operation for operation in turn.operations.values() if operation.intended]
        own = sorted((op for op in intended if op.at >= self.opened), key=lambda op: op.at)
        # Processes that were left running are frozen while the turn waits, and go on in its next span.
        programs = [
            op for op in intended if op.runs_a_program and (_ran_since(op, self.opened) or op.left_running)
        ]
        self._programs = [_period(turn, operation) for operation in programs]
        self._writes = [_period(turn, operation) for operation in own if operation.writes]
        self.has_processes = any(operation.left_running for operation in programs)
        self.commits = any(operation.kind == "commit" for operation in own)
        self.uses_git = any(op.kind == "git" and op.state is not OperationState.CANCELLED for op in own)
        self.written = {write.path.encode(): write.after for operation in own for write in operation.writes}
        """The hash that the file tools last gave each path."""

    def ran_a_program_at(self, moment: float) -> bool:
        return _is_within(moment, self._programs)

    def wrote_at(self, moment: float) -> bool:
        return _is_within(moment, self._writes)

    def ran_a_program_by(self, moment: float) -> bool:
        return _is_within(moment, [(start, math.inf) for start, _ in self._programs])


def _ran_since(operation: Operation, moment: float) -> bool:
    return max(operation.at, operation.ran_until or 0) >= moment


def _period(turn: Turn, operation: Operation) -> tuple[float, float]:
    # Other kinds of operation wait for the file clock before they begin, so they need no allowance.
    lag = _LONGEST_TICK_SECONDS if operation.kind in ("commit", "git") or operation.writes else 0
    end = max(operation.ended_at or math.inf, operation.ran_until or 0)
    if operation.left_running:
        end = math.inf if turn.is_open else turn.changed_at
    return operation.at - lag, end


def _is_within(moment: float, periods: list[tuple[float, float]]) -> bool:
    rounding = _COARSEST_FILE_SYSTEM_SECONDS if moment.is_integer() else 0
    return any(start - rounding <= moment <= end for start, end in periods)


def change_time(root: Path, path: bytes) -> float | None:
    try:
        return os.lstat(os.path.join(bytes(root), path)).st_ctime
    except OSError:
        return None


def file_clock() -> float:
    return time.clock_gettime(_LINUX_FILE_CLOCK) if sys.platform == "linux" else time.time()


async def wait_for_the_file_clock(moment: float | None = None) -> None:
    """Waits until any further file change is sure to be dated after the moment, which is usually now."""
    now = moment or time.time()
    with trio.move_on_after(2 * _LONGEST_TICK_SECONDS):
        while file_clock() < now:  # noqa: ASYNC110 - nothing announces a tick.
            await trio.sleep(0.001)
