"""Bringing back a missing worktree. It is built aside and renamed into place, so it appears whole."""

import os

import trio
from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Code
from protocol.session import Operation, Session
from protocol.states import OperationState
from supervisor.base.storage import make_folder, remove_tree, sync_folder, writing_to
from supervisor.base.wording import name_paths
from supervisor.checkpoints import compare
from supervisor.checkpoints.plan import plan_files
from supervisor.checkpoints.restore import Restore
from supervisor.checkpoints.store import CheckpointError
from supervisor.git import entries, history
from supervisor.git.confined import is_plain_file
from supervisor.git.program import GitFailed
from supervisor.git.source import find_source
from supervisor.git.worktree import Worktree
from supervisor.sessions import operations
from supervisor.worktrees.populate import populate
from supervisor.worktrees.workspace import Workspace


async def recreate(workspace: Workspace) -> None:
    operation = await workspace.begin("recreate")
    problem = ""
    try:
        await _build(workspace, workspace.worktree)
    except (CheckpointError, GitFailed) as error:
        problem = error.message
    await settle(workspace, operation, problem)
    workspace.outcome_of(operation, Code.GIT_FAILED)


async def _build(workspace: Workspace, worktree: Worktree) -> None:
    state = workspace.session.state
    children = workspace.service.children
    if await worktree.find_commit(worktree.ref) is None:
        if state.is_an_unused_import:
            source = await find_source(children, state.origin.project)
            await workspace.session.record(r.BaseChosen(*await source.head()))
        await history.move_ref(
            worktree.repository, worktree.ref, None, workspace.session.state.tip, "recreate"
        )
    aside = Worktree(children, replace(state.origin, worktree=str(worktree.staging / state.origin.entry)))
    with writing_to(worktree.staging):
        for folder in (worktree.staging, worktree.git_dir):
            await trio.to_thread.run_sync(remove_tree, folder)
        make_folder(worktree.staging)
    # A filter may be a script that the model has edited, and the checkpoint has the files anyway.
    await aside.check_out(str(aside.path), state.origin.branch, with_filters=not state.checkpoint)
    if state.checkpoint:
        await _restore_latest(workspace, aside, state.checkpoint)
    else:
        await populate(children, workspace.service.home, aside)
        if state.shared:  # The copy of the user's work is gone, and `apply` must not take that for a change.
            await workspace.session.record(r.FilesShared(None))
    with writing_to(worktree.path):
        await trio.to_thread.run_sync(os.sync)
        (worktree.git_dir / "gitdir").write_bytes(b"%s/.git\n" % bytes(worktree.path))
        aside.path.rename(worktree.path)
        sync_folder(worktree.path.parent)


async def _restore_latest(workspace: Workspace, aside: Worktree, latest: str) -> None:
    """Restores a checkpoint onto a fresh checkout. What was committed since stays as it was committed."""
    fresh = await workspace.capture(aside)
    tip = await aside.tip()
    saved = await workspace.git_state_at(latest)
    newer = await entries.tree_moves(aside.repository, saved.head, tip)
    wanted = await workspace.read(lambda store: compare.between(store, fresh, latest))
    plan = await workspace.read(lambda store: plan_files(wanted, compare.Tree(store, fresh), newer))
    await workspace.read(lambda store: Restore(store, aside.path, aside.staging).apply(plan.changes))
    staged = {path: move.after for path, move in entries.index_moves({}, {}, saved.staged_moves).items()}
    if await aside.git.filter_names():
        # Git takes a file for changed if its size is not that of the unfiltered one. This drops the sizes.
        indexed = await entries.index_entries(aside.git, plan.changes)
        await entries.set_entries(
            aside.git, {path: indexed[path] for path in indexed.keys() & plan.changes}, tip
        )
    await entries.set_entries(aside.git, {path: staged[path] for path in staged.keys() - newer}, tip)
    if saved.head == tip:
        await aside.set_unfinished(saved.unfinished)
    elif await aside.git.filter_names():
        await _filter_as_the_source_does(aside, newer)


async def _filter_as_the_source_does(aside: Worktree, newer: entries.Moves) -> None:
    """Filters the files that the checkpoint lacks, with the source's scripts, which no model has edited."""
    for path, (_, entry) in newer.items():
        name = os.fsdecode(path)
        if entry and entry.startswith(b"100") and is_plain_file(bytes(aside.path), path):
            blob = entry.split()[1].decode()
            content = await aside.source.output("cat-file", "--filters", f"--path={name}", blob)
            with writing_to(aside.path):
                (aside.path / name).write_bytes(content)


async def settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    session = workspace.session
    worktree = workspace.worktree
    with writing_to(worktree.staging):
        await trio.to_thread.run_sync(remove_tree, worktree.staging)
    if not worktree.has_its_pointers():
        return await session.record(
            operations.failed(operation, f"The worktree could not be recreated. {cause}")
        )
    origin = "the branch and the last checkpoint" if session.state.checkpoint else "the branch"
    notes = [] if _is_the_first(session.state) else [f"The worktree was recreated from {origin}."]
    notes += await _missing(workspace)
    await session.record(
        operations.succeeded(operation, *notes),
        r.StatusChanged(session.state.abandoned, cleaned=False),
    )


def _is_the_first(state: Session) -> bool:
    own = (operation for operation in state.operations.values() if operation.id.startswith(state.id))
    had_one = any(op.kind == "recreate" and op.state is OperationState.SUCCEEDED for op in own)
    return state.is_an_unused_import or bool(state.origin.parent and not had_one)


async def _missing(workspace: Workspace) -> list[str]:
    latest = workspace.session.state.checkpoint
    busy = (await workspace.read(lambda store: store.manifest(latest))).busy if latest else ()
    return [f"It lacks what another program was writing at that time: {name_paths(busy)}."] if busy else []


async def register(worktree: Worktree) -> None:
    """Gives a folder that Git no longer knows an entry and an index, and leaves its files alone."""
    with writing_to(worktree.staging):
        remove_tree(worktree.staging)
        make_folder(worktree.staging)
    stand_in = str(worktree.staging / worktree.origin.entry)
    await worktree.add_without_files(stand_in, worktree.origin.branch)
    worktree.repair_pointers()
    remove_tree(worktree.staging)
    await worktree.git.output("reset", "-q", "--no-refresh")
