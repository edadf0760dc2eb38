"""A session in the formats of `/export`."""

from pathlib import Path
from typing import Any

import msgspec

from protocol.errors import Code, Refusal
from protocol.views import SessionView

SUFFIXES = {"markdown": ".md", "json": ".json", "events": ".events.jsonl"}


def render(view: SessionView, kind: str) -> bytes:
    file = Path(view.trace if kind == "events" else view.transcript)
    try:
        content = file.read_bytes()
        if kind == "events":
            return content
        entries = msgspec.json.Decoder().decode_lines(content)
    except (OSError, msgspec.DecodeError) as error:
        raise Refusal(Code.STORAGE_FAILED, f"Cannot read {file} ({error}). Nothing was exported.") from None
    if kind == "json":
        return msgspec.json.format(msgspec.json.encode(entries))
    return "\n".join([f"# {view.title}\n", *(_as_markdown(entry["message"]) for entry in entries)]).encode()


def _as_markdown(message: dict[str, Any]) -> str:
    text = f"{'    ' if message['role'] == 'tool' else ''}{message['content']}"
    calls = [f"    {msgspec.json.encode(call).decode()}" for call in message.get("tool_calls", ())]
    body = "\n\n".join(filter(None, [text, *calls]))
    return f"## {message['role'].capitalize()}\n\n{body}\n"
