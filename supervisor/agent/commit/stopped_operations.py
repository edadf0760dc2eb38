"""Finishing a merge, or another stopped Git operation, once a turn has resolved its conflicts."""

import os

from protocol import records as r
from protocol.conflicts import RESOLVE
from protocol.paths import printable
from protocol.session import Operation, Turn
from protocol.states import OperationState
from supervisor.agent.commit.git_takeover import Takeover
from supervisor.agent.turn.context import TurnContext
from supervisor.git import conflict_markers, entries, staging, user_config
from supervisor.git.confined import ConfinedGit, is_plain_file
from supervisor.git.program import GitFailed
from supervisor.git.unfinished import Unfinished
from supervisor.worktrees import conflicts, resolution
from supervisor.worktrees.workspace import Workspace, spans_to_commit


async def conclude(context: TurnContext) -> list[str]:
    """Stages what the turn has resolved, and continues if nothing is left. Returns any errors."""
    workspace = context.workspace
    turn = context.turn
    conflict = context.session.state.conflict
    unfinished = await workspace.worktree.unfinished()
    if conflict is None or not _may_go_on(turn, conflict, unfinished):
        return []
    was_cut_off = any(op.state is OperationState.CANCELLED for op in _git_operations(turn))
    if was_cut_off and (await user_config.read(workspace.worktree)).runs_programs:
        return []  # A hook that was cut off is not run again unasked.
    resolved = await _resolved(context, unfinished)
    left = {file.path for file in conflict.files} - set(map(printable, resolved))
    is_resolved = not left and conflict.total == len(conflict.files)
    can_continue = is_resolved and conflict.operation in resolution.CAN_CONTINUE
    if not (resolved or can_continue):
        return []

    checkpoint = await workspace.capture()
    await workspace.break_hard_links(checkpoint)
    await context.advance(r.CheckpointTaken(context.id, "before", checkpoint))
    confinement = await workspace.confinement()
    await confinement.with_session_view(await confinement.for_command(network=False), with_refs=True)
    takeover = Takeover(context, confinement)
    await takeover.begin()
    problems = []
    try:
        async with await takeover.git_in_view(writing=True) as git:
            await staging.add(git, sorted(resolved))
            if can_continue:
                await _continue(git, conflict.operation)
    except GitFailed as error:
        # A rebase that stops at its next conflict also ends with an error.
        problems = [] if "CONFLICT" in error.message else [error.message]
    state = OperationState.FAILED if problems else OperationState.SUCCEEDED
    await takeover.end_open_operation(state, " ".join(problems))
    outcome = await takeover.take()
    return problems + (outcome.notes if outcome.refused else [])


def _may_go_on(turn: Turn, conflict: r.Conflict, unfinished: Unfinished) -> bool:
    if not turn.is_open or conflict.operation in ("bisect", "checkout"):
        return False
    return turn.options.source == RESOLVE or (turn.changed_anything and not _stopped_on_purpose(unfinished))


def _git_operations(turn: Turn) -> list[Operation]:
    return [operation for operation in turn.operations.values() if operation.kind == "git"]


async def _resolved(context: TurnContext, unfinished: Unfinished) -> set[bytes]:
    """Returns the paths that this turn or a carried one changed, and that have no new conflict markers."""
    workspace = context.workspace
    git = context.workspace.worktree.git
    turn = context.turn
    changed = set(await workspace.changed_files(spans_to_commit(context.session.state, turn)))
    sides = conflicts.sides_of(unfinished)
    changed -= await conflict_markers.added_in(git, "disk", sides, changed)
    edited = set() if _git_operations(turn) else set(await workspace.changed_files(list(turn.spans)))
    unmerged = await entries.unmerged_entries(git)
    doubtful = {path: unmerged[path] for path in (changed - edited) & unmerged.keys()}
    return changed - await _perhaps_written_by_git(workspace, doubtful)


async def _perhaps_written_by_git(workspace: Workspace, unmerged: dict[bytes, bytes]) -> set[bytes]:
    """Where it cannot write markers, Git leaves one side or no file. That does not count as resolved."""
    root = bytes(workspace.worktree.path)
    files = [
        path
        for path in unmerged
        if is_plain_file(root, path) and not os.path.islink(os.path.join(root, path))
    ]
    if not files:
        return set(unmerged)
    async with await workspace.confined_git(writing=False) as git:
        blobs = (await git.output("hash-object", "--", *map(os.fsdecode, files))).split()
    combined = {path for path, blob in zip(files, blobs, strict=True) if blob not in unmerged[path]}
    return unmerged.keys() - combined


def _stopped_on_purpose(unfinished: Unfinished) -> bool:
    """Tells whether a rebase stopped at an `edit`, a `break`, or an `exec` that failed."""
    done = unfinished.files.get("rebase-merge/done", b"").splitlines()
    return bool(done) and done[-1].partition(b" ")[0] in (b"edit", b"e", b"break", b"b", b"exec", b"x")


async def _continue(git: ConfinedGit, operation: r.GitOperation) -> None:
    """No hook runs here. The takeover runs them, with what the user has allowed for commits."""
    is_empty = not await git.output("diff-index", "--cached", "--name-only", "HEAD", "--")
    # A merge that changes no file still joins two histories, and a rebase drops an empty commit by itself.
    skips = is_empty and operation in ("cherry-pick", "revert", "am")
    await git.run(operation, "--skip" if skips else "--continue")
