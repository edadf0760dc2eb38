"""Ignored files that another program keeps writing, such as a dev server's output.

A restore leaves them alone, and goes on with the rest. An ignored file that someone changed only once
is a conflict like any other.
"""

import dataclasses
import itertools
import os
import time
from collections.abc import Collection

import trio

from protocol.session import Session, Turn
from supervisor.base.wording import name_paths
from supervisor.checkpoints import compare, writers
from supervisor.checkpoints.activity import change_time
from supervisor.checkpoints.folder_watch import path_and_parents
from supervisor.checkpoints.store import Store
from supervisor.worktrees.ignored import ignored_roots
from supervisor.worktrees.restoring import CARRIED_OUT, Plan
from supervisor.worktrees.workspace import Workspace

WATCH_SECONDS = 2
"""How long a conflict is watched for another write before it stops a restore."""
STILL_SECONDS = 0.5
"""How long an ignored file must have been unchanged before a file tool may write it."""


async def leave_out(workspace: Workspace, plan: Plan, turn: Turn | None = None) -> Plan:
    """The plan without the files that another program is writing. `turn` is the one to undo or redo."""
    held = await _held_open(workspace, plan)
    conflicts = plan.conflicts & plan.ignored.keys()
    if not conflicts:
        return _without(plan, held)
    written = held | plan.busy
    if turn:
        written |= await workspace.read(
            lambda store: _written_by_others(store, workspace.session.state, turn)
        )
    active = {leading for path in written for leading in path_and_parents(path)}
    unexplained = {path for path in conflicts if plan.ignored[path] not in active}
    active |= await _changing_roots(workspace, plan, unexplained)
    return _without(plan, held | {path for path in conflicts if plan.ignored[path] in active})


async def still_to_do(workspace: Workspace, left: Plan, cause: str) -> Plan:
    """Drops busy files from the plan made after a restore, since a program may have rewritten them."""
    if cause == CARRIED_OUT:
        return _without(left, left.files.keys() & left.ignored.keys())
    return _without(left, await _held_open(workspace, left))


def notes(busy: Collection[bytes]) -> list[str]:
    return [f"Left alone, since another program was writing them: {name_paths(busy)}."] if busy else []


async def is_being_written(workspace: Workspace, turn: Turn, path: bytes) -> bool:
    """Whether a file tool must keep off this path, since undo could not bring it back."""
    if turn.in_span and await lacking_in(workspace, turn.spans[-1].before, [path]):
        return True
    root = workspace.worktree.path
    wait = (change_time(root, path) or 0) + STILL_SECONDS - time.time()
    if wait <= 0 or not await ignored_roots(workspace.worktree, {path}):
        return False
    return bool(await writers.changing(root, {path: [path]}, min(wait, STILL_SECONDS)))


async def lacking_in(workspace: Workspace, checkpoint: str, paths: Collection[bytes]) -> list[bytes]:
    """Returns the paths that were busy when the checkpoint was taken, or inside a folder that was."""
    busy = set((await workspace.read(lambda store: store.manifest(checkpoint))).busy)
    return [path for path in paths if not busy.isdisjoint(path_and_parents(path))]


def _without(plan: Plan, busy: set[bytes]) -> Plan:
    files = {path: sides for path, sides in plan.files.items() if path not in busy}
    around = {folder for path in busy for folder in path_and_parents(path.rpartition(b"/")[0])}
    for folder in around & files.keys():
        if files[folder].after is None:  # It cannot be removed, since it will not be empty.
            del files[folder]
    named = plan.busy | (busy - around)
    return dataclasses.replace(plan, files=files, conflicts=plan.conflicts - busy, busy=named)


async def _held_open(workspace: Workspace, plan: Plan) -> set[bytes]:
    """Finds files that are open for writing. If one were replaced, its program would write to a lost file."""
    if not plan.ignored:
        return set()
    held = await trio.to_thread.run_sync(writers.open_for_writing, workspace.worktree.path)
    return held & plan.ignored.keys()


def _written_by_others(store: Store, session: Session, turn: Turn) -> set[bytes]:
    """What others wrote during this turn or an earlier one, and since the turn before it."""
    earlier = list(itertools.takewhile(lambda other: other.id != turn.id, session.started_turns))
    written = {name.encode() for other in (*earlier, turn) for name in other.busy}
    ends = [other.spans[-1].after for other in earlier if other.spans and not (other.undone or other.expired)]
    if ends and ends[-1] and turn.spans:
        written |= compare.between(store, ends[-1], turn.spans[0].before).keys()
    return written


async def _changing_roots(workspace: Workspace, plan: Plan, paths: set[bytes]) -> set[bytes]:
    worktree = workspace.worktree.path
    watched: dict[bytes, set[bytes]] = {}
    for path in paths:
        root = plan.ignored[path]
        inside = (leading for leading in path_and_parents(path) if len(leading) >= len(root))
        watched.setdefault(root, set()).update(inside)
    for root, group in watched.items():
        # A program that makes and removes folders with new names shows only in the folder above them.
        if not os.path.lexists(os.path.join(bytes(worktree), root)):
            group.add(root.rpartition(b"/")[0])
    async with workspace.session.processes.resumed():
        return await writers.changing(worktree, watched, WATCH_SECONDS)
