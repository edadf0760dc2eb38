"""When a restore must put the branch back to the very commit, and not append a revert.

A revert of a merge or a rebase would take out the other branch's changes, and a later merge would then
delete them there too.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from protocol.errors import Code, Refusal
from supervisor.git import commits, gc_pins, history
from supervisor.git.unfinished import Unfinished
from supervisor.sessions import conflict_messages
from supervisor.worktrees import own_commits
from supervisor.worktrees.git_state import GitState
from supervisor.worktrees.workspace import Workspace


class Reset(NamedTuple):
    tip: str
    unfinished: Unfinished


Step = tuple[GitState, GitState]
"""Git's state before a span, and after it."""


def involves_a_stopped_operation(steps: Sequence[Step]) -> bool:
    return any(before.unfinished != after.unfinished for before, after in steps)


def require_the_same_operation(workspace: Workspace, expected: GitState, now: GitState) -> None:
    if now.unfinished != expected.unfinished:
        conflict_messages.require_none(workspace.session.state, "go back or forward")
        raise _moved_on(
            "The Git operation that this turn worked on has since been finished or aborted", expected
        )


async def plan(workspace: Workspace, steps: Sequence[Step], now: GitState, *, resuming: bool) -> Reset | None:
    """Plans the reset along `steps`, which are in the direction to go. None if Git is already there."""
    start = steps[0][0]
    end = steps[-1][1]
    if (now.head, now.unfinished) == (end.head, end.unfinished):
        return None
    if not resuming:
        require_the_same_operation(workspace, start, now)
    is_chained = all(earlier[1].head == later[0].head for earlier, later in itertools.pairwise(steps))
    if not (is_chained and (now.head == end.head or await _only_cancelling(workspace, start.head, now.head))):
        raise _moved_on("This turn merged or rewrote commits, and the branch has other commits on top", end)
    return Reset(end.head, end.unfinished)


async def _only_cancelling(workspace: Workspace, old: str, tip: str) -> bool:
    """Whether all that the branch has gained is turns that were undone, with their reverts."""
    git = workspace.worktree.repository
    if old == tip:
        return True
    if not await history.is_ancestor(git, old, tip):
        return False
    gained = await commits.between(git, old, tip)
    is_own_work = len(own_commits.made_by(workspace.session.state, gained)) == len(gained)
    return is_own_work and gained[-1].tree == await commits.tree_of(git, old)


def _moved_on(why: str, wanted: GitState) -> Refusal:
    return Refusal(
        Code.CONFLICT,
        f"{why}, so nothing was changed. To set the branch yourself, start from {wanted.head[:12]}.",
    )


async def carry_out(workspace: Workspace, tip: str, reset: Reset, why: str) -> None:
    worktree = workspace.worktree
    await worktree.set_unfinished(reset.unfinished)
    if tip != reset.tip:
        await gc_pins.pin(worktree, "tips", [tip])
        await history.move_ref(worktree.git, worktree.ref, tip, reset.tip, why)
