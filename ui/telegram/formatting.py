"""Turns text and diffs into outgoing messages."""

import itertools
from collections.abc import Sequence

from protocol.telegram import Button, Document, OutgoingMessage, Place
from ui.telegram import text
from ui.telegram.text import Text

MOST_PARTS = 10
INLINE_DIFF_CHARACTERS = 2500


def text_messages(place: Place, said: Text | str, buttons: Sequence[Button] = ()) -> list[OutgoingMessage]:
    """Splits text into messages, with the buttons under the last. Very long text is sent as a file."""
    spans = text.plain(said) if isinstance(said, str) else said
    parts = list(itertools.islice(text.split(spans), MOST_PARTS + 1))
    if len(parts) > MOST_PARTS:
        whole = OutgoingMessage(place, document=Document("message.txt", text.unstyled(spans)))
        return [
            OutgoingMessage(place, parts[0]),
            whole,
            *text_messages(place, "The whole of it is in the file.", buttons),
        ]
    return [
        OutgoingMessage(place, part, tuple(buttons) if n == len(parts) else ())
        for n, part in enumerate(parts, 1)
    ]


def diff(place: Place, content: str) -> list[OutgoingMessage]:
    return [OutgoingMessage(place, document=Document("changes.diff", content))]
