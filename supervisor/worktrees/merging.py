"""`merge`. The commit is worked out apart from any checkout, so a conflict touches none."""

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.session import Operation, Session
from protocol.states import OperationState
from supervisor.git import history
from supervisor.git.program import Git
from supervisor.git.source import Source, find_source
from supervisor.rules import messages, operations
from supervisor.rules.messages import name_paths, name_some
from supervisor.worktrees.workspace import Workspace


async def source_branch(workspace: Workspace) -> tuple[Source, str, str]:
    """The branch that the session began on, and its tip. Failing that, the one that is checked out."""
    origin = workspace.worktree.origin
    source = await find_source(workspace.service.children, origin.project)
    name = origin.source_branch
    if name and (tip := await workspace.worktree.find_commit(f"refs/heads/{name}")):
        return source, name, tip
    tip, name = await source.head()
    if name is None:
        raise Refusal(Code.BAD_REQUEST, f"{source.root} is on no branch. Switch to one there.")
    return source, name, tip


async def last_merge(git: Git, session: Session, source_tip: str) -> tuple[int, str] | None:
    """The record number and the session's tip at its latest merge that the source's branch still has."""
    for operation in reversed(session.operations.values()):
        evidence = operation.evidence
        is_merge = operation.kind == "merge" and operation.state is OperationState.SUCCEEDED
        if (
            is_merge
            and isinstance(evidence, r.RefEvidence)
            and await history.is_ancestor(git, evidence.new, source_tip)
        ):
            return operation.number, evidence.merged or evidence.new
    return None


async def with_squashes(git: Git, session: Session, source_tip: str) -> str:
    """The source's tip as it would be had our squashes been merges, so that they are no conflict."""
    merged = await last_merge(git, session, source_tip)
    if merged is None or await history.is_ancestor(git, merged[1], source_tip):
        return source_tip
    return await history.commit_tree(git, f"{source_tip}^{{tree}}", [source_tip, merged[1]], "Stand-in")


async def merge(workspace: Workspace, *, squash: bool) -> None:
    state = workspace.session.state
    source, branch, old = await source_branch(workspace)
    if (await source.head())[1] != branch:
        raise Refusal(Code.BAD_REQUEST, f"{source.root} is not on {branch}. Run `git switch {branch}` there.")
    await source.require_clean(workspace.service.home)
    new = await _merge_commit(workspace, source.git, old, squash=squash)
    uncommitted = sorted({name for names in await workspace.uncommitted() for name in names})
    notes = [
        f"{branch} already has all of the session's commits."
        if new == old
        else f"Merged into {branch} as {new[:10]}."
    ]
    if uncommitted:
        notes.append(f"Not committed, and so not merged: {name_some(uncommitted)}.")

    evidence = r.RefEvidence(f"refs/heads/{branch}", old, new, state.tip, notes=tuple(notes))
    operation = await workspace.begin("merge", evidence)
    done = await source.git.attempt(
        "merge", "-q", "--ff-only", "--no-overwrite-ignore", "--no-autostash", new
    )
    await settle_merge(workspace, operation, f"Git said: {' '.join(done.errors.split())}")
    workspace.outcome_of(operation, Code.CONFLICT)


async def _merge_commit(workspace: Workspace, git: Git, old: str, *, squash: bool) -> str:
    state = workspace.session.state
    stand_in = await with_squashes(git, state, old)
    if await history.is_ancestor(git, state.tip, stand_in):
        return old
    if not squash and await history.is_ancestor(git, old, state.tip):
        return state.tip
    tree, conflicts = await history.merged_tree(git, stand_in, state.tip)
    if conflicts:
        raise Refusal(
            Code.CONFLICT,
            f"Both sides changed {name_paths(conflicts)}, so your checkout was not touched. "
            f"The agent can resolve it: `/update --resolve`, or `tinyharness update {state.id} --resolve`.",
        )
    if not squash:
        message = messages.merge_message(state, f"Merge branch '{state.origin.branch}'")
        return await history.commit_tree(git, tree, [old, state.tip], message, sign=True)
    if tree == (await workspace.worktree.read_commit(old)).tree:
        return old
    since = await last_merge(git, state, old)
    return await history.commit_tree(
        git, tree, [old], messages.squash_message(state, since[0] if since else 0), sign=True
    )


async def settle_merge(workspace: Workspace, operation: Operation, cause: str) -> None:
    session, worktree, evidence = workspace.session, workspace.worktree, operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    if await history.is_ancestor(worktree.repository, evidence.new, evidence.ref):
        return await session.record(
            *operations.give_up(session.state), operations.succeeded(operation, *evidence.notes)
        )
    source = await find_source(workspace.service.children, worktree.origin.project)
    try:
        await source.require_clean(workspace.service.home)
    except Refusal as dirty:
        finding = (
            f"{cause} The merge did not finish, and may have written part of its files. {dirty.message} "
            "Look at them with `git status`, then merge again, or adopt the session as it is."
        )
        return await session.record(*operations.doubted(session.state, operation, finding))
    await session.record(operations.failed(operation, f"Nothing was merged. {cause}"))
