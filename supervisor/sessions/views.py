"""From a session's state to what clients are shown."""

from typing import Any, Literal

import msgspec

from protocol import views as v
from protocol.conflicts import RESOLVE
from protocol.conversation import known_cost, total_usage
from protocol.errors import Refusal
from protocol.records import RestoreEvidence
from protocol.session import Approval, Attempt, Interjection, Operation, Session, Turn
from protocol.states import AttemptState, OperationState, SessionState, TurnState
from protocol.tools import parse_call
from protocol.tools.question import Question
from protocol.tools.shell import NO_OUTPUT, Shell
from supervisor.base.layout import SessionFiles
from supervisor.journal.projections import timestamp
from supervisor.sessions import (
    attention,
    conflict_messages,
    marks,
    operations,
    queue,
    subagents,
    titles,
    user_actions,
)
from supervisor.sessions.live import Live, LiveSession
from supervisor.sessions.registry import Sessions
from supervisor.sessions.spending import timing, usages

_IN_QUESTION = (OperationState.AWAITING_APPROVAL, OperationState.UNCERTAIN)
_UNDER_WAY = (OperationState.PROPOSED, OperationState.READY, OperationState.INTENT_COMMITTED)


def summarize(
    files: SessionFiles,
    session: Session,
    damage: str | None,
    fault: str | None = None,
    trouble: Refusal | None = None,
) -> v.SessionView:
    turn = session.current_turn or next(iter(session.open_turns), None) or session.latest_turn
    state, reason = _state(session, turn, damage, fault, trouble)
    last = session.last_operation
    may_restore = not (
        damage
        or trouble
        or session.origin.task
        or session.has_open_turn_or_workflow
        or operations.obstacle(session, ("undo", "redo"))
    )
    undo, redo = (
        operations.turn_to_restore(session, kind) if may_restore else None for kind in ("undo", "redo")
    )
    own = (turn for turn in session.turns.values() if not turn.inherited)
    handed_back = session.turn_handed_back
    comparison = session.comparison
    used = [*usages(own), *(probe.usage for probe in session.probes)]
    needs_person = bool(
        state is SessionState.CONFLICT
        or trouble
        or session.uncertain_operation
        or (turn and queue.waits_for_person(session, turn))
    )
    is_waiting = needs_person and state not in (SessionState.READ_ONLY, SessionState.ABANDONED)
    is_news = last is not None and _is_news(session, last)
    latest = session.started_turns[-1:]
    is_blocked = bool(trouble or operations.obstacle(session))
    return v.SessionView(
        id=session.id,
        title=titles.title(session) if session.number else "Unreadable session",
        last_activity=timestamp(session.last_activity),
        project=session.origin.project,
        branch=session.origin.branch,
        worktree=session.folder,
        state=state,
        journal=str(files.journal),
        transcript=str(files.transcript),
        trace=str(files.trace),
        reason=reason,
        waits_for_person=is_waiting,
        stalled=bool(damage or fault),
        controller=None if damage else session.controller,
        carries=[] if session.current_turn else [earlier.id for earlier in session.carried_by()],
        usage=total_usage(used),
        known_usd=known_cost(used),
        undo=undo.id if undo else None,
        redo=redo.id if redo else None,
        notes=list(last.notes) if last and is_news else [],
        outcome=last.state if last and is_news else None,
        installing="" if last and last is session.open_operation and last.kind == "install" else None,
        adoptable=is_blocked and state not in (SessionState.READ_ONLY, SessionState.ACTIVE),
        cleaned=session.cleaned,
        goal=session.goal,
        in_place=session.origin.in_place,
        path=session.lineage.name if session.paths else None,
        workflow=_workflow(session),
        conflict=session.conflict,
        target=session.origin.source_branch,
        subfolder=session.origin.subfolder,
        live=session.live,
        paused=session.paused,
        applied=bool(session.applied),
        half_applied=_has_a_cut_off_apply(session),
        parent=session.origin.parent or None,
        subagent=bool(session.origin.task),
        rewound=handed_back.id if handed_back else None,
        draft=handed_back.prompt if handed_back else "",
        variants=list(comparison.sessions) if comparison and not comparison.kept else [],
        attention=attention.of(session, state, waits_for_person=is_waiting),
        last_merge=attention.last_merge(session),
        latest=latest[0].id if latest else None,
    )


def _is_news(session: Session, last: Operation) -> bool:
    """What came of an operation is shown until something has overtaken it."""
    last_start = max((turn.started or 0 for turn in session.turns.values()), default=0)
    if session.origin.task or last.number < max(last_start, session.lineage.since if session.rewinds else 0):
        return False
    turn = session.latest_turn
    is_committed_since = turn and any(op.number > last.number for op in turn.operations.values())
    is_adopted = last.kind == "abandon" and last.state is OperationState.SUCCEEDED and not session.abandoned
    return not (is_committed_since or is_adopted or _is_part_of_a_turn(session, last))


def _is_part_of_a_turn(session: Session, operation: Operation) -> bool:
    """A live turn itself tells what it has applied."""
    turn = session.latest_turn
    is_within = turn is not None and (turn.is_open or operation.at <= turn.changed_at)
    return operation.kind == "apply" and is_within


def _has_a_cut_off_apply(session: Session) -> bool:
    uncertain = session.uncertain_operation
    return uncertain is not None and uncertain.kind in ("apply", "unapply")


def _workflow(session: Session) -> v.WorkflowView | None:
    workflow = session.workflow
    if workflow is None:
        return None
    ending = workflow.ending
    outcome: Literal["succeeded", "failed"] = "succeeded" if ending and ending.succeeded else "failed"
    return v.WorkflowView(
        line=workflow.start.line,
        state="running" if ending is None else outcome,
        progress=workflow.progress,
        known_usd=known_cost(usages(map(session.turns.__getitem__, workflow.turns))),
        report=ending.report if ending else None,
    )


def _state(
    session: Session, turn: Turn | None, damage: str | None, fault: str | None, trouble: Refusal | None
) -> tuple[SessionState, str | None]:
    if damage:
        return SessionState.READ_ONLY, damage
    if fault:
        return SessionState.NEEDS_ATTENTION, fault
    if trouble:
        return SessionState(trouble.code), trouble.message
    if session.open_operation:
        return SessionState.ACTIVE, f"The {operations.name_of(session.open_operation)} is under way."
    if obstacle := operations.obstacle(session):
        return SessionState.ABANDONED if session.abandoned else SessionState.NEEDS_ATTENTION, obstacle.message
    if turn and turn.is_open:
        needs_attention = turn.state is TurnState.NEEDS_ATTENTION
        return SessionState.NEEDS_ATTENTION if needs_attention else SessionState.ACTIVE, turn.reason
    if session.open_workflow:
        return SessionState.ACTIVE, f"{session.open_workflow.start.line} is under way."
    if session.conflict:
        return SessionState.CONFLICT, conflict_messages.described(session.conflict)
    if turn and turn.awaits_commit:
        return SessionState.COMPLETED_UNCOMMITTED, turn.reason
    return SessionState.IDLE, None


def _fault(session: LiveSession) -> str | None:
    return f"{session.fault.code}: {session.fault.message}" if session.fault else None


def session_view(session: LiveSession) -> v.SessionView:
    view = summarize(session.files, session.state, session.damage, _fault(session), session.trouble)
    view = marks.shown_in(view, session.marks)
    view = msgspec.structs.replace(view, controlling_terminal=session.controlling_terminal)
    if subagent := subagents.asking(session):
        own = session_view(subagent)
        view = msgspec.structs.replace(
            view, waits_for_person=True, attention="waiting", state=own.state, reason=own.reason
        )
    if session.state.processes:
        view = msgspec.structs.replace(view, processes=session.processes.views(session.state))
    if view.installing is None or session.live is None:
        return view
    return msgspec.structs.replace(view, installing=session.live.text)


def turn_view(session: LiveSession, turn: Turn, sessions: Sessions) -> v.TurnView:
    view = _own_turn_view(session, turn, sessions)
    subagent = subagents.asking(session) if turn is session.state.current_turn else None
    if subagent is None or subagent.state.current_turn is None:
        return view
    own = _own_turn_view(subagent, subagent.state.current_turn, sessions)
    who = f"From the subagent {titles.quoted(titles.title(subagent.state))}."
    pending = own.pending and msgspec.structs.replace(
        own.pending, risk=f"{who} {own.pending.risk or ''}".strip()
    )
    in_question = [operation for operation in own.operations if operation.state in _IN_QUESTION]
    return msgspec.structs.replace(
        view,
        state=own.state,
        reason=f"{who} {own.reason}",
        pending=pending,
        choices=own.choices,
        operations=[*view.operations, *in_question],
        changes=own.changes,
        change_count=own.change_count,
    )


def _own_turn_view(session: LiveSession, turn: Turn, sessions: Sessions) -> v.TurnView:
    state = session.state
    is_queued = turn.state is TurnState.QUEUED
    ahead = sessions.queue().ahead_of(state, turn, sessions.slots) if is_queued else []
    restores = [
        operation
        for operation in state.operations.values()
        if isinstance(operation.evidence, RestoreEvidence) and operation.evidence.turn == turn.id
    ]
    used = usages([turn])
    has_no_choices = session.damage or (session.trouble and not turn.is_open)
    return v.TurnView(
        id=turn.id,
        state=turn.state,
        prompt=turn.prompt,
        answer=turn.answer and ("" if _answers_with_data(turn) else turn.answer),
        commit=turn.commit.id if turn.commit else None,
        commit_message=turn.commit.message if turn.commit else None,
        reason=_reason(session, turn, ahead),
        pending=_pending(turn) if not (turn.stop or session.damage) else None,
        route=_route(turn),
        usage=total_usage(used),
        attempts=[
            v.AttemptView(
                id=attempt.id,
                state=attempt.state,
                purpose=attempt.purpose,
                retry_of=attempt.retry_of,
                usage=attempt.usage,
                reason=attempt.reason,
                at=attempt.at,
                ended_at=attempt.ended_at,
            )
            for attempt in turn.attempts.values()
        ],
        operations=[_operation(operation, turn) for operation in (*turn.operations.values(), *restores)],
        changes=list(turn.changes.listed),
        change_count=turn.changes.total,
        notes=list(turn.notes),
        choices=[] if has_no_choices else user_actions.choices(state, turn),
        waits_for_person=subagents.waits_for_person(session, turn),
        behind=ahead[0][1].id if ahead else None,
        held=turn.held,
        resumes=turn.resumes,
        continues=turn.continues,
        undone=turn.undone,
        progress=session.waiting_or_progress if turn is state.current_turn else None,
        question=_question(turn.question) if not (turn.stop or session.damage) else None,
        known_usd=known_cost(used),
        images=len(turn.images),
        kind=turn.kind,
        effort=turn.settings.effort,
        agent=turn.settings.agent,
        imported=turn.is_imported,
        limit=turn.stop.limit if turn.stop else None,
        timing=None if turn.is_open else timing(turn, turn.changed_at),
        asides=[_remark(turn, interjection) for interjection in turn.interjections],
        apart=_apart(state, turn),
        committed_with=turn.committed_with,
        commit_count=_commit_count(state.turns.get(turn.committed_with or "", turn)),
        inherited=turn.inherited,
        label=turn.label,
        allows=[] if has_no_choices else _allowed_from(state, turn),
        order=turn.started or (None if turn.is_open else turn.accepted),
    )


def _answers_with_data(turn: Turn) -> bool:
    return bool(turn.side_query and turn.side_query.is_data)


def _allowed_from(session: Session, turn: Turn) -> list[v.TurnAction]:
    is_a_step = turn.started and turn.kind in ("prompt", "command") and not turn.is_open
    if not is_a_step or session.origin.task or not session.has_worktree:
        return []
    allowed: list[v.TurnAction] = [] if turn.expired else ["fork"]
    is_on_this_path = session.lineage.holds(turn.started or 0)
    if is_on_this_path and turn.kind == "prompt" and not (turn.expired and turn.changed_anything):
        allowed += ["rewind", "retry"]
    if turn is session.latest_turn and not session.current_turn:
        allowed += ["commit"] if turn.awaits_commit else ["rerun"]
    return allowed


def _commit_count(turn: Turn) -> int:
    if turn.commit is None:
        return 0
    ends_with_turn_commit = not turn.taken or turn.taken[-1].new != turn.commit.id
    return len(turn.own_commits) + ends_with_turn_commit


def _apart(session: Session, turn: Turn) -> v.Apart | None:
    if turn.started is None or session.lineage.remembers(turn.started):
        return None
    if turn.rewound:
        return "rewound"
    return "earlier_conversation" if session.lineage.holds(turn.started) else "other_path"


def _route(turn: Turn) -> v.Route:
    settings = turn.settings
    routing = turn.settings.routing
    if routing is None:
        is_named = settings.model_override and not settings.model_was_picked
        chosen = "the model in your settings" if is_named else "the backend's default model"
        return v.Route(model=turn.model, reason=f"{chosen}, on {settings.backend}")
    others = [
        v.Alternative(tier=tier, model=option.model, barred=option.barred)
        for tier, option in routing.tiers.items()
        if tier != turn.tier
    ]
    reason = turn.routes[-1].reason if turn.routes else routing.bypassed or "no tier has been chosen for it"
    return v.Route(model=settings.model, reason=reason, tier=turn.tier, alternatives=others)


def _question(operation: Operation | None) -> v.QuestionView | None:
    tool = parse_call(operation.call, (Question.name,)) if operation and operation.call else None
    if not (operation and isinstance(tool, Question)):
        return None
    return v.QuestionView(id=operation.id, text=tool.question, options=list(tool.options))


def _remark(turn: Turn, interjection: Interjection) -> v.Remark:
    return v.Remark(
        id=f"{turn.id}-r{interjection.number}",
        turn=turn.id,
        voice=interjection.source,
        text=interjection.text,
    )


def _reason(session: LiveSession, turn: Turn, ahead: list[tuple[Session, Turn]]) -> str | None:
    if not turn.is_open:
        return turn.reason
    if stalled := session.damage or _fault(session):
        return stalled
    if turn.stop:
        return f"Stopping. {turn.stop.reason}"
    if turn.state is TurnState.QUEUED:
        return queue.why_queued(session.state, turn, ahead)
    if turn.pending and turn.pending.call:
        return f"Waiting for you to allow or deny {turn.pending.call.name}."
    if turn.question:
        return "Waiting for your answer."
    last = next(reversed(turn.attempts.values()), None)
    return turn.reason or (last.reason if last and last.state is AttemptState.FAILED else None)


def _pending(turn: Turn) -> v.Pending | None:
    operation = turn.pending
    if not (operation and operation.approval):
        return None
    approval = operation.approval
    later = [
        _pending_view(
            turn.operations[edit.operation], Approval(approval.id, edit.hash, edit.preview, None, ())
        )
        for edit in approval.later
    ]
    return msgspec.structs.replace(_pending_view(operation, approval), later=later)


def _pending_view(operation: Operation, approval: Approval) -> v.Pending:
    assert operation.call
    tool = parse_call(operation.call, (operation.call.name,))
    return v.Pending(
        id=approval.id,
        tool=operation.call.name,
        input=operation.call.arguments,
        hash=approval.hash,
        summary=titles.summary(operation),
        preview=approval.preview,
        risk=approval.risk,
        network=isinstance(tool, Shell) and tool.network,
        offers={offer.scope: offer.label for offer in approval.offers},
    )


def _operation(operation: Operation, turn: Turn) -> v.OperationView:
    return v.OperationView(
        id=operation.id,
        tool=operation.call.name if operation.call else None,
        state=operation.state,
        kind=operation.kind,
        summary=titles.summary(operation),
        retry_of=operation.retry_of,
        evidence=operation.evidence,
        lacked_network=user_actions.still_lacking_network(operation, turn),
        finding=operation.finding,
        output="" if operation.state is OperationState.INTENT_COMMITTED else operation.output,
        at=operation.at,
        ended_at=operation.ended_at,
    )


def parts_in_order(turn: Turn) -> list[Attempt | Operation | Interjection]:
    parts: list[Attempt | Operation | Interjection] = [
        *turn.attempts.values(),
        *turn.operations.values(),
        *turn.interjections,
    ]
    return sorted(parts, key=lambda part: part.number)


def _is_a_quiet_resolution(turn: Turn, step: Operation, result: dict[str, Any]) -> bool:
    """The script behind `/resolve` is built in, and tells the user nothing unless it fails or prints."""
    is_resolve = turn.options.source == RESOLVE and turn.kind == "command"
    is_quiet = step.state is OperationState.SUCCEEDED and result.get("output") in ("", NO_OUTPUT)
    return is_resolve and (is_quiet or step.state in _UNDER_WAY)


def step_view(
    turn: Turn, step: Attempt | Operation | Interjection, live: Live | None
) -> v.Speech | v.Action | v.Remark | None:
    """Returns a step as clients show it, or None for side requests and the supervisor's own operations."""
    if isinstance(step, Interjection):
        return _remark(turn, step)
    live = live if live and live.id == step.id and step.is_open else None
    if isinstance(step, Attempt):
        if step.purpose not in ("turn", "query") or _answers_with_data(turn):
            return None
        output = live or step.reply or step.partial
        return v.Speech(
            id=step.id,
            turn=turn.id,
            state=step.state,
            text=output.text,
            reasoning=output.reasoning,
            reason=step.reason,
        )
    if step.call is None:
        return None
    result = msgspec.json.decode(step.result or "{}", type=dict[str, Any])
    parent = turn.parent_of(step)
    result |= {"output": step.output} if step.output and step.finding else {}
    result.pop("data", None)  # An image's bytes are not sent to clients.
    if _is_a_quiet_resolution(turn, step, result):
        return None
    running = live and step.state is OperationState.INTENT_COMMITTED
    return v.Action(
        id=step.id,
        turn=turn.id,
        tool=step.call.name,
        summary=titles.summary(step),
        input=step.call.arguments,
        state=step.state,
        result={"output": live.text} if live and running else result,
        approval=step.approval.state if step.approval else None,
        preview=step.approval.preview if step.approval else "",
        note=step.approval.note if step.approval else "",
        within=parent.id if parent else None,
        subagent=(step.subagent or None) if step.is_open or step.used else None,
    )
