"""What is known of a model, from its server or from the price list."""

from typing import Annotated, Literal

import msgspec

from protocol.backends import Api
from protocol.conversation import Tokens

Usd = Annotated[float, msgspec.Meta(ge=0)]


class Price(msgspec.Struct, frozen=True):
    """US dollars for a million tokens."""

    input: Usd
    output: Usd

    def of(self, input_tokens: int, output_tokens: int) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / 1e6


class ModelInfo(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is known of a model. A field is None where it is unknown."""

    name: str = ""
    api: Api | None = None
    """The API to use, if the server does not have the one that its backend usually speaks."""
    window: Tokens | None = None
    max_tokens: Tokens | None = None
    """The reply limit to ask for."""
    max_tokens_field: str | None = None
    images: bool | None = None
    reasons: bool | None = None
    thinking: Literal["adaptive", "budget"] | None = None
    """How Anthropic's API is told to think."""
    efforts: tuple[str, ...] = ()
    price: Price | None = None
    truncates: Literal["ollama", "other"] | None = None
    """The kind of server, if it may cut a request that is too long and say nothing."""
    remote: bool = False
    """The server is local, but only forwards this model's requests to a cloud."""
    slots: Annotated[int, msgspec.Meta(ge=1)] | None = None
    """How many requests a local server can answer at once."""
    is_final: bool = False
    """The server answered, so asking again would tell no more."""
