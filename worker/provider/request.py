"""The body of a chat-completions request. The same history always gives the same bytes."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from protocol.conversation import Message, Prompt, Reply, ToolResult
from protocol.tools import TOOLS

Json = dict[str, Any]


def request_body(model: str, system: str, history: Sequence[Message], tools: Sequence[str] = ()) -> bytes:
    messages: list[Json] = [{"role": "system", "content": system}]
    for message in history:
        # A failed turn leaves its prompt unanswered, and some chat templates demand that roles alternate.
        if isinstance(message, Prompt) and messages[-1]["role"] == "user":
            messages[-1]["content"] += f"\n\n{message.text}"
        else:
            messages.append(_message(message))
    body = {"model": model, "stream": True, "stream_options": {"include_usage": True}, "messages": messages}
    if tools:
        body["tools"] = [_tool(name) for name in tools]
    return msgspec.json.encode(body)


def _message(message: Message) -> Json:
    match message:
        case Prompt():
            return {"role": "user", "content": message.text}
        case ToolResult():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
        case Reply(calls=()):
            return {"role": "assistant", "content": message.text}
        case Reply():
            calls = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {
                        "name": call.name,
                        "arguments": msgspec.json.encode(call.arguments).decode(),
                    },
                }
                for call in message.calls
            ]
            reasoning = {"reasoning_content": message.reasoning} if message.echo_reasoning else {}
            return {"role": "assistant", "content": message.text or None, "tool_calls": calls, **reasoning}


@functools.cache
def _tool(name: str) -> Json:
    schema = msgspec.json.schema(TOOLS[name])
    parameters = _inline(schema, schema.pop("$defs"))
    del parameters["description"]
    function = {"name": name, "description": inspect.getdoc(TOOLS[name]), "parameters": parameters}
    return {"type": "function", "function": function}


def _inline(node: Any, definitions: Json) -> Any:
    """Without references, which many servers cannot follow, and without what only costs tokens."""
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return _inline(definitions[node["$ref"].rpartition("/")[2]], definitions)
    return {
        key: _inline(value, definitions) for key, value in node.items() if key not in ("title", "minLength")
    }
