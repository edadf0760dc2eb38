"""Merging what a subagent changed into its parent's worktree, three-way. A conflict changes nothing."""

import dataclasses
import hashlib
import os
import tempfile
from pathlib import Path

from protocol.frames import MIB
from protocol.session import Turn
from supervisor.base.storage import writing_to
from supervisor.base.wording import name_paths, name_places
from supervisor.checkpoints import compare
from supervisor.checkpoints.compare import Delta, Difference, Tree, is_content, is_folder
from supervisor.checkpoints.folder_watch import path_and_parents
from supervisor.checkpoints.plan import plan_files
from supervisor.checkpoints.restore import Restore, require_objects
from supervisor.checkpoints.store import CheckpointError, Kind, Node, Store
from supervisor.worktrees import rebuildable
from supervisor.worktrees.ignored import ignored_roots
from supervisor.worktrees.workspace import Workspace

_LARGEST_MERGED_FILE = 8 * MIB
_DIFF_BYTES = 20_000


@dataclasses.dataclass(frozen=True)
class Plan:
    changes: Delta
    conflicts: Delta
    """The subagent's own change to each path that cannot take it."""
    ignored: set[bytes]
    left_out: set[bytes]


@dataclasses.dataclass(frozen=True)
class Merged:
    notes: list[str]
    """What the model is told."""
    diff: str = ""
    problem: str = ""
    """What the user is told too."""
    has_failed: bool = False


def failed(cause: str) -> Merged:
    problem = f"Its changes were not all merged. {cause}"
    return Merged([problem], problem=problem, has_failed=True)


async def plan(workspace: Workspace, now: str, turn: Turn) -> Plan:
    """`now` is a checkpoint of the parent's files, and `turn` is the subagent's."""
    own = await workspace.read(lambda store: compare.across(store, turn.spans))
    ignored = await ignored_roots(workspace.worktree, own.keys())
    left_out = _built_among(own, {*ignored.values(), *_newly_ignored(own, turn)})
    wanted = {path: sides for path, sides in own.items() if left_out.isdisjoint(path_and_parents(path))}

    def look(store: Store) -> dict[bytes, Node | None]:
        tree = Tree(store, now)
        return {path: tree.node(path) for path in wanted}

    for path, ours in (await workspace.read(look)).items():
        if ours not in wanted[path] and (merged := await _merged_file(workspace, ours, *wanted[path])):
            wanted[path] = Difference(ours, merged)
    found = await workspace.read(lambda store: plan_files(wanted, Tree(store, now)))
    await workspace.read(lambda store: require_objects(store, found.changes))
    conflicts = {path: own[path] for path in sorted(found.conflicts | found.busy)}
    return Plan(found.changes, conflicts, set(ignored), left_out)


def _newly_ignored(changes: Delta, turn: Turn) -> set[bytes]:
    """Finds the new folders in which the subagent's own Git saw no change. It may have added that rule."""
    if turn.changes.total > len(turn.changes.listed):
        return set()
    visible = {path for change in turn.changes.listed for path in path_and_parents(change.path.encode())}
    new = {
        path for path, sides in changes.items() if sides.before is None and is_folder(sides.after)
    } - visible
    return {path for path in new if path.rpartition(b"/")[0] not in new}


def _built_among(changes: Delta, ignored: set[bytes]) -> set[bytes]:
    """Finds dependencies and build output. They name the subagent's folder, and two builds do not mix."""
    found = set()
    for root in ignored:
        name = os.fsdecode(os.path.basename(root))
        markers = [
            marker for marker in rebuildable.TELLTALE_FILES if root + b"/" + marker.encode() in changes
        ]
        if rebuildable.is_folder(name, markers) or rebuildable.is_file(name):
            found.add(root)
    return found


async def _merged_file(
    workspace: Workspace, ours: Node | None, base: Node | None, theirs: Node | None
) -> Node | None:
    """Returns None if the two changes overlap, or are not both to the text of a file."""
    sides = [node for node in (ours, base, theirs) if node and node.kind is Kind.FILE]
    if len(sides) < 3:
        return None
    ours, base, theirs = sides

    def contents(store: Store) -> list[bytes]:
        is_too_large = any(store.size(node.digest) > _LARGEST_MERGED_FILE for node in sides)
        return [] if is_too_large else [store.get(node.digest) for node in sides]

    if not (texts := await workspace.read(contents)):
        return None
    scratch = workspace.service.scratch
    with writing_to(scratch), tempfile.TemporaryDirectory(dir=scratch) as folder:
        files = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for file, text in zip(files, texts, strict=True):
            file.write_bytes(text)
        done = await workspace.worktree.repository.attempt("merge-file", "-p", *map(str, files))
    if done.code:
        return None
    digest = hashlib.sha256(done.output).digest()
    await workspace.write(lambda store: store.put(digest, done.output))
    permissions = theirs.permissions if ours.permissions == base.permissions else ours.permissions
    return Node(Kind.FILE, permissions, digest)


async def carry_out(workspace: Workspace, plan: Plan) -> Merged:
    worktree = workspace.worktree
    # An ignored file may hold secrets, or be huge.
    shown = {path: sides for path, sides in plan.conflicts.items() if path not in plan.ignored}
    try:
        await workspace.read(
            lambda store: Restore(store, worktree.path, worktree.staging).apply(plan.changes)
        )
        diff = await workspace.read(lambda store: compare.as_diff(store, shown, _DIFF_BYTES))
    except CheckpointError as error:
        return failed(error.message)
    files = [path for path, sides in plan.changes.items() if any(map(is_content, sides))]
    notes = [f"Merged into your files: {name_places(files)}."] if files else []
    if plan.left_out:
        notes.append(f"Not merged, since they can be built or installed again: {name_places(plan.left_out)}.")
    if not plan.conflicts:
        return Merged(notes or ["Your files already have its changes."])
    problem = f"Its changes to {name_paths(plan.conflicts)} conflict with others, and were not merged."
    notes.append(f"{problem} Read those files, and make what is still needed of this change yourself:")
    return Merged(notes, diff[: 2 * _DIFF_BYTES], problem)
