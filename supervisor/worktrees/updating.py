"""`update`: bringing the source's new commits into the session."""

import os

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.session import Operation
from supervisor.git import entries, history
from supervisor.git.confined import is_plain_file
from supervisor.git.program import Git, GitFailed
from supervisor.rules import messages, operations
from supervisor.rules.messages import name_paths
from supervisor.worktrees.merging import source_branch, with_squashes
from supervisor.worktrees.workspace import Workspace


async def update(workspace: Workspace, *, leaves_conflicts: bool) -> list[bytes]:
    """Returns the files in which conflict markers were left, as uncommitted changes."""
    state, worktree = workspace.session.state, workspace.worktree
    source, branch, theirs = await source_branch(workspace)
    old = state.tip
    new, files, conflicts = await _update_commit(
        workspace, source.git, branch, theirs, resolve=leaves_conflicts
    )
    moves = await entries.tree_moves(source.git, old, files)
    await _require_free(workspace, moves)
    notes = [f"Updated from {branch}: {name_paths(moves)}." if moves else f"No file has changed on {branch}."]
    if conflicts:
        notes.append(f"These have conflict markers, which are not committed: {name_paths(conflicts)}.")
    if submodules := [
        path for path, move in moves.items() if (move.after or b"").startswith(entries.GITLINK)
    ]:
        notes.append(f"Run `git submodule update --init` in the worktree for {name_paths(submodules)}.")

    evidence = r.RefEvidence(worktree.ref, old, new, theirs, await workspace.capture(), tuple(notes))
    operation = await workspace.begin("update", evidence)
    problem = ""
    try:
        async with await workspace.confined_git() as git:
            await git.switch_files(old, files)
        await history.move_ref(worktree.git, worktree.ref, old, new, "update")
        committed = await entries.tree_entries(source.git, new) if conflicts else {}
        await entries.set_entries(worktree.git, {path: committed.get(path) for path in conflicts}, new)
    except GitFailed as error:
        problem = error.message
    await settle_update(workspace, operation, problem)
    workspace.outcome_of(operation, Code.CONFLICT)
    return conflicts


async def _update_commit(
    workspace: Workspace, git: Git, branch: str, theirs: str, *, resolve: bool
) -> tuple[str, str, list[bytes]]:
    """The commit, the tree for the files, and the paths in which the two differ."""
    state = workspace.session.state
    if await history.is_ancestor(git, theirs, state.tip):
        return state.tip, state.tip, []
    if await history.is_ancestor(git, state.tip, theirs):
        return theirs, theirs, []
    marked, conflicts = await history.merged_tree(git, state.tip, await with_squashes(git, state, theirs))
    tree, body = marked, ""
    if conflicts and not resolve:
        raise Refusal(
            Code.CONFLICT,
            f"Both sides changed {name_paths(conflicts)}, so nothing was changed. "
            "To hand the conflict to the agent, update with --resolve.",
        )
    if conflicts:
        # No marker is committed, and merging an unresolved session cannot take back the source's work.
        in_source = await entries.tree_entries(git, theirs)
        taken = {path: in_source.get(path) for path in conflicts}
        tree = await entries.edited_tree(git, workspace.service.scratch, marked, taken)
        body = f"As on {branch} until the conflict is resolved: {name_paths(conflicts)}"
    message = messages.merge_message(state, f"Merge branch '{branch}' into the session", body)
    return await history.commit_tree(git, tree, [state.tip, theirs], message, sign=True), marked, conflicts


async def _require_free(workspace: Workspace, moves: entries.Moves) -> None:
    """Git guards uncommitted changes, but would overwrite an ignored file, or a folder of them."""
    root, tracked = bytes(workspace.worktree.path), await entries.index_entries(workspace.worktree.git)
    in_the_way: set[bytes] = set()
    for path in (path for path, move in moves.items() if move.before is None):
        parts = path.split(b"/")
        around = (b"/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
        inside = (
            os.path.relpath(os.path.join(folder, name), root)
            for folder, _, names in os.walk(os.path.join(root, path))
            for name in names
        )
        in_the_way.update(
            each for each in (*around, *inside) if each not in tracked and is_plain_file(root, each)
        )
    if in_the_way:
        raise Refusal(
            Code.CONFLICT, f"The update would overwrite {name_paths(in_the_way)}. Move them away first."
        )


async def settle_update(workspace: Workspace, operation: Operation, cause: str) -> None:
    session, evidence = workspace.session, operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    workspace.worktree.repair_pointers()
    now = await workspace.capture()
    if await history.is_ancestor(workspace.worktree.repository, evidence.new, evidence.ref):
        done = operations.succeeded(operation, *evidence.notes)
        await session.record(*operations.give_up(session.state), done, r.WorktreeSeen(evidence.new, now))
    elif now == evidence.checkpoint:
        await session.record(operations.failed(operation, f"The update changed nothing. {cause}"))
    else:
        finding = (
            f"{cause} The update changed files and did not move the branch. "
            "Update again to finish it, or adopt the worktree as it is."
        )
        await session.record(*operations.doubted(session.state, operation, finding))
