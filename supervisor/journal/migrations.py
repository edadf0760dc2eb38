"""Reading the records of earlier formats. A journal is never rewritten, so each is upgraded as it is read."""

from typing import Any

import msgspec
from msgspec.structs import replace

from protocol.conversation import Reasoning, Reply, ToolCall
from protocol.records import AttemptCompleted, OperationProposed, Record, StopOrdered
from protocol.states import Effect

_decode = msgspec.json.Decoder(Record).decode
# Formats 1 and 2 store the tool's name but no effect. Their tools that are not listed run a program.
_EFFECTS = {
    **dict.fromkeys(("file_read", "grep", "list_dir", "glob", "repo_search"), Effect.READ),
    **dict.fromkeys(("recall", "skill", "question", "update_plan"), Effect.READ),
    **dict.fromkeys(("task", "critique"), Effect.DELEGATE),
    **dict.fromkeys(("file_write", "file_edit", "apply_patch", "batch_edit"), Effect.WRITE),
    "web_fetch": Effect.FETCH,
}


class _FlatReply(msgspec.Struct):
    """A reply in formats 1 and 2, before it became a list of blocks."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    echo_reasoning: bool = False
    thoughts: tuple[dict[str, Any], ...] = ()


class _FlatAttempt(msgspec.Struct):
    reply: _FlatReply


def decode_record(body: bytes) -> Record:
    record = _decode(body)
    if isinstance(record, AttemptCompleted) and not record.reply.blocks:
        return replace(record, reply=_in_blocks(msgspec.json.decode(body, type=_FlatAttempt).reply))
    if isinstance(record, OperationProposed) and record.call and not record.effect:
        return replace(record, effect=_EFFECTS.get(record.call.name, Effect.COMMAND))
    if isinstance(record, StopOrdered) and record.reason.startswith("Stopped by you"):
        return replace(record, by_user=True)  # Formats 1 and 2 tell it only by these words.
    return record


def _in_blocks(old: _FlatReply) -> Reply:
    items = [thought for thought in old.thoughts if thought.get("type") == "reasoning"]
    details = [thought for thought in old.thoughts if thought not in items]
    signature: dict[str, Any] = {"reasoning_content": True} if old.echo_reasoning else {}
    if details:
        signature["reasoning_details"] = details
    reasoning = [Reasoning(old.reasoning, signature)] if old.reasoning or signature else []
    reasoning += [Reasoning(signature={"item": item}) for item in items]
    return Reply((*reasoning, *Reply.of(old.text, calls=old.calls).blocks), old.cut_off)
