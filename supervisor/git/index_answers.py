"""Remembers what Git said about an index, until the index changes. Asking again would take a process."""

import os
import time
from collections.abc import Awaitable, Callable, Hashable
from pathlib import Path
from typing import Any, TypeVar

from supervisor.base.folder_search import is_settled

_MOST_ANSWERS = 64

Answer = TypeVar("Answer")
_answers: dict[tuple[Path, Hashable], tuple[object, Any]] = {}


async def remembered(git_dir: Path, question: Hashable, ask: Callable[[], Awaitable[Answer]]) -> Answer:
    """`question` must name all that the answer depends on, apart from the index."""
    key = git_dir, question
    stamp = _stamp(git_dir / "index")
    known_for, known = _answers.get(key, (None, None))
    if stamp and stamp == known_for:
        answer: Answer = known
        return answer
    answer = await ask()
    _answers[key] = stamp, answer
    if len(_answers) > _MOST_ANSWERS:
        del _answers[next(iter(_answers))]
    return answer


def _stamp(index: Path) -> object:
    """Returns None for an index that could still be written again without its times changing."""
    now = time.time_ns()
    try:
        facts = os.stat(index)
    except OSError:
        return None
    return (facts.st_ino, facts.st_size, facts.st_ctime_ns) if is_settled(facts.st_ctime_ns, now) else None
