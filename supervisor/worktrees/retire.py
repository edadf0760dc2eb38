"""`abandon`, which saves everything, and `cleanup`, which removes a worktree once nothing would be lost."""

import contextlib

import trio

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.session import Operation
from supervisor.checkpoints import compare
from supervisor.git import history
from supervisor.rules import messages, operations
from supervisor.rules.messages import name_paths, name_some
from supervisor.storage import remove_tree, sync_folder, writing_to
from supervisor.worktrees.merging import source_branch, with_squashes
from supervisor.worktrees.workspace import Workspace


async def abandon(workspace: Workspace) -> None:
    state, worktree = workspace.session.state, workspace.worktree
    checkpoint = await workspace.capture()
    async with await workspace.confined_git() as git:
        tree = await git.stage_everything()
    notes = [f"Abandoned. Its commits stay on {state.origin.branch}, and all its files in a checkpoint."]
    evidence = r.RefEvidence(worktree.ref, state.tip, state.tip, None, checkpoint, tuple(notes))
    if tree != (await worktree.read_commit(state.tip)).tree:
        branch = f"{state.origin.branch}.saved-{len(state.operations) + 1}"
        message = messages.merge_message(state, "Save the uncommitted files of an abandoned session")
        saved = await history.commit_tree(worktree.git, tree, [state.tip], message)
        notes.append(f"What was uncommitted is also on {branch}.")
        evidence = r.RefEvidence(f"refs/heads/{branch}", None, saved, None, checkpoint, tuple(notes))
    operation = await workspace.begin("abandon", evidence)
    done = await worktree.repository.attempt("update-ref", evidence.ref, evidence.new, evidence.old or "")
    await settle_abandon(workspace, operation, done.errors)
    workspace.outcome_of(operation, Code.GIT_FAILED)


async def settle_abandon(workspace: Workspace, operation: Operation, cause: str) -> None:
    session, evidence = workspace.session, operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    if await workspace.worktree.find_commit(evidence.ref) != evidence.new:
        return await session.record(operations.failed(operation, f"The session was not abandoned. {cause}"))
    await session.record(
        *operations.give_up(session.state),
        operations.succeeded(operation, *evidence.notes),
        r.WorktreeSeen(session.state.tip, evidence.checkpoint),
        r.StandingChanged(abandoned=True, cleaned=False),
    )


async def cleanup(workspace: Workspace) -> None:
    state, worktree = workspace.session.state, workspace.worktree
    for server in workspace.service.servers.pop(state.id, {}).values():
        await server.stop()
    checkpoint = await workspace.capture()
    if state.abandoned:
        await _require_as_abandoned(workspace, checkpoint)
    else:
        await _require_merged(workspace)
    operation = await workspace.begin(
        "cleanup", r.RefEvidence(worktree.ref, state.tip, state.tip, None, checkpoint)
    )
    problem = ""
    try:
        worktree.path.rename(worktree.staging)
        sync_folder(worktree.path.parent)
    except OSError as error:
        problem = str(error)
    await settle_cleanup(workspace, operation, problem)
    workspace.outcome_of(operation, Code.STORAGE_FAILED)


async def _require_as_abandoned(workspace: Workspace, now: str) -> None:
    saved = workspace.session.state.checkpoint
    if saved and now != saved:
        changed = name_paths(await workspace.read(lambda store: compare.between(store, saved, now)))
        raise Refusal(
            Code.WOULD_LOSE_WORK,
            f"Since the session was abandoned, {changed or 'what is staged or committed'} changed. "
            "Abandon it again to save that too.",
        )


async def _require_merged(workspace: Workspace) -> None:
    state = workspace.session.state
    uncommitted = sorted({name for names in await workspace.uncommitted() for name in names})
    lost = [f"the uncommitted {name_some(uncommitted)}"] if uncommitted else []
    if state.tip != state.origin.base:
        source, branch, theirs = await source_branch(workspace)
        stand_in = await with_squashes(source.git, state, theirs)
        # However it got there, the source has the work if merging it again would change nothing.
        merged = await history.merged_tree(source.git, stand_in, state.tip)
        if merged != ((await workspace.worktree.read_commit(theirs)).tree, []):
            subjects = await source.git.text(
                "log", "--no-show-signature", '--format="%s"', f"{stand_in}..{state.tip}", "--"
            )
            lost.append(f"the commits that {branch} lacks, {name_some(subjects.splitlines())}")
    if lost:
        raise Refusal(
            Code.WOULD_LOSE_WORK,
            f"Cleaning up would lose {' and '.join(lost)}. Merge the session, or abandon it to save it all.",
        )


async def settle_cleanup(workspace: Workspace, operation: Operation, cause: str) -> None:
    """The rename is the moment of removal. What follows it deletes only what is ours, and can be repeated."""
    session, worktree, evidence = workspace.session, workspace.worktree, operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    if worktree.path.exists():
        return await session.record(operations.failed(operation, f"The worktree was not removed. {cause}"))
    with writing_to(worktree.staging):
        for ours in (worktree.staging, worktree.git_dir, session.files.temporary):
            await trio.to_thread.run_sync(remove_tree, ours)
    with contextlib.suppress(Refusal):
        source, _, theirs = await source_branch(workspace)
        if not session.state.abandoned and await history.is_ancestor(source.git, evidence.new, theirs):
            await source.git.output("update-ref", "-d", evidence.ref, evidence.new)
    stays = f"The branch {worktree.origin.branch} stays." if await worktree.find_commit(evidence.ref) else ""
    await session.record(
        operations.succeeded(operation, f"The worktree was removed. {stays}".strip()),
        r.WorktreeSeen(evidence.new, evidence.checkpoint),
        r.StandingChanged(session.state.abandoned, cleaned=True),
    )
