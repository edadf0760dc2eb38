"""The requests that can leave a conflict in the worktree, and those that resolve one."""

from protocol import records as r
from protocol import requests as q
from protocol import views as v
from protocol.conflicts import RESOLVE
from protocol.conversation import ToolCall
from protocol.errors import Code, Refusal
from protocol.session import Session
from supervisor.api.request import RequestContext, handles
from supervisor.sessions import conflict_messages
from supervisor.sessions.accepting import NewTurn
from supervisor.sessions.views import session_view
from supervisor.worktrees import resolution, updating
from supervisor.worktrees.checkout import refreshing
from supervisor.worktrees.external_changes import make_ready


@handles(q.UpdateFromSource)
async def update(context: RequestContext, request: q.UpdateFromSource) -> v.SessionView:
    async with context.between_turns(request) as workspace:
        session = workspace.session
        await make_ready(workspace, despite=("update",))
        if session.state.paths:
            # Switching back would take the source's commits out again, and a merge would then undo them.
            raise Refusal(
                Code.CONFLICT, "A session with several paths cannot be updated. Drop the others first."
            )
        if request.resolve:  # Check that a model is usable before anything changes.
            context.service.keys.endpoint_for(context.resolve(session.state).settings)
        is_cut_off = session.state.uncertain_operation is not None
        if is_cut_off or not (request.resolve and session.state.conflict):
            if not is_cut_off:
                conflict_messages.require_none(session.state, "update")
            leaves_conflicts = request.resolve or request.by_hand
            marked = await updating.update(
                workspace, leaves_conflicts=leaves_conflicts, uncommitted=request.uncommitted
            )
            if request.resolve and marked:
                prompt = refreshing.prompt_to_resolve(workspace, marked)
                await session.decide(lambda state: context.accept(state, NewTurn(prompt)))
        if request.resolve and session.state.conflict:
            await session.decide(lambda state: _resolving_turn(context, state, "agent", ()))
        return session_view(session)


@handles(q.ResolveConflict)
async def resolve_conflict(context: RequestContext, request: q.ResolveConflict) -> v.TurnView:
    async with context.between_turns(request) as workspace:
        session = workspace.session
        await make_ready(workspace)
        await session.decide(lambda state: _resolving_turn(context, state, request.choice, request.paths))
        return context.view(session, next(reversed(session.state.turns)))


def _resolving_turn(
    context: RequestContext, state: Session, choice: str, paths: tuple[str, ...]
) -> list[r.Record]:
    conflict = state.conflict
    if conflict is None:
        raise Refusal(Code.NOTHING_PENDING, "The session has no conflict, and no Git operation to finish.")
    if choice == "agent":
        return context.accept(state, NewTurn(resolution.prompt(conflict)))
    known = {file.path for file in conflict.files}
    unknown = sorted(set(paths) - known)
    if unknown and conflict.total == len(known):  # A long list of conflicts is cut short.
        raise Refusal(Code.BAD_REQUEST, f"{unknown[0][:200]!r} is not in conflict.")
    if choice == "abort":
        command = resolution.command_to_abort(conflict, state.origin.branch)
    elif choice == "done":
        command = resolution.command_to_accept(conflict, paths)
    else:
        command = resolution.command_to_take(choice, conflict, paths)
    line = " ".join(("/resolve", choice, *paths))
    turn_options = r.TurnOptions(RESOLVE, generated=True)
    calls = [ToolCall("own", "shell", {"command": command, "timeout": 3600})]
    return context.accept(state, NewTurn(line, kind="command", calls=calls, options=turn_options))
