"""The part of the fold that applies a record to one turn, attempt or operation."""

from msgspec.structs import replace

from protocol import records as r
from protocol.conversation import Reply
from protocol.session import Approval, Attempt, Interjection, Operation, Span, Turn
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
    require,
)

_BUSY_FILES_NAMED = 5


def apply_to_turn(before: Turn, entry: r.Entry) -> Turn:
    """Applies the record, and keeps count of the time that the turn has waited for a person."""
    turn = _turn(before, entry)
    if turn.state is before.state or not before.is_open:
        return turn
    waited = entry.at - before.changed_at if before.state in WAITING_FOR_A_PERSON else 0
    return replace(turn, changed_at=entry.at, waited=turn.waited + waited)


def _become(turn: Turn, state: TurnState, reason: str | None = None) -> Turn:
    return replace(turn, state=move(TURN_MOVES, turn.id, turn.state, state), reason=reason)


def _turn(turn: Turn, entry: r.Entry) -> Turn:
    number = entry.number
    match record := entry.record:
        case r.Interjected():
            is_in_time = turn.answer is None or record.source in ("hook", "notice", "rules")
            has_begun = turn.started or record.source == "user"
            require(turn.is_open and has_begun and is_in_time, f"{turn.id} takes no more steps")
            interjection = Interjection(number, record.source, record.text, record.key)
            return replace(turn, interjections=(*turn.interjections, interjection))
        case r.Routed():
            require(not any(attempt.is_open for attempt in turn.attempts.values()), f"{turn.id} is in a step")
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
            require(record.occasion not in turn.applied_hooks, f"{record.occasion} is already applied")
            return replace(
                turn, applied_hooks=turn.applied_hooks | {record.occasion}, halt=turn.halt or record.halt
            )
        case r.PromptRewritten():
            return replace(turn, rewritten=record.prompt)
        case r.ResultWithheld():
            withheld = replace(turn.operations[record.operation], result=record.instead)
            return replace(turn, operations={**turn.operations, withheld.id: withheld})
        case r.QuestionAsked():
            require(turn.operations[record.operation].is_open, f"{record.operation} has ended")
            return replace(_become(turn, TurnState.AWAITING_ANSWER), asking=record.operation)
        case r.QuestionAnswered():
            require(turn.question, f"{turn.id} has asked nothing")
            return _become(turn, TurnState.QUEUED)
        case r.TurnReleased():
            return replace(turn, held=False)
        case r.TurnStarted():
            require(not turn.held, f"{turn.id} is held")
            return replace(_become(turn, TurnState.RUNNING), started=turn.started or number)
        case r.TurnResumed():
            return replace(_become(turn, TurnState.QUEUED), resumes=turn.resumes + 1)
        case r.AttentionNeeded():
            turn = _become(turn, TurnState.NEEDS_ATTENTION, record.reason)
            return replace(turn, changes=record.changes, started=turn.started or number)
        case r.RecoveryChosen():
            require(not turn.operations_in(OperationState.UNCERTAIN), f"{turn.id} has an uncertain operation")
            return replace(_become(turn, TurnState.QUEUED), changes=r.Changes())
        case r.StopOrdered():
            require(turn.is_open, f"{turn.id} has ended")
            return replace(turn, stop=turn.stop or record)
        case r.CheckpointTaken(edge="before"):
            require(not turn.in_span, f"{turn.id} already has a checkpoint before it")
            return replace(turn, spans=(*turn.spans, Span(record.manifest, at=entry.at)))
        case r.CheckpointTaken():
            require(turn.spans, f"{turn.id} has no checkpoint before it")
            last = turn.spans[-1]
            closed = Span(record.start or last.before, record.manifest, record.mixed, last.at)
            busy = tuple(dict.fromkeys(turn.busy + record.busy))
            return replace(turn, spans=(*turn.spans[:-1], closed), busy=busy)
        case r.CheckpointKept():
            return replace(turn, checkpoint=record.manifest)
        case r.SubagentStarted():
            task = turn.operations[record.operation]
            require(task.intended and task.is_open and not task.subagent, f"{task.id} cannot start one")
            return replace(
                turn, operations={**turn.operations, task.id: replace(task, subagent=record.session)}
            )
        case r.SubagentCounted():
            task = replace(turn.operations[record.operation], used=record.used)
            return replace(turn, operations={**turn.operations, task.id: task})
        case r.CommitsTaken():
            return replace(turn, taken=(*turn.taken, record))
        case r.TurnEnded():
            return _end(turn, record)
        case r.TurnUndone() | r.TurnRedone():
            require(not turn.is_open, f"{turn.id} is open")
            return replace(turn, undone=isinstance(record, r.TurnUndone))
        case r.AttemptFact():
            require(turn.state is TurnState.RUNNING, f"{turn.id} is not running")
            return replace(turn, attempts={**turn.attempts, record.attempt: _attempt(turn, record, entry)})
        case r.OperationFact():
            return _turn_with_operation(turn, record, entry)
        case _:
            raise IllegalTransition(f"{type(record).__name__} does not belong to a turn")


def _end(turn: Turn, record: r.TurnEnded) -> Turn:
    parts: list[Attempt | Operation] = [*turn.attempts.values(), *turn.operations.values()]
    require(not any(part.is_open for part in parts), f"{turn.id} has open work")
    turn = _become(turn, record.state, record.reason)
    require(not turn.is_open, f"{record.state} is no ending")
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
    """The fold adds this note, so that a turn has it however it ends."""
    if not paths:
        return ()
    names = ", ".join(paths[:_BUSY_FILES_NAMED]) + (" and more" if paths[_BUSY_FILES_NAMED:] else "")
    return (f"Another program was writing these ignored files, and undo leaves its changes alone: {names}.",)


def _attempt(turn: Turn, record: r.AttemptFact, entry: r.Entry) -> Attempt:
    if isinstance(record, r.AttemptPrepared):
        require(record.attempt not in turn.attempts, f"{record.attempt} exists")
        parent = turn.operations[record.within] if record.within else None
        require(not parent or (parent.intended and parent.is_open), f"{record.within} is not under way")
        parts: list[Attempt | Operation] = [*turn.attempts.values(), *turn.operations.values()]
        if parent:  # Subagents work side by side, each one step at a time.
            parts = [attempt for attempt in turn.attempts.values() if attempt.within in (None, parent.id)]
            parts += [op for op in turn.operations.values() if op.is_open and turn.parent_of(op) is parent]
        require(not any(part.is_open for part in parts), f"{turn.id} has open work")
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
    turn = replace(turn, operations=apply_to_operations(turn.operations, record, entry))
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
            require(turn.is_open and turn.in_span, f"{operation.id} has no checkpoint")
        case r.IntentCommitted():
            require(turn.state is TurnState.RUNNING and not turn.stop, f"{turn.id} is not running")
            needs_a_checkpoint = turn.has_checkpoints and not operation.effect.is_harmless
            require(turn.in_span or not needs_a_checkpoint, f"{operation.id} has no checkpoint")
    return turn


def apply_to_operations(
    known: dict[str, Operation], record: r.OperationFact, entry: r.Entry
) -> dict[str, Operation]:
    if isinstance(record, r.OperationProposed):
        require(record.operation not in known, f"{record.operation} exists")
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
            require(not approval or approval.hash == record.hash, f"{operation.id} is not what was approved")
            return replace(
                become(OperationState.INTENT_COMMITTED), intended=True, evidence=record.evidence, at=at
            )
        case r.OutputSeen():
            require(operation.state is OperationState.INTENT_COMMITTED, f"{operation.id} is not running")
            return replace(operation, output=record.text)
        case r.OperationUncertain():
            return replace(become(OperationState.UNCERTAIN), finding=record.finding)
        case r.OperationEnded():
            unanswered = approval and approval.state is ApprovalState.PENDING
            final = answered(ApprovalState.VOID) if unanswered else approval
            ended = replace(
                become(record.state), approval=final, ended_at=at, left_running=record.left_running
            )
            output = operation.output if record.state is OperationState.UNKNOWN else ""
            return replace(ended, result=record.result, notes=record.notes, output=output)
        case _:
            raise IllegalTransition(f"{type(record).__name__} does not belong to an operation")
