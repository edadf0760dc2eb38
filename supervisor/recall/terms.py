"""Text as the words under which it is indexed and searched."""

import re
import unicodedata
from collections.abc import Iterator

QUERY_TERMS = 24
SNIPPET_CHARACTERS = 200
# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0002ffff"
)
_LETTER = rf"(?:(?![{_UNSPACED}])[^\W_]|[\u0900-\u0963\u0966-\u0dff])"
_TOKEN = re.compile(rf"([{_UNSPACED}]+)|({_LETTER}+(?:[_-]+{_LETTER}+)*)")
_ASCII_TOKEN = re.compile(r"()([A-Za-z0-9]+(?:[_-]+[A-Za-z0-9]+)*)")
_PART_BOUNDARY = re.compile(r"[_-]+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_ACCENT = re.compile("[\u0300-\u036f]")
FILLER = frozenset(
    """a about again all an and any are as at be been but by can could did do does for from get got had has
    have how i if in into is it its me my no not of on or our s should so t that the their them then there
    these they thing this those to up us was we were what when where which who why will with would you
    your""".split()  # noqa: SIM905
)


def _tokens(text: str) -> list[tuple[str, str]]:
    if text.isascii():
        return _ASCII_TOKEN.findall(text)
    return _TOKEN.findall(unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text))))


def _terms(text: str, *, single_characters: bool) -> Iterator[str]:
    """Yields an identifier's parts and their join, and pairs of characters for a script without spaces."""
    for run, word in _tokens(text):
        if run:
            if single_characters or len(run) == 1:
                yield from run
            yield from map(str.__add__, run, run[1:])
        elif word.islower() and word.isalnum():
            yield word.casefold()
        else:
            parts = [part.casefold() for part in _PART_BOUNDARY.split(word)]
            yield from parts
            if len(parts) > 1:
                yield "".join(parts)


def indexed(text: str) -> str:
    return " ".join(_terms(text, single_characters=True))


def query_terms(query: str) -> list[str]:
    """Returns a query's search terms. None of them holds anything that FTS5 would read as syntax."""
    terms = list(dict.fromkeys(_terms(query, single_characters=False)))
    return ([term for term in terms if term not in FILLER] or terms)[:QUERY_TERMS]


def snippet(texts: list[str], terms: list[str]) -> str:
    """Returns an excerpt around the first match, from whichever text has most of the terms."""
    stems = [re.compile(re.escape(term[: max(4, len(term) - 3)]), re.IGNORECASE) for term in terms]
    matches = [[found.start() for stem in stems if (found := stem.search(text))] for text in texts]
    best = max(range(len(texts)), key=lambda index: len(matches[index]))
    text = texts[best]
    first = min(matches[best], default=0)
    start = 0 if first < SNIPPET_CHARACTERS // 2 else text.find(" ", first - 40, first) + 1 or first - 40
    end = start + SNIPPET_CHARACTERS
    return ("…" if start else "") + " ".join(text[start:end].split()) + ("…" if end < len(text) else "")
