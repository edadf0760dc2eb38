"""What a turn's own Git commands left uncommitted, apart from the files that it changed."""

from typing import NamedTuple

from protocol.session import Turn
from supervisor.git import entries
from supervisor.git.entries import Entry
from supervisor.worktrees.workspace import Workspace


class Leftovers(NamedTuple):
    on_disk: set[bytes]
    """Paths that a reset took out of the branch, and left in the worktree."""
    staged: dict[bytes, Entry]
    """Index entries that the commands changed, as `git rm --cached` does."""


async def find(workspace: Workspace, turns: list[Turn]) -> Leftovers:
    used_git = [turn for turn in turns if any(op.kind == "git" for op in turn.operations.values())]
    if not used_git:
        return Leftovers(set(), {})
    return Leftovers(await _rewritten(workspace, used_git), await _staged(workspace, used_git))


async def _rewritten(workspace: Workspace, turns: list[Turn]) -> set[bytes]:
    worktree = workspace.worktree
    paths: set[bytes] = set()
    for taken in (taken for turn in turns for taken in turn.taken if not taken.appends):
        moves = await entries.tree_moves(worktree.repository, taken.old, taken.new)
        paths |= {
            path for path, move in moves.items() if all(entries.objects_of(side) for side in move if side)
        }
    if not paths:
        return paths
    # Neither an ignored file nor one outside a sparse checkout is this turn's to commit or delete.
    rows = await worktree.git.names("ls-files", "-t", "-z", "--cached", "--others", "--exclude-standard")
    return paths.intersection(row[2:] for row in rows if not row.startswith(b"S"))


async def _staged(workspace: Workspace, turns: list[Turn]) -> dict[bytes, Entry]:
    spans = [span for turn in turns for span in turn.spans if span.after]
    pairs = await workspace.read(
        lambda store: [(store.manifest(span.before), store.manifest(span.after or "")) for span in spans]
    )
    touched = set()
    for before, after in pairs:
        was = entries.parse_raw_diff(before.staged)
        now = entries.parse_raw_diff(after.staged)
        touched |= {path for path, move in now.items() if path not in was or was[path].after != move.after}
    if not touched:
        return {}
    staged = await workspace.worktree.git.output("diff-index", "--cached", "-z", "--no-renames", "HEAD", "--")
    return {path: move.after for path, move in entries.parse_raw_diff(staged).items() if path in touched}
