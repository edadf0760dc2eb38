"""Making a deferred session's worktree. Nobody uses it until that has succeeded, so a part is discarded."""

from protocol import records as r
from protocol.errors import Code, Failure, Refusal
from protocol.session import Operation
from protocol.states import TurnState
from supervisor.sessions import operations
from supervisor.worktrees.checkout import sides
from supervisor.worktrees.create import make_worktree
from supervisor.worktrees.starting_point import Start
from supervisor.worktrees.workspace import Workspace


async def make(workspace: Workspace) -> None:
    session = workspace.session
    source = await sides.source_of(workspace)
    status = await sides.status_of(workspace, source)
    head, branch = (status.head, status.branch) if status.head else await source.head()
    await session.record(r.BaseChosen(head, branch))
    operation = await workspace.begin("first_worktree")
    try:
        notes, records = await make_worktree(workspace, source, Start(head, branch, status))
    except Failure as error:
        await settle(workspace, operation, error.message)
        raise Refusal(Code.GIT_FAILED, f"The worktree could not be made. {error.message}") from None
    turn = session.state.current_turn
    if turn and turn.state is TurnState.RUNNING:  # A one-shot run prints only what its turn says.
        records += [r.Interjected(turn.id, "notice", note) for note in notes]
        notes = []
    await session.record(
        operations.succeeded(operation, *notes), r.StatusChanged(abandoned=False, cleaned=False), *records
    )


async def settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    await workspace.worktree.discard_unfinished()
    await workspace.session.record(operations.failed(operation, cause))
