"""The pipe between the supervisor and its Telegram client, and the ledger that it keeps for that client."""

from typing import Literal

import msgspec

from protocol.preferences import Telegram
from protocol.views import Query

LEDGER_FORMAT = 1
Style = Literal["bold", "italic", "strikethrough", "code", "pre"]


class Place(msgspec.Struct, frozen=True):
    """A private chat, whose id is its user's, or one of its topics."""

    chat: int
    topic: int | None = None


class Span(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str
    styles: tuple[Style, ...] = ()
    language: str = ""


class Button(msgspec.Struct, frozen=True):
    label: str
    data: str


class Document(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    text: str = ""
    session: str | None = None
    """If set, `name` is a path in this session's worktree, and is read when the document is sent."""


class OutgoingMessage(msgspec.Struct, frozen=True, omit_defaults=True):
    """One message that is still to be sent."""

    place: Place
    spans: tuple[Span, ...] = ()
    buttons: tuple[Button, ...] = ()
    document: Document | None = None
    reports_a_failure: bool = False
    """If Telegram refuses this one too, nothing is sent in its place."""


class Upload(msgspec.Struct, frozen=True):
    """A file that Telegram holds."""

    id: str
    name: str


class Asking(msgspec.Struct, frozen=True):
    """A slash command that waits for an answer."""

    line: str
    answers: dict[str, str]
    query: Query
    update: int


class Binding(msgspec.Struct):
    session: str
    first_turn: int = 1
    """The turns before this one have been fully reported."""
    told: dict[str, list[str]] = {}
    """For each turn, the keys of the notifications that have been put in the outbox."""
    awaited: str | None = None
    trouble: str | None = None
    asking: Asking | None = None
    note_for: str | None = None
    """The approval that the next message denies."""


class Progress(msgspec.Struct, frozen=True):
    turn: str
    message: int


class Chat(msgspec.Struct):
    place: Place
    binding: Binding | None = None
    uploads: list[Upload] = []
    """The files that go with the next prompt."""
    progress: Progress | None = None
    spent: list[int] = []
    """The latest messages whose buttons have been used."""


class InProgressUpdate(msgspec.Struct, frozen=True):
    update: int
    is_prompt: bool
    """Only a prompt has an idempotency key, so only a prompt can be sent again."""


class Ledger(msgspec.Struct):
    version: int = LEDGER_FORMAT
    handled: list[int] = []
    """The ids of the latest updates. They are listed, because ids can restart lower after a quiet week."""
    begun: InProgressUpdate | None = None
    chats: list[Chat] = []
    outbox: list[OutgoingMessage] = []


# From the supervisor


class Start(msgspec.Struct, frozen=True):
    home: list[str]
    """The config, state and data folders."""
    token: str
    settings: Telegram
    ledger: Ledger


class Answer(msgspec.Struct, frozen=True, tag=True):
    """The supervisor's answer to each message from the client."""

    refusal: str | None = None
    key: str | None = None


class Leave(msgspec.Struct, frozen=True, tag=True):
    """Finish the message that is being sent, and exit."""


# From the client


class Keep(msgspec.Struct, frozen=True, tag=True):
    ledger: Ledger


class Health(msgspec.Struct, frozen=True, tag=True):
    bot: str | None = None
    """The bot's user name, once Telegram has given it."""
    problems: tuple[str, ...] = ()


class Claim(msgspec.Struct, frozen=True, tag=True):
    """Someone has sent what may be the pairing code."""

    code: str
    user: int
    name: str


class GetVoiceKey(msgspec.Struct, frozen=True, tag=True):
    pass


FromClient = Keep | Health | Claim | GetVoiceKey
