"""Detecting and adopting changes that others made to a session's source, worktree or branch."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Code, Failure, Refusal
from protocol.session import Session
from supervisor.git import gc_pins, history
from supervisor.git.source import find_source
from supervisor.git.worktree import Worktree
from supervisor.sessions import operations
from supervisor.worktrees import conflicts, first_worktree
from supervisor.worktrees.recreate import recreate, register
from supervisor.worktrees.workspace import Workspace

_MOVES_SEARCHED = 500


def missing_source(session: str, project: str) -> Refusal:
    return Refusal(
        Code.READ_ONLY,
        f"The repository is no longer at {project}. If it moved, run `tinyharness relocate {session} PATH`.",
    )


async def look(workspace: Workspace) -> None:
    """Updates the trouble and conflict that clients show.

    It does nothing while the session is at work, since that moves the branch too.
    """
    session = workspace.session
    state = workspace.session.state
    if state.is_created and state.has_worktree and not session.effects.locked():
        trouble = await _trouble(workspace.worktree, state)
        if session.state is state and not session.effects.locked() and str(trouble) != str(session.trouble):
            session.trouble = trouble
            session.changed.fire()
        is_there = not (state.worktree_is_deferred or _is_missing(workspace.worktree))
        if is_there and not (trouble or session.damage or session.fault):
            await _look_for_a_conflict(workspace, state)


async def _look_for_a_conflict(workspace: Workspace, state: Session) -> None:
    session = workspace.session
    with contextlib.suppress(Failure):  # Whatever is asked next will meet the cause, and name it.
        if records := await conflicts.news(workspace):
            await session.decide(lambda now: records if now is state and not session.effects.locked() else [])


async def make_ready(workspace: Workspace, despite: Sequence[str] = ()) -> None:
    """Checks the worktree before use, and recreates it if it is missing. The caller holds `effects`."""
    session = workspace.session
    worktree = workspace.worktree
    if not session.state.has_worktree:
        if not os.path.isdir(session.state.folder):
            raise Refusal(Code.READ_ONLY, f"The folder {session.state.folder} is gone.")
        return None
    session.trouble = await _trouble(worktree, session.state)
    refusal = session.trouble or operations.obstacle(session.state, despite)
    if refusal:
        raise refusal
    if session.state.worktree_is_deferred:
        return await first_worktree.make(workspace)
    tip = await worktree.find_commit(worktree.ref)
    if tip is not None and tip != session.state.tip:
        await _keep_if_rewritten(worktree, session.state.tip, tip)
        await session.record(r.WorktreeSeen(tip))
    if _is_missing(worktree):
        await recreate(workspace)
    await workspace.close_spans_left_open()
    await conflicts.notice(workspace)


async def _keep_if_rewritten(worktree: Worktree, known: str, tip: str) -> None:
    """Undo needs the commits that the turns made, also after the user has amended or rebased them."""
    if await worktree.find_commit(known) and not await history.is_ancestor(worktree.repository, known, tip):
        await gc_pins.pin(worktree, "tips", [known])


def _is_missing(worktree: Worktree) -> bool:
    path = worktree.path
    return not os.path.lexists(path) or (path.is_dir() and not path.is_symlink() and not any(path.iterdir()))


async def _holds_base(worktree: Worktree) -> bool:
    has_checkout = os.path.exists(f"{worktree.origin.project}/.git")
    return has_checkout and await worktree.find_commit(worktree.origin.base) is not None


async def _trouble(worktree: Worktree, state: Session) -> Refusal | None:
    if not await _holds_base(worktree):
        return missing_source(state.id, worktree.origin.project)
    if state.worktree_is_deferred:
        return None
    tip = await worktree.find_commit(worktree.ref)
    branch = worktree.origin.branch
    if moved := _moved_to(worktree):
        found = f"The worktree has moved to {moved}."
    elif not _is_missing(worktree) and (worktree.path.is_symlink() or not worktree.has_its_pointers()):
        found = f"What is at {worktree.path} is not the session's worktree."
    elif tip is None:
        found = "" if state.cleaned else f"The branch {branch} is gone."
    elif not _is_missing(worktree) and await worktree.is_on_another_branch():
        return Refusal(Code.NEEDS_ATTENTION, worktree.off_branch_advice)
    elif tip != state.tip and not await _was_committed_here(worktree, tip):
        found = f"The branch {branch} was moved from {state.tip[:12]} to {tip[:12]}."
    else:
        found = ""
    return Refusal(Code.NEEDS_ATTENTION, f"{found} To go on from there, adopt it.") if found else None


def _moved_to(worktree: Worktree) -> Path | None:
    """Returns the worktree's new place, if it was moved and Git was told."""
    try:
        pointer = Path(os.path.realpath(worktree.git_dir / (worktree.git_dir / "gitdir").read_text().strip()))
    except (OSError, ValueError):
        return None
    is_elsewhere = pointer.is_file() and not pointer.is_relative_to(worktree.staging)
    return pointer.parent if is_elsewhere and _is_missing(worktree) else None


async def _was_committed_here(worktree: Worktree, tip: str) -> bool:
    """What the user commits, amends or rebases in the worktree is ordinary work: the files went along."""
    listing = ("log", "-g", "--no-show-signature", "--format=%H")
    # While HEAD is detached, its latest moves are not the branch's.
    depth = "-1" if await worktree.is_on_branch() else f"-{_MOVES_SEARCHED}"
    return tip.encode() in (await worktree.admin_git.attempt(*listing, depth, "HEAD", "--")).output.split()


async def adopt(workspace: Workspace) -> None:
    """Accepts the worktree and branch as they are. It changes no file of the user's, and moves no branch."""
    session = workspace.session
    worktree = workspace.worktree
    origin = worktree.origin
    if not await _holds_base(worktree):
        raise missing_source(origin.session, origin.project)
    if session.state.worktree_is_deferred:
        return
    if moved := _moved_to(worktree):
        if Path(origin.project).is_relative_to(moved) or workspace.service.home.state.is_relative_to(moved):
            raise Refusal(Code.BAD_REQUEST, f"{moved} holds more than a worktree, so it cannot be adopted.")
        await session.record(r.Relocated(origin.project, origin.git_dir, str(moved)))
        worktree = workspace.worktree
    is_there = not _is_missing(worktree)
    if is_there and (worktree.path.is_symlink() or not worktree.path.is_dir()):
        raise Refusal(Code.BAD_REQUEST, f"{worktree.path} is not a folder. Remove it, and it comes back.")

    if await worktree.find_commit(worktree.ref) is None and not session.state.cleaned:
        head = await worktree.admin_git.attempt("rev-parse", "--verify", "-q", "HEAD")
        tip = head.output.decode().strip() or session.state.tip
        await history.move_ref(worktree.repository, worktree.ref, None, tip, "adopt")
        if worktree.git_dir.is_dir():
            await worktree.admin_git.output("symbolic-ref", "HEAD", worktree.ref)
    if is_there:
        await _reconnect(worktree)
        if await worktree.is_on_another_branch():
            raise Refusal(Code.NEEDS_ATTENTION, worktree.off_branch_advice)
    tip = await worktree.find_commit(worktree.ref) or session.state.tip
    await _keep_if_rewritten(worktree, session.state.tip, tip)
    await session.record(
        *operations.give_up(session.state),
        r.WorktreeSeen(tip),
        r.StatusChanged(abandoned=False, cleaned=session.state.cleaned and not is_there),
    )


async def _reconnect(worktree: Worktree) -> None:
    if not worktree.git_dir.is_dir():
        await register(worktree)
    worktree.repair_pointers()


async def relocate(workspace: Workspace, folder: str) -> None:
    session = workspace.session
    known = workspace.session.state.tip
    source = await find_source(workspace.service.children, folder)
    origin = replace(session.state.origin, project=str(source.root), git_dir=str(source.git_dir))
    there = Worktree(workspace.service.children, origin)
    tip = await there.find_commit(there.ref)
    if not tip and session.state.cleaned:
        tip = await there.find_commit(known)
    is_verified = tip == known or (tip and await _was_committed_here(there, tip))
    if source.root == there.path or not (is_verified and await _holds_base(there)):
        raise Refusal(
            Code.NOT_A_REPOSITORY,
            f"{source.root} does not have the branch {origin.branch} at {known[:12]}, "
            "so it is not this session's repository. Name the folder that it was moved to.",
        )
    if not _is_missing(there) and not there.path.is_symlink():
        await _reconnect(there)
    await session.record(r.Relocated(origin.project, origin.git_dir, origin.worktree))
