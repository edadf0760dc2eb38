"""Writing a merge's result into the checkout or the worktree, as a journaled operation.

The touched paths are saved first, as they are and as they will be. The same restore that undo uses then
writes them, so each file appears whole, and only over the content that was planned for.
"""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from protocol import records as r
from protocol.checkout import TransferEvidence
from protocol.errors import Code, Refusal
from protocol.paths import folders_around
from protocol.session import Operation
from supervisor.base.wording import name_paths
from supervisor.checkpoints import compare, partial
from supervisor.checkpoints.activity import change_time
from supervisor.checkpoints.compare import Delta, Difference, is_content, is_folder
from supervisor.checkpoints.partial import Nodes
from supervisor.checkpoints.plan import FilePlan
from supervisor.checkpoints.restore import Restore, require_objects
from supervisor.checkpoints.store import CheckpointError, Kind, Node, Store
from supervisor.config.hidden_paths import hidden_paths
from supervisor.git import entries, gc_pins, uncommitted
from supervisor.git.entries import Moves
from supervisor.git.program import Git
from supervisor.sessions import operations
from supervisor.worktrees.checkout import sides
from supervisor.worktrees.checkout.sides import Side
from supervisor.worktrees.workspace import Workspace

Direction = Literal["apply", "unapply", "refresh"]
"""A `refresh` writes to the worktree. The others write to the checkout."""
_STAGING = "tinyharness.staging"


@dataclasses.dataclass(frozen=True)
class Prepared:
    before: str
    after: str
    files: list[bytes]
    """The files and links that change."""


async def prepare(workspace: Workspace, git: Git, moves: Moves, giver: Side, taker: Side) -> Prepared:
    """Saves the two checkpoints, and changes no file. `git` runs in the checkout, with the user's filters."""
    _require_ordinary_paths(workspace, moves, taker)
    present = await workspace.write(lambda store: partial.read(store, taker.root, moves))
    offered = await workspace.write(lambda store: partial.read(store, giver.root, moves))
    if stale := [
        path for path, move in moves.items() if move.before and not _is_as_read(taker, path, present)
    ]:
        raise Refusal(
            Code.CONFLICT, f"{name_paths(stale)} changed a moment ago, so nothing was changed. Try again."
        )

    givers_entries = await entries.tree_entries(git, giver.tree, moves) if moves else {}
    ends: dict[bytes, Node | None] = {}
    for path, move in moves.items():
        if move.after is None:
            ends[path] = None
            continue
        # The file's own bytes keep its line endings, and need no filter.
        is_whole = givers_entries.get(path) == move.after and _is_as_read(giver, path, offered)
        digest = offered[path].digest if is_whole else await _store_blob(workspace, git, path, move.after)
        ends[path] = _node(move, digest, present.get(path) or offered.get(path))

    wanted, in_the_way = _with_folders(moves, ends, present, offered)
    plan = await workspace.write(lambda store: partial.plan(store, taker.root, wanted))
    if in_the_way := in_the_way | plan.conflicts:
        raise Refusal(
            Code.CONFLICT,
            f"{name_paths(in_the_way)} would be overwritten, though Git does not track what is there, "
            f"so nothing was changed. Move that out of {taker.root} first.",
        )
    after = {path: node for path, node in (present | _ends_of(plan.changes)).items() if node}
    return Prepared(
        await workspace.write(lambda store: partial.checkpoint_of(store, present)),
        await workspace.write(lambda store: partial.checkpoint_of(store, after)),
        files_in(plan.changes),
    )


def files_in(changes: Delta) -> list[bytes]:
    return sorted(path for path, difference in changes.items() if any(map(is_content, difference)))


def _ends_of(changes: Delta) -> dict[bytes, Node | None]:
    return {path: difference.after for path, difference in changes.items()}


def _require_ordinary_paths(workspace: Workspace, moves: Moves, taker: Side) -> None:
    private = uncommitted.inside(taker.root, hidden_paths(workspace.service.home))
    barred = [
        path
        for path in moves
        if uncommitted.is_among(path, private) or {b".git", b".."} & set(path.lower().split(b"/"))
    ]
    if barred:
        raise Refusal(Code.CONFLICT, f"Nothing may write {name_paths(barred)}. Remove that in the session.")


def _is_as_read(side: Side, path: bytes, nodes: Nodes) -> bool:
    changed_at = change_time(side.root, path)
    return is_content(nodes.get(path)) and changed_at is not None and changed_at < side.read_at


async def _store_blob(workspace: Workspace, git: Git, path: bytes, entry: bytes) -> bytes:
    mode, blob = entry.decode().split()
    reading = ("--filters", f"--path={os.fsdecode(path)}") if mode.startswith("100") else ("blob",)
    content = await git.output("cat-file", *reading, blob)
    return await workspace.write(lambda store: partial.put(store, content))


def _node(move: entries.Move, digest: bytes, model: Node | None) -> Node:
    """The file keeps the permissions of `model`, apart from a change in whether it can be run."""
    mode = (move.after or b"").split()[0]
    if not mode.startswith(b"100"):
        return Node(Kind.LINK, 0, digest)
    permissions = model.permissions & 0o777 if model and model.kind is Kind.FILE else 0o644
    if not (move.before or b"").startswith(mode):
        is_runnable = mode == b"100755"
        if is_runnable != bool(permissions & 0o100):
            permissions = permissions | (permissions & 0o444) >> 2 if is_runnable else permissions & ~0o111
    return Node(Kind.FILE, permissions, digest)


def _with_folders(
    moves: Moves, ends: Mapping[bytes, Node | None], present: Nodes, offered: Nodes
) -> tuple[Delta, set[bytes]]:
    """Adds the folders that must come or may go. Also returns the paths at which something else is."""
    wanted = dict(ends)
    in_the_way = set()
    for path in (path for path, end in ends.items() if end is None):
        gone = (folder for folder in folders_around(path) if not is_folder(offered.get(folder)))
        wanted |= {folder: ends.get(folder) for folder in gone}
    for path, end in ends.items():
        if end is None:
            continue
        there = present.get(path)
        if there and not (moves[path].before or is_folder(there)):
            wanted.pop(path)
            in_the_way.update([path] if there.digest != end.digest else [])
        for folder in folders_around(path):
            if is_folder(present.get(folder)):
                wanted.pop(folder, None)
            elif folder in present and folder not in ends:
                in_the_way.add(folder)
            else:
                like = offered.get(folder)
                wanted[folder] = like if is_folder(like) else Node(Kind.FOLDER, 0o755, b"")
    return {path: Difference(present.get(path), end) for path, end in wanted.items()}, in_the_way


async def plan_of(
    workspace: Workspace, direction: str, evidence: TransferEvidence, *, resuming: bool
) -> FilePlan:
    root = _root(workspace, direction)

    def plan(store: Store) -> FilePlan:
        found = partial.plan(
            store, root, compare.between(store, evidence.before, evidence.after), resuming=resuming
        )
        require_objects(store, found.changes)
        return found

    return await workspace.write(plan)


async def carry_out(
    workspace: Workspace, direction: Direction, evidence: TransferEvidence
) -> tuple[str, ...]:
    """Returns the notes for the user. The caller holds `effects`."""
    plan = await plan_of(
        workspace, direction, evidence, resuming=bool(workspace.session.state.uncertain_operation)
    )
    if plan.conflicts:
        raise Refusal(
            Code.CONFLICT,
            f"Someone else has changed {name_paths(plan.conflicts)} since, so nothing was changed.",
        )
    await pin(workspace, evidence)
    operation = await workspace.begin(direction, evidence)
    await _end(workspace, operation, await _write(workspace, direction, plan))
    return workspace.outcome_of(operation, Code.STORAGE_FAILED)


async def pin(workspace: Workspace, evidence: TransferEvidence) -> None:
    borrowed = (evidence.borrowed.before, evidence.borrowed.after) if evidence.borrowed else ()
    shared = (known.tree for known in (evidence.shared, evidence.shared_before) if known)
    await gc_pins.pin(workspace.worktree, "files", [evidence.replaced, *shared, *borrowed])


def _root(workspace: Workspace, direction: str) -> Path:
    return workspace.worktree.path if direction == "refresh" else Path(workspace.worktree.origin.project)


async def _staging(workspace: Workspace, direction: str) -> Path:
    """A file is written here and then renamed, which works only within one disk."""
    if direction == "refresh":
        return workspace.worktree.staging
    source = await sides.source_of(workspace)
    is_on_one_disk = source.own_git_dir.stat().st_dev == source.root.stat().st_dev
    return source.own_git_dir / _STAGING if is_on_one_disk else source.root / f".{_STAGING}"


async def _write(workspace: Workspace, direction: str, plan: FilePlan) -> str | None:
    """Returns why it stopped short, if it did."""
    root = _root(workspace, direction)
    staging = await _staging(workspace, direction)
    try:
        await workspace.read(lambda store: Restore(store, root, staging).apply(plan.changes))
    except CheckpointError as error:
        return error.message
    return None


async def settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    """Ends a transfer that was cut off. One that the user asked for is finished only if they ask again."""
    evidence = operation.evidence
    assert isinstance(evidence, TransferEvidence)
    async with workspace.checkout_lock:
        if evidence.finishes_itself:
            await _write(
                workspace, operation.kind, await plan_of(workspace, operation.kind, evidence, resuming=True)
            )
        await _end(workspace, operation, cause)


async def _end(workspace: Workspace, operation: Operation, problem: str | None) -> None:
    session = workspace.session
    evidence = operation.evidence
    assert isinstance(evidence, TransferEvidence)
    borrowed = (evidence.borrowed,) if evidence.borrowed else ()
    seen = (
        [r.WorktreeSeen(session.state.tip, await workspace.capture())] if operation.kind == "refresh" else []
    )
    left = FilePlan()
    if problem:
        (await _staging(workspace, operation.kind)).unlink(missing_ok=True)
        left = await plan_of(workspace, operation.kind, evidence, resuming=True)
    if not (left.changes or left.conflicts):
        return await session.record(
            *operations.give_up(session.state),
            operations.succeeded(operation, *evidence.notes),
            r.FilesShared(evidence.shared, borrowed),
            *seen,
        )

    wanted = await workspace.read(lambda store: compare.between(store, evidence.before, evidence.after))
    rest = {*left.changes, *left.conflicts}
    written = set(files_in(wanted)) - rest
    if not written and not session.state.uncertain_operation:
        return await session.record(operations.failed(operation, f"{problem} No file was changed."))
    found = f"{problem} Written: {name_paths(written) or 'nothing'}. Not written: {name_paths(rest)}."
    if (
        evidence.finishes_itself
    ):  # What was written is the same on both sides, so the next merge takes it as it is.
        return await session.record(
            operations.failed(operation, found), r.FilesShared(session.state.shared, borrowed), *seen
        )
    advice = "Run `/apply` again for all of these changes, or `/apply --undo` for none of them."
    return await session.record(*operations.doubted(session.state, operation, f"{found} {advice}"))
