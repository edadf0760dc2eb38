"""What became of a commit that was intended. The branch says so, and never Git's exit code."""

import msgspec

from protocol import records as r
from protocol.session import Operation, Turn
from protocol.states import OperationState, TurnState
from supervisor.base.wording import name_paths
from supervisor.git.program import GitFailed
from supervisor.git.worktree import CommitObject, Worktree


async def find(worktree: Worktree, intended: r.CommitEvidence, notes: list[str]) -> CommitObject | None:
    """Returns the intended commit, or None if the branch has not moved. Anything else raises."""
    await worktree.require_on_branch()
    tip = await worktree.read_commit(worktree.ref)
    if tip.id == intended.parent:
        return None
    if tip.parents != [intended.parent]:
        raise GitFailed(
            f"The branch is at {tip.id[:12]}, which is not one commit after {intended.parent[:12]}."
        )
    if tip.tree != intended.tree:
        adjusted = await worktree.paths_between(intended.tree, tip.tree)
        expected = await worktree.paths_between(intended.parent, intended.tree)
        if extra := set(adjusted) - set(expected):
            raise GitFailed(f"Commit {tip.id[:12]} also changes {name_paths(extra)}, which the turn did not.")
        notes.append(f"A Git hook adjusted {name_paths(adjusted)}.")
    if tip.message.split() != intended.message.split():
        notes.append("A Git hook adjusted the message.")
    return tip


def without_commit(
    turn: Turn, operation: Operation, doubt: str | None, failure: str, changes: r.Changes
) -> list[r.Record]:
    if doubt and turn.is_open:
        reason = f"The commit is not as intended. {doubt} Look at the branch; to continue accepts it."
        return [
            r.OperationUncertain(turn.id, operation.id, doubt),
            r.AttentionNeeded(turn.id, reason, changes),
        ]
    reason = doubt or failure
    failed = r.OperationEnded(
        turn.id, operation.id, OperationState.FAILED, msgspec.json.encode({"error": reason}).decode()
    )
    if turn.is_open and turn.stop:
        return [failed, r.TurnEnded(turn.id, TurnState.INTERRUPTED, turn.stop.reason, changes=changes)]
    return [failed, r.TurnEnded(turn.id, TurnState.COMPLETED_UNCOMMITTED, reason, changes=changes)]
