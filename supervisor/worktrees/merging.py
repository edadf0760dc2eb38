"""`merge`. The commit is worked out apart from any checkout, so a conflict touches none."""

import trio

from protocol import records as r
from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.paths import printable
from protocol.preferences import MergeStyle
from protocol.session import Operation
from supervisor.base.wording import name_paths, name_some
from supervisor.config import merge_styles
from supervisor.git import conflict_markers, history
from supervisor.git.program import GitFailed
from supervisor.git.source import Source, find_source
from supervisor.sessions import conflict_messages, operations
from supervisor.worktrees import commit_messages, submodules, target
from supervisor.worktrees.merge_styles import Landing
from supervisor.worktrees.own_work import OwnWork, own_work
from supervisor.worktrees.target import source_branch
from supervisor.worktrees.workspace import Workspace


def _lock(workspace: Workspace) -> trio.Lock:
    return workspace.service.merging[workspace.worktree.common_dir]


async def merge(workspace: Workspace, request: q.Merge) -> None:
    conflict_messages.require_none(workspace.session.state, "merge")
    style = _style(workspace, request)
    uncommitted = sorted({name for names in await workspace.uncommitted() for name in names})
    async with _lock(workspace):
        if request.into is not None:
            await _choose_target(workspace, request.into)
        source, branch, old = await source_branch(workspace)
        await _require_on(source, branch)
        await source.require_clean(workspace.service.home)
        state = workspace.session.state
        work = await own_work(source.git, state, old)
        tree = await _checked_tree(workspace, source, work, allow_markers=request.allow_markers)
        handovers = await submodules.handovers(workspace, old, tree)
        landed = await Landing(source.git, state, work, tree).commit(style, keep_undone=request.keep_undone)
        new = landed.commit

        notes = [
            f"{branch} already has all of the session's commits."
            if new == old
            else f"Merged into {branch} as {new[:10]}."
        ]
        notes += [f"Not committed, and so not merged: {name_some(uncommitted)}."] if uncommitted else []
        notes += commit_messages.foreign_commits(branch, [commit.subject for commit in work.foreign])
        notes += landed.notes
        notes += await _submodule_notes(source, old, new, handovers)
        if request.style:
            merge_styles.remember(workspace.service.home, state.origin.project_key, request.style)
        evidence = r.RefEvidence(f"refs/heads/{branch}", old, new, state.tip, notes=tuple(notes))
        operation = await workspace.begin("merge", evidence)
        problem = await _carry_out(workspace, source, evidence, handovers)
        await _settle(workspace, operation, problem)
    workspace.outcome_of(operation, Code.CONFLICT)


def _style(workspace: Workspace, request: q.Merge) -> MergeStyle:
    if request.squash and request.style not in (None, "squash"):
        raise Refusal(Code.BAD_REQUEST, f"A merge cannot both squash and {request.style}. Ask for one style.")
    if request.squash:
        return "squash"
    project_key = workspace.worktree.origin.project_key
    return request.style or merge_styles.remembered(workspace.service.home, project_key)


async def _choose_target(workspace: Workspace, branch: str) -> None:
    """Records the target. It stays chosen if the merge conflicts, so that `update` uses the same branch."""
    source = await find_source(workspace.service.children, workspace.worktree.origin.project)
    await target.require_branch(source.git, branch)
    await _require_on(source, branch)
    await target.choose(workspace, branch)


async def _require_on(source: Source, branch: str) -> None:
    _, checked_out = await source.head()
    if checked_out != branch:
        other = f" To merge into {checked_out}, add `--into {checked_out}`." if checked_out else ""
        raise Refusal(
            Code.BAD_REQUEST, f"{source.root} is not on {branch}. Run `git switch {branch}` there.{other}"
        )


async def _checked_tree(workspace: Workspace, source: Source, work: OwnWork, *, allow_markers: bool) -> str:
    session = workspace.session.state.id
    tree, in_conflict = await history.merged_tree(source.git, work.against, work.tip)
    if in_conflict:
        raise Refusal(
            Code.CONFLICT,
            f"Both sides changed {name_paths(in_conflict)}, so your checkout was not touched. "
            f"The agent can resolve it: `/update --resolve`, or `tinyharness update {session} --resolve`. "
            "To resolve it yourself, use `--by-hand` instead.",
            remedy="resolve",
        )
    marked = set() if allow_markers else await conflict_markers.added_between(source.git, work.target, tree)
    if marked:
        raise Refusal(
            Code.CONFLICT_MARKERS,
            f"The merge would add conflict markers to {name_paths(marked)}, so nothing was merged. "
            "Remove them in the session. If they belong there, use `/merge --allow-markers`, "
            f"or `tinyharness merge {session} --allow-markers`.",
        )
    return tree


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


async def _carry_out(
    workspace: Workspace, source: Source, evidence: r.RefEvidence, handovers: list[submodules.Handover]
) -> str:
    """Fast-forwards the checkout. Returns the cause to report if the branch turns out not to have moved."""
    try:
        await submodules.hand_over(workspace, handovers)
        # Signing can take minutes, and `git merge` moves whichever branch is checked out.
        if await source.head() != (evidence.old, evidence.ref.removeprefix("refs/heads/")):
            return "Your checkout moved meanwhile. Merge again."
    except GitFailed as error:
        return error.message
    only_forwards = ("--ff-only", "--no-squash", "--no-overwrite-ignore", "--no-autostash")
    done = await source.git.attempt("merge", "-q", *only_forwards, evidence.new)
    if ".lock" in done.errors:
        first_line = done.errors.partition("\n")[0]
        return (
            f"Another Git command is at work in your checkout. Wait, and merge again. Git said: {first_line}"
        )
    return f"Git said: {' '.join(done.errors.split())}"


async def settle_merge(workspace: Workspace, operation: Operation, cause: str) -> None:
    async with _lock(workspace):
        await _settle(workspace, operation, cause)


async def _settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    session = workspace.session
    worktree = workspace.worktree
    evidence = operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    if await history.is_ancestor(worktree.repository, evidence.new, evidence.ref):
        return await session.record(
            *operations.give_up(session.state), operations.succeeded(operation, *evidence.notes)
        )
    source = await find_source(workspace.service.children, worktree.origin.project)
    await _take_back_files(source, evidence)
    try:
        await source.require_clean(workspace.service.home)
    except Refusal as dirty:
        finding = (
            f"{cause} The merge did not finish, and may have written part of its files. {dirty.message} "
            "Look at them with `git status`, then merge again, or adopt the session as it is."
        )
        return await session.record(*operations.doubted(session.state, operation, finding))
    await session.record(operations.failed(operation, f"Nothing was merged. {cause}"))


async def _take_back_files(source: Source, evidence: r.RefEvidence) -> None:
    """Git writes the files and the index first, and can then fail to move the branch.

    The merge wrote them if the index is exactly the new commit. `read-tree` never overwrites a later edit.
    """
    head, _ = await source.head()
    staged = await source.git.attempt("diff-index", "--cached", "--quiet", evidence.new, "--")
    if head == evidence.old and staged.code == 0:
        await source.git.attempt("update-index", "-q", "--refresh")
        await source.git.attempt("read-tree", "-m", "-u", "--no-recurse-submodules", evidence.new, head)
