"""The files that workflows read and write, in the worktree's `.small-harness/` or the state folder."""

import os
import time
from pathlib import Path
from typing import Any

from protocol.errors import Failure, Refusal
from protocol.home import Home
from protocol.session import Session
from supervisor.base import destinations
from supervisor.base.layout import project_folder
from supervisor.config.files import read_inside, save
from supervisor.workflows.run import Run
from supervisor.worktrees import changes
from supervisor.worktrees.workspace import GENERATED

FOLDER = ".small-harness"
CHANGE_BYTES = 40 * 1024


def read(session: Session, name: str) -> str:
    """Reads an artifact from the worktree, or else from the source checkout. Returns "" if neither has it."""
    for root in map(Path, (session.folder, session.origin.project)):
        if text := read_inside(root / FOLDER / name, root, may_guess=True):
            return text
    return ""


async def write(run: Run, name: str, content: str, export_path: str | None = None) -> str:
    """Writes an artifact in a turn of its own, so it is confined and can be undone. Returns its path."""
    path = export_path or f"{FOLDER}/{name}"
    calls: list[tuple[str, dict[str, Any]]] = [("file_write", {"path": path, "content": content})]

    def is_ignored() -> bool:
        # This refuses a link, which `file_write` would follow to another file of the worktree.
        destinations.existing_stamp(run.service.home, Path(run.state.folder, path))
        return os.path.lexists(Path(run.state.folder, FOLDER, ".gitignore"))

    if not export_path and not await run.sync_step(is_ignored):
        ignored = "".join(f"/{pattern}\n" for pattern in GENERATED)
        calls.insert(0, ("file_write", {"path": f"{FOLDER}/.gitignore", "content": ignored}))
    await run.call_tools(f"Write {path}", *calls)
    return path


def timestamped_path(
    home: Home, session: Session, kind: str, at: float, suffix: str, prefix: str = ""
) -> Path:
    stamp = time.strftime("%Y-%m-%dT%H-%M-%S", time.gmtime(at)) + f"-{int(at % 1 * 1000):03}Z"
    return project_folder(home, session.origin.project_key) / kind / f"{prefix}{stamp}{suffix}"


async def keep(run: Run, kind: str, suffix: str, content: str | bytes, prefix: str = "") -> str:
    """Saves a report, by default in the state folder. It is named by start time, so a replay is safe."""
    default_path = timestamped_path(run.service.home, run.state, kind, run.began, suffix, prefix)

    def write_it() -> str:
        if not (named := run.options.get("export")):
            return save(default_path, content)
        try:
            return destinations.write(
                run.service.home, Path(named), content, replacing=run.options.get("replacing")
            )
        except Failure as failure:
            raise Refusal(
                failure.code, f"{failure.message} The text is in {save(default_path, content)}."
            ) from None

    return await run.sync_step(write_it)


async def unmerged_diff(run: Run) -> str:
    """Returns the diff that merging the session would apply."""
    return await run.step(lambda: changes.unmerged_diff(run.workspace, CHANGE_BYTES))
