"""`merge`. The commit is worked out apart from any checkout, so a conflict touches none."""

from protocol import records as r
from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.paths import printable
from protocol.preferences import MergeStyle
from supervisor.base.wording import name_paths, name_some
from supervisor.config import merge_styles
from supervisor.git import commits, conflict_markers
from supervisor.git.source import Source
from supervisor.sessions import conflict_messages
from supervisor.worktrees import advancing, commit_messages, included_work, merge_plan, submodules, target
from supervisor.worktrees.checkout import borrowed
from supervisor.worktrees.merge_plan import MergePlan
from supervisor.worktrees.merge_styles import Landing
from supervisor.worktrees.target import source_branch
from supervisor.worktrees.workspace import Workspace


async def merge(workspace: Workspace, request: q.Merge) -> None:
    conflict_messages.require_none(workspace.session.state, "merge")
    style = _style(workspace, request)
    await included_work.require_known(workspace, request.include)
    listed = {name for names in await workspace.uncommitted() for name in names}
    uncommitted = await borrowed.without_the_users(workspace, listed)
    async with workspace.checkout_lock:
        if request.into is not None:  # It stays chosen if the merge conflicts, so that `update` uses it too.
            await target.choose(workspace, request.into)
        source, branch, old = await source_branch(workspace)
        state = workspace.session.state
        plan = await merge_plan.plan_for(workspace, old, state.tip, request.include)
        await _check(workspace, source, plan, allow_markers=request.allow_markers)
        handovers = await submodules.handovers(workspace, old, plan.tree)
        landed = await Landing(source.git, state, plan).commit(style, keep_undone=request.keep_undone)
        new = landed.commit
        await included_work.require_no_ignored_files(workspace, old, new, request.include, "merge")
        is_first = state.origin.unborn and old == state.origin.base
        if is_first and new == old:
            raise Refusal(Code.NOTHING_PENDING, "The session has no commit to merge.")
        if is_first:
            new = await commits.without_root(source.git, old, new)

        notes = [
            f"{branch} already has all of the session's commits."
            if new == old
            else f"Merged into {branch} as {new[:10]}."
        ]
        notes += [f"Not committed, and so not merged: {name_some(uncommitted)}."] if uncommitted else []
        notes += merge_plan.left_out(plan)
        notes += await included_work.notes(workspace, plan, request.include)
        notes += commit_messages.foreign_commits(branch, [commit.subject for commit in plan.work.foreign])
        notes += landed.notes
        notes += await _submodule_notes(source, old, new, handovers)
        evidence = r.RefEvidence(
            f"refs/heads/{branch}", None if is_first else old, new, state.tip, notes=tuple(notes)
        )
        await advancing.advance(workspace, evidence, handovers)
        if request.style:
            merge_styles.remember(workspace.service.home, state.origin.project_key, request.style)


def _style(workspace: Workspace, request: q.Merge) -> MergeStyle:
    if request.squash and request.style not in (None, "squash"):
        raise Refusal(Code.BAD_REQUEST, f"A merge cannot both squash and {request.style}. Ask for one style.")
    if request.squash:
        return "squash"
    project_key = workspace.worktree.origin.project_key
    return request.style or merge_styles.remembered(workspace.service.home, project_key)


async def _check(workspace: Workspace, source: Source, plan: MergePlan, *, allow_markers: bool) -> None:
    session = workspace.session.state.id
    work = plan.work
    merge_plan.require_independent(plan, session, "merge")
    if plan.conflicts:
        raise Refusal(
            Code.CONFLICT,
            f"Both sides changed {name_paths(plan.conflicts)}, so your checkout was not touched. "
            f"The agent can resolve it: `/update --resolve`, or `tinyharness update {session} --resolve`. "
            "To resolve it yourself, use `--by-hand` instead.",
            remedy="resolve",
        )
    marked = (
        set() if allow_markers else await conflict_markers.added_between(source.git, work.target, plan.tree)
    )
    if marked:
        raise Refusal(
            Code.CONFLICT_MARKERS,
            f"The merge would add conflict markers to {name_paths(marked)}, so nothing was merged. "
            "Remove them in the session. If they belong there, use `/merge --allow-markers`, "
            f"or `tinyharness merge {session} --allow-markers`.",
        )
    has_commits = not all(commit.is_merge for commit in work.commits)
    if plan.held and has_commits and plan.tree == await commits.tree_of(source.git, work.target):
        await _require_something_of_its_own(workspace, plan)


async def _require_something_of_its_own(workspace: Workspace, plan: MergePlan) -> None:
    """Whoever had the agent commit their work does not want a merge that brings nothing."""
    work = plan.work
    whole = await merge_plan.plan_for(workspace, work.target, work.tip, [included_work.EVERYTHING])
    if whole.tree != plan.tree and not whole.conflicts:
        raise Refusal(
            Code.CONFLICT,
            f"The session's commits hold only your uncommitted work in {name_paths(plan.held)}. "
            "To merge that, name the files: `merge --include PATH`, or `merge --include .` for all of them.",
        )


async def _submodule_notes(
    source: Source, old: str, new: str, handovers: list[submodules.Handover]
) -> list[str]:
    notes = [
        f"Your {printable(handover.path)} now has the session's commit {handover.commit[:10]}. "
        "Push that before you push this branch."
        for handover in handovers
    ]
    if moved := await submodules.moved(source.git, old, new):
        names = name_some([printable(path) for path in moved])
        notes.append(f"Run `git submodule update --init --recursive` in your checkout for {names}.")
    return notes
