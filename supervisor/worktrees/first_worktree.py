"""Making a deferred session's worktree. Nobody uses it before it is whole, so half of one is discarded."""

import os

from protocol import records as r
from protocol.errors import Code, Failure, Refusal
from protocol.session import Operation
from protocol.states import TurnState
from supervisor.git.source import Source
from supervisor.git.worktree import Worktree
from supervisor.sessions import operations
from supervisor.worktrees.checkout import sides
from supervisor.worktrees.create import make_worktree
from supervisor.worktrees.starting_point import Start
from supervisor.worktrees.workspace import Workspace

_LEFT_THE_BRANCH = (
    "Your checkout has changed its branch since this session began. "
    "The session starts from the commit of that time, without uncommitted work."
)


async def make(workspace: Workspace) -> None:
    session = workspace.session
    await _require_free_names(workspace.worktree)
    source = await sides.source_of(workspace)
    start = await _start(workspace, source)
    await session.record(r.BaseChosen(start.commit, start.branch))
    operation = await workspace.begin("first_worktree")
    try:
        notes, records = await make_worktree(workspace, source, start)
    except Failure as error:
        await settle(workspace, operation, error.message)
        raise Refusal(Code.GIT_FAILED, f"The worktree could not be made. {error.message}") from None
    if start.status is None:
        notes.append(_LEFT_THE_BRANCH)
    turn = session.state.current_turn
    if turn and turn.state is TurnState.RUNNING:  # A one-shot run prints only what its turn says.
        records += [r.Interjected(turn.id, "notice", note) for note in notes]
        notes = []
    await session.record(
        operations.succeeded(operation, *notes), r.StatusChanged(abandoned=False, cleaned=False), *records
    )


async def _require_free_names(worktree: Worktree) -> None:
    """The session has shown its branch and its path, and what someone has made there is not ours."""
    if await worktree.find_commit(worktree.ref):
        raise Refusal(
            Code.GIT_FAILED,
            f"The branch {worktree.origin.branch} exists, and this session did not make it. Rename it.",
        )
    for path in (worktree.path, worktree.git_dir):
        if os.path.lexists(path):
            raise Refusal(Code.GIT_FAILED, f"{path} exists, and this session did not make it. Move it away.")


async def _start(workspace: Workspace, source: Source) -> Start:
    """The session keeps its target. Another branch's files must not be merged into that."""
    origin = workspace.worktree.origin
    status = await sides.status_of(workspace, source)
    if status.head and status.branch == origin.source_branch:
        return Start(status.head, status.branch, status)
    return Start(origin.base, origin.source_branch)


async def settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    await workspace.worktree.discard_unfinished()
    await workspace.session.record(operations.failed(operation, cause))
