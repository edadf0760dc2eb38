"""A unified diff, cut into files and numbered, highlighted lines."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Iterator

from markupsafe import Markup

from ui import words
from ui.web import highlighting

PREVIEW_LINES = 5000
REVIEW_LINES = 50_000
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
    left_out: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    """How many lines of each kind lie past the limit."""

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines) + self.left_out[kind]


def parse(diff: str, limit: int = PREVIEW_LINES) -> list[File]:
    """Splits a diff, with or without Git's headers, into files.

    Only a hunk's counts tell a header from a line that looks like one.
    Past the limit, files are still named and their lines counted.
    """
    files = [File("")]
    lines = diff.split("\n") if diff else []
    old = new = old_end = new_end = 0
    has_header = False
    for position, text in enumerate(lines):
        file = files[-1]
        is_shown = position < limit
        if (old < old_end or new < new_end) and text[:1] in _KINDS:
            kind = _KINDS[text[0]]
            if is_shown:
                file.lines.append(Line(kind, text[1:].removesuffix("\r"), old if kind == "removed" else new))
            else:
                file.left_out[kind] += 1
            old = old + (text[0] != "+")
            new = new + (text[0] != "-")
        elif text.startswith("diff --git "):
            name = _name_in_header(text.removeprefix("diff --git "))
            # Git writes a change of type as a deletion and an addition.
            is_added = "".join(lines[position + 1 : position + 2]).startswith("new file mode")
            if not (is_added and name == file.name and file.label.startswith("deleted")):
                files.append(File(name))
            has_header = True
            old_end = 0
            new_end = 0
        elif hunk := _HUNK.match(text):
            old, old_count, new, new_count = (int(number or 1) for number in hunk.groups())
            has_header = False
            old_end = old + old_count
            new_end = new + new_count
            if new > 1 and is_shown:
                file.lines.append(Line("note", "⋯"))
        elif text.startswith(("--- ", "+++ ")):
            if text[0] == "-" and not has_header:
                files.append(File(""))
            if text[4:].startswith(("a/", "b/")):
                files[-1].name = text[6:].removesuffix("\t")
        elif text.startswith("rename from "):
            file.label = f"renamed from {_unquoted(text.removeprefix('rename from '))}"
        elif text.startswith("rename to "):
            file.name = _unquoted(text.removeprefix("rename to "))
        elif label := words.file_label(text):
            file.label = f"{file.label}, {label}" if file.label else label
        elif text and not text.startswith(_UNSHOWN):
            if is_shown or not file.lines:
                file.lines.append(Line("note", text))
            else:
                file.left_out["note"] += 1
    for file in files:
        if left_out := file.left_out.total():
            file.lines.append(Line("note", f"{words.count(left_out, 'more line')} not shown here."))
    return [file for file in files if file.name or file.lines]


def _name_in_header(names: str) -> str:
    """Extracts NEW from `a/OLD b/NEW`. A name can hold " b/" itself, so equal halves are tried first."""
    middle = len(names) // 2
    new = names[middle + 1 :]
    if names[:middle].replace("a/", "b/", 1) != new:
        new = re.split(r' (?="?b/)', names)[-1]
    return _unquoted(new).removeprefix("b/")


def _unquoted(name: str) -> str:
    """Undoes the C-style, byte-by-byte quoting that Git gives an unusual name."""
    if not re.fullmatch(r'"(?:[^\\]|\\[abtnvfr"\\]|\\[0-3][0-7]{2})*"', name):
        return name
    return name[1:-1].encode().decode("unicode_escape").encode("latin-1").decode(errors="backslashreplace")


def highlighted(file: File) -> Iterator[list[tuple[Line, Markup]]]:
    """Highlights lines, in chunks. A hunk may begin inside a string, so only the top is lexed whole."""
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
