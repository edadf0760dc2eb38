"""A request to a model, how large it is, and how large it may be."""

import collections
import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from protocol.added_tools import AddedTool
from protocol.conversation import Block, Message, Prompt, Reply, Text, ToolCall, ToolResult, estimate_tokens
from protocol.history import history, summary_message
from protocol.records import Purpose
from protocol.schemas import describe, described
from protocol.session import Session
from protocol.settings import Settings
from protocol.tools.tool_search import ToolSearch
from supervisor.agent.model import on_demand, prompts

IMAGE_TOKENS = 1500
# No model's window is smaller, so until then it need not be looked up.
ALWAYS_FITS = 2500
_OVERHEAD_BYTES = 16
_LARGEST_CORRECTION = 2


@dataclasses.dataclass(frozen=True)
class Request:
    purpose: Purpose
    system: str
    messages: list[Message]
    tools: tuple[str, ...] = ()
    within: str | None = None
    added_tools: tuple[AddedTool, ...] = ()
    reply_schema: dict[str, Any] | None = None

    @property
    def tokens(self) -> int:
        return (
            text_tokens(self.system)
            + sum(map(_tool_tokens, self.tools))
            + added_tool_tokens(self.added_tools)
            + tokens(self.messages)
        )


def next_step(session: Session, settings: Settings) -> Request:
    system = prompts.system_prompt(session, settings)
    return Request(
        "turn",
        system,
        history(session, settings),
        built_in_tools(session, settings),
        added_tools=on_demand.described_tools(session) if settings.tools else (),
    )


def built_in_tools(session: Session, settings: Settings) -> tuple[str, ...]:
    searches = settings.tools and on_demand.is_needed(session)
    return (*settings.offered_tools, *([ToolSearch.name] if searches else []))


def text_tokens(text: str) -> int:
    return estimate_tokens(len(text.encode()))


@functools.cache
def _tool_tokens(name: str) -> int:
    return estimate_tokens(len(msgspec.json.encode(describe(name))))


def added_tool_tokens(tools: Sequence[AddedTool]) -> int:
    return estimate_tokens(len(msgspec.json.encode(described((), tools)))) if tools else 0


def tokens(messages: Iterable[Message]) -> int:
    size = images = 0
    for message in messages:
        match message:
            case Prompt():
                size += len(message.text.encode())
                images += len(message.images)
            case ToolResult():
                size += len(message.content.encode())
                images += bool(message.image)
            case Reply():
                size += sum(map(_block_size, message.blocks))
        size += _OVERHEAD_BYTES
    return estimate_tokens(size) + images * IMAGE_TOKENS


def _block_size(block: Block) -> int:
    """Reasoning is sent back only if the provider signed it."""
    if isinstance(block, ToolCall):
        return len(msgspec.json.encode([block.id, block.name, block.arguments])) + _OVERHEAD_BYTES
    return len(block.text.encode()) if isinstance(block, Text) or block.signature else 0


def chosen_window(settings: Settings) -> int | None:
    return settings.context.model_context_tokens or settings.model_settings.context_tokens


def limit(session: Session, settings: Settings, known_window: int | None) -> int | None:
    """Returns the limit in estimated tokens, allowing for how far the server's last count exceeded ours."""
    limits = []
    window = chosen_window(settings) or known_window
    if window and known_window and settings.server.local:
        window = min(window, known_window)  # No setting of ours makes a loaded model's window larger.
    if window:
        attempts = (a for turn in reversed(session.turns.values()) for a in reversed(turn.attempts.values()))
        last = next(
            (a for a in attempts if a.reply and (a.purpose, a.model) == ("turn", settings.model)), None
        )
        ratio = last.usage.input_tokens / max(last.input_estimate, 1) if last else 1
        limits.append(
            int(window * (1 - settings.context.reserve_ratio) / min(max(ratio, 1), _LARGEST_CORRECTION))
        )
    if settings.context.max_bytes:
        limits.append(estimate_tokens(settings.context.max_bytes))
    return min(limits, default=None)


def breakdown(session: Session, settings: Settings) -> dict[str, int]:
    request = next_step(session, settings)
    summary = summary_message(session.compaction)
    standing = text_tokens(prompts.standing_text(session))
    parts = collections.Counter(
        {
            "system prompt": text_tokens(request.system) - standing,
            "instructions and goal": standing,
            "tool descriptions": sum(map(_tool_tokens, request.tools)),
            "your own tools": added_tool_tokens([tool for tool in request.added_tools if not tool.server]),
            "MCP tools": added_tool_tokens([tool for tool in request.added_tools if tool.server]),
        }
    )
    names = {Prompt: "prompts", Reply: "replies and calls", ToolResult: "tool output"}
    for message in request.messages:
        parts["summary" if message == summary else names[type(message)]] += tokens([message])
    return dict((+parts).most_common())
