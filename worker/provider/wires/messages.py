"""Anthropic's Messages API."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal
from urllib.parse import quote

from protocol.conversation import (
    Block,
    Image,
    Message,
    Prompt,
    Reasoning,
    Reply,
    Text,
    ToolCall,
    ToolResult,
    Usage,
)
from protocol.jobs import Ask, Describe
from protocol.models import ModelInfo
from protocol.schemas import described
from worker.provider import events, fields, history
from worker.provider.events import Ending, Event
from worker.provider.fields import Json
from worker.provider.wire import Decoder, Fetch, Post, Wire, nearest_effort, within_the_window
from worker.provider.wires import listing

USUAL_MAX_TOKENS = 32_000
"""The API demands a reply limit. This is the default for a model whose own limit is unknown."""
_LARGEST_MAX_TOKENS = 64_000
_MOST_PAGES = 20
_TAKES_A_SCHEMA = re.compile(r"claude-[a-z]+-(4[-.][5-9]|[5-9])\b")
_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_BUDGETS = {"minimal": 1024, "low": 4096, "medium": 10_000, "high": 20_000, "xhigh": 28_000, "max": 48_000}
# For a server that does not say: Claude 4.6 and later choose how long to think.
_ADAPTIVE = re.compile(r"claude-[a-z]+-(4[-.][6-9]|[5-9]|1\d)\b")
_ENDINGS: dict[str, Ending] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "calls",
    "max_tokens": "length",
    "refusal": "filter",
    "model_context_window_exceeded": "overflow",
    "schema_enforcement_failed": "bad_call",
}


class Messages(Wire):
    key_header = "x-api-key"

    @property
    def _root(self) -> str:
        """Anthropic's own tools are given the URL without its version."""
        return self.endpoint.base_url.removesuffix("/v1") + "/v1"

    def headers(self, url: str, content: bytes | None) -> dict[str, str]:
        return super().headers(url, content) | {"anthropic-version": "2023-06-01"}

    def request(self, ask: Ask) -> Post:
        max_tokens = ask.max_tokens or USUAL_MAX_TOKENS
        # Claude's thinking budget follows the limit, and a budget that changes loses the cache.
        if "claude" not in ask.model:
            max_tokens = within_the_window(ask, max_tokens)
        body: Json = {"model": ask.model, "stream": True, "max_tokens": max_tokens}
        if ask.tools:
            body["tools"] = [
                {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
                for tool in described(ask.tools, ask.added_tools)
            ]
        if ask.searches:
            body["tools"] = [{"type": "web_search_20250305", "name": "web_search", "max_uses": 2}]
        if ask.system.strip():
            body["system"] = [{"type": "text", "text": ask.system, **_BREAKPOINT}]
        body |= _thinking(ask, max_tokens)
        if ask.reply_schema and _TAKES_A_SCHEMA.search(ask.model):
            shape = {"type": "json_schema", "schema": ask.reply_schema}
            body = fields.merged(body, {"output_config": {"format": shape}})
        body = fields.merged(body, ask.model_settings.options)
        body["messages"] = _messages(history.with_valid_call_ids(ask.messages, r"[\w-]{1,64}"))
        return Post(f"{self._root}/messages", body)

    def decoder(self) -> Decoder:
        return _Stream().decode

    async def models(self, fetch: Fetch) -> list[ModelInfo]:
        found: list[ModelInfo] = []
        after = ""
        for _ in range(_MOST_PAGES):
            page = await fetch(f"{self._root}/models?limit=1000{after}")
            usual = listing.listed_in(page, self._root)
            models = [model for model in fields.objects(page, "data") if fields.text(model, "id")]
            found += [
                _info(model) if "max_input_tokens" in model else info
                for model, info in zip(models, usual, strict=True)
                if model.get("lifecycle") != "retired"
            ]
            if not page.get("has_more"):
                break
            after = f"&after_id={quote(fields.text(page, 'last_id'), safe='')}"
        return found

    async def describe(self, fetch: Fetch, order: Describe) -> ModelInfo:
        listed = await self.models(fetch)
        # An alias is listed under its dated name.
        dated = (info for info in listed if re.sub(r"-\d{8}$", "", info.name) == order.model)
        return next(dated, None) or listing.described_in(listed, order.model)


def _info(model: Json) -> ModelInfo:
    def has(*path: str) -> bool | None:
        found = fields.at(model, "capabilities", *path, "supported")
        return found if isinstance(found, bool) else None

    is_adaptive = has("thinking", "types", "adaptive")
    thinking: Literal["adaptive", "budget"] = "adaptive" if is_adaptive else "budget"
    switched_off = ("none",) if has("thinking", "types", "disabled") else ()
    return ModelInfo(
        fields.text(model, "id"),
        window=fields.count(model, "max_input_tokens") or None,
        max_tokens=min(fields.count(model, "max_tokens"), _LARGEST_MAX_TOKENS) or None,
        images=has("image_input"),
        reasons=has("thinking"),
        thinking=None if is_adaptive is None else thinking,
        efforts=(*switched_off, *(level for level in _EFFORTS if has("effort", level))),
    )


def _thinking(ask: Ask, max_tokens: int) -> Json:
    if ask.effort == "default" or ask.info.reasons is False:
        return {}
    style = ask.info.thinking or ("adaptive" if _ADAPTIVE.search(ask.model) else "budget")
    if style == "adaptive":
        if ask.effort == "none" and "none" in ask.info.efforts:
            return {"thinking": {"type": "disabled"}}
        accepted = [level for level in ask.info.efforts if level != "none"]
        effort = nearest_effort(ask.effort, accepted or ("low", "medium", "high", "max"))
        return {
            "thinking": {"type": "adaptive", "display": "summarized"},
            "output_config": {"effort": effort},
        }
    budget = min(_BUDGETS.get(ask.effort, 0), max_tokens * 3 // 4)
    if budget < _BUDGETS["minimal"] or _began_without_thinking(ask.messages):
        return {}
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


def _began_without_thinking(messages: Sequence[Message]) -> bool:
    """Thinking with a budget cannot be switched on between a call and the answer that follows it."""
    first: Reply | None = None
    for message in reversed(messages):
        if isinstance(message, Prompt):
            break
        if isinstance(message, Reply):
            first = message
    return first is not None and not any(
        isinstance(block, Reasoning) and _block(block) for block in first.blocks
    )


def _messages(conversation: Sequence[Message]) -> list[Json]:
    """Roles must alternate, so all the results of a reply, and any prompt after them, are one message."""
    messages: list[Json] = []
    for message in conversation:
        role = "assistant" if isinstance(message, Reply) else "user"
        content = _content(message)
        if messages and messages[-1]["role"] == role:
            messages[-1]["content"] += content
        elif content:
            messages.append({"role": role, "content": content})
    # The last breakpoint writes the cache. The one before it finds what the previous request wrote.
    user_messages = [entry for entry in messages if entry["role"] == "user"]
    for entry in user_messages[-2:]:
        entry["content"][-1] |= _BREAKPOINT
    return messages


def _content(message: Message) -> list[Json]:
    match message:
        case Prompt():
            return [*map(_image, message.images), *_text(message.text)]
        case ToolResult():
            content = [*_text(message.content), _image(message.image)] if message.image else message.content
            return [{"type": "tool_result", "tool_use_id": message.call_id, "content": content}]
        case Reply():
            return [part for block in message.blocks for part in _block(block)]


def _text(text: str) -> list[Json]:
    """The API refuses a block that is blank."""
    return [{"type": "text", "text": text}] if text.strip() else []


def _image(image: Image) -> Json:
    return {"type": "image", "source": {"type": "base64", "media_type": image.mime_type, "data": image.data}}


def _block(block: Block) -> list[Json]:
    match block:
        case Text():
            return _text(block.text)
        case ToolCall():
            return [{"type": "tool_use", "id": block.id, "name": block.name, "input": block.arguments}]
        case Reasoning(signature={"thinking": signature}):
            return [{"type": "thinking", "thinking": block.text, "signature": signature}]
        case Reasoning(signature={"redacted_thinking": data}):
            return [{"type": "redacted_thinking", "data": data}]
    return []


class _Stream:
    def __init__(self) -> None:
        self._counts: Json = {}
        self._block: Json = {}
        self._signature = ""
        self._has_arguments = False

    def decode(self, event: Json) -> Iterator[Event]:
        index = fields.count(event, "index")
        match event.get("type"):
            case "message_start":
                yield self._count(fields.mapping(event, "message", "usage"))
            case "content_block_start":
                yield from self._start(index, fields.mapping(event, "content_block"))
            case "content_block_delta":
                yield from self._delta(index, fields.mapping(event, "delta"))
            case "content_block_stop":
                yield from self._stop(index)
            case "message_delta":
                yield self._count(fields.mapping(event, "usage"))
                if reason := fields.text(event, "delta", "stop_reason"):
                    explanation = fields.text(event, "delta", "stop_details", "explanation")
                    yield events.Finished(_ENDINGS.get(reason, "error"), explanation or reason)
            case "message_stop":
                yield events.Done()
            case _ if event.get("error"):
                yield events.Failed(event["error"])

    def _start(self, index: int, block: Json) -> Iterator[Event]:
        self._block = block
        self._signature = fields.text(block, "signature")
        self._has_arguments = False
        match block.get("type"):
            case "text":
                yield events.TextDelta(fields.text(block, "text"))
                return
            case "thinking":
                yield events.ReasoningDelta(fields.text(block, "thinking"))
            case "tool_use":
                yield events.CallDelta(index, fields.text(block, "id"), fields.text(block, "name"))
            case "web_search_tool_result":
                yield from map(events.cited, fields.objects(block, "content"))
        yield events.Working()

    def _delta(self, index: int, delta: Json) -> Iterator[Event]:
        match delta.get("type"):
            case "text_delta":
                yield events.TextDelta(fields.text(delta, "text"))
            case "thinking_delta":
                yield events.ReasoningDelta(fields.text(delta, "thinking"))
            case "signature_delta":
                self._signature += fields.text(delta, "signature")
                yield events.Progress(len(fields.text(delta, "signature")))
            case "input_json_delta" if self._block.get("type") == "tool_use":
                arguments = fields.text(delta, "partial_json")
                self._has_arguments |= bool(arguments)
                yield events.CallDelta(index, arguments=arguments)
                # Each argument is held back until it is whole, and one may be a long file.
                yield events.Working()

    def _stop(self, index: int) -> Iterator[Event]:
        match self._block.get("type"):
            case "thinking":
                yield events.ReasoningSigned({"thinking": self._signature})
            case "redacted_thinking":
                yield events.ReasoningSigned({"redacted_thinking": fields.text(self._block, "data")})
            case "tool_use" if not self._has_arguments:
                yield events.CallDelta(index, arguments=fields.as_json(fields.mapping(self._block, "input")))
        self._block = {}

    def _count(self, counts: Json) -> Event:
        self._counts |= {name: value for name, value in counts.items() if value}
        # Where the server took several steps, the figures beside them are only those of the last.
        steps = fields.objects(self._counts, "iterations") or [self._counts]

        def total(*path: str) -> int:
            return sum(fields.count(step, *path) for step in steps)

        read = total("cache_read_input_tokens")
        written = total("cache_creation_input_tokens")
        usage = Usage(
            total("input_tokens") + read + written,
            total("output_tokens"),
            cached_tokens=read,
            cache_write_tokens=written,
            reasoning_tokens=fields.count(self._counts, "output_tokens_details", "thinking_tokens"),
        )
        return events.Counted(usage)
