"""The files that workflows read and leave: in the worktree's `.small-harness/`, or in the state folder."""

import os
import time
from pathlib import Path
from typing import Any

from protocol.errors import Refusal
from protocol.session import Session
from supervisor.base import destinations
from supervisor.base.layout import project_folder
from supervisor.config.files import read_inside, save
from supervisor.service import Service
from supervisor.workflows.run import Run
from supervisor.worktrees import changes
from supervisor.worktrees.workspace import GENERATED

FOLDER = ".small-harness"
CHANGE_BYTES = 40 * 1024


def read(session: Session, name: str) -> str:
    """The session's own, or else one that is in the source checkout."""
    roots = map(Path, (session.folder, session.origin.project))
    return next(filter(None, (read_inside(root / FOLDER / name, root, may_guess=True) for root in roots)), "")


async def write(run: Run, name: str, content: str, instead: str | None = None) -> str:
    """As a turn of its own, so it is confined and can be undone. Returns its path."""
    path = instead or f"{FOLDER}/{name}"
    calls: list[tuple[str, dict[str, Any]]] = [("file_write", {"path": path, "content": content})]

    def is_ignored() -> bool:
        """It also refuses a link, which `file_write` would follow to another file of the worktree."""
        destinations.occupant(run.service.home, Path(run.state.folder, path))
        return os.path.lexists(Path(run.state.folder, FOLDER, ".gitignore"))

    if not instead and not await run.look(is_ignored):
        ignored = "".join(f"/{each}\n" for each in GENERATED)
        calls.insert(0, ("file_write", {"path": f"{FOLDER}/.gitignore", "content": ignored}))
    await run.use(f"Write {path}", *calls)
    return path


def stamped(service: Service, session: Session, kind: str, at: float, suffix: str, prefix: str = "") -> Path:
    stamp = time.strftime("%Y-%m-%dT%H-%M-%S", time.gmtime(at)) + f"-{int(at % 1 * 1000):03}Z"
    return project_folder(service.home, session.origin.project_key) / kind / f"{prefix}{stamp}{suffix}"


async def keep(run: Run, kind: str, suffix: str, content: str | bytes, prefix: str = "") -> str:
    """Named after the workflow's start, so writing it twice does no harm."""
    usual = stamped(run.service, run.state, kind, run.began, suffix, prefix)

    def write_it() -> str:
        if not (named := run.options.get("export")):
            return save(usual, content)
        try:
            return destinations.write(
                run.service.home, Path(named), content, replacing=run.options.get("replacing")
            )
        except Refusal as refusal:
            raise Refusal(refusal.code, f"{refusal.message} The text is in {save(usual, content)}.") from None

    return await run.look(write_it)


async def the_change(run: Run) -> str:
    """All that a merge would bring."""
    return await run.note(lambda: changes.unmerged_diff(run.workspace, CHANGE_BYTES))
