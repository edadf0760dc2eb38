"""The records of a session's own operations, which happen one at a time and between turns."""

from collections.abc import Sequence
from typing import Any

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.session import Operation, Session, Turn
from protocol.settings import Settings
from protocol.states import OperationState, TurnState
from protocol.tools.added import MCP_PREFIX

_NAMES = {
    "pull_request": "pull request",
    "unapply": "undo of the apply",
    "refresh": "copy from the checkout",
    "first_worktree": "making of the worktree",
}


def name_of(operation: Operation) -> str:
    return _NAMES.get(operation.kind, operation.kind)


def require_worktree(session: Session) -> None:
    if not session.has_worktree:
        raise Refusal(Code.READ_ONLY, "This session has no worktree, and can only read. Start a new one.")


def require_no_subagent(session: Session) -> None:
    if session.origin.task:
        raise Refusal(
            Code.READ_ONLY, f"This is a subagent's session. Go on in its parent, {session.origin.parent}."
        )


def require_idle(session: Session) -> None:
    require_worktree(session)
    require_no_subagent(session)
    if session.open_turn_ids or session.open_commit:
        raise Refusal(Code.SESSION_BUSY, "The session has an open turn. Wait for it, or stop it.")
    if session.open_workflow:
        raise Refusal(
            Code.SESSION_BUSY, f"{session.open_workflow.start.line} is under way. Wait for it, or stop it."
        )
    if session.open_operation:
        raise Refusal(
            Code.SESSION_BUSY, f"The session's {name_of(session.open_operation)} is under way. Wait for it."
        )


def obstacle(session: Session, despite: Sequence[str] = ()) -> Refusal | None:
    """Returns why the session's state forbids new work. `despite` names operation kinds to overlook."""
    uncertain = session.uncertain_operation
    if uncertain and uncertain.kind not in despite:
        return Refusal(Code.NEEDS_ATTENTION, uncertain.finding or "")
    if session.abandoned and "abandon" not in despite:
        return Refusal(Code.READ_ONLY, "The session was abandoned. To take it up again, adopt it.")
    return None


def begin(session: Session, kind: r.OperationKind, evidence: r.Evidence | None = None) -> list[r.Record]:
    name = session.next_operation_id()
    return [r.OperationProposed(None, name, kind), r.IntentCommitted(None, name, evidence=evidence)]


def instant_creation(session: str, *notes: str) -> list[r.Record]:
    """Returns the creation of a session that begins without a worktree, and so has nothing to wait for."""
    name = f"{session}-o1"
    return [
        r.OperationProposed(None, name, "create"),
        r.IntentCommitted(None, name),
        r.OperationEnded(None, name, OperationState.SUCCEEDED, notes=notes),
    ]


def instant_turn(
    session: Session, prompt: str, turn_options: r.TurnOptions, span: tuple[str, ...] = (), **ending: Any
) -> list[r.Record]:
    """Returns a slash command's turn that ends at once. Two checkpoints in `span` make it undoable."""
    name = session.next_turn_id()
    client = session.last_controller or "terminal"
    records: list[r.Record] = [
        r.TurnAccepted(name, name, prompt, client, Settings(), kind="command", options=turn_options),
        r.TurnStarted(name),
    ]
    if span:
        records += [r.CheckpointTaken(name, "before", span[0]), r.CheckpointTaken(name, "after", span[1])]
    return [*records, r.TurnEnded(name, TurnState.COMPLETED, **ending)]


def succeeded(operation: Operation, *notes: str) -> r.Record:
    return r.OperationEnded(None, operation.id, OperationState.SUCCEEDED, notes=notes)


def failed(operation: Operation, reason: str) -> r.Record:
    return r.OperationEnded(None, operation.id, OperationState.FAILED, notes=(reason,))


def doubted(session: Session, operation: Operation, finding: str) -> list[r.Record]:
    return [*give_up(session), r.OperationUncertain(None, operation.id, finding)]


def give_up(session: Session) -> list[r.Record]:
    """Ends the uncertain operation as unknown, once a later one or the user has superseded it."""
    uncertain = session.uncertain_operation
    return [r.OperationEnded(None, uncertain.id, OperationState.UNKNOWN)] if uncertain else []


def turn_to_restore(session: Session, kind: str) -> Turn | None:
    """Returns the turn to undo or redo. A restore that was cut off halfway can go either way."""
    uncertain = session.uncertain_operation
    if uncertain and isinstance(uncertain.evidence, r.RestoreEvidence):
        return session.turns[uncertain.evidence.turn]
    turn = session.turn_to_undo if kind == "undo" else session.turn_to_redo
    return turn if turn and not (turn.expired or turn.in_span) else None


def why_nothing_to_restore(session: Session, kind: str) -> Refusal:
    turn = session.turn_to_undo if kind == "undo" else session.turn_to_redo
    if turn is None:
        reason = "No turn's changes are left to undo." if kind == "undo" else "No undo is left to redo."
        calls = (
            op.call for last in session.started_turns[-1:] for op in last.operations.values() if op.intended
        )
        if kind == "undo" and any(call and call.name.startswith(MCP_PREFIX) for call in calls):
            reason += " Undo cannot reverse a call to an MCP server."
    elif turn.expired:
        reason = f"The checkpoints of turn {turn.id} have expired. Use Git to take back what it committed."
    else:
        reason = f"No checkpoint could be taken after turn {turn.id}, so what it changed is not known."
    return Refusal(Code.NOTHING_TO_UNDO, reason)
