"""Going back to an earlier record of the journal, in the files and in what the model sees.

Ordinary undos and redos restore the files, and one record then moves the history. So a rewind that is cut
off leaves only some turns undone, and asking again finishes it.
"""

from typing import NamedTuple

import trio
from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.fold import fold
from protocol.session import Session, Span, Turn
from supervisor.base import wording
from supervisor.checkpoints import compare
from supervisor.checkpoints.plan import plan_files
from supervisor.checkpoints.store import Store
from supervisor.sessions import operations, titles
from supervisor.worktrees import undo
from supervisor.worktrees.ignored import ignored_roots
from supervisor.worktrees.workspace import Workspace


class _Step(NamedTuple):
    direction: undo.Direction
    turn: Turn


async def to_before(workspace: Workspace, turn: Turn, *, skip_conflicts: bool) -> list[str]:
    """Returns what to tell the user."""
    if not (turn.started and workspace.session.state.lineage.holds(turn.started)):
        raise Refusal(
            Code.BAD_REQUEST, f"Turn {turn.id} is not part of this conversation. Fork from it instead."
        )
    notes = await _go_to(workspace, turn.started - 1, turn, skip_conflicts=skip_conflicts)
    return [f"Went back to before {titles.quoted(turn.prompt)}.", *notes]


async def take_back(workspace: Workspace, *, skip_conflicts: bool) -> list[str]:
    rewinds = workspace.session.state.rewinds
    if not rewinds:
        raise Refusal(Code.NOTHING_TO_UNDO, "There is no rewind to take back.")
    return [
        "The rewind was taken back.",
        *await _go_to(workspace, rewinds[-1].left, None, skip_conflicts=skip_conflicts),
    ]


async def _go_to(workspace: Workspace, number: int, turn: Turn | None, *, skip_conflicts: bool) -> list[str]:
    session = workspace.session
    now = session.state
    then = await trio.to_thread.run_sync(fold, (await session.entries())[:number])
    steps = _steps(now, then)
    if len(steps) > 1 and not (skip_conflicts or now.uncertain_operation):
        await _require_no_conflict(workspace, steps)
    left = now.rewind_began or now.number
    if steps:
        await session.record(r.RewindBegan())
    notes: list[str] = []
    for step in steps:
        try:
            restored = await undo.restore(workspace, *step, skip_conflicts=skip_conflicts)
        except Refusal as refusal:
            if not notes:
                raise
            stopped = f"Then the rewind stopped at {titles.quoted(step.turn.prompt)}: {refusal.message}"
            raise Refusal(refusal.code, " ".join([*notes, stopped])) from None
        notes += restored.notes
    lineage = replace(then.lineage.left_at(number + 1), name=now.lineage.name, parent=now.lineage.parent)
    images = turn.images if turn else ()
    await session.record(
        r.Rewound(turn.id if turn else None, left, lineage, then.compaction),
        *map(r.ImagesQueued, (None, *images)),
    )
    return notes


def _steps(now: Session, then: Session) -> list[_Step]:
    in_effect = [turn.id for turn in now.undoable]
    wanted = [turn.id for turn in reversed(then.undoable)]
    steps = [_Step("undo", now.turns[name]) for name in in_effect if name not in wanted]
    steps += [_Step("redo", now.turns[name]) for name in wanted if name not in in_effect]
    if lost := next((step.turn for step in steps if step.turn.expired or step.turn.in_span), None):
        raise Refusal(Code.NOTHING_TO_UNDO, f"No checkpoint holds what turn {lost.id} changed any more.")
    # A restore that was cut off halfway can be finished only by one of the same turn.
    cut_off = operations.turn_to_restore(now, "undo") if now.uncertain_operation else None
    if cut_off and not (steps and steps[0].turn is cut_off) and (obstacle := operations.obstacle(now)):
        raise obstacle
    return steps


async def _require_no_conflict(workspace: Workspace, steps: list[_Step]) -> None:
    """Looks at all steps before the first is taken. Ignored files are left to undo, which watches them."""
    spans: list[Span] = []
    for direction, turn in steps:
        backwards = (
            Span(span.after or span.before, span.before, span.mixed) for span in reversed(turn.spans)
        )
        spans += backwards if direction == "undo" else turn.spans
    now = await workspace.capture()

    def look(store: Store) -> set[bytes]:
        interleaved = compare.interleaved(store, spans)
        return interleaved | plan_files(compare.across(store, spans), compare.Tree(store, now)).conflicts

    found = await workspace.read(look)
    if conflicts := found - (await ignored_roots(workspace.worktree, found)).keys():
        raise Refusal(
            Code.CONFLICT,
            f"Someone else has also changed {wording.name_paths(conflicts)}, so nothing was changed. "
            "To rewind the rest, skip the conflicts (--skip-conflicts).",
        )
