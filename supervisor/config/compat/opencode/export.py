"""What `opencode export` writes in version 1, and the tool calls of either version."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from protocol.conversation import Reply, ToolCall
from supervisor.config.compat.conversation import UNANSWERED, Conversation, Exchange, Step, image_at
from supervisor.config.files import JsonFile

_START_BYTES = 200
# Calls are translated to our tools, because the model would imitate any others that it saw in its history.
_TOOLS = {
    "read": ("file_read", {"filePath": "path", "path": "path", "offset": "offset", "limit": "limit"}),
    "write": ("file_write", {"filePath": "path", "path": "path", "content": "content"}),
    "edit": ("file_edit", {"filePath": "path", "path": "path"}),
    "bash": ("shell", {"command": "command"}),
    "grep": ("grep", {"pattern": "pattern", "path": "path", "include": "glob"}),
    "glob": ("glob", {"pattern": "pattern", "path": "path"}),
    "list": ("list_dir", {"path": "path"}),
    "webfetch": ("web_fetch", {"url": "url"}),
    "task": ("task", {"prompt": "task"}),
    "skill": ("skill", {"name": "skill", "id": "skill"}),
    "shell": ("shell", {"command": "command"}),
    "subagent": ("task", {"prompt": "task"}),
}


class _State(msgspec.Struct):
    input: dict[str, Any] = {}
    output: str | None = None
    error: str | None = None


class _Part(msgspec.Struct):
    type: str
    text: str = ""
    prompt: str = ""
    ignored: bool = False
    synthetic: bool = False
    url: str = ""
    tool: str = ""
    callID: str = ""
    state: _State = msgspec.field(default_factory=_State)


class _Time(msgspec.Struct):
    created: Annotated[float, msgspec.Meta(ge=0, lt=1e14)]


class _MessageInfo(msgspec.Struct):
    id: str
    role: Literal["user", "assistant"]
    time: _Time
    modelID: str = ""
    summary: Any = None


class _Message(msgspec.Struct):
    info: _MessageInfo
    parts: list[_Part]


class _Session(msgspec.Struct):
    id: str
    title: str = ""
    directory: str = ""
    revert: dict[str, Any] = {}


class _Export(msgspec.Struct):
    info: _Session
    messages: list[_Message]


def exports_in(folder: Path) -> list[Path]:
    """Lists the exports among a folder's JSON files, and unreadable files so that they are reported."""

    def begins_like_one(file: Path) -> bool:
        try:
            with file.open("rb") as content:
                start = content.read(_START_BYTES).replace(b"\0", b"")  # It may be saved as UTF-16.
        except OSError:
            return True
        return b'"info"' in start

    files = sorted(folder.glob("*.[jJ][sS][oO][nN]"))
    return [file for file in files if file.is_file() and begins_like_one(file)]


def read(file: JsonFile) -> Conversation:
    export = file.convert(_Export)
    exchanges: list[Exchange] = []
    for message in export.messages:
        info = message.info
        at = message.info.time.created / 1000
        if info.id == export.info.revert.get("messageID"):
            break  # The user had taken back the rest.
        parts = [part for part in message.parts if not part.ignored]
        # What was typed comes first, and then the files that OpenCode added to it.
        texts = (
            part.text or part.prompt
            for part in sorted(parts, key=lambda part: part.synthetic)
            if part.type in ("text", "subtask")
        )
        content = "\n\n".join(filter(None, texts))
        if info.role == "user":
            images = tuple(filter(None, (image_at(part.url) for part in parts)))
            if content or images:
                exchanges.append(Exchange(at, content or "(An image.)", images))
        elif exchanges and info.summary is not True:  # Skip a summary: its messages are all here.
            used = [part for part in parts if part.type == "tool"]
            reasoning = "\n\n".join(part.text for part in parts if part.type == "reasoning")
            calls = (
                as_our_call(ToolCall(part.callID, part.tool, part.state.input), export.info.directory)
                for part in used
            )
            reply = Reply.of(content, reasoning, tuple(calls))
            exchanges[-1].steps.append(Step(at, reply, {part.callID: _result(part.state) for part in used}))
            exchanges[-1].model = info.modelID or exchanges[-1].model
    return Conversation("OpenCode", export.info.id, exchanges, export.info.title)


def as_our_call(call: ToolCall, folder: str) -> ToolCall:
    given = call.arguments
    if call.name not in _TOOLS:
        return call
    name, renamed = _TOOLS[call.name]
    arguments = {new: given[old] for old, new in renamed.items() if old in given}
    path = arguments.get("path")
    if folder and isinstance(path, str) and Path(path).is_relative_to(folder):
        arguments["path"] = str(Path(path).relative_to(folder))
    if name == "file_edit":
        arguments["edits"] = [
            {"old_text": given.get("oldString", ""), "new_text": given.get("newString", "")}
        ]
    return ToolCall(call.id, name, arguments)


def _result(state: _State) -> dict[str, Any]:
    if state.error is not None:
        return {"error": state.error}
    return UNANSWERED if state.output is None else {"output": state.output}
