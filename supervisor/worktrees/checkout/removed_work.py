"""Noticing when the worktree has lost the user's work, as after `git stash`. An apply would remove it too."""

import collections
from pathlib import Path

from msgspec.structs import replace

from protocol import records as r
from protocol.paths import printable
from supervisor.git import entries, gc_pins, similar_files, tree_edits
from supervisor.git.entries import Moves
from supervisor.git.uncommitted import Status
from supervisor.worktrees.checkout import borrowed, sides
from supervisor.worktrees.checkout.borrowed import Copies
from supervisor.worktrees.workspace import Workspace

_EDITS_CHECKED = 5
"""For each file. A command that puts an older version back removes the latest edits with any others."""


async def in_an_apply(workspace: Workspace, status: Status, moves: Moves) -> set[bytes]:
    """Returns the paths in which the moves take out a change that the user made, committed since or not."""
    git = workspace.worktree.source
    copies = _latest(borrowed.of_paths(await borrowed.all_copies(workspace), moves))
    paths = borrowed.paths_in(copies)
    had = await borrowed.take_out(git, copies, {path: moves[path].before for path in paths})
    has = await borrowed.take_out(git, copies, {path: moves[path].after for path in paths})
    removed = {path for copy, held in had.held.items() for path in held.keys() - has.held[copy].keys()}
    removed |= {path for path in borrowed.paths_in(had.held) & status.changed if moves[path].after is None}

    deleted = {path: old for path, (old, new) in moves.items() if path in removed and old and not new}
    added = {path: new for path, (old, new) in moves.items() if new and not old}
    matches = await similar_files.find(git, deleted, added)
    removed -= {match.old for match in matches if match.share_kept >= similar_files.SHARE_KEPT_BY_A_RENAME}
    return {path for path in removed if not await _was_edited_on_purpose(workspace, path)}


def _latest(copies: Copies) -> Copies:
    seen: collections.Counter[bytes] = collections.Counter()
    latest: Copies = {}
    for copy, moves in reversed(copies.items()):
        seen.update(moves.keys())
        latest = {copy: {path: moves[path] for path in moves if seen[path] <= _EDITS_CHECKED}, **latest}
    return latest


async def _was_edited_on_purpose(workspace: Workspace, path: bytes) -> bool:
    """Whether file tools alone made the worktree's file out of the checkout's. Each edit was shown."""
    name = printable(path)
    content = await workspace.file_hash(Path(workspace.worktree.origin.project, name))
    wanted = await workspace.file_hash(workspace.worktree.path / name)
    reached = {content}
    for turn in workspace.session.state.turns.values():
        writes = (write for operation in turn.operations.values() for write in operation.writes)
        for write in writes:
            if write.path == name and write.before in reached:
                reached.add(write.after)
    return wanted in reached - {content}


async def after_changing_the_path(workspace: Workspace) -> list[r.Record]:
    """Another path's files can be older than the user's edits, which the session has then not removed."""
    shared = workspace.session.state.shared
    copies = await borrowed.all_copies(workspace)
    paths = borrowed.paths_in(copies)
    if not (shared and paths):
        return []
    git = workspace.worktree.source
    worktree = await sides.of_the_worktree(workspace, shared.tree)
    present, common = [await entries.tree_entries(git, tree, paths) for tree in (worktree.tree, shared.tree)]
    held = (await borrowed.take_out(git, copies, {path: present.get(path) for path in paths})).held
    files = (await borrowed.take_out(git, copies, {path: common.get(path) for path in paths})).files
    for moves in held.values():
        files |= await borrowed.put_in(git, moves, files)
    tree = await tree_edits.edited_tree(git, shared.tree, files)
    await gc_pins.pin(workspace.worktree, "files", [tree])
    return [r.FilesShared(replace(shared, tree=tree))]
