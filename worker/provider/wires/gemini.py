"""Google's Gemini API."""

import re
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from protocol.conversation import Image, Message, Prompt, Reply, Text, ToolCall, ToolResult, Usage
from protocol.jobs import Ask
from protocol.models import ModelInfo
from protocol.schemas import described
from worker.provider import events, fields, history
from worker.provider.events import Ending, Event
from worker.provider.fields import Json
from worker.provider.wire import Decoder, Fetch, Post, Wire, nearest_effort
from worker.provider.wires.gemini_schema import Inexpressible, gemini_subset

# Google documents this value for a call that Gemini did not make.
UNSIGNED = "skip_thought_signature_validator"
_MOST_PAGES = 20
_TOP_LEVEL_OPTIONS = ("generationConfig", "safetySettings", "toolConfig", "cachedContent", "labels")
_BUDGETS = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192}
_LARGEST_BUDGET = 24_576
_SMALLEST_PRO_BUDGET = 128
_WITHOUT_THINKING = re.compile(r"gemini-(1|2\.0)|gemma")
_WITH_A_BUDGET = re.compile(r"gemini-2\.5")
_FILTERS = ("SAFETY", "RECITATION", "LANGUAGE", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY")
_BAD_CALLS = ("MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS")
_ENDINGS: dict[str, Ending] = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    **dict.fromkeys(_FILTERS, "filter"),
    **dict.fromkeys(_BAD_CALLS, "bad_call"),
}


class Gemini(Wire):
    key_header = "x-goog-api-key"

    @property
    def _root(self) -> str:
        """Google's own tools are given the URL without its version."""
        url = self.endpoint.base_url.removesuffix("/openai")
        return url if re.search(r"/v\d\w*$", url) else f"{url}/v1beta"

    def request(self, ask: Ask) -> Post:
        generation = _thinking(ask) | ({"maxOutputTokens": ask.max_tokens} if ask.max_tokens else {})
        if ask.reply_schema:
            generation |= {"responseMimeType": "application/json", "responseJsonSchema": ask.reply_schema}
        body: Json = {"generationConfig": generation}
        if ask.system.strip():
            body["systemInstruction"] = {"parts": [{"text": ask.system}]}
        if ask.tools:
            declarations = [_declaration(tool) for tool in described(ask.tools, ask.added_tools)]
            body["tools"] = [{"functionDeclarations": declarations}]
        if ask.searches:
            body["tools"] = [{"googleSearch": {}}]
        for name, value in ask.model_settings.options.items():
            option = {name: value}
            body = fields.merged(body, option if name in _TOP_LEVEL_OPTIONS else {"generationConfig": option})
        messages = history.with_images_in_prompts(history.with_valid_call_ids(ask.messages, r"[\w-]{1,64}"))
        body["contents"] = _contents(messages, is_current=not _is_before_3(ask.model))
        model = quote(ask.model.removeprefix("models/"), safe="")
        return Post(f"{self._root}/models/{model}:streamGenerateContent?alt=sse", body)

    def decoder(self) -> Decoder:
        return _Stream().decode

    async def models(self, fetch: Fetch) -> list[ModelInfo]:
        found: list[ModelInfo] = []
        after = ""
        for _ in range(_MOST_PAGES):
            page = await fetch(f"{self._root}/models?pageSize=1000{after}")
            found += [
                ModelInfo(
                    fields.text(model, "name").removeprefix("models/"),
                    window=fields.count(model, "inputTokenLimit") or None,
                )
                for model in fields.objects(page, "models")
                if "generateContent" in fields.sequence(model, "supportedGenerationMethods")
            ]
            if not (token := fields.text(page, "nextPageToken")):
                break
            after = f"&pageToken={quote(token, safe='')}"
        return found


def _is_before_3(model: str) -> bool:
    return bool(_WITHOUT_THINKING.search(model) or _WITH_A_BUDGET.search(model))


def _thinking(ask: Ask) -> Json:
    if _WITHOUT_THINKING.search(ask.model):
        return {}
    config: Json = {"includeThoughts": True}
    if ask.effort != "default" and _WITH_A_BUDGET.search(ask.model):
        smallest = _SMALLEST_PRO_BUDGET if "pro" in ask.model else 0
        config["thinkingBudget"] = max(_BUDGETS.get(ask.effort, _LARGEST_BUDGET), smallest)
        config["includeThoughts"] = config["thinkingBudget"] > 0
    elif ask.effort != "default":
        config["thinkingLevel"] = nearest_effort(ask.effort, ("low", "medium", "high"))
    return {"thinkingConfig": config}


def _declaration(tool: Json) -> Json:
    declared = {"name": tool["name"], "description": tool["description"]}
    if not tool["parameters"].get("properties"):
        return declared
    try:
        return declared | {"parameters": gemini_subset(tool["parameters"])}
    except Inexpressible:
        return declared | {"parametersJsonSchema": tool["parameters"]}


def _contents(messages: Sequence[Message], *, is_current: bool) -> list[Json]:
    """From version 3, a call has an id, and the first call of each reply must have a signature."""
    names = history.tool_names(messages)
    contents: list[Json] = []
    previous: Message | None = None
    for message in messages:
        match message:
            case Prompt():
                parts = [*map(_image, message.images), {"text": message.text or " "}]
                contents.append({"role": "user", "parts": parts})
            case Reply():
                contents.append(
                    {"role": "model", "parts": list(_reply_parts(message, is_current=is_current))}
                )
            case ToolResult():
                response = {"name": names.get(message.call_id, ""), "response": {"output": message.content}}
                part = {"functionResponse": response | ({"id": message.call_id} if is_current else {})}
                # The results of one reply must be the parts of one message.
                if isinstance(previous, ToolResult):
                    contents[-1]["parts"].append(part)
                else:
                    contents.append({"role": "user", "parts": [part]})
        previous = message
    return contents


def _image(image: Image) -> Json:
    return {"inlineData": {"mimeType": image.mime_type, "data": image.data}}


def _reply_parts(reply: Reply, *, is_current: bool) -> Iterator[Json]:
    first_call = next(iter(reply.calls), None)
    for block in reply.blocks:
        signature = fields.text(block.signature, "google", "thought_signature")
        if isinstance(block, ToolCall):
            call = {"name": block.name, "args": block.arguments} | ({"id": block.id} if is_current else {})
            part: Json = {"functionCall": call}
            if is_current and block is first_call:
                signature = signature or UNSIGNED
        elif isinstance(block, Text):
            part = {"text": block.text}
        elif signature:
            part = {"text": block.text, "thought": True}
        else:
            continue
        yield part | ({"thoughtSignature": signature} if signature else {})


class _Stream:
    def __init__(self) -> None:
        self._calls = 0

    def decode(self, chunk: Json) -> Iterator[Event]:
        if counts := fields.mapping(chunk, "usageMetadata"):
            yield events.Counted(_usage(counts))
        if chunk.get("error"):
            yield events.Failed(chunk["error"])
        if blocked := fields.text(chunk, "promptFeedback", "blockReason"):
            yield events.Finished("filter", blocked)
        for candidate in fields.objects(chunk, "candidates")[:1]:
            for part in fields.objects(candidate, "content", "parts"):
                yield from self._part(part)
            for source in fields.objects(candidate, "groundingMetadata", "groundingChunks"):
                yield events.cited(fields.mapping(source, "web"))
            if reason := fields.text(candidate, "finishReason"):
                detail = f"{reason} {fields.text(candidate, 'finishMessage')}".strip()
                yield events.Finished(_ENDINGS.get(reason, "error"), detail)
            else:
                yield events.Working()  # A call is sent only once it is whole.

    def _part(self, part: Json) -> Iterator[Event]:
        signed = fields.text(part, "thoughtSignature")
        # The same shape as on Google's chat endpoint, so that a signature is good on either.
        signature = {"google": {"thought_signature": signed}} if signed else None
        if call := fields.mapping(part, "functionCall"):
            self._calls += 1
            arguments = fields.as_json(fields.mapping(call, "args"))
            yield events.CallDelta(
                self._calls, fields.text(call, "id"), fields.text(call, "name"), arguments, signature
            )
        elif part.get("thought"):
            yield events.ReasoningDelta(fields.text(part, "text"))
            if signature:
                yield events.ReasoningSigned(signature)
        else:
            yield events.TextDelta(fields.text(part, "text"), signature=signature)


def _usage(counts: Json) -> Usage:
    thoughts = fields.count(counts, "thoughtsTokenCount")
    return Usage(
        fields.count(counts, "promptTokenCount") + fields.count(counts, "toolUsePromptTokenCount"),
        fields.count(counts, "candidatesTokenCount") + thoughts,
        cached_tokens=fields.count(counts, "cachedContentTokenCount"),
        reasoning_tokens=thoughts,
    )
