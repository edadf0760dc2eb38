"""The neutral events into which every API's stream is decoded."""

from typing import Any, Literal, NamedTuple

from protocol.conversation import Usage
from worker.provider import fields

Ending = Literal["stop", "calls", "length", "filter", "overflow", "bad_call", "error"]
"""With `calls`, the server says that the model stopped to use a tool."""


class TextDelta(NamedTuple):
    text: str
    phase: str | None = None
    signature: dict[str, Any] | None = None


class ReasoningDelta(NamedTuple):
    text: str


class ReasoningSigned(NamedTuple):
    """Ends a block of reasoning with what the provider wants back."""

    signature: dict[str, Any]


class CallDelta(NamedTuple):
    """Part of a call. Servers leave out almost any field."""

    position: int | None = None
    id: str = ""
    name: str = ""
    arguments: str = ""
    signature: dict[str, Any] | None = None


class Cited(NamedTuple):
    """A page that the provider's own search has found."""

    title: str
    url: str


class Working(NamedTuple):
    """The model is writing something that will only be sent once it is whole, or never."""


class Progress(NamedTuple):
    """Output that need not be kept, because it will come again in one piece."""

    size: int


class Counted(NamedTuple):
    """The usage so far. It replaces any earlier count."""

    usage: Usage


class Finished(NamedTuple):
    ending: Ending
    detail: str = ""
    """The server's own words."""


class Failed(NamedTuple):
    """An error that came after the status 200."""

    error: object


class Done(NamedTuple):
    """The end marker of the stream."""


Event = (
    TextDelta
    | ReasoningDelta
    | ReasoningSigned
    | CallDelta
    | Cited
    | Working
    | Progress
    | Counted
    | Finished
    | Failed
    | Done
)


def cited(page: fields.Json) -> Cited:
    return Cited(fields.text(page, "title"), fields.text(page, "url") or fields.text(page, "uri"))
