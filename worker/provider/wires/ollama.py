"""Ollama's own API. Only here can we choose the window, and forbid the server to cut a request."""

import re
from collections.abc import Iterator

from protocol.conversation import Message, Prompt, Reply, ToolResult, Usage
from protocol.jobs import Ask, Describe
from protocol.models import ModelInfo
from protocol.schemas import described
from worker.provider import events, fields, history
from worker.provider.errors import ProviderError
from worker.provider.events import Ending, Event
from worker.provider.fields import Json
from worker.provider.wire import Decoder, Fetch, Post, Wire, nearest_effort

USUAL_WINDOW = 32_768
"""The default window: enough for real work, and it usually fits a machine that can run the model."""
LOADING_SECONDS = 300
_TOP_LEVEL_OPTIONS = ("options", "think", "keep_alive", "format")
_ENDINGS: dict[str, Ending] = {"": "stop", "stop": "stop", "length": "length"}


class Ollama(Wire):
    @property
    def _root(self) -> str:
        return self.endpoint.base_url.removesuffix("/v1").removesuffix("/api") + "/api"

    def request(self, ask: Ask) -> Post:
        limits = {"num_ctx": ask.info.window, "num_predict": ask.max_tokens}
        body: Json = {"model": ask.model, "stream": True, "truncate": False, "shift": False}
        body["options"] = {name: value for name, value in limits.items() if value}
        if ask.tools:
            tools = described(ask.tools, ask.added_tools)
            body["tools"] = [{"type": "function", "function": tool} for tool in tools]
        if ask.reply_schema:
            body["format"] = ask.reply_schema
        if ask.effort != "default" and ask.info.reasons:
            body["think"] = _think(ask)
        for name, value in ask.model_settings.options.items():
            option = {name: value}
            body = fields.merged(body, option if name in _TOP_LEVEL_OPTIONS else {"options": option})
        messages = history.with_images_in_prompts(history.with_valid_call_ids(ask.messages, r"[\w-]{1,64}"))
        names = history.tool_names(messages)
        system = {"role": "system", "content": ask.system}
        body["messages"] = [system, *(_message(message, names) for message in messages)]
        return Post(f"{self._root}/chat", body)

    def decoder(self) -> Decoder:
        return _Stream().decode

    async def models(self, fetch: Fetch) -> list[ModelInfo]:
        listing = await fetch(f"{self._root}/tags")
        if "models" not in listing:
            raise ProviderError(f"{self.endpoint.base_url} does not have Ollama's own API.")
        return [
            ModelInfo(fields.text(model, "name"), remote=bool(model.get("remote_host")))
            for model in fields.objects(listing, "models")
        ]

    async def describe(self, fetch: Fetch, order: Describe) -> ModelInfo:
        loaded = await self._loaded_window(fetch, order.model)
        shown = await fetch(f"{self._root}/show", {"model": order.model})
        facts = fields.mapping(shown, "model_info")
        trained = fields.count(facts, f"{fields.text(facts, 'general.architecture')}.context_length")
        in_modelfile = re.search(r"(?m)^num_ctx\s+(\d{1,9})$", fields.text(shown, "parameters"))
        options = order.model_settings.options
        chosen = (
            fields.count(options, "num_ctx") or fields.count(options, "options", "num_ctx") or order.window
        )
        if in_modelfile:
            chosen = chosen or int(in_modelfile[1])
        if shown.get("remote_host"):
            chosen = chosen or trained
        window = chosen or max(USUAL_WINDOW, loaded or 0)
        abilities = fields.sequence(shown, "capabilities")
        return ModelInfo(
            order.model,
            window=min(window, trained or window),
            # A model without vision is not refused an image. It just never sees it.
            images="vision" in abilities if abilities else None,
            reasons="thinking" in abilities if abilities else None,
            # An old version ignores `truncate`, so its counts are checked like any other server's.
            truncates=None if shown.get("remote_host") else "other",
        )

    async def default_window(self, fetch: Fetch, model: str) -> int | None:
        """The window that the server gives a request which cannot choose one. It shows only once loaded."""
        await self._loaded_window(fetch, model)
        await fetch(f"{self._root}/generate", {"model": model, "stream": False}, seconds=LOADING_SECONDS)
        return await self._loaded_window(fetch, model)

    async def _loaded_window(self, fetch: Fetch, model: str) -> int | None:
        running = await fetch(f"{self._root}/ps")
        if "models" not in running:
            raise ProviderError(f"{self.endpoint.base_url} does not have Ollama's own API.")
        own = (
            entry
            for entry in fields.objects(running, "models")
            if entry.get("name") in (model, f"{model}:latest")
        )
        return fields.count(next(own, {}), "context_length") or None


def _think(ask: Ask) -> bool | str:
    if "gpt-oss" in ask.model:  # It takes a level, and cannot be switched off.
        return nearest_effort(ask.effort, ("low", "medium", "high"))
    return ask.effort != "none"


def _message(message: Message, names: dict[str, str]) -> Json:
    match message:
        case Prompt():
            images = {"images": [image.data for image in message.images]} if message.images else {}
            return {"role": "user", "content": message.text, **images}
        case ToolResult():
            answered = {"tool_call_id": message.call_id, "tool_name": names.get(message.call_id, "")}
            return {"role": "tool", "content": message.content, **answered}
        case Reply():
            reply: Json = {"role": "assistant", "content": message.text}
            if message.calls:
                reply["tool_calls"] = [
                    {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
                    for call in message.calls
                ]
            if message.calls and message.reasoning:
                reply["thinking"] = message.reasoning
            return reply


class _Stream:
    def __init__(self) -> None:
        self._calls = 0

    def decode(self, chunk: Json) -> Iterator[Event]:
        if chunk.get("error"):
            yield events.Failed(chunk["error"])
        if thinking := fields.text(chunk, "message", "thinking"):
            yield events.ReasoningDelta(thinking)
        if content := fields.text(chunk, "message", "content"):
            yield events.TextDelta(content)
        for call in fields.objects(chunk, "message", "tool_calls"):
            self._calls += 1
            name = fields.text(call, "function", "name")
            arguments = fields.as_json(fields.mapping(call, "function", "arguments"))
            yield events.CallDelta(self._calls, fields.text(call, "id"), name, arguments)
        if chunk.get("done"):
            reason = fields.text(chunk, "done_reason")
            yield events.Counted(
                Usage(fields.count(chunk, "prompt_eval_count"), fields.count(chunk, "eval_count"))
            )
            yield events.Finished(_ENDINGS.get(reason, "error"), reason)
            yield events.Done()
