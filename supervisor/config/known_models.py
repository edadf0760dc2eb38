"""What a model's server has told us about it, in descriptions and in errors."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from protocol import history_images
from protocol.backends import Endpoint
from protocol.conversation import Message
from protocol.jobs import Ask, Describe, FailAttempt
from protocol.models import ModelInfo
from protocol.settings import Settings


@dataclasses.dataclass
class KnownModel:
    """Facts about one model, kept in memory only. After a restart, a request or two teach them again."""

    described: ModelInfo = dataclasses.field(default_factory=ModelInfo)
    described_for: Describe | None = None
    corrections: dict[str, Any] = dataclasses.field(default_factory=dict)
    """The fields of `ModelInfo` that a server's error has shown to be wrong, with their true values."""
    refused_tools: set[str] = dataclasses.field(default_factory=set)
    suspected_tools: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    """For each conversation, the tools without which a refused request was accepted."""
    unseen_images: dict[str, set[str]] = dataclasses.field(default_factory=dict)
    """For each conversation, the digests of the images in a request that was told the model takes none."""
    warmed_for: int | None = None

    @property
    def info(self) -> ModelInfo:
        return replace(self.described, **self.corrections)

    def is_described_for(self, order: Describe) -> bool:
        return self.described.is_final and self.described_for == _without_credentials(order)

    def describe(self, order: Describe, info: ModelInfo) -> None:
        if info.window != self.described.window:  # The model has been loaded again.
            self.corrections.pop("window", None)
        self.described = info
        self.described_for = _without_credentials(order)

    def takes_images(self, settings: Settings) -> bool:
        own = settings.model_settings.images
        return own is not False and self.corrections.get("images", own or self.described.images) is not False

    def images_left_out(self, settings: Settings, messages: Iterable[Message], conversation: str) -> set[str]:
        """Returns the digests of the images that the model is thought not to accept."""
        given = set(history_images.digests(messages))
        return given & self.unseen_images.get(conversation, set()) if self.takes_images(settings) else given

    def learn(self, failure: FailAttempt, sent: Ask) -> str | None:
        """Learns from a failed request. Returns a sentence on what changes for the retry, or None."""
        match failure.fault:
            case "overflow" if failure.limit:
                self.corrections["window"] = failure.limit
                if failure.limit != sent.info.window and _only_the_reply_overflows(sent, failure.limit):
                    return f"Trying again with a reply limit that fits {failure.limit:,} tokens."
            case "max_tokens_field" if sent.max_tokens and not sent.info.max_tokens_field:
                other = "max_completion_tokens" if sent.max_tokens_field == "max_tokens" else "max_tokens"
                self.corrections["max_tokens_field"] = other
                return f"Trying again with {other}."
            case "max_tokens" if failure.limit and not sent.model_settings.max_tokens:
                if sent.max_tokens is None or failure.limit < sent.max_tokens:
                    self.corrections["max_tokens"] = failure.limit
                    return f"Trying again with a reply limit of {failure.limit:,} tokens."
            case "needs_responses" if sent.api == "chat" and not sent.model_settings.api:
                self.corrections["api"] = "responses"
                return "Trying again with the Responses API."
            case "no_images" if refused := set(history_images.digests(sent.messages)):
                # One refusal may be about one image. It is believed once other images get it too.
                if any(refused.isdisjoint(earlier) for earlier in self.unseen_images.values()):
                    self.corrections["images"] = False
                self.unseen_images.setdefault(sent.cache_key or "", set()).update(refused)
                return "It takes no images."
            case "tool_schema" if failure.tool and failure.tool not in self.refused_tools:
                self.refused_tools.add(failure.tool)
                return f"Trying again without the tool {failure.tool}."
        return None


def _only_the_reply_overflows(sent: Ask, window: int) -> bool:
    has_a_reply_limit = bool(sent.max_tokens) or sent.api == "messages"
    return has_a_reply_limit and sent.input_estimate < window


def _without_credentials(order: Describe) -> Describe:
    """Drops the credentials, so that a renewed token does not make the order look new."""
    return replace(order, endpoint=Endpoint(order.endpoint.backend, order.endpoint.base_url))
