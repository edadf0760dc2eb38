"""OpenAI's chat completions, which most servers speak in a dialect of their own."""

import re
from collections.abc import Iterator

from protocol.backends import Quirks
from protocol.conversation import Message, Prompt, Reasoning, Reply, ToolCall, ToolResult, Usage
from protocol.jobs import Ask
from protocol.schemas import described
from worker.provider import events, fields, history
from worker.provider.events import Ending, Event
from worker.provider.fields import Json
from worker.provider.wire import Decoder, Post, nearest_effort, within_the_window
from worker.provider.wires.gemini import UNSIGNED
from worker.provider.wires.listing import OpenAiListing

_ENDINGS: dict[Ending, str] = {
    "stop": r"stop|eos|eos_token|end|end_turn|stop_sequence|completed?",
    "calls": r"tool_calls|function_call|tool_use",
    "length": r"length|max_tokens|model_length",
    "overflow": r"model_context_window_exceeded",
    "bad_call": r".*(malformed_function_call|unexpected_tool_call).*",
    "filter": r"(content_filter|safety|sensitive|refusal|recitation|prohibited_content|guardrail).*",
}
_STREAMED_FIELDS = ("text", "summary", "signature")
_TICKS_IN_A_DOLLAR = 1e10


class Chat(OpenAiListing):
    def request(self, ask: Ask) -> Post:
        quirks = ask.quirks
        body: Json = {"model": ask.model, "stream": True}
        if quirks.takes_stream_options:
            body["stream_options"] = {"include_usage": True}
        if ask.tools:
            tools = described(ask.tools, ask.added_tools)
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if ask.max_tokens:
            body[ask.max_tokens_field] = within_the_window(ask, ask.max_tokens)
        if ask.reply_schema and (quirks.takes_reply_schema or self.endpoint.backend.local):
            named = {"name": "reply", "schema": ask.reply_schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        body |= _effort(ask) | _cache_hints(ask) | _fusion(ask)
        if ask.searches:
            body["plugins"] = [{"id": "web"}]
        body = fields.merged(body, ask.model_settings.options)

        valid_id = r"[A-Za-z0-9]{9}" if quirks.needs_short_call_ids else r"[\w.:-]{1,40}"
        messages = history.with_images_in_prompts(history.with_valid_call_ids(ask.messages, valid_id))
        if quirks.needs_reply_after_results:
            messages = history.with_replies_after_results(messages)
        system = {"role": "system", "content": ask.system}
        body["messages"] = [system, *(_message(message, quirks) for message in messages)]
        return Post(f"{self.endpoint.base_url}/chat/completions", body)

    def decoder(self) -> Decoder:
        return _Stream().decode


def _effort(ask: Ask) -> Json:
    if ask.effort == "default":
        return {}
    effort = nearest_effort(ask.effort, ask.quirks.efforts)
    if ask.quirks.effort_field == "reasoning.effort":
        return {"reasoning": {"effort": effort}}
    return {"reasoning_effort": effort}


def _cache_hints(ask: Ask) -> Json:
    hints: Json = {}
    if ask.cache_key and ask.quirks.takes_cache_key:
        hints["prompt_cache_key"] = ask.cache_key
    if ask.quirks.cache_control_for and re.search(ask.quirks.cache_control_for, ask.model):
        hints["cache_control"] = {"type": "ephemeral"}
    return hints


def _fusion(ask: Ask) -> Json:
    fusion = ask.fusion
    if not (fusion.enabled and ask.quirks.takes_plugins) or ask.model == "openrouter/fusion":
        return {}
    given = {
        "analysis_models": fusion.analysis_models,
        "model": fusion.judge_model,
        "max_tool_calls": fusion.max_tool_calls,
    }
    return {"plugins": [{"id": "fusion", **{name: value for name, value in given.items() if value}}]}


def _message(message: Message, quirks: Quirks) -> Json:
    match message:
        case Prompt(images=()):
            return {"role": "user", "content": message.text}
        case Prompt():
            urls = map(history.data_url, message.images)
            images = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
            return {"role": "user", "content": [{"type": "text", "text": message.text}, *images]}
        case ToolResult():
            return {"role": "tool", "tool_call_id": message.call_id, "content": message.content}
        case Reply():
            return _reply(message, quirks)


def _reply(reply: Reply, quirks: Quirks) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or None}
    if reply.calls:
        message["tool_calls"] = [_call(call) for call in reply.calls]
    signatures = [block.signature for block in reply.blocks if isinstance(block, Reasoning)]
    came_as_content = any(signature.get("reasoning_content") for signature in signatures)
    is_wanted = quirks.needs_reasoning_content or (came_as_content and reply.calls)
    if is_wanted and not quirks.refuses_reasoning_content:
        message["reasoning_content"] = reply.reasoning
    details = [detail for signature in signatures for detail in signature.get("reasoning_details", ())]
    if details:
        message["reasoning_details"] = details
    is_signed = details or any(call.signature for call in reply.calls)
    if quirks.needs_call_signatures and reply.calls and not is_signed:
        message["tool_calls"][0]["extra_content"] = {"google": {"thought_signature": UNSIGNED}}
    return message


def _call(call: ToolCall) -> Json:
    function = {"name": call.name, "arguments": fields.as_json(call.arguments)}
    extra = {"extra_content": call.signature} if call.signature else {}
    return {"id": call.id, "type": "function", "function": function, **extra}


class _Stream:
    def __init__(self) -> None:
        self._details: list[Json] = []
        self._signature: Json = {}

    def decode(self, chunk: Json) -> Iterator[Event]:
        if usage := fields.mapping(chunk, "usage") or fields.mapping(chunk, "x_groq", "usage"):
            yield events.Counted(_usage(usage))
        choice = next(iter(fields.objects(chunk, "choices")), {})
        if error := chunk.get("error") or choice.get("error"):
            yield events.Failed(error)
        elif chunk.get("object") == "error":
            yield events.Failed(chunk)
        # A server that ignores `stream` sends the whole message.
        delta = fields.mapping(choice, "delta") or fields.mapping(choice, "message")
        yield from self._reasoning(delta)
        yield from _content(delta.get("content") or delta.get("refusal"))
        for annotation in fields.objects(delta, "annotations"):
            yield events.cited(fields.mapping(annotation, "url_citation"))
        yield from map(_call_delta, _calls_in(delta))
        if reason := fields.text(choice, "finish_reason"):
            yield from self._signed()
            yield events.Finished(_ending(reason), reason)

    def _reasoning(self, delta: Json) -> Iterator[Event]:
        as_content = fields.text(delta, "reasoning_content")
        if thought := as_content or fields.text(delta, "reasoning") or fields.text(delta, "thinking"):
            yield events.ReasoningDelta(thought)
        if as_content:
            self._signature["reasoning_content"] = True
        for detail in fields.objects(delta, "reasoning_details"):
            yield events.Progress(len(fields.as_json(detail)))
            yield events.Working()
            self._add_detail(detail)

    def _add_detail(self, piece: Json) -> None:
        """OpenRouter streams a block of reasoning in pieces, and its signature covers the whole."""
        last = self._details[-1] if self._details else {}
        is_open = last.get("type") in ("reasoning.text", "reasoning.summary") and not last.get("signature")
        if not (is_open and all(last.get(key) == piece.get(key) for key in ("type", "index"))):
            self._details.append(piece)
            return
        for key, value in piece.items():
            if key in _STREAMED_FIELDS and isinstance(value, str):
                last[key] = fields.text(last, key) + value
            elif not last.get(key):
                last[key] = value

    def _signed(self) -> Iterator[Event]:
        signature = self._signature | ({"reasoning_details": self._details} if self._details else {})
        if signature:
            yield events.ReasoningSigned(signature)
        self._signature = {}
        self._details = []


def _content(content: object) -> Iterator[Event]:
    """Mistral sends a list of parts, with its reasoning among them."""
    for part in content if isinstance(content, list) else [content]:
        if isinstance(part, str):
            yield events.TextDelta(part)
        elif fields.text(part, "type") == "thinking":
            thoughts = (fields.text(thought, "text") for thought in fields.objects(part, "thinking"))
            yield events.ReasoningDelta(fields.text(part, "thinking") or "".join(thoughts))
        elif text := fields.text(part, "text"):
            yield events.TextDelta(text)


def _calls_in(delta: Json) -> list[Json]:
    """Some servers send one call in place of a list, or use the older `function_call`."""
    if single := fields.mapping(delta, "tool_calls"):
        return [single]
    older = fields.mapping(delta, "function_call")
    return fields.objects(delta, "tool_calls") or ([{"function": older}] if any(older.values()) else [])


def _call_delta(part: Json) -> events.CallDelta:
    arguments = fields.at(part, "function", "arguments") or ""
    return events.CallDelta(
        position=None if part.get("index") is None else fields.count(part, "index"),
        id=fields.text(part, "id"),
        name=fields.text(part, "function", "name"),
        arguments=arguments if isinstance(arguments, str) else fields.as_json(arguments),
        signature=fields.mapping(part, "extra_content"),
    )


def _ending(reason: str) -> Ending:
    matching = (ending for ending, pattern in _ENDINGS.items() if re.fullmatch(pattern, reason.lower()))
    return next(matching, "error")


def _usage(counts: Json) -> Usage:
    prompt = fields.count(counts, "prompt_tokens")
    completion = fields.count(counts, "completion_tokens")
    # xAI and Gemini count thinking in the total, but not as completion.
    output = max(completion, fields.count(counts, "total_tokens") - prompt)
    reasoning = fields.count(counts, "completion_tokens_details", "reasoning_tokens")
    cached = fields.count(counts, "prompt_tokens_details", "cached_tokens")
    return Usage(
        prompt,
        output,
        _cost(counts),
        cached_tokens=cached
        or fields.count(counts, "prompt_cache_hit_tokens")
        or fields.count(counts, "cached_tokens"),
        cache_write_tokens=fields.count(counts, "prompt_tokens_details", "cache_write_tokens"),
        reasoning_tokens=reasoning or output - completion,
    )


def _cost(counts: Json) -> float | None:
    if ticks := fields.count(counts, "cost_in_usd_ticks"):
        return ticks / _TICKS_IN_A_DOLLAR
    cost = fields.amount(counts, "cost")
    if cost is not None and counts.get("is_byok"):
        # With the user's own key, OpenRouter's `cost` is only its fee.
        cost += fields.amount(counts, "cost_details", "upstream_inference_cost") or 0
    return cost
