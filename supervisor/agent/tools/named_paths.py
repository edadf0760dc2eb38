"""The file that a tool's `path` means. A temporary file is found under the name that a command gave it."""

import os
import re
from pathlib import Path

from protocol.paths import resolve
from supervisor.policy.judge import Bounds

_VARIABLE = re.compile(r"\A\$(?:TMPDIR|\{TMPDIR\})(?=/|\Z)")
_SHARED = Path("/tmp")


def in_this_worktree(bounds: Bounds, name: str) -> str:
    """A subagent's task, or a fork's history, may name a file by its path in the parent's worktree."""
    for former in bounds.former_names:
        if Path(name).is_relative_to(former):
            return str(bounds.worktree / Path(name).relative_to(former))
    return name


def meant_by(bounds: Bounds, name: str) -> Path:
    temporary = bounds.own[0]
    name = in_this_worktree(bounds, name)
    path = resolve(bounds.working_folder, _VARIABLE.sub(lambda _: str(temporary), name))
    if bounds.level != "full" or bounds.is_in_workspace(path) or not path.is_relative_to(_SHARED):
        return path
    # In the full sandbox, the session's temporary folder stands in for /tmp.
    inside = path.relative_to(_SHARED)
    is_the_users = inside.parts and os.path.isdir(_SHARED / inside.parts[0])
    private = resolve(temporary, f"./{inside}")
    return path if is_the_users and not os.path.isfile(private) else private
