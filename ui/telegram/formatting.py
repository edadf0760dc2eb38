"""Turns text and diffs into outgoing messages."""

import itertools
from collections.abc import Sequence

from protocol.telegram import Button, Document, Letter, Place
from ui.telegram import text
from ui.telegram.text import Text

MOST_PARTS = 10
INLINE_DIFF_CHARACTERS = 2500


def saying(place: Place, said: Text | str, buttons: Sequence[Button] = ()) -> list[Letter]:
    """Splits text into messages, with the buttons under the last. Very long text is sent as a file."""
    spans = text.plain(said) if isinstance(said, str) else said
    parts = list(itertools.islice(text.split(spans), MOST_PARTS + 1))
    if len(parts) > MOST_PARTS:
        whole = Letter(place, document=Document("message.txt", text.unstyled(spans)))
        return [
            Letter(place, parts[0]),
            whole,
            *saying(place, "The whole of it is in the file.", buttons),
        ]
    return [Letter(place, part, tuple(buttons) if n == len(parts) else ()) for n, part in enumerate(parts, 1)]


def diff(place: Place, content: str) -> list[Letter]:
    return [Letter(place, document=Document("changes.diff", content))]
