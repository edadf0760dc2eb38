"""Finding out which models a server has, and what one of them can do."""

import contextlib
import re
from collections.abc import Callable

from msgspec.structs import replace

from protocol.backends import Api, Endpoint, main_address
from protocol.jobs import Describe, Described
from protocol.models import ModelInfo
from worker.provider import fields, prices
from worker.provider.errors import ProviderError
from worker.provider.wire import Fetch, Wire
from worker.provider.wires import wire_for
from worker.provider.wires.ollama import LOADING_SECONDS, Ollama

LOCAL_MAX_TOKENS = 32_000
_NOT_FOR_CHAT = re.compile(r"(?i)embed|rerank|whisper|minilm|\bbge-")
_WITHOUT_REASONING = re.compile(r"^(openai/)?gpt-[34]")


class Discovery:
    def __init__(self, endpoint: Endpoint, fetcher: Callable[[Wire], Fetch]) -> None:
        self._endpoint = endpoint
        self._fetcher = fetcher

    async def models(self) -> list[ModelInfo]:
        wire = wire_for(self._endpoint, await self._api_served(self._endpoint.backend.api))
        return [info for info in await wire.models(self._fetcher(wire)) if info.name]

    async def describe(self, order: Describe) -> Described:
        """Describes a model. A server that is down is no error yet: the request itself will report it."""
        try:
            order = replace(order, model=order.model or await self._first_model())
            info = replace(await self._from_the_server(order), is_final=True)
            problem = None
        except ProviderError as error:
            info = ModelInfo(is_final=not error.failure.transient)
            problem = error.failure.reason
        return Described(self._completed(info, order), problem)

    async def _first_model(self) -> str:
        """Picks the first chat model. One that is forwarded to a cloud must be named by the user."""
        for info in await self.models():
            if not (info.remote or _NOT_FOR_CHAT.search(info.name)):
                return info.name
        raise ProviderError(f"{self._endpoint.base_url} has no model to chat with. Install or load one.")

    async def _api_served(self, usual: Api) -> Api:
        """Finds which API the server has, since a gateway may have only chat completions."""
        if usual == "gemini" and main_address(self._endpoint.base_url).endswith("/openai"):
            return "chat"
        if usual == "ollama":
            ollama = Ollama(self._endpoint)
            try:
                await ollama.models(self._fetcher(ollama))
            except ProviderError as error:
                if error.failure.transient:
                    raise
                return "chat"
        return usual

    async def _from_the_server(self, order: Describe) -> ModelInfo:
        api = order.model_settings.api or await self._api_served(self._endpoint.api_for(order.model))
        wire = wire_for(self._endpoint, api)
        try:
            info = await wire.describe(self._fetcher(wire), order)
        except ProviderError as error:
            if error.failure.transient:
                raise
            info = ModelInfo()
        backend = self._endpoint.backend
        may_be_local = backend.local or not (backend.needs_key or backend.account)
        if may_be_local and api != "ollama" and not info.window:
            info = await self._as_loaded(self._fetcher(wire), order.model) or info
        if backend.local and not info.window:
            # A server that names its window lets a reply fill it. mlx-lm names none, and stops at 512 tokens.
            info = replace(info, max_tokens=min(order.window or LOCAL_MAX_TOKENS, LOCAL_MAX_TOKENS))
        if backend.local and api != "ollama":
            info = replace(info, slots=await self._slots(self._fetcher(wire)))
        return replace(info, api=api)

    async def _slots(self, fetch: Fetch) -> int | None:
        """llama.cpp tells how many requests it answers at once."""
        with contextlib.suppress(ProviderError):
            properties = await fetch(f"{self._endpoint.base_url.removesuffix('/v1')}/props")
            return fields.count(properties, "total_slots") or None
        return None

    async def _as_loaded(self, fetch: Fetch, model: str) -> ModelInfo | None:
        """Ollama and LM Studio tell the window only on routes of their own, and may cut a request to it."""
        with contextlib.suppress(ProviderError):
            if window := await Ollama(self._endpoint).default_window(fetch, model):
                return ModelInfo(window=window, truncates="ollama")
        with contextlib.suppress(ProviderError):
            return await self._in_lm_studio(fetch, model)
        return None

    async def _in_lm_studio(self, fetch: Fetch, model: str) -> ModelInfo | None:
        root = self._endpoint.base_url.removesuffix("/v1")

        async def find_entry() -> fields.Json:
            listed = fields.objects(await fetch(f"{root}/api/v0/models"), "data")
            return next((entry for entry in listed if entry.get("id") == model), {})

        found = await find_entry()
        if found.get("state") == "not-loaded":
            greeting = {"model": model, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
            await fetch(f"{root}/v1/chat/completions", greeting, seconds=LOADING_SECONDS)
            found = await find_entry()
        window = fields.count(found, "loaded_context_length")
        return (
            ModelInfo(window=window, images=found.get("type") == "vlm", truncates="other") if window else None
        )

    def _completed(self, info: ModelInfo, order: Describe) -> ModelInfo:
        is_plain = info.reasons is None and _WITHOUT_REASONING.search(order.model)
        return replace(
            info,
            name=order.model,
            window=info.window or prices.window(self._endpoint, order.model),
            reasons=False if is_plain else info.reasons,
            price=info.price or prices.listed(self._endpoint, order.model),
        )
