"""Moving the user's branch to a merge's commit, and with it the checkout that is on that branch, if any."""

import contextlib

from msgspec.structs import replace

from protocol import records as r
from protocol.checkout import CheckoutTrees
from protocol.errors import Code, Refusal
from protocol.session import Operation
from protocol.states import OperationState
from supervisor.base.wording import name_paths
from supervisor.git import commits, entries, history
from supervisor.git.confined import is_plain_file
from supervisor.git.entries import Entry, Moves
from supervisor.git.program import GitFailed
from supervisor.git.source import Source, find_source
from supervisor.sessions import operations
from supervisor.worktrees import submodules
from supervisor.worktrees.checkout import applying, in_the_way, sides
from supervisor.worktrees.workspace import Workspace


async def advance(
    workspace: Workspace, evidence: r.RefEvidence, handovers: list[submodules.Handover]
) -> None:
    """The caller holds the checkout's lock."""
    session = workspace.session
    applied = session.state.applied
    checkout = await _checkout_on(workspace, evidence.ref)
    overlap = await _overlap(workspace, checkout, evidence) if checkout else {}
    still_staged: dict[bytes, Entry] = {}
    flags: dict[str, list[bytes]] = {}
    if checkout and overlap:
        flags = await entries.flags_of(checkout.git, overlap)
        trees, still_staged = await in_the_way.of_a_merge(workspace, checkout, overlap)
        evidence = replace(evidence, uncommitted=trees)
    operation = await workspace.begin("merge", evidence)
    try:
        await submodules.hand_over(workspace, handovers)
        problem = await (
            _fast_forward(checkout, evidence, overlap) if checkout else _move(workspace, evidence)
        )
    except GitFailed as error:
        problem = error.message
    await _settle(workspace, operation, problem)
    outcome = session.state.operations[operation.id].state
    if checkout and outcome is OperationState.SUCCEEDED:
        with contextlib.suppress(GitFailed):  # The files have the work, staged or not.
            await entries.set_and_refresh(checkout.git, still_staged, evidence.new)
    if checkout:
        await entries.set_flags(checkout.git, flags)
    if outcome is OperationState.FAILED and session.state.applied != applied:
        await applying.take_back_the_latest(workspace)
    workspace.outcome_of(operation, Code.CONFLICT)


async def _checkout_on(workspace: Workspace, ref: str) -> Source | None:
    """Finds the checkout that is on a branch. It may be another of the user's worktrees."""
    source = await sides.source_of(workspace)
    _, branch = await source.position()
    if f"refs/heads/{branch}" == ref:
        return source
    folder = await source.git.text("for-each-ref", "--format=%(worktreepath)", ref)
    return await find_source(workspace.service.children, folder) if folder else None


async def _moves(checkout: Source, evidence: r.RefEvidence) -> Moves:
    return await sides.file_moves(
        checkout.git, evidence.old or await commits.empty_tree(checkout.git), evidence.new
    )


async def _overlap(workspace: Workspace, checkout: Source, evidence: r.RefEvidence) -> Moves:
    """Returns the merge's changes to paths that have uncommitted work."""
    moves = await _moves(checkout, evidence)
    changed = (await sides.status_of(workspace, checkout)).changed
    added = (path for path, move in moves.items() if move.before is None and path not in changed)
    if ignored := [path for path in added if is_plain_file(bytes(checkout.root), path)]:
        raise Refusal(
            Code.CONFLICT,
            f"The merge would overwrite {name_paths(ignored)}, which Git does not track. Move it first.",
        )
    overlap = {path: moves[path] for path in changed & moves.keys()}
    if overlap and str(checkout.root) != workspace.worktree.origin.project:
        raise in_the_way.refusal(checkout, overlap)
    return overlap


async def _move(workspace: Workspace, evidence: r.RefEvidence) -> str:
    """Unlike update-ref, a fetch refuses a branch that is being rebased, or was checked out a moment ago."""
    fetching = ("fetch", "-q", "--no-write-fetch-head", "--no-tags", "--no-recurse-submodules")
    done = await workspace.worktree.source.attempt(*fetching, ".", f"{evidence.new}:{evidence.ref}")
    return f"Git said: {' '.join(done.errors.split())}"


async def _fast_forward(checkout: Source, evidence: r.RefEvidence, overlap: Moves) -> str:
    """Returns the cause to report if the branch turns out not to have moved."""
    # Signing can take minutes, and `git merge` moves whichever branch is checked out.
    if await checkout.position() != (evidence.old, evidence.ref.removeprefix("refs/heads/")):
        return "Your checkout moved meanwhile. Merge again."
    # Git leaves a file alone whose index entry is already the new one.
    await entries.set_entries(
        checkout.git, {path: move.after for path, move in overlap.items()}, evidence.new
    )
    only_forwards = ("--ff-only", "--no-squash", "--no-overwrite-ignore", "--no-autostash")
    done = await checkout.git.attempt("merge", "-q", *only_forwards, evidence.new)
    if ".lock" in done.errors:
        first_line = done.errors.partition("\n")[0]
        return (
            f"Another Git command is at work in your checkout. Wait, and merge again. Git said: {first_line}"
        )
    return f"Git said: {' '.join(done.errors.split())}"


async def settle_merge(workspace: Workspace, operation: Operation, cause: str) -> None:
    async with workspace.checkout_lock:
        await _settle(workspace, operation, cause)


async def _settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    session = workspace.session
    evidence = operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    if await history.is_ancestor(workspace.worktree.repository, evidence.new, evidence.ref):
        return await session.record(
            *operations.give_up(session.state), operations.succeeded(operation, *evidence.notes)
        )
    checkout = await _checkout_on(workspace, evidence.ref)
    if checkout and (written := await _take_back(workspace, checkout, evidence)):
        finding = (
            f"{cause} The merge did not finish, and may have written {name_paths(written)}. "
            f"Look with `git status` in {checkout.root}, then merge again, or adopt the session as it is."
        )
        return await session.record(*operations.doubted(session.state, operation, finding))
    return await session.record(operations.failed(operation, f"Nothing was merged. {cause}"))


async def _take_back(workspace: Workspace, checkout: Source, evidence: r.RefEvidence) -> set[bytes]:
    """Git writes the files and the index first, and can then fail to move the branch.

    It wrote them if the index has the new entries. `read-tree` never overwrites a later edit.
    Returns the paths that may still be as the merge left them.
    """
    git = checkout.git
    old = evidence.old or await commits.empty_tree(git)
    moves = await _moves(checkout, evidence)
    before = evidence.uncommitted or CheckoutTrees(old, old)
    was_dirty = {
        *await entries.tree_moves(git, old, before.staged),
        *await entries.tree_moves(git, old, before.files),
    }
    if (await checkout.position())[0] == evidence.old:
        index = await entries.index_entries(git, moves)
        is_new = {path for path, move in moves.items() if index.get(path) == move.after}
        ours = is_new & was_dirty
        if moves.keys() - was_dirty and is_new == moves.keys():
            await entries.set_entries(git, {path: moves[path].before for path in ours}, old)
            await git.attempt("update-index", "-q", "--refresh")
            await git.attempt("read-tree", "-m", "-u", "--no-recurse-submodules", evidence.new, old)
        staged = await entries.tree_entries(git, before.staged, ours) if ours else {}
        await entries.set_and_refresh(git, {path: staged.get(path) for path in ours}, old)
    return ((await sides.status_of(workspace, checkout)).changed & moves.keys()) - was_dirty
