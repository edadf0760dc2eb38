"""`/path switch` and `/path pick`: restores that append a commit, as undo does."""

from typing import Literal

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.session import Operation, Session, Span
from supervisor.base.wording import name_paths
from supervisor.sessions import conflict_messages, operations
from supervisor.worktrees import busy_files, commit_messages, restoring
from supervisor.worktrees.checkout import removed_work
from supervisor.worktrees.restoring import Change
from supervisor.worktrees.workspace import Workspace, listed


async def take(workspace: Workspace, kind: Literal["switch", "pick"], path: str) -> tuple[str, ...]:
    state = workspace.session.state
    conflict_messages.require_none(state, "change the path")
    now = await workspace.capture()
    cut_off = state.uncertain_operation.evidence if state.uncertain_operation else None
    evidence = r.PathEvidence(path, now, state.paths[path].checkpoint)
    if isinstance(cut_off, r.PathEvidence):
        if cut_off.path != path:
            raise Refusal(
                Code.NEEDS_ATTENTION, f"The change to {cut_off.path} is half done. Finish that first."
            )
        evidence = cut_off
    plan = await restoring.plan_of(workspace, _change(evidence), now, resuming=cut_off is not None)
    plan = await busy_files.leave_out(workspace, plan)
    if plan.conflicts:
        raise Refusal(
            Code.CONFLICT, f"{name_paths(plan.conflicts)} changed meanwhile, so nothing was changed."
        )
    subject = f"Switch to the path {path}" if kind == "switch" else f"Take the files of the path {path}"
    commit = await restoring.prepare(workspace, plan, commit_messages.merge_message(state, subject))
    operation = await workspace.begin(kind, evidence)
    await settle(workspace, operation, await restoring.carry_out(workspace, plan, commit, kind))
    return workspace.outcome_of(operation, Code.STORAGE_FAILED)


def _change(evidence: r.PathEvidence) -> Change:
    return Change([Span(evidence.checkpoint, evidence.target)])


async def settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    session = workspace.session
    evidence = operation.evidence
    kind = operation.kind
    assert isinstance(evidence, r.PathEvidence)
    workspace.worktree.staging.unlink(missing_ok=True)
    now = await workspace.capture()
    left = await restoring.plan_of(workspace, _change(evidence), now, resuming=True)
    left = await busy_files.still_to_do(workspace, left, cause)
    is_unfinished = left.paths or left.conflicts - left.ignored.keys()
    if is_unfinished and now == evidence.checkpoint:
        return await session.record(operations.failed(operation, f"{cause} The {kind} changed nothing."))
    if is_unfinished:
        finding = f"{cause} It is not finished. Ask for `/path {kind} {evidence.path}` again to finish it."
        return await session.record(
            *operations.doubted(session.state, operation, finding), r.WorktreeSeen(left.tip, now)
        )
    files = await workspace.changed_files([Span(evidence.checkpoint, now)])
    tip = await workspace.worktree.read_commit(left.tip)
    commit = r.Commit(tip.id, tip.message) if tip.id != await workspace.head_at(evidence.checkpoint) else None
    shared = await removed_work.after_changing_the_path(workspace)

    def done(state: Session) -> list[r.Record]:
        did = (
            f"Now on the path {evidence.path}."
            if kind == "switch"
            else f"Took the files of the path {evidence.path}."
        )
        then: list[r.Record] = [r.PathSwitched(evidence.path, evidence.checkpoint)]
        if kind == "pick":
            span = evidence.checkpoint, now
            then = operations.instant_turn(
                state,
                f"/path pick {evidence.path}",
                r.TurnOptions(),
                span,
                commit=commit,
                changes=listed(files),
            )
        return [
            *operations.give_up(state),
            operations.succeeded(operation, did, *busy_files.notes(left.busy | left.conflicts)),
            r.WorktreeSeen(left.tip, now),
            *shared,
            *then,
        ]

    await session.decide(done)
