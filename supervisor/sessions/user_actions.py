"""What a person's request adds to a journal, or why it is refused."""

from collections.abc import Sequence

import msgspec

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.errors import Code, Refusal
from protocol.requests import AnswerApproval
from protocol.session import Approval, Operation, Session, Turn
from protocol.states import OperationState, TurnState
from protocol.tools.outcome import Result, error_result
from supervisor.base import tool_calls

RUN_AGAIN = '{"again":true}'
"""The result of a run that was cut off, if the user chose to retry it."""

QUEUE_LIMIT = 100
RERUN_PROMPT = "Run that command again, this time with the network, and carry on."
CONTINUE_PROMPT = "Continue from where you were stopped."


def control(session: Session, client: r.ClientKind, take: bool) -> list[r.Record]:
    if session.controller in (None, client):
        return []
    if take:
        return [r.ControlTaken(client)]
    raise Refusal(
        Code.NOT_IN_CONTROL,
        f"The {session.controller} controls this turn. Take control first.",
    )


def turn_with_key(session: Session, key: str, prompt: str) -> Turn | None:
    for turn in session.turns.values():
        texts = {turn.key: turn.prompt} | {
            interjection.key: interjection.text
            for interjection in turn.interjections
            if interjection.source == "user"
        }
        if texts.get(key, prompt) != prompt:
            raise Refusal(
                Code.KEY_CONFLICT, "That key was used for another prompt. Send this one with a new key."
            )
        if key in texts:
            return turn
    return None


def steer(session: Session, key: str, text: str) -> list[r.Record] | None:
    """Adds a message to the turn that runs or is next. Returns None if no turn will take another step."""
    turn = session.current_turn
    if not (turn and turn.kind == "prompt") or turn.answer is not None or turn.stop:
        return None
    if turn_with_key(session, key, text):
        return []
    if sum(interjection.source == "user" for interjection in turn.interjections) >= QUEUE_LIMIT:
        raise Refusal(
            Code.TOO_LARGE, f"This turn has been steered {QUEUE_LIMIT} times. Stop it, and send a prompt."
        )
    return [r.Interjected(turn.id, "user", text, key)]


def enqueue(session: Session, accepted: r.TurnAccepted, calls: Sequence[ToolCall] = ()) -> list[r.Record]:
    """Queues a turn, with the user's own tool calls ahead of any of the model's."""
    if turn_with_key(session, accepted.key, accepted.prompt):
        return []
    if len(session.open_turn_ids) >= QUEUE_LIMIT:
        raise Refusal(Code.TOO_LARGE, f"{QUEUE_LIMIT} prompts are already waiting. Let some finish first.")
    name = accepted.turn
    return [
        accepted,
        *(tool_calls.proposed(name, f"{name}-o{n}", "tool", None, call) for n, call in enumerate(calls, 1)),
    ]


def answer_approval(session: Session, answer: AnswerApproval) -> list[r.Record]:
    turn, operation, approval = _pending_approval(session, answer.approval)
    later = approval.later if answer.together else ()
    records: list[r.Record] = []
    grant = chosen_grant(session, answer)
    if grant and grant.scope in ("call", "similar"):
        records.append(r.GrantMade(grant))
    if grant and grant.scope == "unasked":
        records.append(r.SettingsChanged({"approvalPolicy": "never"}))
    for edit in later:
        name = f"{edit.operation}-p{session.number}"
        records.append(r.ApprovalRequested(turn.id, edit.operation, name, edit.hash, edit.preview))
    records.append(r.ApprovalAnswered(turn.id, operation.id, answer.allow, answer.note))
    records += [r.ApprovalAnswered(turn.id, edit.operation, answer.allow) for edit in later]
    if answer.allow:
        return records
    result = error_result(f"The user denied this call. {answer.note}".strip())
    denied = (operation.id, *(edit.operation for edit in later))
    return [*records, *(r.OperationEnded(turn.id, name, OperationState.DENIED, result) for name in denied)]


def chosen_grant(session: Session, answer: AnswerApproval) -> r.Grant | None:
    if not answer.allow or answer.scope == "once":
        return None
    offers = _pending_approval(session, answer.approval)[2].offers
    if grant := next((offer for offer in offers if offer.scope == answer.scope), None):
        return grant
    raise Refusal(Code.BAD_REQUEST, "This call cannot be allowed in that way. Allow it once.")


def _pending_approval(session: Session, named: str | None) -> tuple[Turn, Operation, Approval]:
    turn = session.current_turn
    operation = turn.pending if turn and not turn.stop else None
    if not (turn and operation and operation.approval) or named not in (None, operation.approval.id):
        raise Refusal(
            Code.NOTHING_PENDING, "That approval is not pending. It may have been answered already."
        )
    return turn, operation, operation.approval


def answer_question(session: Session, named: str | None, text: str) -> list[r.Record]:
    turn = session.current_turn
    question = turn.question if turn and not turn.stop else None
    if not (turn and question) or named not in (None, question.id):
        raise Refusal(
            Code.NOTHING_PENDING, "That question is not pending. It may have been answered already."
        )
    result = msgspec.json.encode({"answer": text}).decode()
    return [
        r.QuestionAnswered(turn.id),
        r.OperationEnded(turn.id, question.id, OperationState.SUCCEEDED, result),
    ]


def lacked_network(operation: Operation) -> bool:
    return operation.kind == "tool" and Result.read(operation.result).needs_network


def still_lacking_network(operation: Operation, turn: Turn) -> str | None:
    """Returns the command that lacked the network, unless the turn has also run it with the network."""
    if not (operation.call and lacked_network(operation)):
        return None
    command: str = operation.call.arguments["command"]
    ran = (op.call.arguments for op in turn.operations.values() if op.call and op.intended)
    ran_online = any(arguments.get("network") and arguments.get("command") == command for arguments in ran)
    return None if ran_online else command


def command_to_rerun(session: Session, named: str | None) -> Operation:
    turn = None if session.current_turn else session.latest_turn
    failed = list(filter(lacked_network, turn.operations.values())) if turn else []
    operation = next((op for op in reversed(failed) if named in (None, op.id)), None)
    if operation is None:
        raise Refusal(
            Code.NOTHING_PENDING,
            "The latest turn is open, or no command in it failed for lack of the network.",
        )
    return operation


def rerun_with_network(accepted: r.TurnAccepted, failed: Operation) -> r.Record:
    assert failed.call
    call = ToolCall("again", failed.call.name, {**failed.call.arguments, "network": True})
    return tool_calls.proposed(accepted.turn, f"{accepted.turn}-o1", "tool", None, call, failed.id)


def _open_turn(session: Session, named: str | None, default: Turn | None, otherwise: str) -> Turn:
    turn = session.turns.get(named) if named else default
    if turn is None or not turn.is_open:
        raise Refusal(Code.NOTHING_PENDING, otherwise)
    return turn


def cancel(session: Session, named: str | None) -> list[r.Record]:
    """Stops or withdraws a turn. With no turn named, it also stops an open workflow."""
    default = session.current_turn or next(iter(session.open_turns), None)
    if session.open_workflow and named is None:
        return [r.WorkflowStopped(), *(cancel(session, default.id) if default else ())]
    turn = _open_turn(session, named, default, "There is no open turn to stop.")
    if turn.started is None:
        unrun = [
            r.OperationEnded(turn.id, operation, OperationState.CANCELLED) for operation in turn.operations
        ]
        return [*unrun, r.TurnEnded(turn.id, TurnState.INTERRUPTED, "Withdrawn before it started.")]
    return [r.StopOrdered(turn.id, TurnState.INTERRUPTED, "Stopped by you.", by_user=True)]


def stop_with_its_parent(subagent: Session) -> list[r.Record]:
    reason = "The turn that started it was stopped, so none of its changes were merged."
    return [r.StopOrdered(turn.id, TurnState.INTERRUPTED, reason) for turn in subagent.open_turns]


def release(session: Session, named: str | None) -> list[r.Record]:
    first_held = next((turn for turn in session.open_turns if turn.held), None)
    return [r.TurnReleased(_open_turn(session, named, first_held, "No prompt is held.").id)]


def choices(session: Session, turn: Turn) -> list[r.RecoveryChoice]:
    if turn.state is TurnState.NEEDS_ATTENTION and not turn.stop:
        can_retry = any(op.call or op.hook for op in turn.operations_in(OperationState.UNCERTAIN))
        return ["continue", "retry", "stop"] if can_retry else ["continue", "stop"]
    unfinished = turn.state in (TurnState.INTERRUPTED, TurnState.FAILED) and not turn.undone
    unfinished &= turn.kind == "prompt" and not session.origin.task
    return ["continue"] if unfinished and not session.current_turn and turn is session.latest_turn else []


def recover(session: Session, choice: r.RecoveryChoice) -> list[r.Record]:
    turn = session.current_turn
    if turn is None or turn.state is not TurnState.NEEDS_ATTENTION or turn.stop:
        raise Refusal(Code.NOTHING_PENDING, "No turn needs a recovery decision.")
    if choice == "stop":
        return [r.StopOrdered(turn.id, TurnState.INTERRUPTED, f"Stopped by you. {turn.reason}", by_user=True)]
    uncertain = turn.operations_in(OperationState.UNCERTAIN)
    again = [operation for operation in uncertain if operation.call and choice == "retry"]
    records: list[r.Record] = [
        tool_calls.proposed(
            turn.id, turn.next_operation_id(n), old.kind, old.attempt, old.call, old.id, effect=old.effect
        )
        for n, old in enumerate(again)
    ]
    for operation in uncertain:
        if operation.hook and choice == "retry":
            records.append(r.OperationEnded(turn.id, operation.id, OperationState.UNKNOWN, RUN_AGAIN))
        else:
            records.append(give_up_on(turn, operation.id))
    return [*records, r.RecoveryChosen(turn.id, choice)]


def give_up_on(turn: Turn, operation: str) -> r.OperationEnded:
    result = error_result(
        "This call was cut off. It is unknown whether it ran in full, in part or not at all. "
        "Check before you rely on it or repeat it."
    )
    return r.OperationEnded(turn.id, operation, OperationState.UNKNOWN, result)
