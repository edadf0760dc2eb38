"""What a merge of the session would give its target. Only objects are added."""

import dataclasses
from collections.abc import Sequence

from protocol.errors import Code, Refusal
from supervisor.base.wording import name_paths
from supervisor.git import commits, entries, history, three_way
from supervisor.worktrees.checkout.users_work import UsersWork
from supervisor.worktrees.own_work import OwnWork, work_to_merge
from supervisor.worktrees.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class MergePlan:
    work: OwnWork
    tree: str
    conflicts: list[bytes]
    """The paths that the target's new commits have changed too."""
    base: str | None = None
    """With the user's work in the commits, the files from which the session's own changes are measured."""
    users_work: UsersWork | None = None
    """None unless a commit holds uncommitted work of the user's."""
    held: set[bytes] = dataclasses.field(default_factory=set)
    """The paths in which it does, unless the user has committed that work since."""
    needed: set[bytes] = dataclasses.field(default_factory=set)
    """Those without which the session's own changes do not apply."""


async def plan_for(workspace: Workspace, target: str, tip: str, included: Sequence[str] = ()) -> MergePlan:
    git = workspace.worktree.source
    work = await work_to_merge(git, workspace.session.state, target, tip)
    users_work = await UsersWork.of(workspace, included)
    if not (work.commits and workspace.session.state.borrowed):
        return MergePlan(work, *await history.merged_tree(git, work.against, tip))
    ancestor = await three_way.common_ancestor(git, work.against, tip)
    merged, base = await users_work.merge(ancestor, await commits.tree_of(git, target), tip)
    bases = [base, *await users_work.bases_of(work.commits)]
    held = {path for one in bases for path in one.held}
    if not held:
        return MergePlan(work, *await history.merged_tree(git, work.against, tip))
    changed_on_target = await entries.tree_moves(git, ancestor, await users_work.put_back(target, ancestor))
    conflicts = [path for path in merged.unmerged if path in changed_on_target]
    unfitting = merged.unmerged.keys() - changed_on_target.keys()
    brought = await entries.tree_moves(git, target, merged.tree)
    needed = base.tangled & brought.keys()
    uncommitted = await users_work.uncommitted_on(target)
    needed |= {old for one in bases for old, new in one.new_names if new in brought and old in uncommitted}
    # A conflict over a renamed file has its new name, and the user knows it by the old one.
    needed |= (unfitting & base.held) if unfitting <= base.held else base.held
    work = dataclasses.replace(work, is_whole_branch=False)
    needed -= set(conflicts)
    return MergePlan(work, merged.tree, conflicts, base.tree, users_work, held & uncommitted, needed)


def dependence(plan: MergePlan) -> str:
    return f"The session's commits depend on your uncommitted work in {name_paths(plan.needed)}."


def require_independent(plan: MergePlan, session: str, command: str) -> None:
    if plan.needed:
        raise Refusal(
            Code.CONFLICT,
            f"{dependence(plan)} Nothing was committed. To get the session's changes as uncommitted ones, "
            f"use `/apply` or `tinyharness apply {session}`. Otherwise commit that work first, "
            f"or have it committed with them: `{command} --include PATH`.",
            remedy="apply",
        )


def left_out(plan: MergePlan) -> list[str]:
    return [f"Left out: what you had not committed in {name_paths(plan.held)}."] if plan.held else []
