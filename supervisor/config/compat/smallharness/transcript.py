"""A transcript of SmallHarness: one message to a line."""

import contextlib
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from protocol.bounded_json import decode_shallow
from protocol.conversation import Reply, ToolCall
from protocol.errors import Refusal
from supervisor.config.compat.conversation import Conversation, Exchange, Step, image_at
from supervisor.config.files import mistake, read_json

_SUMMARY = "\n\nConversation summary:\n"


class _Function(msgspec.Struct):
    name: str
    arguments: str = "{}"


class _Call(msgspec.Struct):
    id: str
    function: _Function


class _Part(msgspec.Struct):
    text: str = ""
    image_url: dict[str, str] = {}


class _Message(msgspec.Struct):
    role: Literal["system", "user", "assistant", "tool"]
    content: str | list[_Part] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str = ""

    @property
    def parts(self) -> list[_Part]:
        return self.content if isinstance(self.content, list) else [_Part(self.content or "")]

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.parts if part.text)


class _Line(msgspec.Struct):
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)]
    message: _Message


def read(path: Path, text: str) -> Conversation:
    conversation = Conversation("SmallHarness", "", [])
    for line in _lines(path, text, conversation.notes):
        message = line.message
        at = line.timestamp.timestamp()
        steps = conversation.exchanges[-1].steps if conversation.exchanges else []
        if message.role == "system":
            conversation.summary = message.text.partition(_SUMMARY)[2]
        elif message.role == "user":
            images = tuple(filter(None, (image_at(part.image_url.get("url", "")) for part in message.parts)))
            if message.text or images:
                conversation.exchanges.append(Exchange(at, message.text or "(An image.)", images))
            conversation.identity = conversation.identity or f"{at} {message.text}"
        elif message.role == "assistant":
            if not conversation.exchanges:  # After a compaction, a file can begin in the middle of a turn.
                conversation.exchanges.append(
                    Exchange(at, "(Continued from an earlier transcript.)", steps=steps)
                )
                conversation.identity = f"{at} {message.text}"
            calls = (
                ToolCall(call.id, call.function.name, _object(call.function.arguments) or {})
                for call in message.tool_calls or ()
            )
            steps.append(Step(at, Reply.of(message.text, calls=tuple(calls))))
        elif steps:
            steps[-1].results[message.tool_call_id] = _result(message.text)
    with contextlib.suppress(Refusal):
        conversation.title = str(read_json(path.with_suffix(".meta.json")).values.get("title") or "")
    return conversation


def _lines(path: Path, text: str, notes: list[str]) -> list[_Line]:
    numbered = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    lines = []
    for number, line in numbered:
        try:
            lines.append(msgspec.json.decode(line, type=_Line))
        except (msgspec.DecodeError, RecursionError) as error:
            is_torn = lines and number == numbered[-1][0] and "truncated" in str(error)
            if not is_torn:
                raise mistake(
                    f"{path}, line {number}", f"this is no message of a transcript ({error})"
                ) from None
            notes.append(f"{path}, line {number}: it is cut off, so that message is left out.")
    return lines


def _object(text: str) -> dict[str, Any] | None:
    with contextlib.suppress(msgspec.DecodeError):
        return decode_shallow(text, dict[str, Any])
    return None


def _result(text: str) -> dict[str, Any]:
    """Wraps a result as plain text, since clients expect results of our tools to have our own fields."""
    error = (_object(text) or {}).get("error")
    return {"error": error} if error and isinstance(error, str) else {"output": text}
