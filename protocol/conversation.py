"""The messages to and from a model, independent of any provider's wire format."""

import hashlib
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
from msgspec.structs import replace

Tokens = Annotated[int, msgspec.Meta(ge=0, lt=2**40)]


# A reply is stored, so the tags of its blocks are spelled out.
class Text(msgspec.Struct, frozen=True, tag="text", omit_defaults=True):
    text: str
    phase: str | None = None
    """OpenAI's word for whether this is commentary or the final answer."""
    signature: dict[str, Any] = {}


class Reasoning(msgspec.Struct, frozen=True, tag="reasoning", omit_defaults=True):
    text: str = ""
    signature: dict[str, Any] = {}
    """Opaque data that the provider wants back. Only the same wire and model ever read it."""


class ToolCall(msgspec.Struct, frozen=True, tag="call", omit_defaults=True):
    id: str
    name: str
    arguments: dict[str, Any] = {}
    problem: str | None = None
    """Why the arguments could not be read. They are then empty, so bad JSON is never sent back."""
    signature: dict[str, Any] = msgspec.field(default={}, name="extra")


Block = Text | Reasoning | ToolCall


class Image(msgspec.Struct, frozen=True, rename="camel"):
    mime_type: Literal["image/png", "image/jpeg", "image/gif", "image/webp"]
    data: str
    """The image's bytes, in base64."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.data.encode()).hexdigest()


class Prompt(msgspec.Struct, frozen=True, tag="user", tag_field="role"):
    text: str
    images: tuple[Image, ...] = ()


class Reply(msgspec.Struct, frozen=True, tag="assistant", tag_field="role", omit_defaults=True):
    blocks: tuple[Block, ...] = ()
    """The blocks are in the order in which the model wrote them."""
    cut_off: bool = False
    """The model reached the limit on a reply's length."""

    @classmethod
    def of(cls, text: str = "", reasoning: str = "", calls: Iterable[ToolCall] = ()) -> "Reply":
        blocks: list[Block] = [Reasoning(reasoning)] if reasoning else []
        blocks += [Text(text)] if text else []
        return cls((*blocks, *calls))

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, Text))

    @property
    def reasoning(self) -> str:
        return "".join(block.text for block in self.blocks if isinstance(block, Reasoning))

    @property
    def calls(self) -> tuple[ToolCall, ...]:
        return tuple(block for block in self.blocks if isinstance(block, ToolCall))

    def unsigned(self) -> "Reply":
        """Strips reasoning and signatures, so that any model can be sent the reply."""
        visible = (block for block in self.blocks if not isinstance(block, Reasoning))
        return replace(self, blocks=tuple(replace(block, signature={}) for block in visible))


class ToolResult(msgspec.Struct, frozen=True, tag="tool", tag_field="role"):
    call_id: str
    content: str
    image: Image | None = None


Message = Prompt | Reply | ToolResult


class Usage(msgspec.Struct, frozen=True):
    input_tokens: Tokens = 0
    """Includes the tokens that were read from the cache or written to it."""
    output_tokens: Tokens = 0
    """Includes reasoning tokens."""
    cost_usd: Annotated[float, msgspec.Meta(ge=0)] | None = None
    """None where the price is unknown."""
    estimated: bool = False
    """The server reported nothing, so the tokens were estimated from bytes."""
    cached_tokens: Tokens = 0
    """The part of the input that was read from the provider's cache."""
    cache_write_tokens: Tokens = 0
    reasoning_tokens: Tokens = 0


def estimate_tokens(size_in_bytes: int) -> int:
    return -(-size_in_bytes // 4)


def estimated_usage(input_tokens: int, output: str) -> Usage:
    return Usage(input_tokens, estimate_tokens(len(output.encode())), estimated=True)


def known_cost(used: Iterable[Usage]) -> float:
    """Sums the cost of the requests whose cost is known."""
    return sum(usage.cost_usd or 0 for usage in used)


def total_usage(parts: Iterable[Usage]) -> Usage:
    used = [part for part in parts if part.input_tokens or part.output_tokens]
    costs = [part.cost_usd for part in used if part.cost_usd is not None]
    return Usage(
        input_tokens=sum(part.input_tokens for part in used),
        output_tokens=sum(part.output_tokens for part in used),
        cost_usd=sum(costs) if len(costs) == len(used) else None,
        estimated=any(part.estimated for part in used),
        cached_tokens=sum(part.cached_tokens for part in used),
        cache_write_tokens=sum(part.cache_write_tokens for part in used),
        reasoning_tokens=sum(part.reasoning_tokens for part in used),
    )
