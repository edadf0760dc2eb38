"""What is said to and by a model, apart from any provider's wire format."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec

Tokens = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]


class ToolCall(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: dict[str, Any] = {}
    problem: str | None = None
    """Why the arguments could not be read. They are then empty, so bad JSON is never sent back."""
    extra: dict[str, Any] = {}
    """Opaque, such as a thought signature. It goes back unchanged, and only to the same model."""


class Image(msgspec.Struct, frozen=True, rename="camel"):
    mime_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str
    """In base64."""


class Prompt(msgspec.Struct, frozen=True, tag="user", tag_field="role"):
    text: str
    images: tuple[Image, ...] = ()


class Reply(msgspec.Struct, frozen=True, tag="assistant", tag_field="role", omit_defaults=True):
    text: str = ""
    reasoning: str = ""
    calls: tuple[ToolCall, ...] = ()
    cut_off: bool = False
    """The provider stopped the model before it had finished."""
    echo_reasoning: bool = False
    """The reasoning came in the field that its providers demand back with each call."""
    thoughts: tuple[dict[str, Any], ...] = ()
    """Signed or encrypted reasoning. It goes back unchanged, and only to the same model."""


class ToolResult(msgspec.Struct, frozen=True, tag="tool", tag_field="role"):
    call_id: str
    content: str
    image: Image | None = None


Message = Prompt | Reply | ToolResult


class Usage(msgspec.Struct, frozen=True):
    input_tokens: Tokens = 0
    output_tokens: Tokens = 0
    cost_usd: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """None where the price is unknown."""
    estimated: bool = False
    """The server reported nothing, so the tokens were estimated from bytes."""
    cached_tokens: Tokens = 0
    """The part of the input that the provider had cached."""


def estimate_tokens(size_in_bytes: int) -> int:
    return -(-size_in_bytes // 4)


def estimated_usage(input_tokens: int, output: str) -> Usage:
    return Usage(input_tokens, estimate_tokens(len(output.encode())), estimated=True)


def known_cost(used: Iterable[Usage]) -> float:
    """Of the requests that have one."""
    return sum(each.cost_usd or 0 for each in used)


def total_usage(parts: Iterable[Usage]) -> Usage:
    used = [part for part in parts if part.input_tokens or part.output_tokens]
    costs = [part.cost_usd for part in used if part.cost_usd is not None]
    return Usage(
        input_tokens=sum(part.input_tokens for part in used),
        output_tokens=sum(part.output_tokens for part in used),
        cost_usd=sum(costs) if len(costs) == len(used) else None,
        estimated=any(part.estimated for part in used),
        cached_tokens=sum(part.cached_tokens for part in used),
    )
