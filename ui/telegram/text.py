"""Styled text, and its division into messages.

Styles travel beside the text, as entities. Telegram parses no markup, so nothing needs escaping.
"""

import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from protocol.telegram import Span

MESSAGE_UNITS = 4096
MESSAGE_ENTITIES = 100
Text = list[Span]
_JOINER = "\u200d"


def plain(text: str) -> Text:
    return [Span(text)] if text else []


def bold(text: str) -> Text:
    return [Span(text, ("bold",))] if text else []


def block(text: str, language: str = "") -> Text:
    return [Span(text.rstrip("\n"), ("pre",), language)] if text.strip() else []


def paragraphs(*parts: Text | str, gap: str = "\n\n") -> Text:
    given = (plain(part) if isinstance(part, str) else part for part in parts if part)
    return [span for part in given for span in (Span(gap), *part)][1:]


def unstyled(spans: Iterable[Span]) -> str:
    return "".join(span.text for span in spans)


def units(text: str) -> int:
    """The text's length in UTF-16 code units, which is how Telegram counts."""
    return len(text.encode("utf-16-le")) // 2


def split(spans: Sequence[Span]) -> Iterator[tuple[Span, ...]]:
    """Splits spans into messages that fit Telegram's limits. A cut span keeps its styles on both sides."""
    rest = [span for span in spans if span.text]
    while rest:
        styles = itertools.accumulate(len(span.styles) for span in rest)
        fitting = sum(1 for _ in itertools.takewhile(lambda count: count <= MESSAGE_ENTITIES, styles))
        part, rest = _divided(rest, _cut(unstyled(rest[:fitting])))
        if unstyled(part).strip():
            yield tuple(part)


def _cut(text: str) -> int:
    """Where to end the first message: after a paragraph, line or word, if its second half has one."""
    head = text[:MESSAGE_UNITS].encode("utf-16-le")[: 2 * MESSAGE_UNITS].decode("utf-16-le", "ignore")
    if head == text:
        return len(text)
    half = len(head) // 2
    for gap in ("\n\n", "\n", " "):
        found = head.rfind(gap, half)
        if found > 0:
            return found + len(gap)
    return next((end for end in range(len(head), half, -1) if not _is_joined(text, end)), len(head))


def _is_joined(text: str, position: int) -> bool:
    """Whether the position is inside what a reader sees as one character."""
    before = text[position - 1]
    after = text[position]
    if _is_half_a_flag(after):
        return sum(1 for _ in itertools.takewhile(_is_half_a_flag, reversed(text[:position]))) % 2 == 1
    is_modifier = "\U0001f3fb" <= after <= "\U0001f3ff" or "\U000e0020" <= after <= "\U000e007f"
    return _JOINER in (before, after) or is_modifier or unicodedata.category(after).startswith("M")


def _is_half_a_flag(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"


def _divided(spans: Text, position: int) -> tuple[Text, Text]:
    for number, span in enumerate(spans):
        if position < len(span.text):
            head = [replace(span, text=span.text[:position])] if position else []
            return [*spans[:number], *head], [replace(span, text=span.text[position:]), *spans[number + 1 :]]
        position -= len(span.text)
    return spans, []
