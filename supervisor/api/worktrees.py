"""The requests about a session's worktree and branch."""

from msgspec.structs import replace

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.session import Session
from protocol.states import OperationState
from supervisor.api.request import RequestContext, handles
from supervisor.config.worktree_choices import Choice, remember
from supervisor.sessions import operations
from supervisor.sessions.views import session_view
from supervisor.worktrees import (
    external_changes,
    install,
    merging,
    populate,
    removal,
    retention,
    target,
    undo,
)
from supervisor.worktrees.checkout import applying, live
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.workspace import Workspace


async def _restore(context: RequestContext, request: q.Undo, direction: undo.Direction) -> v.Restored:
    async with context.between_turns(request) as workspace:
        await make_ready(workspace, despite=("undo", "redo"))
        state = workspace.session.state
        if (turn := operations.turn_to_restore(state, direction)) is None:
            raise operations.why_nothing_to_restore(state, direction)
        if request.turn not in (None, turn.id):
            raise Refusal(
                Code.NOTHING_TO_UNDO, f"The next {direction} is of turn {turn.id}, and not of that one."
            )
        restored = await undo.restore(workspace, direction, turn, skip_conflicts=request.skip_conflicts)
        applied = await live.apply(workspace) if state.live else []
        return replace(restored, notes=[*restored.notes, *applied])


@handles(q.Undo)
async def undo_turn(context: RequestContext, request: q.Undo) -> v.Restored:
    return await _restore(context, request, "undo")


@handles(q.Redo)
async def redo_turn(context: RequestContext, request: q.Redo) -> v.Restored:
    return await _restore(context, request, "redo")


@handles(q.Merge)
async def merge(context: RequestContext, request: q.Merge) -> v.SessionView:
    async with context.between_turns(request) as workspace:
        await make_ready(workspace, despite=("merge",))
        await merging.merge(workspace, request)
        return session_view(workspace.session)


@handles(q.Apply)
async def apply(context: RequestContext, request: q.Apply) -> v.Applied:
    async with context.between_turns(request) as workspace:
        await make_ready(workspace, despite=("apply", "unapply"))
        if request.undo:
            undone = await applying.undo(workspace)
            return replace(undone, notes=[*undone.notes, *await live.end_after_an_undo(workspace)])
        applied = await applying.apply(workspace)
        if workspace.session.state.paused:
            await workspace.session.record(r.LiveApplyEnded())
        return applied


@handles(q.SetLive)
async def set_live(context: RequestContext, request: q.SetLive) -> v.SessionView:
    async with context.between_turns(request) as workspace:
        session = workspace.session
        notes = []
        if request.live != session.state.live:
            await make_ready(workspace)
            await session.record(r.LiveChosen(request.live))
            notes = await live.apply(workspace) if session.state.apply_is_due else []
        return replace(session_view(session), notes=notes)


@handles(q.ChooseTarget)
async def choose_target(context: RequestContext, request: q.ChooseTarget) -> v.SessionView:
    async with context.between_turns(request) as workspace:
        await make_ready(workspace, despite=("merge",))
        await target.choose(workspace, request.branch)
        return session_view(workspace.session)


@handles(q.Abandon)
async def abandon(context: RequestContext, request: q.Abandon) -> v.SessionView:
    async with context.between_turns(request) as workspace:
        if not (workspace.session.state.abandoned and workspace.session.state.cleaned):
            await make_ready(
                workspace,
                despite=("abandon", "undo", "redo", "update", "merge", "switch", "pick", "apply", "unapply"),
            )
            await removal.abandon(workspace)
        return session_view(workspace.session)


@handles(q.Cleanup)
async def cleanup(context: RequestContext, request: q.Cleanup) -> v.SessionView:
    async with context.between_turns(request) as workspace:
        if not workspace.session.state.cleaned:
            await make_ready(workspace, despite=("abandon",))
            await removal.cleanup(workspace, force=request.force)
        return session_view(workspace.session)


@handles(q.Adopt)
async def adopt(context: RequestContext, request: q.Adopt) -> v.SessionView:
    async with context.between_turns(request) as workspace:
        await external_changes.adopt(workspace)
        await make_ready(workspace)
        return session_view(workspace.session)


@handles(q.Relocate)
async def relocate(context: RequestContext, request: q.Relocate) -> v.SessionView:
    async with context.between_turns(request) as workspace:
        await external_changes.relocate(workspace, request.repository)
    await external_changes.look(workspace)
    return session_view(workspace.session)


@handles(q.GetPreparation)
async def get_preparation(context: RequestContext, request: q.GetPreparation) -> v.Preparation:
    async with context.session(request.session) as session:
        if session.damage or session.trouble or not session.state.has_worktree:
            return v.Preparation(install=None, env_files=[], copy_env=False, offered=False)
        return await install.preparation(Workspace(context.service, session))


@handles(q.Prepare)
async def prepare(context: RequestContext, request: q.Prepare) -> v.SessionView:
    command = (request.install or "").strip() or None
    if command and ("\0" in command or len(command) > 10_000):
        raise Refusal(Code.BAD_REQUEST, "That install command is too long, or has a NUL character in it.")
    async with context.session(request.session) as session:
        # Declining need not wait for the open turn. It only skips the copying of ignored files.
        if session.state.has_open_turn_or_workflow and not (command or request.copy_env):
            await context.change(session, request, lambda _: [])
            remember(context.service.home, session.state.origin.project, Choice(None, False))
            return session_view(session)
    async with context.between_turns(request) as workspace:
        session = workspace.session
        await make_ready(workspace)
        remember(context.service.home, session.state.origin.project, Choice(command, request.copy_env))
        await populate.copy_ignored(context.service.home, workspace.worktree)
        if command:
            await session.record(install.propose(session.state.next_operation_id(), command))
        return session_view(session)


@handles(q.StopInstall)
async def stop_install(context: RequestContext, request: q.StopInstall) -> v.SessionView:
    def rule(state: Session) -> list[r.Record]:
        if not (state.open_operation and state.open_operation.kind == "install"):
            raise Refusal(Code.NOTHING_PENDING, "No install is running.")
        notes = ("The install was stopped, and may be incomplete.",)
        return [r.OperationEnded(None, state.open_operation.id, OperationState.CANCELLED, notes=notes)]

    async with context.session(request.session) as session:
        await context.change(session, request, rule)
        return session_view(session)


@handles(q.Collect)
async def collect(context: RequestContext, _: q.Collect) -> v.Collected:
    return await retention.collect(context.service)
