"""Making a session that goes on from another's checkpoint: a fork, or a subagent.

Its journal appears whole, and says that the worktree is missing. That is then made as any missing one is.
"""

import secrets
import time
from collections.abc import Sequence
from pathlib import Path

import trio
from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.fold import fold
from protocol.processes import PortChoices
from protocol.session import Session, Turn
from supervisor.base.layout import SessionFiles, worktree_folder
from supervisor.git.worktree import branch_name
from supervisor.sessions import operations
from supervisor.worktrees.create import begin_journal
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.workspace import Workspace

_ANCESTORS_NAMED = 32
_EXPIRED = "No checkpoint holds the files of that time any more. Fork from a later turn."


async def fork(workspace: Workspace, turn: Turn | None, *opening: r.Record) -> str:
    """Forks from after a turn, or from now, and returns the new session's id."""
    session = workspace.session
    operations.require_worktree(session.state)
    operations.require_no_subagent(session.state)
    if session.trouble and session.trouble.code == Code.READ_ONLY:
        raise session.trouble
    name = secrets.token_hex(6)
    copied, checkpoint = await (_after(workspace, turn) if turn else _now(workspace))
    # The collector must not drop a checkpoint before the fork's journal holds it.
    async with workspace.service.collecting:
        if checkpoint and not await workspace.read(lambda store: store.has(bytes.fromhex(checkpoint))):
            raise Refusal(Code.NOTHING_PENDING, _EXPIRED)
        state = session.state
        origin = _origin(workspace, name)
        expired = tuple(earlier.id for earlier in state.turns.values() if earlier.expired or earlier.in_span)
        history = [(entry.at, entry.record) for entry in copied[1:]]
        own = [r.Forked(origin, checkpoint, expired), *_users_choices(state), *opening]
        await _begin(workspace, origin, history, own)
    return name


async def _before_its_open_work(workspace: Workspace) -> tuple[list[r.Entry], str | None]:
    entries = await workspace.session.entries()
    state = await trio.to_thread.run_sync(fold, entries)
    if state.open_operation:
        operations.require_idle(state)
    turn = state.current_turn
    if not (turn and turn.started):
        return entries, state.checkpoint
    return entries[: turn.started - 1], turn.spans[0].before if turn.spans else state.checkpoint


async def _now(workspace: Workspace) -> tuple[list[r.Entry], str | None]:
    session = workspace.session
    if session.state.has_open_work or session.state.has_open_turn_or_workflow:
        return await _before_its_open_work(workspace)
    async with session.effects, session.processes.paused():
        checkpoint = session.state.checkpoint
        if not session.state.cleaned:
            await make_ready(workspace, despite=("abandon",))
            checkpoint = await workspace.capture()
        return await session.entries(), checkpoint


async def _after(workspace: Workspace, turn: Turn) -> tuple[list[r.Entry], str | None]:
    if turn.is_open or turn.started is None:
        raise Refusal(Code.SESSION_BUSY, f"Turn {turn.id} has not run to its end. Fork from an earlier one.")
    if turn.in_span:
        raise Refusal(Code.NOTHING_PENDING, _EXPIRED)
    entries = await workspace.session.entries()
    last = min(
        entry.number
        for entry in entries
        if isinstance(entry.record, r.TurnEnded) and entry.record.turn == turn.id
    )
    copied = entries[:last]
    if turn.spans:
        return copied, turn.spans[-1].after
    then = await trio.to_thread.run_sync(fold, copied)
    if then.checkpoint or then.worktree_is_deferred:
        return copied, then.checkpoint
    # No turn had changed anything yet, so the next checkpoint comes nearest.
    for entry in entries[last:]:
        if isinstance(entry.record, r.CheckpointTaken | r.CheckpointKept):
            return copied, entry.record.manifest
    return copied, (await _now(workspace))[1]


async def for_a_subagent(
    workspace: Workspace, name: str, task: str, checkpoint: str, opening: Sequence[r.Record]
) -> None:
    state = workspace.session.state
    base = await workspace.head_at(checkpoint)
    origin = replace(
        _origin(workspace, name), task=task, base=base, imported=False, deferred=False, follows_checkout=False
    )
    created = [
        *operations.instant_creation(name),
        r.WorktreeSeen(base, checkpoint),
        r.StatusChanged(abandoned=False, cleaned=True),
    ]
    await _begin(workspace, origin, [], [*created, *_users_choices(state), *opening])


def _origin(workspace: Workspace, name: str) -> r.SessionCreated:
    parent = workspace.session.state.origin
    path = worktree_folder(workspace.service.home, Path(parent.project), name)
    return replace(
        parent,
        session=name,
        branch=branch_name(name, parent.source_branch),
        worktree=str(path),
        entry=path.name,
        parent=parent.session,
        copied_from=(*parent.copied_from[-_ANCESTORS_NAMED:], parent.worktree),
    )


def _users_choices(state: Session) -> list[r.Record]:
    """These are taken as they are now, so that a fork cannot bring back what the user has taken away."""
    return [
        r.SettingsChanged(state.overrides),
        *([] if state.variables is None else [r.VariablesChanged(state.variables)]),
        *map(r.GrantMade, state.grants.values()),
        r.PortsChosen(PortChoices(granted=state.ports.granted)),
    ]


async def _begin(
    workspace: Workspace, origin: r.SessionCreated, history: list[tuple[float, r.Record]], own: list[r.Record]
) -> None:
    service = workspace.service
    parent = workspace.session
    now = time.time()
    began = history[0][0] if history else now
    records = [(began, origin), *history, *((now, parent.redactor.record(record)) for record in own)]
    files = SessionFiles(service.home, origin.session)
    await trio.to_thread.run_sync(begin_journal, service.scratch, service.generation, files, records)
    # Its driver must not start before it has the environment, which is never stored.
    service.creating.add(files.id)
    try:
        async with service.sessions.use(files.id) as session:
            session.environment = parent.environment
            service.creating.discard(files.id)
            session.announce()
    finally:
        service.creating.discard(files.id)
