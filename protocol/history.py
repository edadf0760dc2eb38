"""What a model is told of a session: whole messages only, each call followed by its one result."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from protocol.conversation import Image, Message, Prompt, Reply, ToolResult
from protocol.records import Compacted, Source
from protocol.session import Attempt, Operation, Session, Turn
from protocol.settings import Settings
from protocol.states import ApprovalState, OperationState
from protocol.tools.outcome import Result

CLIPPED_CHARACTERS = 1500
_CHANGING_THE_FILES = ("undo", "redo", "update", "pick")
_LEFT_OUT = '{"omitted":"Old output. Call again if you need it."}'
_SHORT_OUTPUT = 200
_CUT_OFF = (
    "An earlier run of this call was cut off, and may have had its effect in full or in part. "
    "This result is only of the second try."
)

Answers = dict[tuple[str | None, str], Operation]


class _BesideAnImage(msgspec.Struct, omit_defaults=True):
    type: str
    output: str = ""


class Step(NamedTuple):
    """Messages that stay or go together, known by the number of the record that began them."""

    number: int
    turn: str | None
    source: Source | None
    """None for the model's own."""
    messages: tuple[Message, ...]


def history(session: Session, reader: Settings | None = None) -> list[Message]:
    """As the model of `reader` is sent it. With none, every reply is left whole."""
    return seen_through(session.compaction, steps(session, reader))


def steps(session: Session, reader: Settings | None = None) -> list[Step]:
    """All of them, whatever has been compacted."""
    found = [step for turn in session.remembered_turns for step in _turn_steps(session, turn, reader)]
    if session.lineage.seed:
        found.append(Step(session.lineage.cleared, None, "user", (Prompt(session.lineage.seed),)))
    for operation in session.operations.values():
        is_news = operation.kind in _CHANGING_THE_FILES and session.lineage.remembers(operation.number)
        if is_news and operation.state is OperationState.SUCCEEDED:
            found.append(Step(operation.number, None, "notice", (_ours(" ".join(operation.notes)),)))
    return sorted(found, key=lambda step: step.number)


def seen_through(compaction: Compacted, all_steps: list[Step]) -> list[Message]:
    old = [step for step in all_steps if step.number < compaction.summarized]
    messages = [message for step in old if step.number in compaction.kept for message in step.messages]
    if compaction.summarized:
        messages.append(summary_message(compaction))
    for step in all_steps[len(old) :]:
        messages += (_shortened(message, step.number, compaction) for message in step.messages)
    return messages


def summary_message(compaction: Compacted) -> Prompt:
    mentioned = f"\n\nMentioned in it: {' '.join(compaction.identifiers)}" if compaction.identifiers else ""
    return _ours(f"The conversation up to here, in summary:\n{compaction.summary}{mentioned}")


def subagent_messages(session: Session, turn: Turn, operation: Operation) -> list[Message]:
    """What a `task` or a `critique` has said and seen so far."""
    answers = _answers(turn)
    attempts = (attempt for attempt in turn.attempts.values() if attempt.within == operation.id)
    return [message for attempt in attempts for message in _exchange(session, attempt, answers, None)]


def _ours(text: str) -> Prompt:
    return Prompt(f"[From TinyHarness: {text}]")


def _shortened(message: Message, number: int, compaction: Compacted) -> Message:
    if not isinstance(message, ToolResult) or (len(message.content) < _SHORT_OUTPUT and not message.image):
        return message
    if number < compaction.pruned:
        return ToolResult(message.call_id, _LEFT_OUT)
    if number < compaction.clipped and len(message.content) > CLIPPED_CHARACTERS:
        start = {"start": message.content[:CLIPPED_CHARACTERS], "omitted": "Too long. Ask for less at once."}
        return ToolResult(message.call_id, msgspec.json.encode(start).decode())
    return message


def _answers(turn: Turn) -> Answers:
    answers = turn.operations_by_call()
    for key, operation in answers.items():
        if operation.retry_of and operation.result and turn.repeats_a_cut_off_call(operation):
            result = msgspec.json.decode(operation.result) | {"earlierRun": _CUT_OFF}
            answers[key] = msgspec.structs.replace(operation, result=msgspec.json.encode(result).decode())
    return answers


def _turn_steps(session: Session, turn: Turn, reader: Settings | None) -> Iterator[Step]:
    answers = _answers(turn)
    # A call that the user made is told as one of the model's, the only way that providers accept a result.
    own = tuple(each.call for (attempt, _), each in answers.items() if attempt is None and each.call)
    opening = (Prompt(turn.task, turn.images), *_with_results(Reply(own), None, answers))
    opening = opening if turn.task else ()
    if turn.kind == "command":
        results = " ".join(answers[None, call.id].result for call in own)
        opening = (
            (_ours(f"The user ran `{turn.prompt}`. {results}"),)
            if results and not turn.options.workflow
            else ()
        )
    yield Step(turn.started or 0, turn.id, "user", opening)
    for interjection in turn.interjections:
        if interjection.source not in ("notice", "report"):
            said = Prompt(interjection.text) if interjection.source == "user" else _ours(interjection.text)
            yield Step(interjection.number, turn.id, interjection.source, (said,))
    findings: dict[str | None, list[Message]] = {}
    for each in answers.values():
        if each.kind == "check" and each.notes:
            findings.setdefault(each.attempt, []).append(_ours("\n".join(each.notes)))
    for operation in turn.operations.values():
        approval = operation.approval
        if operation.call and approval and approval.note and approval.state is ApprovalState.ALLOWED:
            note = Prompt(f"I allowed the {operation.call.name} call, with this note: {approval.note}")
            findings.setdefault(operation.attempt, []).append(note)
    for attempt in turn.attempts.values():
        if attempt.purpose == "turn" and (messages := _exchange(session, attempt, answers, reader)):
            yield Step(attempt.number, turn.id, None, (*messages, *findings.get(attempt.id, ())))


def _exchange(session: Session, attempt: Attempt, answers: Answers, reader: Settings | None) -> list[Message]:
    if attempt.reply is None:
        return [_ours(attempt.feedback)] if attempt.feedback else []
    is_accepted = attempt.number > session.signed_since and (reader is None or _wrote(reader, attempt))
    return _with_results(attempt.reply if is_accepted else attempt.reply.unsigned(), attempt.id, answers)


def _wrote(reader: Settings, attempt: Attempt) -> bool:
    """Attempts of earlier releases name no backend."""
    return attempt.model == reader.model and attempt.backend in ("", reader.backend)


def _with_results(reply: Reply, attempt: str | None, answers: Answers) -> list[Message]:
    """Calls that are still open have no result yet. They are answered before the model is asked again."""
    # Providers reject an assistant message with neither text nor calls.
    if not (reply.text or reply.calls):
        return []
    operations = ((call.id, answers[attempt, call.id]) for call in reply.calls)
    return [
        reply,
        *(_result(call, operation.result) for call, operation in operations if not operation.is_open),
    ]


def _result(call: str, content: str) -> ToolResult:
    if Result.read(content).has_image:
        with contextlib.suppress(msgspec.ValidationError):
            rest = msgspec.json.encode(msgspec.json.decode(content, type=_BesideAnImage)).decode()
            return ToolResult(call, rest, msgspec.json.decode(content, type=Image))
    return ToolResult(call, content)
