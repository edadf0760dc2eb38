"""From records to state. It reads no clock, disk or random source, so live and recovered state agree.

The supervisor folds a record before it writes it: what this module rejects never reaches a journal.
"""

from collections.abc import Iterable

from msgspec.structs import asdict, replace

from protocol import records as r
from protocol.conversation import Reply
from protocol.lineage import SavedPath
from protocol.session import Approval, Attempt, Interjection, Operation, Probe, Session, Span, Turn, Workflow
from protocol.states import (
    APPROVAL_MOVES,
    ATTEMPT_MOVES,
    OPERATION_MOVES,
    TURN_MOVES,
    WAITING_FOR_A_PERSON,
    ApprovalState,
    AttemptState,
    Effect,
    IllegalTransition,
    OperationState,
    TurnState,
    move,
)

_BUSY_FILES_NAMED = 5


def fold(entries: Iterable[r.Entry], session: Session | None = None) -> Session:
    for entry in entries:
        session = apply(session, entry)
    if session is None:
        raise IllegalTransition("the journal is empty")
    return session


def apply(session: Session | None, entry: r.Entry) -> Session:
    expected = session.number + 1 if session else 1
    _require(entry.number == expected, f"record {expected} is missing")
    if session is None:
        if not isinstance(entry.record, r.SessionCreated):
            raise IllegalTransition("a journal begins with session_created")
        return Session(entry.record, entry.number, entry.at, tip=entry.record.base)
    active_at = (
        session.last_activity
        if isinstance(entry.record, r.CheckpointsExpired | r.ModelProbed | r.ConflictSeen)
        else entry.at
    )
    try:
        return _session(replace(session, number=entry.number, last_activity=active_at), entry)
    except KeyError as missing:
        raise IllegalTransition(f"record {entry.number} names {missing}, which does not exist") from None


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise IllegalTransition(otherwise)


def _session(session: Session, entry: r.Entry) -> Session:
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
        case r.StatusChanged():
            return replace(session, abandoned=record.abandoned, cleaned=record.cleaned)
        case r.CheckpointsExpired():
            expired = {turn: replace(session.turns[turn], expired=True) for turn in record.turns}
            checkpoint = None if record.latest else session.checkpoint
            return replace(session, turns={**session.turns, **expired}, checkpoint=checkpoint)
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
            return replace(
                session, grants={n: grant for n, grant in session.grants.items() if n != record.number}
            )
        case r.InstructionsLoaded():
            return replace(session, instructions=record.instructions, subagents=record.subagents)
        case r.HooksBegan():
            return replace(session, hook_context=record.context)
        case r.McpToolsListed():
            return replace(session, server_tools=record.tools)
        case r.GoalSet():
            return replace(session, goal=record.goal)
        case r.Compacted():
            return replace(session, compaction=record)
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
            return replace(session, lineage=lineage, compaction=r.Compacted(), seen={})
        case r.PathForked() | r.PathSwitched():
            return _on_another_path(session, record, entry.number)
        case r.PathDropped():
            return replace(
                session, paths={name: path for name, path in session.paths.items() if name != record.path}
            )
        case r.WorkflowStarted():
            _require(not session.open_workflow, "a workflow is open")
            trial = record.options if record.flow == "trial" else session.trial
            return replace(
                session, workflow=Workflow(record, entry.at), last_controller=record.client, trial=trial
            )
        case r.WorkflowNoted():
            return _with_step(session, record)
        case r.WorkflowStopped():
            return replace(session, workflow=replace(_open_workflow(session), stopped=True))
        case r.WorkflowEnded():
            return _with_report(session, record, entry.number)
        case r.TurnAccepted():
            _require(record.turn not in session.turns, f"{record.turn} exists")
            turn = Turn(
                record.turn,
                record.key,
                record.prompt,
                record.settings,
                record.keyed,
                entry.at,
                record.continues,
                record.images,
                record.kind,
                record.options,
                session.origin.in_place,
                record.side_query,
                variables=session.variables,
            )
            if record.options.workflow:
                turn = _bound_by_the_level(turn) if _open_workflow(session).level_picked else turn
                session = _with_step(session, turn.id)
            return replace(
                session,
                turns={**session.turns, turn.id: turn},
                open_turn_ids=(*session.open_turn_ids, turn.id),
                last_controller=record.client,
                images=() if record.images else session.images,
            )
        case r.OperationFact(turn=None):
            return replace(session, operations=_operations(session.operations, record, entry))
        case _:
            assert record.turn is not None
            before = session.turns[record.turn]
            turn = _timed(before, _turn(before, entry), entry.at)
            session = _with_turn(session, turn, record)
            return _close(session, turn) if before.is_open and not turn.is_open else session


def _with_a_picked_level(session: Session) -> Session:
    turns = {turn.id: _bound_by_the_level(turn) for turn in session.open_turns}
    workflow = (
        replace(session.open_workflow, level_picked=True) if session.open_workflow else session.workflow
    )
    return replace(session, turns=session.turns | turns, workflow=workflow)


def _bound_by_the_level(turn: Turn) -> Turn:
    """The user's pick takes the place of any blanket permission that the turn was started with."""
    return replace(turn, level_picked=True, options=replace(turn.options, auto_approves=False))


def _on_another_path(session: Session, record: r.PathForked | r.PathSwitched, number: int) -> Session:
    left = SavedPath(session.lineage.left_at(number), session.compaction, record.checkpoint)
    paths = {**session.paths, left.lineage.name: left}
    if isinstance(record, r.PathForked):
        _require(record.path not in paths, f"the path {record.path} exists")
        taken = replace(left, lineage=replace(left.lineage, name=record.path, parent=left.lineage.name))
    else:
        taken = paths.pop(record.path)
    lineage = replace(taken.lineage, since=number)
    return replace(session, paths=paths, lineage=lineage, compaction=taken.compaction, seen={}, redoable=())


def _open_workflow(session: Session) -> Workflow:
    if session.open_workflow is None:
        raise IllegalTransition("no workflow is open")
    return session.open_workflow


def _with_step(session: Session, step: str | r.WorkflowNoted) -> Session:
    workflow = _open_workflow(session)
    progress = workflow.progress if isinstance(step, str) or step.progress is None else step.progress
    return replace(session, workflow=replace(workflow, steps=(*workflow.steps, step), progress=progress))


def _with_report(session: Session, record: r.WorkflowEnded, number: int) -> Session:
    """It is shown after the workflow's last turn."""
    workflow = replace(_open_workflow(session), ending=record)
    _require(workflow.turns, "the workflow has no turn")
    last = session.turns[workflow.turns[-1]]
    last = replace(
        last,
        interjections=(
            *last.interjections,
            *([Interjection(number, "report", record.report, "")] if record.report else []),
        ),
    )
    return replace(session, workflow=workflow, turns={**session.turns, last.id: last})


def _timed(before: Turn, turn: Turn, at: float) -> Turn:
    if turn.state is before.state or not before.is_open:
        return turn
    waited = at - before.changed_at if before.state in WAITING_FOR_A_PERSON else 0
    return replace(turn, changed_at=at, waited=turn.waited + waited)


def _with_turn(session: Session, turn: Turn, record: r.Record) -> Session:
    session = replace(session, turns={**session.turns, turn.id: turn})
    others = tuple(each for each in session.redoable if each != turn.id)
    match record:
        case r.CheckpointTaken():
            changed = record.edge == "after" and turn.changed_anything
            return replace(session, checkpoint=record.manifest, redoable=() if changed else session.redoable)
        case r.TurnEnded(commit=r.Commit(id=tip)) | r.CommitsTaken(new=tip):
            return replace(session, tip=tip)
        case r.TurnUndone():
            return replace(session, redoable=(*others, turn.id))
        case r.TurnRedone():
            return replace(session, redoable=others)
    return session


def _close(session: Session, ended: Turn) -> Session:
    session = replace(session, open_turn_ids=tuple(t for t in session.open_turn_ids if t != ended.id))
    if ended.state is TurnState.COMPLETED or ended.started is None:
        return session
    # The prompts behind it were written on the assumption that it would complete.
    held = {turn.id: replace(turn, held=True) for turn in session.open_turns}
    return replace(session, turns={**session.turns, **held})


def _become(turn: Turn, state: TurnState, reason: str | None = None) -> Turn:
    return replace(turn, state=move(TURN_MOVES, turn.id, turn.state, state), reason=reason)


def _turn(turn: Turn, entry: r.Entry) -> Turn:
    number = entry.number
    match record := entry.record:
        case r.Interjected():
            is_in_time = turn.answer is None or record.source in ("hook", "notice")
            _require(turn.is_open and turn.started and is_in_time, f"{turn.id} takes no more steps")
            return replace(
                turn,
                interjections=(
                    *turn.interjections,
                    Interjection(number, record.source, record.text, record.key),
                ),
            )
        case r.Routed():
            _require(not any(each.is_open for each in turn.attempts.values()), f"{turn.id} is in a step")
            chosen = (turn.settings.routing.tiers if turn.settings.routing else {})[record.tier]
            settings = replace(chosen, effort=record.effort).applied_to(turn.settings)
            return replace(turn, settings=settings, keyed=chosen.keyed, routes=(*turn.routes, record))
        case r.ModelPicked():
            return replace(turn, settings=turn.settings.with_picked(record.model))
        case r.RulesChanged():
            settings = replace(
                turn.settings,
                approval_policy=record.level,
                rules=record.rules,
                outside_workspace=record.outside_workspace,
            )
            return replace(turn, settings=settings)
        case r.HookResultsApplied():
            _require(record.occasion not in turn.applied_hooks, f"{record.occasion} has been heeded")
            return replace(
                turn, applied_hooks=turn.applied_hooks | {record.occasion}, halt=turn.halt or record.halt
            )
        case r.PromptRewritten():
            return replace(turn, rewritten=record.prompt)
        case r.ResultWithheld():
            withheld = replace(turn.operations[record.operation], result=record.instead)
            return replace(turn, operations={**turn.operations, withheld.id: withheld})
        case r.QuestionAsked():
            _require(turn.operations[record.operation].is_open, f"{record.operation} has ended")
            return replace(_become(turn, TurnState.AWAITING_ANSWER), asking=record.operation)
        case r.QuestionAnswered():
            _require(turn.question, f"{turn.id} has asked nothing")
            return _become(turn, TurnState.QUEUED)
        case r.TurnReleased():
            return replace(turn, held=False)
        case r.TurnStarted():
            _require(not turn.held, f"{turn.id} is held")
            return replace(_become(turn, TurnState.RUNNING), started=turn.started or number)
        case r.TurnResumed():
            return replace(_become(turn, TurnState.QUEUED), resumes=turn.resumes + 1)
        case r.AttentionNeeded():
            turn = _become(turn, TurnState.NEEDS_ATTENTION, record.reason)
            return replace(turn, changes=record.changes, started=turn.started or number)
        case r.RecoveryChosen():
            _require(
                not turn.operations_in(OperationState.UNCERTAIN), f"{turn.id} has an uncertain operation"
            )
            return replace(_become(turn, TurnState.QUEUED), changes=r.Changes())
        case r.StopOrdered():
            _require(turn.is_open, f"{turn.id} has ended")
            return replace(turn, stop=turn.stop or record)
        case r.CheckpointTaken(edge="before"):
            _require(not turn.in_span, f"{turn.id} already has a checkpoint before it")
            return replace(turn, spans=(*turn.spans, Span(record.manifest, at=entry.at)))
        case r.CheckpointTaken():
            _require(turn.spans, f"{turn.id} has no checkpoint before it")
            last = turn.spans[-1]
            closed = Span(record.start or last.before, record.manifest, record.mixed, last.at)
            busy = tuple(dict.fromkeys(turn.busy + record.busy))
            return replace(turn, spans=(*turn.spans[:-1], closed), busy=busy)
        case r.CommitsTaken():
            return replace(turn, taken=(*turn.taken, record))
        case r.TurnEnded():
            return _end(turn, record)
        case r.TurnUndone() | r.TurnRedone():
            _require(not turn.is_open, f"{turn.id} is open")
            return replace(turn, undone=isinstance(record, r.TurnUndone))
        case r.AttemptFact():
            _require(turn.state is TurnState.RUNNING, f"{turn.id} is not running")
            return replace(turn, attempts={**turn.attempts, record.attempt: _attempt(turn, record, entry)})
        case r.OperationFact():
            return _turn_with_operation(turn, record, entry)
        case _:
            raise IllegalTransition(f"{type(record).__name__} does not belong to a turn")


def _end(turn: Turn, record: r.TurnEnded) -> Turn:
    parts: list[Attempt | Operation] = [*turn.attempts.values(), *turn.operations.values()]
    _require(not any(part.is_open for part in parts), f"{turn.id} has open work")
    turn = _become(turn, record.state, record.reason)
    _require(not turn.is_open, f"{record.state} is no ending")
    return replace(
        turn,
        commit=record.commit,
        changes=record.changes,
        notes=record.notes + _busy_note(turn.busy),
        committed_with=record.committed_with,
        held=False,
        variables=None,
    )


def _busy_note(paths: tuple[str, ...]) -> tuple[str, ...]:
    """It is added here so that a turn has it however it ends."""
    if not paths:
        return ()
    names = ", ".join(paths[:_BUSY_FILES_NAMED]) + (" and more" if paths[_BUSY_FILES_NAMED:] else "")
    return (f"Another program was writing these ignored files, and undo leaves its changes alone: {names}.",)


def _attempt(turn: Turn, record: r.AttemptFact, entry: r.Entry) -> Attempt:
    if isinstance(record, r.AttemptPrepared):
        _require(record.attempt not in turn.attempts, f"{record.attempt} exists")
        parent = turn.operations[record.within] if record.within else None
        _require(not parent or (parent.intended and parent.is_open), f"{record.within} is not under way")
        parts: list[Attempt | Operation] = [*turn.attempts.values()]
        parts += [op for op in turn.operations.values() if op.is_open and (not parent or turn.parent_of(op))]
        _require(not any(part.is_open for part in parts), f"{turn.id} has open work")
        return Attempt(
            record.attempt,
            entry.number,
            record.purpose,
            record.model,
            record.input_estimate,
            record.retry_of,
            record.within,
            entry.at,
            record.backend,
            record.price,
        )
    attempt = turn.attempts[record.attempt]

    def become(state: AttemptState) -> Attempt:
        state = move(ATTEMPT_MOVES, attempt.id, attempt.state, state)
        return replace(attempt, state=state, began_at=attempt.began_at or entry.at)

    match record:
        case r.TextStreamed():
            partial = Reply.of(
                attempt.partial.text + record.text, attempt.partial.reasoning + record.reasoning
            )
            return replace(become(AttemptState.IN_FLIGHT), partial=partial)
        case r.AttemptCompleted():
            return replace(
                become(AttemptState.COMPLETE),
                partial=Reply(),
                reply=record.reply,
                usage=record.usage,
                ended_at=entry.at,
            )
        case r.AttemptAbandoned():
            return replace(
                become(record.state),
                reason=record.reason,
                usage=record.usage,
                feedback=record.feedback,
                ended_at=entry.at,
            )
        case _:
            raise IllegalTransition(f"{type(record).__name__} does not belong to an attempt")


def _turn_with_operation(turn: Turn, record: r.OperationFact, entry: r.Entry) -> Turn:
    turn = replace(turn, operations=_operations(turn.operations, record, entry))
    operation = turn.operations[record.operation]
    match record:
        case r.ApprovalRequested():
            is_waiting = turn.state is TurnState.AWAITING_APPROVAL
            return turn if is_waiting else _become(turn, TurnState.AWAITING_APPROVAL)
        case r.ApprovalAnswered():
            # The edits of one card are answered one by one, in one transaction.
            approvals = (other.approval for other in turn.operations.values() if other.approval)
            is_waiting = any(approval.state is ApprovalState.PENDING for approval in approvals)
            return turn if is_waiting else _become(turn, TurnState.QUEUED)
        case r.IntentCommitted() if operation.kind == "commit":
            retrying = turn.state is TurnState.COMPLETED_UNCOMMITTED
            return turn if retrying else _become(turn, TurnState.COMMITTING)
        case r.IntentCommitted() if operation.kind == "git":
            # What a command has done with Git is taken over even if the turn is being stopped.
            _require(turn.is_open and turn.in_span, f"{operation.id} has no checkpoint")
        case r.IntentCommitted():
            _require(turn.state is TurnState.RUNNING and not turn.stop, f"{turn.id} is not running")
            is_harmless = operation.effect.is_harmless or turn.in_place or turn.is_imported
            _require(is_harmless or turn.in_span, f"{operation.id} has no checkpoint")
    return turn


def _operations(known: dict[str, Operation], record: r.OperationFact, entry: r.Entry) -> dict[str, Operation]:
    if isinstance(record, r.OperationProposed):
        _require(record.operation not in known, f"{record.operation} exists")
        operation = Operation(
            record.operation,
            entry.number,
            record.kind,
            record.attempt,
            record.call,
            record.retry_of,
            at=entry.at,
            hook=record.hook,
            rewritten=record.rewritten,
            effect=record.effect or Effect.COMMAND,
        )
    else:
        operation = _operation(known[record.operation], record, entry)
    return {**known, operation.id: operation}


def _operation(operation: Operation, record: r.OperationFact, entry: r.Entry) -> Operation:
    approval = operation.approval
    at = entry.at

    def become(state: OperationState) -> Operation:
        return replace(operation, state=move(OPERATION_MOVES, operation.id, operation.state, state))

    def answered(state: ApprovalState, note: str = "") -> Approval:
        if approval is None:
            raise IllegalTransition(f"{operation.id} has no approval")
        state = move(APPROVAL_MOVES, approval.id, approval.state, state)
        return replace(approval, state=state, note=note, answered=entry.number)

    match record:
        case r.ApprovalRequested():
            asked = Approval(
                record.approval, record.hash, record.preview, record.risk, record.offers, record.later
            )
            return replace(become(OperationState.AWAITING_APPROVAL), approval=asked)
        case r.ApprovalAnswered(allowed=True):
            return replace(
                become(OperationState.READY), approval=answered(ApprovalState.ALLOWED, record.note)
            )
        case r.ApprovalAnswered():
            return replace(operation, approval=answered(ApprovalState.DENIED, record.note))
        case r.IntentCommitted():
            _require(not approval or approval.hash == record.hash, f"{operation.id} is not what was approved")
            return replace(
                become(OperationState.INTENT_COMMITTED), intended=True, evidence=record.evidence, at=at
            )
        case r.OperationUncertain():
            return replace(become(OperationState.UNCERTAIN), finding=record.finding)
        case r.OperationEnded():
            unanswered = approval and approval.state is ApprovalState.PENDING
            final = answered(ApprovalState.VOID) if unanswered else approval
            ended = replace(
                become(record.state), approval=final, ended_at=at, left_running=record.left_running
            )
            return replace(ended, result=record.result, notes=record.notes)
        case _:
            raise IllegalTransition(f"{type(record).__name__} does not belong to an operation")
