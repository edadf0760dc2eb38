"""Deleting a session for good. Its worktree goes first, under the rules of `cleanup`."""

import contextlib
import os
import shutil
from collections.abc import Sequence

import trio

from protocol.errors import Code, Refusal
from protocol.views import SessionView
from supervisor.base.layout import attachments_folder
from supervisor.base.storage import remove_tree, sync_folder, writing_to
from supervisor.git import gc_pins
from supervisor.git.program import GitFailed
from supervisor.service import Service
from supervisor.sessions.live import LiveSession
from supervisor.worktrees import removal
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.workspace import Workspace

ORPHANED = "orphaned"


async def delete(workspace: Workspace, known: Sequence[SessionView]) -> None:
    """Its subagents go with it. `known` lists all sessions."""
    service = workspace.service
    session = workspace.session
    _require_at_rest(session)
    async with session.effects, session.processes.paused():
        _require_at_rest(session)
        await _remove_the_worktree(workspace)
        _require_at_rest(session)
        children = [view for view in known if view.parent == session.files.id]
        for name in service.sessions.existing(view.id for view in children if view.subagent):
            async with service.sessions.use(name) as subagent:
                await delete(Workspace(service, subagent), ())
        has_a_fork = not all(view.subagent for view in children)
        if session.state.origin.branch and not has_a_fork:
            with contextlib.suppress(GitFailed):  # The repository may be gone.
                await gc_pins.drop_copies(workspace.worktree)
        _require_at_rest(session)
        _remove_the_journal(service, session)
    if not has_a_fork:  # A fork's prompts may name these files.
        attached = attachments_folder(service.home, session.state.origin.project_key, session.files.id)
        shutil.rmtree(attached, ignore_errors=True)


def _require_at_rest(session: LiveSession) -> None:
    is_awaited = session.parent is not None and session in session.parent.subagents
    has_work = session.state.has_open_work or session.state.has_open_turn_or_workflow
    if is_awaited or (has_work and not session.damage):
        raise Refusal(Code.SESSION_BUSY, "The session has an open turn. Wait for it, or stop it.")


async def _remove_the_worktree(workspace: Workspace) -> None:
    session = workspace.session
    state = session.state
    if state.cleaned or not (state.origin.branch and state.has_worktree):
        return
    if os.path.exists(f"{state.origin.project}/.git"):
        if session.damage:
            raise Refusal(
                Code.READ_ONLY, f"{session.damage} Its worktree may hold work, so archive it instead."
            )
        await make_ready(workspace, despite=("abandon",))
        await removal.cleanup(workspace, force=False)
        return
    # The repository may only have moved, so the files are kept, though nothing can be merged now.
    await removal.end_its_programs(workspace)
    worktree = workspace.worktree.path
    data = workspace.service.home.data
    if worktree.is_relative_to(data) and worktree.exists():
        with writing_to(data):
            (data / ORPHANED).mkdir(exist_ok=True)
            worktree.rename(data / ORPHANED / worktree.name)
    for folder in (session.files.temporary, session.files.git_view):
        with writing_to(folder):
            await trio.to_thread.run_sync(remove_tree, folder)


def _remove_the_journal(service: Service, session: LiveSession) -> None:
    files = session.files
    session.damage = "The session was deleted."
    session.announce()
    service.sessions.forget(session)
    with writing_to(files.folder):
        aside = files.folder.rename(service.scratch / files.id)
        sync_folder(files.folder.parent)
        shutil.rmtree(aside)
        files.open_marker.unlink(missing_ok=True)
