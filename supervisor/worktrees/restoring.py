"""Taking the files, the index and the branch from one checkpoint to another. No commit becomes unreachable.

There is one planner. It also tells, after a crash or not, whether a restore is complete: it is when
planning it again finds nothing to do.
"""

import dataclasses
from collections.abc import Iterable, Sequence

from protocol.session import Span
from supervisor.checkpoints import compare
from supervisor.checkpoints.compare import Delta, Difference
from supervisor.checkpoints.plan import plan_files
from supervisor.checkpoints.restore import Restore, require_objects
from supervisor.checkpoints.store import CheckpointError, Store
from supervisor.git import entries, history, tree_edits
from supervisor.git.entries import Entry, Move, Moves
from supervisor.git.program import GitFailed
from supervisor.worktrees import resetting
from supervisor.worktrees.ignored import ignored_roots
from supervisor.worktrees.resetting import Reset, Step
from supervisor.worktrees.workspace import Workspace

CARRIED_OUT = "The worktree changed meanwhile."
"""The cause to report for an incomplete restore in which no step failed."""


@dataclasses.dataclass(frozen=True)
class Change:
    spans: Sequence[Span]
    backwards: bool = False
    by_hand: str | None = None
    """The commit of these changes, if it was not made within the spans."""
    rewrites: bool = False
    """Whether the change did more to the branch than add plain commits."""


@dataclasses.dataclass(frozen=True)
class Plan:
    tip: str
    files: Delta
    index: dict[bytes, Entry]
    branch: dict[bytes, Entry]
    conflicts: set[bytes]
    busy: set[bytes]
    """The paths that are left alone because another program is writing them."""
    ignored: dict[bytes, bytes]
    """The files and conflicts that Git ignores, each with the outermost ignored path that leads to it."""
    reset: Reset | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.paths or self.reset)

    @property
    def paths(self) -> list[bytes]:
        return sorted({*self.files, *self.index, *self.branch})


async def plan_of(workspace: Workspace, change: Change, now: str, *, resuming: bool) -> Plan:
    git = workspace.worktree.git
    files = await workspace.read(lambda store: compare.across(store, change.spans))
    steps = [
        (await workspace.git_state_at(span.before), await workspace.git_state_at(span.after or span.before))
        for span in change.spans
    ]
    branch, index = await _moves_in_git(workspace, steps, change.by_hand, files)
    if change.backwards:
        steps = [(after, before) for before, after in reversed(steps)]
        files = {path: Difference(after, before) for path, (before, after) in files.items()}
        branch, index = (
            {path: Move(*reversed(move)) for path, move in moves.items()} for moves in (branch, index)
        )

    in_git = await workspace.git_state_at(now)
    tip = in_git.head
    reset = None
    resets = change.rewrites or resetting.involves_a_stopped_operation(steps)
    if resets:
        branch = {}
        reset = await resetting.plan(workspace, steps, in_git, resuming=resuming)
    else:
        resetting.require_the_same_operation(workspace, steps[0][0], in_git)
    in_branch = await entries.tree_entries(git, tip, branch) if branch else {}
    in_index = await entries.index_entries(git, index) if index else {}
    layers = (branch, in_branch), (index, in_index)
    conflicts = {
        path for moves, present in layers for path, move in moves.items() if present.get(path) not in move
    }
    # Going back over a file that the user edited while the turn waited would take their edit too.
    barred = conflicts | await workspace.read(lambda store: compare.interleaved(store, change.spans))
    on_disk = await workspace.read(
        lambda store: plan_files(files, compare.Tree(store, now), barred, resuming=resuming)
    )
    # After a reset the index must follow the branch, also for a file that stays as the user has it.
    kept = conflicts if resets else conflicts | on_disk.conflicts
    conflicts = conflicts | on_disk.conflicts
    to_commit, to_stage = (
        {path: end for path, (_, end) in moves.items() if present.get(path) != end and path not in kept}
        for moves, present in layers
    )
    outside_git = (on_disk.changes.keys() | conflicts) - branch.keys() - index.keys()
    ignored = await ignored_roots(workspace.worktree, outside_git)
    return Plan(tip, on_disk.changes, to_stage, to_commit, conflicts, on_disk.busy, ignored, reset)


async def _moves_in_git(
    workspace: Workspace, steps: Sequence[Step], by_hand: str | None, files: Delta
) -> tuple[Moves, Moves]:
    """What a change did to the branch, and to the index."""
    git = workspace.worktree.repository
    branch = []
    index = []
    for before, after in steps:
        branch.append(await entries.tree_moves(git, before.head, after.head))
        index.append(entries.index_moves(branch[-1], before.staged_moves, after.staged_moves))
    if by_hand:
        moves = await entries.tree_moves(git, steps[0][0].head, by_hand)
        branch = index = [{path: move for path, move in moves.items() if path in files}]
    return _joined(branch), _joined(index)


def _joined(steps: Iterable[Moves]) -> Moves:
    joined: Moves = {}
    for moves in steps:
        joined |= {path: Move(joined.get(path, move).before, move.after) for path, move in moves.items()}
    return joined


async def prepare(workspace: Workspace, plan: Plan, message: str) -> str | None:
    """Changes nothing. Returns the commit to append, if the branch is to move."""
    worktree = workspace.worktree
    git = workspace.worktree.git
    await workspace.read(lambda store: require_objects(store, plan.files))
    await entries.require_objects(git, plan.index)
    if plan.index and (lock := worktree.git_dir / "index.lock").exists():
        raise GitFailed(f"Git is at work in the worktree. Wait for it; if it has died, delete {lock}.")
    if not plan.branch:
        return None
    tree = await tree_edits.edited_tree(git, plan.tip, plan.branch)
    return await history.commit_tree(git, tree, [plan.tip], message)


async def carry_out(workspace: Workspace, plan: Plan, commit: str | None, why: str) -> str:
    """Applies the plan. Returns the cause to report if the restore turns out to be incomplete."""
    worktree = workspace.worktree

    def write_files(store: Store) -> None:
        Restore(store, worktree.path, worktree.staging).apply(plan.files, optional=plan.ignored)

    try:
        await workspace.read(write_files)
        await entries.set_and_refresh(worktree.git, plan.index, plan.tip)
        if plan.reset:
            await resetting.carry_out(workspace, plan.tip, plan.reset, why)
        elif commit:
            await history.move_ref(worktree.git, worktree.ref, plan.tip, commit, why)
    except (CheckpointError, GitFailed) as error:
        return error.message
    return CARRIED_OUT
