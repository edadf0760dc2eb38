"""`abandon`, which saves everything, and `cleanup`, which removes a worktree once nothing would be lost."""

import contextlib

import trio

from protocol import records as r
from protocol.errors import Code, Failure, Refusal
from protocol.paths import printable
from protocol.session import Operation
from supervisor.base.concurrency import both
from supervisor.base.storage import remove_tree, sync_folder, writing_to
from supervisor.base.wording import name_paths, name_some
from supervisor.checkpoints import compare
from supervisor.git import entries, history
from supervisor.git.source import Source, find_source
from supervisor.sessions import conflict_messages, operations
from supervisor.worktrees import commit_messages, merge_plan, unsaved_work
from supervisor.worktrees.checkout import sides
from supervisor.worktrees.target import source_branch
from supervisor.worktrees.workspace import Workspace


async def abandon(workspace: Workspace) -> None:
    state = workspace.session.state
    worktree = workspace.worktree
    processes = workspace.session.processes
    await processes.stop(*processes.running)
    checkpoint = await workspace.capture()
    async with await workspace.confined_git() as git:
        tree = await git.stage_everything()
    notes = [f"Abandoned. Its commits stay on {state.origin.branch}, and all its files in a checkpoint."]
    evidence = r.RefEvidence(worktree.ref, state.tip, state.tip, None, checkpoint, tuple(notes))
    if tree != (await worktree.read_commit(state.tip)).tree:
        branch = f"{state.origin.branch}.saved-{len(state.operations) + 1}"
        message = commit_messages.merge_message(state, "Save the uncommitted files of an abandoned session")
        saved = await history.commit_tree(worktree.git, tree, [state.tip], message)
        notes.append(f"What was uncommitted is also on {branch}.")
        evidence = r.RefEvidence(f"refs/heads/{branch}", None, saved, None, checkpoint, tuple(notes))
    operation = await workspace.begin("abandon", evidence)
    done = await worktree.repository.attempt("update-ref", evidence.ref, evidence.new, evidence.old or "")
    await settle_abandon(workspace, operation, done.errors)
    workspace.outcome_of(operation, Code.GIT_FAILED)


async def settle_abandon(workspace: Workspace, operation: Operation, cause: str) -> None:
    session = workspace.session
    evidence = operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    if await workspace.worktree.find_commit(evidence.ref) != evidence.new:
        return await session.record(operations.failed(operation, f"The session was not abandoned. {cause}"))
    await session.record(
        *operations.give_up(session.state),
        operations.succeeded(operation, *evidence.notes),
        r.WorktreeSeen(session.state.tip, evidence.checkpoint),
        r.StatusChanged(abandoned=True, cleaned=False),
    )


async def cleanup(workspace: Workspace, *, force: bool) -> None:
    state = workspace.session.state
    if not state.abandoned:
        conflict_messages.require_none(state, "clean up")
    processes = workspace.session.processes
    if processes.running and not force:
        raise Refusal(
            Code.SESSION_BUSY,
            f"Still running in the background: {', '.join(processes.running)}. "
            "Stop that with /processes stop, or add --force.",
        )

    async def check() -> tuple[str, list[str]]:
        now = await workspace.capture()
        if state.abandoned:
            return now, await _check_abandoned(workspace, now, force=force)
        return now, await _check_merged(workspace, force=force)

    if workspace.session.terminal:  # A refusal must not cost the user their shell.
        await check()
    await end_its_programs(workspace)
    checkpoint, notes = await check()
    workspace.outcome_of(await _remove(workspace, checkpoint, notes), Code.STORAGE_FAILED)


async def remove_a_subagents_worktree(workspace: Workspace) -> None:
    await end_its_programs(workspace)
    await _remove(workspace, workspace.session.state.checkpoint, [])


async def end_its_programs(workspace: Workspace) -> None:
    session = workspace.session
    await session.processes.stop(*session.processes.running)
    if session.terminal:
        await session.terminal.end()
    for server in workspace.service.servers.pop(session.state.id, {}).values():
        await server.stop()


async def _remove(workspace: Workspace, checkpoint: str | None, notes: list[str]) -> Operation:
    worktree = workspace.worktree
    tip = workspace.session.state.tip
    evidence = r.RefEvidence(worktree.ref, tip, tip, None, checkpoint, tuple(notes))
    operation = await workspace.begin("cleanup", evidence)
    problem = ""
    try:
        worktree.path.rename(worktree.staging)
        sync_folder(worktree.path.parent)
    except OSError as error:
        problem = str(error)
    await settle_cleanup(workspace, operation, problem)
    return operation


async def _check_abandoned(workspace: Workspace, now: str, *, force: bool) -> list[str]:
    """Returns what to tell the user once the worktree is gone."""
    state = workspace.session.state
    saved = state.checkpoint
    if saved and now != saved and not force:
        changed = name_paths(await workspace.read(lambda store: compare.between(store, saved, now)))
        raise Refusal(
            Code.WOULD_LOSE_WORK,
            f"Since the session was abandoned, {changed or 'what is staged or committed'} changed. "
            "Abandon it again to save that too.",
        )
    lost = _described(await unsaved_work.outside_checkpoints(workspace))
    if lost and not force:
        raise _would_lose(state.id, lost, "Push them")
    return [f"Removed with it: {'; '.join(lost)}."] if lost else []


async def _check_merged(workspace: Workspace, *, force: bool) -> list[str]:
    """Returns what to tell the user once the worktree is gone."""
    found, is_clean = await both(lambda: unsaved_work.find(workspace), workspace.worktree.is_surely_clean)
    in_status = () if is_clean else await workspace.uncommitted()
    uncommitted = sorted({name for names in in_status for name in names})
    only_here = await _not_in_the_checkout(workspace)
    if only_here is not None:
        uncommitted = [name for name in uncommitted if _covers(name, only_here)]
    lost = [f"the uncommitted {name_some(uncommitted)}"] if uncommitted else []
    lost += _described(found)
    unmerged = [] if force or only_here == [] else await _unmerged_commits(workspace)
    if (lost or unmerged) and not force:
        advice = "Merge or apply the session" if unmerged else "Move what you need out of the worktree"
        raise _would_lose(
            workspace.session.state.id, lost + unmerged, f"{advice}, or abandon it to save it all"
        )
    notes = [f"Removed with it: {'; '.join(lost)}."] if lost else []
    if found.rebuildable:
        notes.append(f"Removed, since they can be built again: {_named(found.rebuildable)}.")
    return notes


async def _not_in_the_checkout(workspace: Workspace) -> list[str] | None:
    """Lists the files that neither came from the checkout nor went there. None if no file ever did."""
    if workspace.session.state.shared is None:
        return None
    source = await sides.source_of(workspace)
    base = await sides.base(workspace, source)
    worktree = await sides.of_the_worktree(workspace, base.tree)
    return [
        path.decode(errors="replace")
        for path in await entries.tree_moves(source.git, base.tree, worktree.tree)
    ]


def _covers(name: str, paths: list[str]) -> bool:
    """`git status` names an untracked folder in place of its files."""
    return any(f"{path}/".startswith(name.removesuffix("/") + "/") for path in paths)


def _described(found: unsaved_work.Leftovers) -> list[str]:
    kinds = {
        "the ignored {}": found.files,
        "the changes to {}": found.in_repositories,
        "the commits that only {} has": found.repositories,
    }
    return [phrase.format(_named(paths)) for phrase, paths in kinds.items() if paths]


def _named(paths: set[str]) -> str:
    """Names shallow paths first, so that a large folder cannot hide `.env`."""
    return name_some([printable(path) for path in sorted(paths, key=lambda path: (path.count("/"), path))])


def _would_lose(session: str, lost: list[str], advice: str) -> Refusal:
    return Refusal(
        Code.WOULD_LOSE_WORK,
        f"Cleaning up would lose {'; '.join(lost)}. {advice}. "
        f"To go on anyway: `/cleanup --force`, or `tinyharness cleanup {session} --force`.",
    )


async def _unmerged_commits(workspace: Workspace) -> list[str]:
    state = workspace.session.state
    if state.tip == state.origin.base:
        return []
    _, branch, target_tip = await _branch_to_compare(workspace)
    plan = await merge_plan.plan_for(workspace, target_tip, state.tip)
    # However it got there, the source has the work if merging it again would change nothing.
    if plan.tree == (await workspace.worktree.read_commit(target_tip)).tree and not (
        plan.conflicts or plan.needed
    ):
        return []
    subjects = [f'"{commit.subject}"' for commit in reversed(plan.work.commits)]
    return [f"the commits that {branch} lacks, {name_some(subjects)}"]


async def _branch_to_compare(workspace: Workspace) -> tuple[Source, str, str]:
    """If the target is gone, the branch that is checked out may have the work. It is only read."""
    try:
        return await source_branch(workspace)
    except Refusal:
        source = await find_source(workspace.service.children, workspace.worktree.origin.project)
        tip, branch = await source.head()
        if branch is None:
            raise
        return source, branch, tip


async def settle_cleanup(workspace: Workspace, operation: Operation, cause: str) -> None:
    """The rename is the moment of removal. The rest deletes only the session's own, and can be repeated."""
    session = workspace.session
    worktree = workspace.worktree
    evidence = operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    if worktree.path.exists():
        return await session.record(operations.failed(operation, f"The worktree was not removed. {cause}"))
    with writing_to(worktree.staging):
        for folder in (worktree.staging, worktree.git_dir, session.files.temporary, session.files.git_view):
            await trio.to_thread.run_sync(remove_tree, folder)
    with contextlib.suppress(Failure):
        if session.state.origin.task or await _is_merged(workspace, evidence.new):
            await worktree.repository.output("update-ref", "-d", evidence.ref, evidence.new)
    has_branch = await worktree.find_commit(evidence.ref)
    stays = f"The branch {worktree.origin.branch} stays." if has_branch else ""
    await session.record(
        operations.succeeded(operation, f"The worktree was removed. {stays}".strip(), *evidence.notes),
        r.WorktreeSeen(evidence.new, evidence.checkpoint),
        r.StatusChanged(session.state.abandoned, cleaned=True),
    )


async def _is_merged(workspace: Workspace, tip: str) -> bool:
    source, _, target_tip = await _branch_to_compare(workspace)
    return not workspace.session.state.abandoned and await history.is_ancestor(source.git, tip, target_tip)
