"""Starts a session's proposed install, or settles an operation of its own that was cut off."""

from collections.abc import Awaitable, Callable

from protocol.errors import Refusal
from protocol.session import Operation
from protocol.states import OperationState
from supervisor.sessions import operations
from supervisor.worktrees import (
    advancing,
    first_worktree,
    install,
    paths,
    recreate,
    removal,
    shipping,
    undo,
    updating,
)
from supervisor.worktrees.checkout import transfer
from supervisor.worktrees.workspace import Workspace

# Each looks at refs and files to find out what happened. It is also how the operation normally ends.
_SETTLE: dict[str, Callable[[Workspace, Operation, str], Awaitable[None]]] = {
    "undo": undo.settle,
    "redo": undo.settle,
    "switch": paths.settle,
    "pick": paths.settle,
    "ship": shipping.settle_commit,
    "push": shipping.settle_remote,
    "pull_request": shipping.settle_remote,
    "merge": advancing.settle_merge,
    "update": updating.settle_update,
    "apply": transfer.settle,
    "unapply": transfer.settle,
    "refresh": transfer.settle,
    "abandon": removal.settle_abandon,
    "cleanup": removal.settle_cleanup,
    "first_worktree": first_worktree.settle,
    "recreate": recreate.settle,
    "install": install.settle,
}
_LOCKING_THE_WORKTREE = ("undo", "redo", "switch", "pick", "update", "recreate", "cleanup")


async def advance(workspace: Workspace, operation: Operation) -> None:
    if operation.state is OperationState.PROPOSED:
        return await install.run(workspace, operation)
    if operation.kind in _LOCKING_THE_WORKTREE:
        workspace.worktree.remove_our_locks()
    cause = f"The {operations.name_of(operation)} was cut off."
    try:
        await _SETTLE[operation.kind](workspace, operation, cause)
    except Refusal as refusal:
        finding = f"{cause} How far it got cannot be told: {refusal.message} Ask again, or adopt the session."
        await workspace.session.decide(lambda state: operations.doubted(state, operation, finding))
