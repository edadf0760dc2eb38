"""From records to state. It reads no clock, disk or random source, so live and recovered state agree.

The supervisor folds a record before it writes it: what this module rejects never reaches a journal.
The records of turns, attempts and operations are folded in `fold_turn`, and those of forks, paths
and rewinds in `fold_lineage`.
"""

from collections.abc import Iterable

import msgspec
from msgspec.structs import asdict, replace

from protocol import records as r
from protocol.checkout import APPLIES_KEPT, TransferEvidence
from protocol.fold_lineage import as_a_fork, on_another_path, rewound
from protocol.fold_turn import apply_to_operations, apply_to_turn
from protocol.processes import Process
from protocol.session import Interjection, Operation, Probe, Session, Turn, Workflow
from protocol.settings import Settings
from protocol.states import IllegalTransition, OperationState, TurnState, require

_HOUSEKEEPING = (r.CheckpointsExpired, r.ModelProbed, r.ConflictSeen, r.ProcessEnded)


def fold(entries: Iterable[r.Entry], session: Session | None = None) -> Session:
    for entry in entries:
        session = apply(session, entry)
    if session is None:
        raise IllegalTransition("the journal is empty")
    return session


def apply(session: Session | None, entry: r.Entry) -> Session:
    expected = session.number + 1 if session else 1
    require(entry.number == expected, f"record {expected} is missing")
    if session is None:
        if not isinstance(entry.record, r.SessionCreated):
            raise IllegalTransition("a journal begins with session_created")
        return Session(entry.record, entry.number, entry.at, tip=entry.record.base)
    is_housekeeping = isinstance(entry.record, _HOUSEKEEPING)
    active_at = session.last_activity if is_housekeeping else entry.at
    try:
        return _apply_to_session(replace(session, number=entry.number, last_activity=active_at), entry)
    except KeyError as missing:
        raise IllegalTransition(f"record {entry.number} names {missing}, which does not exist") from None


def _apply_to_session(session: Session, entry: r.Entry) -> Session:
    match record := entry.record:
        case r.SessionCreated():
            raise IllegalTransition("a session is created once")
        case r.Relocated():
            return replace(session, origin=replace(session.origin, **asdict(record)))
        case r.BaseChosen():
            return replace(session, origin=replace(session.origin, **asdict(record)), tip=record.base)
        case r.WorktreeSeen():
            return replace(session, tip=record.tip, checkpoint=record.checkpoint or session.checkpoint)
        case r.ConflictSeen():
            return replace(session, conflict=record.conflict)
        case r.TargetChosen():
            return replace(session, origin=replace(session.origin, source_branch=record.branch))
        case r.FilesShared():
            return replace(session, shared=record.shared, borrowed=(*session.borrowed, *record.borrowed))
        case r.LiveChosen():
            return replace(
                session, live=record.live, paused=None, apply_is_due=record.live and bool(session.turns)
            )
        case r.LiveApplyEnded():
            return replace(session, paused=record.paused, apply_is_due=False)
        case r.StatusChanged():
            return replace(session, abandoned=record.abandoned, cleaned=record.cleaned)
        case r.CheckpointsExpired():
            expired = {turn: replace(session.turns[turn], expired=True) for turn in record.turns}
            session = replace(session, turns={**session.turns, **expired})
            return replace(session, checkpoint=None, applied=()) if record.latest else session
        case r.ControlTaken():
            return replace(session, last_controller=record.client)
        case r.SettingsChanged():
            kept = {key: value for key, value in session.overrides.items() if key not in record.cleared}
            if (kept | record.values).get("backend") != session.overrides.get("backend"):
                kept.pop("baseUrl", None)  # That server must not get another one's key.
            session = replace(session, overrides=kept | record.values)
            is_pick = "mode" in record.values or record.values.get("approvalPolicy", "never") != "never"
            return _with_a_picked_level(session) if is_pick else session
        case r.VariablesChanged():
            return replace(session, variables=record.variables)
        case r.GrantMade():
            return replace(session, grants={**session.grants, entry.number: record.grant})
        case r.GrantRevoked():
            grants = {number: grant for number, grant in session.grants.items() if number != record.number}
            return replace(session, grants=grants)
        case r.InstructionsLoaded():
            return replace(session, instructions=record.instructions, subagents=record.subagents)
        case r.EnvironmentDescribed():
            return replace(session, facts=record.facts, opening_facts=session.opening_facts or record.facts)
        case r.SkillLoaded():
            return replace(session, skill_folders=(*session.skill_folders, record.folder))
        case r.ProcessStarted():
            require(record.process not in session.processes, f"{record.process} exists")
            require(session.turns[record.turn].operations[record.operation].intended, "it has no intent")
            process = Process(record.process, record.turn, record.operation)
            return replace(session, processes={**session.processes, process.id: process})
        case r.ProcessEnded():
            return _with_an_ended_process(session, record, entry.at)
        case r.PortsChosen():
            return replace(session, ports=record.ports)
        case r.HooksBegan():
            return replace(session, hook_context=record.context)
        case r.McpToolsListed():
            return replace(session, served=record)
        case r.ToolsLoaded():
            return replace(session, loaded_tools=record.names)
        case r.OwnToolsListed():
            return replace(session, own_tools=record)
        case r.GoalSet():
            return replace(session, goal=record.goal)
        case r.Compacted():
            return replace(session, compaction=record, opening_facts=session.facts)
        case r.SignaturesRefused():
            return replace(session, signed_since=entry.number)
        case r.ImagesRefused():
            refused = {(record.model, digest) for digest in record.digests}
            return replace(session, refused_images=session.refused_images | refused)
        case r.FileSeen():
            return replace(session, seen={**session.seen, record.path: record.hash})
        case r.TitleSet():
            return replace(session, title=record.title)
        case r.ImagesQueued():
            return replace(session, images=(*session.images, record.image) if record.image else ())
        case r.ModelProbed():
            return replace(session, probes=(*session.probes, Probe(entry.at, record.model, record.usage)))
        case r.ConversationCleared():
            lineage = replace(session.lineage, cleared=entry.number, seed=record.seed)
            return replace(session, lineage=lineage, compaction=r.Compacted(), seen={}, opening_facts={})
        case r.PathForked() | r.PathSwitched():
            return on_another_path(session, record, entry.number)
        case r.RewindBegan():
            return replace(session, rewind_began=session.rewind_began or entry.number)
        case r.Rewound():
            return rewound(session, record, entry.number)
        case r.Forked():
            return as_a_fork(session, record)
        case r.Compared():
            return replace(session, comparison=record)
        case r.PathDropped():
            return replace(
                session, paths={name: path for name, path in session.paths.items() if name != record.path}
            )
        case r.WorkflowStarted():
            require(not session.open_workflow, "a workflow is open")
            trial = record.options if record.flow == "trial" else session.trial
            return replace(
                session, workflow=Workflow(record, entry.at), last_controller=record.client, trial=trial
            )
        case r.WorkflowNoted():
            return _with_remark(_with_step(session, record), "round", record.verdict, entry.number)
        case r.WorkflowStopped():
            return replace(session, workflow=replace(_open_workflow(session), stopped=True))
        case r.WorkflowEnded():
            return _with_report(session, record, entry.number)
        case r.TurnAccepted():
            require(record.turn not in session.turns, f"{record.turn} exists")
            turn = Turn(
                record.turn,
                record.key,
                record.prompt,
                _shared(session, record.settings),
                record.keyed,
                entry.at,
                record.continues,
                record.images,
                record.kind,
                record.options,
                session.has_worktree and record.options.source != "import",
                record.side_query,
                variables=session.variables,
                accepted=entry.number,
            )
            if record.options.workflow:
                turn = _bound_by_the_level(turn) if _open_workflow(session).level_picked else turn
                turn = replace(turn, label=_label(_open_workflow(session), turn))
                session = _with_step(session, turn.id)
            return replace(
                session,
                turns={**session.turns, turn.id: turn},
                open_turn_ids=(*session.open_turn_ids, turn.id),
                last_controller=record.client,
                rewind_began=None,
                images=() if record.images else session.images,
            )
        case r.OperationFact(turn=None):
            session = replace(session, operations=apply_to_operations(session.operations, record, entry))
            operation = session.operations[record.operation]
            has_succeeded = operation.state is OperationState.SUCCEEDED
            return _after_success(session, operation) if has_succeeded else session
        case _:
            assert record.turn is not None
            before = session.turns[record.turn]
            turn = apply_to_turn(before, entry)
            session = _with_turn(session, turn, record)
            return _close(session, turn) if before.is_open and not turn.is_open else session


def _after_success(session: Session, operation: Operation) -> Session:
    """Keeps track of what the checkout has been given, and of what a live session owes it."""
    evidence = operation.evidence
    if operation.kind in ("undo", "redo", "switch", "pick"):
        return replace(session, apply_is_due=session.live)
    if operation.kind == "merge":  # What was applied is committed now.
        return replace(session, applied=())
    if not isinstance(evidence, TransferEvidence):
        return session
    if operation.kind == "apply":
        # An undo that was cut off and then given up leaves its apply as it was.
        is_known = any(evidence.has_the_files_of(latest) for latest in session.applied[-1:])
        applied = session.applied if is_known else (*session.applied, evidence)
        return replace(session, applied=applied[-APPLIES_KEPT:], paused=None)
    if operation.kind == "unapply" and session.applied and evidence.reverses(session.applied[-1]):
        return replace(session, applied=session.applied[:-1])
    return session


def _with_an_ended_process(session: Session, record: r.ProcessEnded, at: float) -> Session:
    """A process that exits within its own turn was a job of that turn, like a command that it waited for."""
    process = session.processes[record.process]
    require(process.ending is None, f"{process.id} has ended")
    ended = replace(process, ending=record.ending, exit_code=record.exit_code, reason=record.reason)
    session = replace(session, processes={**session.processes, ended.id: ended})
    turn = session.turns[process.turn]
    if record.ending != "exited" or not turn.is_open:
        return session
    operation = replace(turn.operations[process.operation], ran_until=at)
    turn = replace(turn, operations={**turn.operations, operation.id: operation})
    return replace(session, turns={**session.turns, turn.id: turn})


def _with_a_picked_level(session: Session) -> Session:
    turns = {turn.id: _bound_by_the_level(turn) for turn in session.open_turns}
    workflow = (
        replace(session.open_workflow, level_picked=True) if session.open_workflow else session.workflow
    )
    return replace(session, turns=session.turns | turns, workflow=workflow)


def _bound_by_the_level(turn: Turn) -> Turn:
    """The level that the user picked replaces any blanket permission that the turn started with."""
    return replace(turn, level_picked=True, options=replace(turn.options, auto_approves=False))


def _open_workflow(session: Session) -> Workflow:
    if session.open_workflow is None:
        raise IllegalTransition("no workflow is open")
    return session.open_workflow


def _with_step(session: Session, step: str | r.WorkflowNoted) -> Session:
    workflow = _open_workflow(session)
    progress = workflow.progress if isinstance(step, str) or step.progress is None else step.progress
    return replace(session, workflow=replace(workflow, steps=(*workflow.steps, step), progress=progress))


def _with_report(session: Session, record: r.WorkflowEnded, number: int) -> Session:
    """Ends the workflow. Its report is shown after its last turn."""
    workflow = replace(_open_workflow(session), ending=record)
    require(workflow.turns, "the workflow has no turn")
    return _with_remark(replace(session, workflow=workflow), "report", record.report, number)


def _with_remark(session: Session, source: r.Source, text: str | None, number: int) -> Session:
    if not (text and session.workflow and session.workflow.turns):
        return session
    last = session.turns[session.workflow.turns[-1]]
    last = replace(last, interjections=(*last.interjections, Interjection(number, source, text, "")))
    return replace(session, turns={**session.turns, last.id: last})


def _label(workflow: Workflow, turn: Turn) -> str:
    """Names a turn whose prompt the workflow wrote. One that the user wrote needs no name."""
    doing = workflow.progress if turn.kind == "prompt" else turn.prompt
    is_ours = doing and turn.prompt != workflow.start.line
    return f"{workflow.start.line.partition(' ')[0]}: {doing}" if is_ours else ""


def _with_turn(session: Session, turn: Turn, record: r.Record) -> Session:
    session = replace(session, turns={**session.turns, turn.id: turn})
    others = tuple(other for other in session.redoable if other != turn.id)
    match record:
        case r.CheckpointTaken():
            changed = record.edge == "after" and turn.changed_anything
            return replace(session, checkpoint=record.manifest, redoable=() if changed else session.redoable)
        case r.CheckpointKept():
            return replace(session, checkpoint=record.manifest)
        case r.TurnEnded(commit=r.Commit(id=tip)) | r.CommitsTaken(new=tip):
            return replace(session, tip=tip)
        case r.TurnUndone():
            return replace(session, redoable=(*others, turn.id))
        case r.TurnRedone():
            return replace(session, redoable=others)
    return session


def _close(session: Session, ended: Turn) -> Session:
    session = replace(
        session, open_turn_ids=tuple(turn for turn in session.open_turn_ids if turn != ended.id)
    )
    if ended.state is TurnState.COMPLETED or ended.started is None:
        return session
    # The prompts behind it were written on the assumption that it would complete.
    held = {turn.id: replace(turn, held=True) for turn in session.open_turns}
    return replace(session, turns={**session.turns, **held})


def _shared(session: Session, settings: Settings) -> Settings:
    """Settings seldom change, and a copy for each turn would be much of a session's memory."""
    latest = next(reversed(session.turns.values()), None)
    # Encoded, since `==` overlooks the order of a mapping.
    is_same = latest and msgspec.json.encode(latest.settings) == msgspec.json.encode(settings)
    return latest.settings if latest and is_same else settings
