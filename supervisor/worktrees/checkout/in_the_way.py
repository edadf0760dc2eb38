"""Carrying uncommitted changes over a merge or an update of the same file, where Git would refuse."""

from collections.abc import Collection

from protocol.checkout import CheckoutTrees, SharedFiles, TransferEvidence
from protocol.errors import Code, Refusal
from supervisor.base.wording import name_paths
from supervisor.git import entries, three_way, tree_edits, uncommitted
from supervisor.git.entries import Entry, Moves
from supervisor.git.source import Source
from supervisor.git.three_way import Versions
from supervisor.worktrees.checkout import sides, transfer
from supervisor.worktrees.checkout.sides import Side
from supervisor.worktrees.workspace import Workspace


async def of_a_merge(
    workspace: Workspace, source: Source, moves: Moves
) -> tuple[CheckoutTrees, dict[bytes, Entry]]:
    """Gives the checkout's files the merge's changes, as an apply. `moves` has only the edited paths.

    Returns the checkout as it was, and the entries of what was staged and is to stay so.
    """
    state = workspace.session.state
    git = source.git
    base = await sides.base(workspace, source)
    read_at = await sides.now()
    status = await sides.status_of(workspace, source)
    trees = await uncommitted.trees(source, status, workspace.service.scratch)
    files = await entries.tree_entries(git, trees.files, moves)
    staged = await entries.tree_entries(git, trees.staged, moves)
    ends = await three_way.files(
        git, {path: Versions(old, files.get(path), new) for path, (old, new) in moves.items()}
    )
    worktree = await sides.of_the_worktree(workspace, base.tree)
    if rest := moves.keys() - ends.keys():
        # The checkout may have an earlier apply, or work that the commits include. Those are no conflict.
        common = await entries.tree_entries(git, base.tree, rest)
        own = await entries.tree_entries(git, worktree.tree, rest)
        ends |= await three_way.files(
            git, {path: Versions(common.get(path), files.get(path), own.get(path)) for path in rest}
        )
    partly_staged = {path for path, move in moves.items() if staged.get(path) not in (*move, files.get(path))}
    if blocked := (moves.keys() - ends.keys()) | partly_staged | (status.unmerged & moves.keys()):
        raise refusal(source, blocked)

    wanted = {
        path: entries.Move(files.get(path), end) for path, end in ends.items() if end != files.get(path)
    }
    prepared = await transfer.prepare(
        workspace, git, wanted, worktree, Side(source.root, trees.files, read_at)
    )
    if prepared.files:
        notes = (f"Applied to your checkout, for a merge: {name_paths(prepared.files)}.",)
        evidence = TransferEvidence(
            prepared.before, prepared.after, state.shared, state.shared, trees.files, notes
        )
        await transfer.carry_out(workspace, "apply", evidence)
    return trees, {path: ends[path] for path, move in moves.items() if staged.get(path) not in move}


def refusal(source: Source, paths: Collection[bytes]) -> Refusal:
    return Refusal(
        Code.CONFLICT,
        f"The merge would overwrite uncommitted changes in {name_paths(paths)}, "
        f"so {source.root} was not touched. Commit or stash them, and merge again.",
    )


async def of_an_update(workspace: Workspace, source: Source, moves: Moves) -> None:
    """Gives the worktree's copies of the user's work the update's changes. `moves` has only those paths."""
    git = source.git
    state = workspace.session.state
    base = await sides.base(workspace, source)
    worktree = await sides.of_the_worktree(workspace, base.tree)
    files = await entries.tree_entries(git, worktree.tree, moves)
    staged = await entries.index_entries(workspace.worktree.git, moves)
    paths = [path for path, move in moves.items() if {files.get(path), staged.get(path)} != {move.before}]
    ends = await three_way.files(
        git, {path: Versions(moves[path].before, files.get(path), moves[path].after) for path in paths}
    )
    # The user has gone on, and committed. A copy that the session never changed simply gives way.
    common = await entries.tree_entries(git, base.tree, paths)
    replaced = {
        path: moves[path].after for path in paths if path not in ends and common.get(path) == files.get(path)
    }
    ends |= replaced
    if blocked := set(paths) - ends.keys():
        raise Refusal(
            Code.CONFLICT,
            f"The worktree has uncommitted changes in {name_paths(blocked)}, so nothing was changed. "
            "Commit them (`!git commit -a`), then update again.",
        )

    wanted = {
        path: entries.Move(files.get(path), end) for path, end in ends.items() if end != files.get(path)
    }
    prepared = await transfer.prepare(workspace, git, wanted, worktree, worktree)
    if prepared.files:
        shared = SharedFiles(await tree_edits.edited_tree(git, base.tree, replaced), base.commits)
        notes = (f"Brought from the user's new commits: {name_paths(prepared.files)}.",)
        evidence = TransferEvidence(
            prepared.before, prepared.after, shared, state.shared, worktree.tree, notes, finishes_itself=True
        )
        await transfer.carry_out(workspace, "refresh", evidence)
    # Git leaves a file alone whose index entry is already the new one.
    await entries.set_and_refresh(
        workspace.worktree.git, {path: moves[path].after for path in paths}, state.tip
    )
