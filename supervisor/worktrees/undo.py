"""Undo and redo: a turn's changes to the files, the index and the branch, taken one way or the other."""

from typing import Literal

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.paths import printable
from protocol.session import Operation, Session, Turn
from protocol.states import OperationState
from protocol.tools.added import MCP_PREFIX
from protocol.views import Restored
from supervisor.base import wording
from supervisor.base.wording import name_paths
from supervisor.checkpoints import compare
from supervisor.checkpoints.compare import Delta
from supervisor.checkpoints.store import Store
from supervisor.sessions import operations
from supervisor.worktrees import busy_files, commit_messages, conflicts, copies, restoring
from supervisor.worktrees.restoring import Change, Plan
from supervisor.worktrees.workspace import Workspace

Direction = Literal["undo", "redo"]


async def restore(
    workspace: Workspace, direction: Direction, turn: Turn, *, skip_conflicts: bool
) -> Restored:
    session = workspace.session
    now = await workspace.capture()
    plan = await restoring.plan_of(
        workspace, _change(turn, direction), now, resuming=bool(session.state.uncertain_operation)
    )
    plan = await busy_files.leave_out(workspace, plan, turn)
    if plan.conflicts and not skip_conflicts:
        raise Refusal(
            Code.CONFLICT,
            f"Someone else has also changed {name_paths(plan.conflicts)}, so nothing was changed. "
            f"To {direction} the rest, skip the conflicts (--skip-conflicts).",
        )
    message = commit_messages.revert_message(session.state, turn, redo=direction == "redo")
    commit = await restoring.prepare(workspace, plan, message)
    if direction == "undo":
        await copies.keep(workspace, turn, plan.files)
    operation = await workspace.begin(direction, r.RestoreEvidence(turn.id, now, len(plan.conflicts)))
    await settle(workspace, operation, await restoring.carry_out(workspace, plan, commit, direction))
    return Restored(
        turn=turn.id,
        paths=list(map(printable, plan.paths)),
        skipped=list(map(printable, sorted(plan.conflicts | plan.busy))),
        notes=list(workspace.outcome_of(operation, Code.STORAGE_FAILED)),
    )


async def settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    session = workspace.session
    evidence = operation.evidence
    assert isinstance(evidence, r.RestoreEvidence)
    turn = session.state.turns[evidence.turn]
    direction = operation.kind
    workspace.worktree.staging.unlink(missing_ok=True)
    now = await workspace.capture()
    left = await restoring.plan_of(workspace, _change(turn, direction), now, resuming=True)
    left = await busy_files.still_to_do(workspace, left, cause)
    if left.is_empty and len(left.conflicts - left.ignored.keys()) <= evidence.skipped:
        changed = await workspace.read(lambda store: _restored(store, turn, evidence.checkpoint, now, left))
        kept = copies.notes(workspace, turn, changed) if direction == "undo" else []
        busy = left.busy | {name.encode() for name in turn.busy}
        kept += busy_files.notes(busy - changed.keys() - left.conflicts)
        await session.record(
            *operations.give_up(session.state),
            operations.succeeded(
                operation, *_notes(workspace.session.state, turn, direction, changed, left.conflicts, kept)
            ),
            r.WorktreeSeen(left.tip, now),
            r.TurnUndone(turn.id) if direction == "undo" else r.TurnRedone(turn.id),
            *await conflicts.news(workspace),
        )
    elif now == evidence.checkpoint:
        await session.record(operations.failed(operation, f"{cause} The {direction} changed nothing."))
    else:
        rest = name_paths({*left.paths, *left.conflicts}) or "the branch and HEAD"
        finding = f"{cause} The {direction} is not finished: {rest} are left. Ask for it again to finish it."
        await session.record(
            *operations.doubted(session.state, operation, finding), r.WorktreeSeen(left.tip, now)
        )


def _restored(store: Store, turn: Turn, before: str, now: str, left: Plan) -> Delta:
    """What the restore changed, without what other programs changed meanwhile."""
    changed_by_turn = compare.across(store, turn.spans).keys() - left.busy - left.conflicts
    return {
        path: sides for path, sides in compare.between(store, before, now).items() if path in changed_by_turn
    }


def _notes(
    session: Session, turn: Turn, direction: str, changed: Delta, skipped: set[bytes], kept: list[str]
) -> list[str]:
    files = [path for path, sides in changed.items() if any(map(compare.is_content, sides))] or changed
    done = "Undid" if direction == "undo" else "Redid"
    # Caches that Git ignores would otherwise crowd out the files that the user knows of.
    known = sorted(set(map(printable, files)).intersection(change.path for change in turn.changes.listed))
    names = wording.name_some(known, len(files)) if known else wording.name_places(files)
    notes = [f'{done} the turn "{wording.one_line(turn.task, 60)}": {names or "no file changed"}.', *kept]
    if skipped:
        notes.append(f"Left as they were, since someone else has changed them: {name_paths(skipped)}.")
    calls = [
        operation.call for operation in turn.operations.values() if operation.intended and operation.call
    ]
    if direction == "undo" and any(call.arguments.get("network") for call in calls):
        notes.append("What its commands did over the network is not undone.")
    online = {tool.name for tool in session.own_tools.tools if "network" in tool.access}
    served = sorted({call.name for call in calls if call.name.startswith(MCP_PREFIX) or call.name in online})
    if direction == "undo" and served:
        notes.append(f"Undo cannot reverse what {wording.name_some(served)} did outside the worktree.")
    return notes


def _change(turn: Turn, direction: str) -> Change:
    made_one = any(
        op.kind == "commit" and op.state is OperationState.SUCCEEDED for op in turn.operations.values()
    )
    by_hand = turn.commit.id if turn.commit and not (made_one or turn.committed_with or turn.taken) else None
    rewrites = not all(taken.appends for taken in turn.taken)
    return Change(turn.spans, direction == "undo", by_hand, rewrites)
