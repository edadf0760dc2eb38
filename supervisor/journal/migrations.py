"""Reading the records of earlier formats. A journal is never rewritten, so each is upgraded as it is read."""

from typing import Any

import msgspec
from msgspec.structs import replace

from protocol.conversation import Reasoning, Reply, ToolCall
from protocol.records import AttemptCompleted, Record

_decode = msgspec.json.Decoder(Record).decode


class _FlatReply(msgspec.Struct):
    """A reply in formats 1 and 2, before it became a list of blocks."""

    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    echo_reasoning: bool = False
    thoughts: tuple[dict[str, Any], ...] = ()


class _WithAFlatReply(msgspec.Struct):
    reply: _FlatReply


def decode_record(body: bytes) -> Record:
    record = _decode(body)
    if isinstance(record, AttemptCompleted) and not record.reply.blocks:
        return replace(record, reply=_in_blocks(msgspec.json.decode(body, type=_WithAFlatReply).reply))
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
