"""What OpenCode 2 exports."""

import base64
import contextlib
from typing import Annotated, Any

import msgspec

from protocol.conversation import Reply, ToolCall
from protocol.text import decode
from supervisor.config.compat.conversation import UNANSWERED, Conversation, Exchange, Step, image_at
from supervisor.config.compat.opencode.export import as_our_call
from supervisor.config.files import JsonFile


class _Text(msgspec.Struct):
    text: str = ""


class _Error(msgspec.Struct):
    message: str = ""


class _State(msgspec.Struct):
    input: dict[str, Any] | str = {}
    """It is text while the call is still arriving."""
    content: list[_Text] | None = None
    error: _Error | None = None


class _Content(_Text, kw_only=True):
    type: str
    id: str = ""
    name: str = ""
    state: _State = msgspec.field(default_factory=_State)


class _File(msgspec.Struct):
    mime: str = ""
    data: str = ""
    uri: str = ""
    name: str = ""


class _Time(msgspec.Struct):
    created: Annotated[float, msgspec.Meta(ge=0, lt=1e14)]


class _Message(_Text, kw_only=True):
    id: str
    type: str
    time: _Time
    files: list[_File] = []
    content: list[_Content] = []
    model: dict[str, Any] = {}


class _Session(msgspec.Struct):
    id: str
    title: str = ""
    location: dict[str, Any] = {}
    revert: dict[str, Any] = {}


class _Export(msgspec.Struct):
    info: _Session
    messages: list[_Message]


def is_one(file: JsonFile) -> bool:
    """Version 1 wraps each message's fields in `info`."""
    messages = file.values.get("messages")
    return isinstance(messages, list) and any(
        isinstance(entry, dict) and "type" in entry for entry in messages
    )


def read(file: JsonFile) -> Conversation:
    export = file.convert(_Export)
    folder = str(export.info.location.get("directory", ""))
    exchanges: list[Exchange] = []
    for message in export.messages:
        at = message.time.created / 1000
        if message.id == export.info.revert.get("messageID"):
            break  # The user had taken back the rest.
        if message.type == "user":
            attached = (
                image_at(entry.uri or f"data:{entry.mime};base64,{entry.data}") for entry in message.files
            )
            images = tuple(filter(None, attached))
            text = "\n\n".join(filter(None, (message.text, *map(_as_text, message.files))))
            if text or images:
                exchanges.append(Exchange(at, text or "(An image.)", images))
        elif message.type == "assistant" and exchanges:
            exchanges[-1].steps.append(_step(at, message.content, folder))
            exchanges[-1].model = str(message.model.get("id", exchanges[-1].model))
    return Conversation("OpenCode", export.info.id, exchanges, export.info.title)


def _as_text(file: _File) -> str:
    with contextlib.suppress(ValueError):
        if file.mime.startswith("text/") and file.data:
            return f'<file name="{file.name}">\n{decode(base64.b64decode(file.data)).text}\n</file>'
    return ""


def _step(at: float, content: list[_Content], folder: str) -> Step:
    def text_of(kind: str) -> str:
        return "\n\n".join(part.text for part in content if part.type == kind and part.text)

    def call(part: _Content) -> ToolCall:
        arguments = part.state.input if isinstance(part.state.input, dict) else {}
        return as_our_call(ToolCall(part.id, part.name, arguments), folder)

    used = [part for part in content if part.type == "tool"]
    reply = Reply.of(text_of("text"), text_of("reasoning"), tuple(map(call, used)))
    return Step(at, reply, {part.id: _result(part.state) for part in used})


def _result(state: _State) -> dict[str, Any]:
    if state.error:
        return {"error": state.error.message}
    return UNANSWERED if state.content is None else {"output": "\n".join(part.text for part in state.content)}
