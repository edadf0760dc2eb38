"""Bringing what the user has changed in their checkout into the worktree, uncommitted."""

from collections.abc import Sequence

from protocol import records as r
from protocol.checkout import Borrowed, TransferEvidence
from protocol.errors import Code, Refusal
from supervisor.base.wording import name_paths
from supervisor.git import entries, gc_pins, three_way, tree_edits
from supervisor.git.program import Git
from supervisor.git.three_way import Merged
from supervisor.worktrees.checkout import sides, transfer
from supervisor.worktrees.checkout.applying import THE_CHECKOUT, THE_SESSION
from supervisor.worktrees.checkout.sides import Side
from supervisor.worktrees.workspace import Workspace


async def refresh(
    workspace: Workspace, *, leaves_conflicts: bool = False, notes: Sequence[str] = ()
) -> list[bytes]:
    """Returns the paths that were left in conflict. `notes` are said before its own."""
    state = workspace.session.state
    source = await sides.source_of(workspace)
    git = source.git
    base = await sides.base(workspace, source)
    async with workspace.checkout_lock:  # Another session's apply must not be seen half done.
        checkout, status = await sides.of_the_checkout(workspace, source, base.tree)
    if not await sides.file_moves(git, base.tree, checkout.tree):
        return []
    worktree = await sides.of_the_worktree(workspace, base.tree)
    merged = await three_way.trees(git, base.tree, worktree.tree, checkout.tree)
    conflicts = [path for path, entry in merged.unmerged.items() if entries.GITLINK + b" " not in entry]
    if conflicts and not leaves_conflicts:
        raise Refusal(
            Code.CONFLICT,
            f"Both you and the session changed {name_paths(conflicts)}, so your edits were not brought. "
            f"The agent can resolve it: `/update --uncommitted --resolve`, "
            f"or `tinyharness update {state.id} --uncommitted --resolve`.",
            remedy="resolve",
        )
    result = merged.tree
    given = checkout.tree
    if conflicts:
        result, given = await _with_conflicts(workspace, git, merged, base.tree, worktree, checkout)
    shared = await sides.after_sharing(git, base, given, status.head)
    prepared = await transfer.prepare(
        workspace, git, await sides.file_moves(git, worktree.tree, result), checkout, worktree
    )
    if not prepared.files:
        await gc_pins.pin(workspace.worktree, "files", [shared.tree])
        await workspace.session.record(r.FilesShared(shared))
        return conflicts
    told = [*notes, f"Brought from the checkout, uncommitted: {name_paths(prepared.files)}."]
    told += [f"Both sides changed {name_paths(conflicts)}. Resolve that in the session."] if conflicts else []
    borrowed = Borrowed(state.tip, worktree.tree, result)
    evidence = TransferEvidence(
        prepared.before,
        prepared.after,
        shared,
        base,
        worktree.tree,
        tuple(told),
        borrowed,
        finishes_itself=True,
    )
    await transfer.carry_out(workspace, "refresh", evidence)
    return conflicts


async def _with_conflicts(
    workspace: Workspace, git: Git, merged: Merged, base: str, worktree: Side, checkout: Side
) -> tuple[str, str]:
    """Returns the worktree's new files, and those of the checkout that it has then been given.

    A conflict that no marker can show, as in a binary file, stays one until both sides agree.
    """
    result = await three_way.labelled(git, merged, THE_SESSION, THE_CHECKOUT)
    written = await entries.tree_entries(git, result, merged.unmerged)
    unmarked = [
        path for path, stages in merged.unmerged.items() if written.get(path, b" ").split(b" ")[1] in stages
    ]
    own = await entries.tree_entries(git, worktree.tree, unmarked)
    common = await entries.tree_entries(git, base, unmarked)
    return (
        await tree_edits.edited_tree(git, result, {path: own.get(path) for path in unmarked}),
        await tree_edits.edited_tree(git, checkout.tree, {path: common.get(path) for path in unmarked}),
    )


def prompt_to_resolve(workspace: Workspace, conflicts: Sequence[bytes]) -> str:
    return (
        f"You and the user have both changed {name_paths(conflicts)}. "
        f'Where a file has conflict markers, "{THE_SESSION}" is your side and "{THE_CHECKOUT}" is theirs. '
        "Resolve each so that the intent of both is kept, and run the tests. "
        f"A file without markers can only be taken whole: theirs is in {workspace.worktree.origin.project}."
    )
