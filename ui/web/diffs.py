"""A unified diff, cut into files and numbered, highlighted lines."""

import dataclasses
import itertools
import re
from collections.abc import Iterator

from markupsafe import Markup

from ui import words
from ui.web import highlighting

PREVIEW_LINES, REVIEW_LINES = 5000, 50_000
# The browser lays out only the chunks that are in view.
CHUNK_LINES = 100
_TOP_LINES = 500
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))?")
_UNSHOWN = ("index ", "similarity")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclasses.dataclass(frozen=True)
class Line:
    kind: str
    text: str
    number: int | None = None


@dataclasses.dataclass
class File:
    name: str
    label: str = ""
    lines: list[Line] = dataclasses.field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def parse(diff: str, limit: int = PREVIEW_LINES) -> list[File]:
    """With Git's headers or without. Only a hunk's counts tell a header from a line that looks like one."""
    files, lines = [File("")], diff.split("\n") if diff else []
    old = new = old_end = new_end = 0
    has_header = False
    for text in lines[:limit]:
        file = files[-1]
        if (old < old_end or new < new_end) and text[:1] in _KINDS:
            file.lines.append(
                Line(_KINDS[text[0]], text[1:].removesuffix("\r"), old if text[0] == "-" else new)
            )
            old, new = old + (text[0] != "+"), new + (text[0] != "-")
        elif text.startswith("diff --git "):
            files.append(File(re.split(r' "?b/', text)[-1].removesuffix('"')))
            has_header, old_end, new_end = True, 0, 0
        elif hunk := _HUNK.match(text):
            old, old_count, new, new_count = (int(number or 1) for number in hunk.groups())
            has_header, old_end, new_end = False, old + old_count, new + new_count
            if new > 1:
                file.lines.append(Line("note", "⋯"))
        elif text.startswith(("--- ", "+++ ")):
            if text[0] == "-" and not has_header:
                files.append(File(""))
            if text[4:].startswith(("a/", "b/")):
                files[-1].name = text[6:].removesuffix("\t")
        elif label := words.file_label(text):
            file.label = label
        elif text and not text.startswith(_UNSHOWN):
            file.lines.append(Line("note", text))
    if len(lines) > limit:
        files[-1].lines.append(Line("note", f"{len(lines) - limit} more lines are not shown here."))
    return [file for file in files if file.name or file.lines]


def highlighted(file: File) -> Iterator[list[tuple[Line, Markup]]]:
    """In chunks. A hunk may begin inside a string, so only the top of a file is lexed as a whole."""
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
    for start in range(0, len(file.lines), CHUNK_LINES):
        lines = enumerate(file.lines[start : start + CHUNK_LINES], start)
        yield [(line, shown.get(n) or alone(line)) for n, line in lines]
