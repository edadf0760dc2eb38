"""A diff's lines as HTML: in colour, paired with the lines that they replace, changed words marked."""

import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from markupsafe import Markup

from ui import words
from ui.web import highlighting
from ui.web.diffs import File, Line

Drawn = tuple[Line, Markup]
Item = TypeVar("Item")
# The browser lays out only the chunks that are in view.
CHUNK_LINES = 100
_TOP_LINES = 500
# Comparing words takes quadratic time.
_LONGEST_COMPARED = 400
_MOST_COMPARED = 500
_NEARBY = 5
_ALIKE = 0.5
_WORD = re.compile(r"\w+|\s+|.")
_TAG_OR_CHARACTER = re.compile(r"<[^>]*>|&[^;]+;|.", re.DOTALL)


def highlighted(file: File) -> Iterator[list[Drawn]]:
    return chunks(drawn(file))


def chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while chunk := list(itertools.islice(rest, CHUNK_LINES)):
        yield chunk


def drawn(file: File) -> Iterator[Drawn]:
    """A hunk may begin inside a string, so only the top of a file is lexed whole."""
    lexer = highlighting.for_path(file.name)
    top = list(itertools.takewhile(lambda line: line.kind != "note", file.lines[:_TOP_LINES]))

    def side(kind: str) -> dict[int, Markup]:
        places = [n for n, line in enumerate(top) if line.kind in (kind, "same")]
        html = highlighting.coloured("".join(f"{words.reveal(top[n].text)}\n" for n in places), lexer)
        return dict(zip(places, map(Markup, html.split("\n")), strict=False))

    def alone(line: Line) -> Markup:
        html = highlighting.coloured(words.reveal(line.text), None if line.kind == "note" else lexer)
        return Markup(html.removesuffix("\n"))

    # The old and the new text are lexed apart, since together they are not code.
    shown = side("removed") | side("added")
    changed = _changed_characters(file.lines)
    for n, line in enumerate(file.lines):
        html = shown.get(n) or alone(line)
        yield line, _marked(html, changed[n]) if n in changed else html


def _pairs(lines: Sequence[Line]) -> Iterator[tuple[int | None, int | None]]:
    """Yields positions as (old, new). A removed line is paired with the added one that takes its place."""
    for is_a_change, run in itertools.groupby(
        range(len(lines)), lambda n: lines[n].kind in ("added", "removed")
    ):
        positions = list(run)
        if is_a_change:
            removed = [n for n in positions if lines[n].kind == "removed"]
            yield from itertools.zip_longest(removed, (n for n in positions if lines[n].kind == "added"))
        else:
            yield from zip(positions, positions, strict=True)


def side_by_side(lines: Iterable[Drawn]) -> list[tuple[Drawn | None, ...]]:
    listed = list(lines)
    pairs = _pairs([line for line, _ in listed])
    return [tuple(None if n is None else listed[n] for n in pair) for pair in pairs]


def _changed_characters(lines: list[Line]) -> dict[int, list[bool]]:
    """For each line that is much like one that it replaces, says of each character whether it has changed."""

    def compared(old: int, new: int) -> "difflib.SequenceMatcher[str]":
        return difflib.SequenceMatcher(None, tokens(old), tokens(new), autojunk=False)

    def tokens(n: int) -> list[str]:
        return _WORD.findall(words.reveal(lines[n].text))

    found: dict[int, list[bool]] = {}
    for old, nearby in itertools.islice(_candidates(lines), _MOST_COMPARED):
        matchers = {new: compared(old, new) for new in nearby if new not in found}
        new = max(matchers, key=lambda n: matchers[n].quick_ratio(), default=None)
        if new is not None and matchers[new].ratio() >= _ALIKE:
            steps = matchers[new].get_opcodes()
            found[old] = [
                tag != "equal" for tag, start, end, *_ in steps for _ in "".join(tokens(old)[start:end])
            ]
            found[new] = [
                tag != "equal" for tag, *_, start, end in steps for _ in "".join(tokens(new)[start:end])
            ]
    return found


def _candidates(lines: list[Line]) -> Iterator[tuple[int, list[int]]]:
    """Yields each removed line with the added lines that may be its new form."""
    for old, new in _pairs(lines):
        if old is not None and new is not None and old != new and len(lines[old].text) <= _LONGEST_COMPARED:
            following = range(new, min(new + _NEARBY, len(lines)))
            added = itertools.takewhile(lambda n: lines[n].kind == "added", following)
            yield old, [n for n in added if len(lines[n].text) <= _LONGEST_COMPARED]


def _marked(html: Markup, changed: list[bool]) -> Markup:
    flags = iter(changed)
    pieces = _TAG_OR_CHARACTER.findall(str(html))
    runs = itertools.groupby(pieces, lambda piece: not piece.startswith("<") and next(flags, False))
    return Markup("".join(f"<mark>{''.join(run)}</mark>" if is_new else "".join(run) for is_new, run in runs))
