"""Small models often write a call as their whole reply, in place of making it."""

import re
from collections.abc import Collection
from typing import Any

import msgspec

from protocol.conversation import ToolCall

_OPENINGS = tuple(f'{wrapper}{{"name"' for wrapper in ("", "```", "```json", "<tool_call>"))
_WRAPPED = re.compile(r"\s*(?:```(?:json)?|<tool_call>)?\s*(\{.*\})\s*(?:```|</tool_call>)?\s*", re.DOTALL)
_ARGUMENTS = ("arguments", "parameters", "args")


def may_be_a_call(start: str) -> bool | None:
    """None while it is too short to tell."""
    start = "".join(start.split())
    if start.startswith(_OPENINGS):
        return True
    return None if any(opening.startswith(start) for opening in _OPENINGS) else False


def inline_call(text: str, offered: Collection[str], call_id: str) -> ToolCall | None:
    wrapped = _WRAPPED.fullmatch(text) if may_be_a_call(text) else None
    try:
        said = msgspec.json.decode(wrapped[1] if wrapped else "", type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        return None
    arguments: object = next((said[key] for key in _ARGUMENTS if key in said), {})
    if isinstance(name := said.get("name"), str) and name in offered and isinstance(arguments, dict):
        return ToolCall(call_id, name, arguments)
    return None
