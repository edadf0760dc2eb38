"""The history that a model is sent: whole messages only, each call followed by its one result."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec

from protocol.conversation import Image, Message, Prompt, Reply, ToolResult
from protocol.records import Compacted, Source
from protocol.session import Attempt, Operation, Session, Turn
from protocol.settings import Settings
from protocol.states import ApprovalState, OperationState
from protocol.tools.result_text import result_text

CLIPPED_CHARACTERS = 1500
_FILE_CHANGING_KINDS = ("undo", "redo", "update", "pick", "refresh")
_LEFT_OUT = "[Old output is left out. Call again if you need it.]"
_SHORT_OUTPUT = 200
_CUT_OFF = (
    "An earlier run of this call was cut off, and may have had its effect in full or in part. "
    "This result is only of the second try."
)

CallOperations = dict[tuple[str | None, str], Operation]


class Step(NamedTuple):
    """Messages that compaction keeps or drops together. `number` is that of their first record."""

    number: int
    turn: str | None
    source: Source | None
    """None for the model's own messages."""
    messages: tuple[Message, ...]


def history(session: Session, reader: Settings | None = None) -> list[Message]:
    """The messages to send to the model that `reader` names. Without a reader, every reply stays whole."""
    return apply_compaction(session.compaction, steps(session, reader))


def steps(session: Session, reader: Settings | None = None) -> list[Step]:
    """Every step of the conversation, including those that have been compacted."""
    found = [step for turn in session.remembered_turns for step in _turn_steps(session, turn, reader)]
    if session.lineage.seed:
        found.append(Step(session.lineage.cleared, None, "user", (Prompt(session.lineage.seed),)))
    for operation in session.operations.values():
        if _concerns_the_model(operation) and session.lineage.remembers(operation.number):
            found.append(Step(operation.number, None, "notice", (_notice(" ".join(operation.notes)),)))
    return sorted(found, key=lambda step: step.number)


def _concerns_the_model(operation: Operation) -> bool:
    if operation.kind == "install":  # A failed one explains why the tests cannot run.
        return bool(operation.notes)
    return operation.kind in _FILE_CHANGING_KINDS and operation.state is OperationState.SUCCEEDED


def apply_compaction(compaction: Compacted, all_steps: list[Step]) -> list[Message]:
    old = [step for step in all_steps if step.number < compaction.summarized]
    messages = [message for step in old if step.number in compaction.kept for message in step.messages]
    if compaction.summarized:
        messages.append(summary_message(compaction))
    for step in all_steps[len(old) :]:
        messages += (_shortened(message, step.number, compaction) for message in step.messages)
    return messages


def summary_message(compaction: Compacted) -> Prompt:
    mentioned = f"\n\nMentioned in it: {' '.join(compaction.identifiers)}" if compaction.identifiers else ""
    return _notice(f"The conversation up to here, in summary:\n{compaction.summary}{mentioned}")


def subagent_messages(session: Session, turn: Turn, operation: Operation) -> list[Message]:
    """The messages of a `task` or `critique` subagent so far."""
    by_call = _call_operations(turn)
    attempts = (attempt for attempt in turn.attempts.values() if attempt.within == operation.id)
    return [message for attempt in attempts for message in _exchange(session, attempt, by_call, None)]


def _notice(text: str) -> Prompt:
    return Prompt(f"[From TinyHarness: {text}]")


def _shortened(message: Message, number: int, compaction: Compacted) -> Message:
    if not isinstance(message, ToolResult) or (len(message.content) < _SHORT_OUTPUT and not message.image):
        return message
    if number < compaction.pruned:
        return ToolResult(message.call_id, _LEFT_OUT)
    if number < compaction.clipped and len(message.content) > CLIPPED_CHARACTERS:
        start = message.content[:CLIPPED_CHARACTERS]
        return ToolResult(message.call_id, f"{start}\n[The rest is too long. Ask for less at once.]")
    return message


def _call_operations(turn: Turn) -> CallOperations:
    by_call = turn.operations_by_call()
    for key, operation in by_call.items():
        if operation.retry_of and operation.result and turn.repeats_a_cut_off_call(operation):
            result = msgspec.json.decode(operation.result) | {"earlierRun": _CUT_OFF}
            by_call[key] = msgspec.structs.replace(operation, result=msgspec.json.encode(result).decode())
    return by_call


def _turn_steps(session: Session, turn: Turn, reader: Settings | None) -> Iterator[Step]:
    by_call = _call_operations(turn)
    # A call that the user made is told as one of the model's, the only way that providers accept a result.
    user_calls = tuple(op.call for (attempt, _), op in by_call.items() if attempt is None and op.call)
    opening: tuple[Message, ...] = ()
    if turn.kind == "command":
        ran = [by_call[None, call.id] for call in user_calls]
        results = "\n".join(result_of(operation).content for operation in ran if operation.result)
        if results and not turn.options.workflow:
            opening = (_notice(f"The user ran `{turn.prompt}`.\n{results}"),)
    elif turn.task:
        opening = (Prompt(turn.task, turn.images), *_with_results(Reply(user_calls), None, by_call))
    yield Step(turn.started or 0, turn.id, "user", opening)
    for interjection in turn.interjections:
        if interjection.source not in ("notice", "report", "round"):
            as_message = Prompt if interjection.source == "user" else _notice
            number = max(interjection.number, turn.started or 0)  # A turn can be steered before it starts.
            yield Step(number, turn.id, interjection.source, (as_message(interjection.text),))
    findings: dict[str | None, list[Message]] = {}
    for operation in by_call.values():
        if operation.kind == "check" and operation.notes:
            findings.setdefault(operation.attempt, []).append(_notice("\n".join(operation.notes)))
    for operation in turn.operations.values():
        approval = operation.approval
        if operation.call and approval and approval.note and approval.state is ApprovalState.ALLOWED:
            note = Prompt(f"I allowed the {operation.call.name} call, with this note: {approval.note}")
            findings.setdefault(operation.attempt, []).append(note)
    for attempt in turn.attempts.values():
        if attempt.purpose != "turn":
            continue
        if messages := _exchange(session, attempt, by_call, reader):
            yield Step(attempt.number, turn.id, None, (*messages, *findings.get(attempt.id, ())))


def _exchange(
    session: Session, attempt: Attempt, by_call: CallOperations, reader: Settings | None
) -> list[Message]:
    if attempt.reply is None:
        return [_notice(attempt.feedback)] if attempt.feedback else []
    is_accepted = attempt.number > session.signed_since and (reader is None or _is_author(reader, attempt))
    return _with_results(attempt.reply if is_accepted else attempt.reply.unsigned(), attempt.id, by_call)


def _is_author(reader: Settings, attempt: Attempt) -> bool:
    """Whether the reader's model made this attempt. Attempts of earlier releases name no backend."""
    return attempt.model == reader.model and attempt.backend in ("", reader.backend)


def _with_results(reply: Reply, attempt: str | None, by_call: CallOperations) -> list[Message]:
    """The reply and its results. Open calls have none yet, and end before the model is asked again."""
    # Providers reject an assistant message with neither text nor calls.
    if not (reply.text or reply.calls):
        return []
    operations = (by_call[attempt, call.id] for call in reply.calls)
    return [reply, *(result_of(operation) for operation in operations if not operation.is_open)]


def result_of(operation: Operation) -> ToolResult:
    assert operation.call
    data = msgspec.json.decode(operation.result or "{}", type=dict[str, Any])
    image = None
    if data.get("type") == "image":
        with contextlib.suppress(msgspec.ValidationError):
            image = msgspec.convert(data, Image)
    return ToolResult(operation.call.id, result_text(operation.call, data), image)
