"""The part of the fold that makes a session go on from an earlier point: a path, a rewind or a fork."""

from msgspec.structs import replace

from protocol import records as r
from protocol.lineage import FIRST_PATH, Lineage
from protocol.processes import PortChoices
from protocol.session import SavedPath, Session, Turn
from protocol.states import TurnState, require


def _going_on_from(session: Session, lineage: Lineage, compaction: r.Compacted, number: int) -> Session:
    """What the model has read, and what could be redone, belong to the history that is left."""
    session = replace(
        session, seen={}, redoable=(), opening_facts=session.facts, rewinds=(), rewind_began=None
    )
    return replace(session, lineage=replace(lineage, since=number), compaction=compaction)


def on_another_path(session: Session, record: r.PathForked | r.PathSwitched, number: int) -> Session:
    undone = frozenset(turn.id for turn in session.turns.values() if turn.undone)
    left = SavedPath(session.lineage.left_at(number), session.compaction, record.checkpoint, undone)
    paths = {**session.paths, left.lineage.name: left}
    if isinstance(record, r.PathForked):
        require(record.path not in paths, f"the path {record.path} exists")
        taken = replace(left, lineage=replace(left.lineage, name=record.path, parent=left.lineage.name))
    else:
        taken = paths.pop(record.path)
    session = _going_on_from(replace(session, paths=paths), taken.lineage, taken.compaction, number)
    own = {
        turn.id: replace(turn, undone=turn.id in taken.undone, rewound=False)
        for turn in session.started_turns
    }
    return replace(session, turns=session.turns | own)


def rewound(session: Session, record: r.Rewound, number: int) -> Session:
    require(record.turn is None or record.turn in session.turns, f"{record.turn} does not exist")
    after = _going_on_from(session, record.lineage, record.compaction, number)
    moved = {
        turn.id: replace(turn, rewound=session.lineage.holds(turn.started))
        for turn in session.turns.values()
        if turn.started and session.lineage.holds(turn.started) != after.lineage.holds(turn.started)
    }
    rewinds = (*session.rewinds, record) if record.turn else session.rewinds[:-1]
    return replace(after, turns=session.turns | moved, rewinds=rewinds)


def as_a_fork(session: Session, record: r.Forked) -> Session:
    """Keeps the history. What is under way, or tied to the parent's worktree, stays with the parent."""
    turns = {turn.id: _inherited(turn, record) for turn in session.turns.values()}
    return replace(
        session,
        origin=record.origin,
        checkpoint=record.checkpoint,
        cleaned=True,  # Its worktree is made as a missing one is.
        abandoned=False,
        turns=turns,
        open_turn_ids=(),
        lineage=replace(session.lineage, name=FIRST_PATH, parent=None),
        paths={},
        rewinds=(),
        rewind_began=None,
        comparison=None,
        workflow=None,
        trial=None,
        grants={},
        overrides={},
        applied=(),
        live=False,
        paused=None,
        apply_is_due=False,
        processes={},
        ports=PortChoices(),
        probes=(),
        images=(),
    )


def _inherited(turn: Turn, record: r.Forked) -> Turn:
    """A prompt that was still queued keeps its number, so that the fork's turns go on counting."""
    turn = replace(turn, inherited=True, expired=turn.expired or turn.id in record.expired)
    if not turn.is_open:
        return turn
    require(turn.started is None, f"{turn.id} is under way")
    reason = "It stays with the session that this one was forked from."
    return replace(
        turn, state=TurnState.INTERRUPTED, reason=reason, held=False, operations={}, variables=None
    )
