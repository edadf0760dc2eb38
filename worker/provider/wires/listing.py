"""The `/models` route of OpenAI's APIs, with the fields that other servers add to it."""

from protocol.jobs import Describe
from protocol.models import ModelInfo, Price
from worker.provider import fields
from worker.provider.errors import ProviderError
from worker.provider.fields import Json
from worker.provider.wire import Fetch, Wire

_WINDOW_FIELDS = ("context_length", "context_window", "max_context_length", "max_model_len")


class OpenAiListing(Wire):
    async def models(self, fetch: Fetch) -> list[ModelInfo]:
        return listed_in(await fetch(f"{self.endpoint.base_url}/models"), self.endpoint.base_url)

    async def describe(self, fetch: Fetch, order: Describe) -> ModelInfo:
        return described_in(await self.models(fetch), order.model)


def listed_in(listing: Json, base_url: str) -> list[ModelInfo]:
    if "data" not in listing:
        raise ProviderError(f"{base_url} does not list models. A base URL usually ends in /v1.")
    return [_info(model) for model in fields.objects(listing, "data") if fields.text(model, "id")]


def described_in(listed: list[ModelInfo], model: str) -> ModelInfo:
    if len(listed) == 1:  # llama.cpp serves its one model under any name.
        return listed[0]
    return next((info for info in listed if info.name == model), ModelInfo())


def _info(model: Json) -> ModelInfo:
    windows = (fields.count(model, "meta", "n_ctx"), *(fields.count(model, name) for name in _WINDOW_FIELDS))
    inputs = fields.sequence(model, "architecture", "input_modalities")
    parameters = fields.sequence(model, "supported_parameters")
    return ModelInfo(
        fields.text(model, "id"),
        window=next(filter(None, windows), None),
        images="image" in inputs if inputs else None,
        reasons="reasoning" in parameters if parameters else None,
        price=_price(fields.mapping(model, "pricing")),
    )


def _price(pricing: Json) -> Price | None:
    """OpenRouter gives the price of one token."""
    prompt = fields.amount(pricing, "prompt")
    completion = fields.amount(pricing, "completion")
    return None if prompt is None or completion is None else Price(prompt * 1e6, completion * 1e6)
