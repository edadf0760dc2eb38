"""OpenAI's Responses API, and the form of it that a ChatGPT subscription gets."""

from collections.abc import Iterator

from protocol import codex
from protocol.conversation import Block, Message, Prompt, Reasoning, Reply, Text, ToolCall, ToolResult, Usage
from protocol.jobs import Ask
from protocol.models import ModelInfo
from protocol.schemas import described
from worker.provider import events, fields, history
from worker.provider.events import Ending, Event
from worker.provider.fields import Json
from worker.provider.wire import Decoder, Fetch, Post, nearest_effort, within_the_window
from worker.provider.wires.listing import OpenAiListing

_FEWEST_OUTPUT_TOKENS = 16
_INCOMPLETE: dict[str, Ending] = {"": "length", "max_output_tokens": "length", "content_filter": "filter"}
# Nothing is stored at the server, so an item's id would name nothing.
_SENT_BACK = ("type", "summary", "content", "encrypted_content")


class Responses(OpenAiListing):
    def request(self, ask: Ask) -> Post:
        body: Json = {"model": ask.model, "stream": True, "store": False, "instructions": ask.system}
        if ask.info.reasons is not False:
            body["include"] = ["reasoning.encrypted_content"]
        if ask.tools:
            tools = described(ask.tools, ask.added_tools)
            body["tools"] = [{"type": "function", "strict": False, **tool} for tool in tools]
            body |= {"tool_choice": "auto", "parallel_tool_calls": True}
        if ask.searches:
            body["tools"] = [{"type": "web_search"}]
        if ask.effort != "default":
            body["reasoning"] = {"effort": nearest_effort(ask.effort, ask.info.efforts), "summary": "auto"}
        if ask.cache_key:
            body["prompt_cache_key"] = ask.cache_key
        body |= self._length(ask)
        if ask.reply_schema:
            shape = {"type": "json_schema", "name": "reply", "schema": ask.reply_schema, "strict": True}
            body = fields.merged(body, {"text": {"format": shape}})
        body = fields.merged(body, ask.model_settings.options)
        messages = history.with_images_in_prompts(history.with_valid_call_ids(ask.messages, r"[\w-]{1,64}"))
        body["input"] = [item for message in messages for item in _items(message)]
        return Post(f"{self._root}/responses", body)

    @property
    def _root(self) -> str:
        return self.endpoint.base_url

    def _length(self, ask: Ask) -> Json:
        if not ask.max_tokens:
            return {}
        return {"max_output_tokens": max(within_the_window(ask, ask.max_tokens), _FEWEST_OUTPUT_TOKENS)}

    def decoder(self) -> Decoder:
        return _Stream().decode


class ChatGpt(Responses):
    @property
    def _root(self) -> str:
        return self.endpoint.base_url.removesuffix("/responses").removesuffix("/codex") + "/codex"

    def _length(self, ask: Ask) -> Json:
        """ChatGPT's server refuses a reply limit, so it is asked for low verbosity instead."""
        return {"text": {"verbosity": "low"}}

    def headers(self, url: str, content: bytes | None) -> dict[str, str]:
        own = {"chatgpt-account-id": self.endpoint.account_id or "", "originator": codex.ORIGINATOR}
        streaming = {"OpenAI-Beta": "responses=experimental", "Accept": "text/event-stream"}
        return super().headers(url, content) | own | (streaming if content else {})

    async def models(self, fetch: Fetch) -> list[ModelInfo]:
        listing = await fetch(f"{self._root}/models?client_version={codex.CLIENT_VERSION}")
        shown = [
            model for model in fields.objects(listing, "models") if model.get("visibility") in ("list", None)
        ]
        return [
            ModelInfo(
                fields.text(model, "slug"),
                window=fields.count(model, "context_window") or None,
                efforts=tuple(
                    fields.text(level, "effort")
                    for level in fields.objects(model, "supported_reasoning_levels")
                ),
            )
            for model in sorted(shown, key=lambda model: fields.count(model, "priority"))
        ]


def _items(message: Message) -> list[Json]:
    match message:
        case Prompt():
            images = [
                {"type": "input_image", "image_url": history.data_url(image)} for image in message.images
            ]
            parts = [{"type": "input_text", "text": message.text}, *images]
            return [{"type": "message", "role": "user", "content": parts}]
        case ToolResult():
            return [{"type": "function_call_output", "call_id": message.call_id, "output": message.content}]
        case Reply():
            return [item for item in map(_item, message.blocks) if item]


def _item(block: Block) -> Json:
    match block:
        case Reasoning():
            return fields.mapping(block.signature, "item")
        case Text():
            parts = [{"type": "output_text", "text": block.text}]
            phase = {"phase": block.phase} if block.phase else {}
            return {"type": "message", "role": "assistant", "content": parts, **phase}
        case ToolCall():
            arguments = fields.as_json(block.arguments)
            return {"type": "function_call", "call_id": block.id, "name": block.name, "arguments": arguments}


class _Stream:
    def __init__(self) -> None:
        self._phase: str | None = None
        self._has_streamed_text = False
        self._calls = 0
        self._has_begun_a_call = False

    def decode(self, event: Json) -> Iterator[Event]:
        delta = fields.text(event, "delta")
        item = fields.mapping(event, "item")
        match fields.text(event, "type").removeprefix("response."):
            case "output_item.added":
                self._phase = fields.text(item, "phase") or None
                self._has_begun_a_call |= item.get("type") == "function_call"
                if item.get("type") in ("reasoning", "web_search_call"):
                    yield events.Working()
            case "output_text.delta" | "refusal.delta":
                self._has_streamed_text = True
                yield events.TextDelta(delta, self._phase)
            case "reasoning_summary_text.delta" | "reasoning_text.delta":
                yield events.ReasoningDelta(delta)
            case "reasoning_summary_part.added" if fields.count(event, "summary_index"):
                yield events.ReasoningDelta("\n\n")
            case "output_item.done":
                yield from self._whole(item)
            case "completed" | "done" | "incomplete" | "failed" as status:
                yield from _ending(status, fields.mapping(event, "response"), self._has_begun_a_call)
            case "error":
                yield events.Failed(event.get("error") or event)
            case _ if event.get("error"):
                yield events.Failed(event["error"])
            case _ if delta:
                yield events.Progress(len(delta))

    def _whole(self, item: Json) -> Iterator[Event]:
        match item.get("type"):
            case "function_call":
                self._calls += 1
                call_id = fields.text(item, "call_id")
                name = fields.text(item, "name")
                yield events.CallDelta(self._calls, call_id, name, fields.text(item, "arguments"))
            case "reasoning" if item.get("encrypted_content") or item.get("content"):
                kept = {key: item[key] for key in _SENT_BACK if item.get(key)}
                yield events.ReasoningSigned({"item": {"summary": [], **kept}})
                yield events.Working()
            case "message":
                if not self._has_streamed_text:
                    text = "".join(fields.text(part, "text") for part in fields.objects(item, "content"))
                    yield events.TextDelta(text, fields.text(item, "phase") or None)
                self._has_streamed_text = False
                for part in fields.objects(item, "content"):
                    yield from map(events.cited, fields.objects(part, "annotations"))


def _ending(status: str, response: Json, has_begun_a_call: bool) -> Iterator[Event]:
    counts = fields.mapping(response, "usage")
    yield events.Counted(
        Usage(
            fields.count(counts, "input_tokens"),
            fields.count(counts, "output_tokens"),
            fields.amount(counts, "cost"),
            cached_tokens=fields.count(counts, "input_tokens_details", "cached_tokens"),
            cache_write_tokens=fields.count(counts, "input_tokens_details", "cache_write_tokens"),
            reasoning_tokens=fields.count(counts, "output_tokens_details", "reasoning_tokens"),
        )
    )
    status = fields.text(response, "status") or status
    if status in ("completed", "done"):
        yield events.Finished("calls" if has_begun_a_call else "stop")
    elif status == "incomplete":
        reason = fields.text(response, "incomplete_details", "reason")
        yield events.Finished(_INCOMPLETE.get(reason, "error"), reason)
    else:
        yield events.Failed(response.get("error") or f"The response is {status}.")
    yield events.Done()
