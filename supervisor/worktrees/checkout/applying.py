"""`apply`: the session's changes become uncommitted changes of the checkout. HEAD and the index stay."""

from collections.abc import Callable, Collection

from msgspec.structs import replace

from protocol import records as r
from protocol.checkout import SharedFiles, TransferEvidence
from protocol.errors import Code, Refusal
from protocol.paths import printable
from protocol.views import Applied
from supervisor.base.wording import name_paths
from supervisor.checkpoints import compare
from supervisor.git import entries, gc_pins, three_way, tree_edits
from supervisor.git.entries import Moves
from supervisor.git.program import Git, only
from supervisor.sessions import conflict_messages
from supervisor.worktrees.checkout import removed_work, sides, transfer
from supervisor.worktrees.workspace import Workspace

THE_SESSION = "this session"
THE_CHECKOUT = "your checkout"
"""With `THE_SESSION`, the names on conflict markers."""
LiveCheck = Callable[[Moves, set[bytes]], None]
"""It is given the changes, and the paths in which they remove the user's work."""


async def apply(workspace: Workspace, live_check: LiveCheck | None = None) -> Applied:
    """A live session gives `live_check`, which may refuse the changes before any is made."""
    async with workspace.checkout_lock:
        if cut_off := _cut_off(workspace, "apply"):
            return await _carry_out(workspace, "apply", cut_off)
        return await _apply(workspace, live_check)


async def _apply(workspace: Workspace, live_check: LiveCheck | None) -> Applied:
    state = workspace.session.state
    conflict_messages.require_none(state, "apply")
    source = await sides.source_of(workspace)
    git = source.git
    base = await sides.base(workspace, source)
    worktree = await sides.of_the_worktree(workspace, base.tree)
    own = await entries.tree_moves(git, base.tree, worktree.tree)
    if not own:
        return Applied(paths=[], notes=["There is nothing new to apply."])
    await _require_no_markers(git, worktree.tree, own)
    checkout, status = await sides.of_the_checkout(workspace, source, base.tree)
    submodules = [path for path, move in own.items() if entries.is_submodule(move)]
    merged = await three_way.trees(git, base.tree, checkout.tree, worktree.tree)
    if conflicts := merged.unmerged.keys() - submodules:
        raise Refusal(
            Code.CONFLICT,
            f"Both you and the session changed {name_paths(conflicts)}, so your checkout was not touched. "
            f"The agent can resolve it: `/update --uncommitted --resolve`, "
            f"or `tinyharness update {state.id} --uncommitted --resolve`. Then apply again.",
            remedy="resolve",
        )
    moves = await sides.file_moves(git, checkout.tree, merged.tree)
    if outside := status.absent & moves.keys():
        raise Refusal(
            Code.CONFLICT,
            f"Your sparse checkout leaves out {name_paths(outside)}, so nothing was changed. "
            "Widen it with `git sparse-checkout add`, or merge instead.",
        )
    removed = await removed_work.in_an_apply(workspace, status, moves)
    if live_check:
        live_check(moves, removed)
    prepared = await transfer.prepare(workspace, git, moves, worktree, checkout)
    notes = [
        f"Applied to your checkout: {name_paths(prepared.files)}."
        if prepared.files
        else "Your checkout already has the session's changes."
    ]
    if removed:
        notes.append(
            f"That removed your own changes in {name_paths(removed)}. `/apply --undo` brings them back."
        )
    if submodules:
        notes.append(f"Not applied, since each is a repository of its own: {name_paths(submodules)}.")
    shared = await sides.after_sharing(git, base, worktree.tree, state.tip)
    if not prepared.files:
        await gc_pins.pin(workspace.worktree, "files", [shared.tree])
        await workspace.session.record(r.FilesShared(shared))
        return Applied(paths=[], notes=notes)
    if not live_check:  # A worktree that is recreated must not be older than what it has given.
        await workspace.session.record(r.WorktreeSeen(state.tip, await workspace.capture()))
    evidence = TransferEvidence(
        prepared.before,
        prepared.after,
        shared,
        base,
        checkout.tree,
        tuple(notes),
        finishes_itself=bool(live_check),
    )
    return await _carry_out(workspace, "apply", evidence)


async def _require_no_markers(git: Git, tree: str, paths: Collection[bytes]) -> None:
    """Looks for the markers that `update` leaves. Any others may be a test's data."""
    found = await git.attempt("grep", "-lzI", "-e", f"^>>>>>>>* {THE_CHECKOUT}", tree, *only(paths))
    names = {name.removeprefix(f"{tree}:".encode()) for name in found.output.split(b"\0")}
    if marked := names.intersection(paths):
        raise Refusal(
            Code.CONFLICT_MARKERS,
            f"There are conflict markers in {name_paths(marked)}, so nothing was applied. "
            "Remove them in the session, or ask the agent to.",
        )


async def undo(workspace: Workspace) -> Applied:
    async with workspace.checkout_lock:
        if cut_off := _cut_off(workspace, "unapply"):
            return await _carry_out(workspace, "unapply", cut_off)
        return await take_back_the_latest(workspace)


async def take_back_the_latest(workspace: Workspace) -> Applied:
    """The caller holds the checkout's lock."""
    state = workspace.session.state
    if not state.applied:
        raise Refusal(Code.NOTHING_TO_UNDO, "No apply is left to take back.")
    latest = state.applied[-1]
    files = await _files_of(workspace, latest)
    shared = await _shared_without(workspace, latest, files)
    notes = (f"Taken back in your checkout: {name_paths(files)}.",)
    evidence = TransferEvidence(latest.after, latest.before, shared, state.shared, latest.replaced, notes)
    return await _carry_out(workspace, "unapply", evidence)


async def _shared_without(
    workspace: Workspace, applied: TransferEvidence, files: list[bytes]
) -> SharedFiles | None:
    """Works out what both sides share without an apply, so that the next one brings its changes again."""
    shared = workspace.session.state.shared
    if shared == applied.shared or not (shared and applied.shared and applied.shared_before):
        return applied.shared_before
    # The worktree has been given the checkout's files since, and with them the user's edits to these.
    git = workspace.worktree.repository
    now, then, earlier, users = [
        await entries.tree_entries(git, tree, files)
        for tree in (shared.tree, applied.shared.tree, applied.shared_before.tree, applied.replaced)
    ]
    wanted = {path: (earlier if now.get(path) == then.get(path) else users).get(path) for path in files}
    return replace(shared, tree=await tree_edits.edited_tree(git, shared.tree, wanted))


def _cut_off(workspace: Workspace, direction: transfer.Direction) -> TransferEvidence | None:
    """A transfer that was cut off halfway can be taken to either end."""
    state = workspace.session.state
    operation = state.uncertain_operation
    if not (operation and isinstance(evidence := operation.evidence, TransferEvidence)):
        return None
    if operation.kind == direction:
        return evidence
    notes = ("The files that were half done are back as they were.",)
    return TransferEvidence(
        evidence.after, evidence.before, evidence.shared_before, evidence.shared, evidence.replaced, notes
    )


async def _files_of(workspace: Workspace, evidence: TransferEvidence) -> list[bytes]:
    changes = await workspace.read(lambda store: compare.between(store, evidence.before, evidence.after))
    return transfer.files_in(changes)


async def _carry_out(
    workspace: Workspace, direction: transfer.Direction, evidence: TransferEvidence
) -> Applied:
    notes = await transfer.carry_out(workspace, direction, evidence)
    return Applied(paths=list(map(printable, await _files_of(workspace, evidence))), notes=list(notes))
