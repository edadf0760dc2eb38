"""What a merge would bring, for the user to see before it does."""

import dataclasses

from protocol import views as v
from protocol.errors import Code, Refusal
from protocol.paths import printable
from supervisor.base import wording
from supervisor.base.wording import name_paths, name_some
from supervisor.config import merge_styles
from supervisor.git import commits
from supervisor.git.whole_diff import diff_naming_every_file
from supervisor.sessions import conflict_messages
from supervisor.worktrees import commit_messages, merge_plan, own_commits, submodules, target, unsaved_work
from supervisor.worktrees.checkout.users_work import UsersWork
from supervisor.worktrees.merge_plan import MergePlan
from supervisor.worktrees.workspace import Workspace

COMMITS_LISTED = 200


@dataclasses.dataclass(frozen=True)
class _Comparison:
    old: str
    new: str
    notes: list[str]
    plan: MergePlan | None = None


async def unmerged_diff(workspace: Workspace, limit: int) -> str:
    comparison = await _comparison(workspace)
    return await diff_naming_every_file(workspace.worktree.repository, comparison.old, comparison.new, limit)


async def unmerged(workspace: Workspace, limit: int) -> v.DiffView:
    comparison = await _comparison(workspace)
    diff = await diff_naming_every_file(workspace.worktree.repository, comparison.old, comparison.new, limit)
    return v.DiffView(
        diff=diff, notes=await _warnings(workspace, comparison), sides=(comparison.old, comparison.new)
    )


async def preview(workspace: Workspace) -> v.MergePreview:
    state = workspace.session.state
    comparison = await _comparison(workspace)
    own = comparison.plan.work.commits if comparison.plan else []
    cancelling = own_commits.cancelling(state, own)
    subjects = [commit.subject for commit in own if not (commit.is_merge or commit.id in cancelling)]
    branch = state.origin.source_branch
    known = await target.branches(workspace.worktree.repository)
    return v.MergePreview(
        target=branch,
        branches=sorted(known, key=lambda name: name != branch)[: target.BRANCHES_LISTED],
        style=merge_styles.remembered(workspace.service.home, state.origin.project_key),
        commits=[wording.one_line(subject, 200) for subject in subjects[:COMMITS_LISTED]],
        commit_count=len(subjects),
        undone_count=len(cancelling),
        notes=await _warnings(workspace, comparison),
        uncommitted=sorted(map(printable, comparison.plan.held if comparison.plan else ())),
    )


async def _comparison(workspace: Workspace) -> _Comparison:
    """Works out what a merge would bring. If none is possible, gives the session's changes and says why."""
    state = workspace.session.state
    worktree = workspace.worktree
    base = state.origin.base
    tip = await worktree.find_commit(worktree.ref)
    if tip is None:
        return _Comparison(base, base, [])
    try:
        source, branch, target_tip = await target.source_branch(workspace)
    except Refusal as refusal:
        if refusal.code != Code.NO_TARGET:
            raise
        return _Comparison(await own_base(workspace, base, tip), tip, [refusal.message])
    plan = await merge_plan.plan_for(workspace, target_tip, tip)
    notes = commit_messages.foreign_commits(branch, [commit.subject for commit in plan.work.foreign])
    if not (plan.conflicts or plan.needed):
        return _Comparison(target_tip, plan.tree, notes + merge_plan.left_out(plan), plan)
    if plan.needed:
        notes.append(f"{merge_plan.dependence(plan)} Apply them instead, or include that work in the merge.")
    if plan.conflicts:
        notes.append(
            f"{branch} has also changed {name_paths(plan.conflicts)}. Update the session before you merge."
        )
    old = plan.base or await commits.merge_base(source.git, plan.work.against, tip) or base
    return _Comparison(old, tip, notes, plan)


async def own_base(workspace: Workspace, parent: str, commit: str) -> str:
    """Returns what to compare a commit with, so that the user's own work does not show."""
    if not workspace.session.state.borrowed:
        return parent
    return (await (await UsersWork.of(workspace)).base_for(parent, commit, commit)).tree


async def _warnings(workspace: Workspace, comparison: _Comparison) -> list[str]:
    state = workspace.session.state
    notes = list(comparison.notes)
    if state.conflict:
        notes.append(
            f"{conflict_messages.described(state.conflict)} Until that is settled, nothing can be merged."
        )
    try:
        await submodules.handovers(workspace, comparison.old, comparison.new)
    except Refusal as refusal:
        notes.append(refusal.message)
    if inside := await unsaved_work.uncommitted_in_submodules(workspace):
        names = name_some([printable(path) for path in inside])
        notes.append(f"Not committed in their submodule, and so not merged: {names}.")
    return notes
