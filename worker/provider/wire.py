"""A wire is one API: it turns a neutral request into HTTP, and the stream back into neutral events.

A wire opens no connection. To ask a server about its models, it is given a function that does.
"""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol, get_args

from protocol.backends import Endpoint
from protocol.jobs import Ask, Describe
from protocol.models import ModelInfo
from protocol.settings import Effort
from worker.provider.events import Event
from worker.provider.fields import Json
from worker.provider.framing import Framing, Lines

_TEMPLATE_TOKENS = 256
_SHORTEST_REPLY = 256

Decoder = Callable[[Json], Iterator[Event]]


class Post(NamedTuple):
    url: str
    body: Json


class Fetch(Protocol):
    async def __call__(self, url: str, body: Json | None = None, *, seconds: float = ...) -> Json:
        """A GET or, with a body, a POST. It raises `ProviderError` unless the answer is a JSON object."""


class Wire(abc.ABC):
    key_header = "Authorization"

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @abc.abstractmethod
    def request(self, ask: Ask) -> Post:
        """The same history always gives the same body, so that the provider can cache it."""

    @abc.abstractmethod
    def decoder(self) -> Decoder:
        """Returns a function that decodes the chunks of one stream, in order."""

    @abc.abstractmethod
    async def models(self, fetch: Fetch) -> list[ModelInfo]:
        """The models that can chat, with the server's first choice first."""

    async def describe(self, fetch: Fetch, order: Describe) -> ModelInfo:
        listed = await self.models(fetch)
        return next((info for info in listed if info.name == order.model), ModelInfo())

    def framing(self) -> Framing:
        return Lines()

    def headers(self, url: str, content: bytes | None) -> dict[str, str]:
        """The authentication headers. They may depend on the request, as a signature does."""
        key = self.endpoint.key
        name = self.endpoint.quirks_for("").key_header or self.key_header
        if not key:
            return {}
        return {name: f"Bearer {key}" if name == "Authorization" else key}


def within_the_window(ask: Ask, max_tokens: int) -> int:
    """Lowers the reply limit, since vLLM and others refuse input plus limit beyond the window."""
    window = ask.info.window or ask.model_settings.context_tokens
    if not window:
        return max_tokens
    # The input may have twice the tokens that we estimate. Compaction keeps a quarter of the window free.
    certain = window - 2 * ask.input_estimate - _TEMPLATE_TOKENS
    likely = min(window // 4, window - ask.input_estimate)
    return min(max_tokens, max(certain, likely, _SHORTEST_REPLY))


def nearest_effort(wanted: str, accepted: Sequence[str]) -> str:
    """Picks the accepted effort nearest to the wanted one. A tie goes to the lower, which costs less."""
    levels = get_args(Effort)
    known = [level for level in levels if level in accepted]
    return min(known, key=lambda level: abs(levels.index(level) - levels.index(wanted)), default=wanted)
