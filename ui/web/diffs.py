"""A unified diff, cut into files and numbered lines."""

import collections
import dataclasses
import re

from ui import words

PREVIEW_LINES = 5000
REVIEW_LINES = 50_000
_HUNK = re.compile(r"@@ -(\d{1,9})(?:,(\d{1,9}))? \+(\d{1,9})(?:,(\d{1,9}))?")
GAP = "⋯"
_KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclasses.dataclass(frozen=True)
class Line:
    kind: str
    text: str
    number: int | None = None
    """Its number in the new text or, if it was removed, in the old."""
    old: int | None = None
    hunk: int = 0
    """Counting from 1 in each file."""


@dataclasses.dataclass
class File:
    name: str
    label: str = ""
    former_name: str = ""
    hunks: int = 0
    blobs: str = ""
    """Git's ids of the old and the new content."""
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
                number = old if kind == "removed" else new
                file.lines.append(Line(kind, text[1:].removesuffix("\r"), number, old, file.hunks))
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
            file.hunks += 1
            if new > 1 and is_shown:
                file.lines.append(Line("note", GAP, hunk=file.hunks))
        elif text.startswith(("--- ", "+++ ")):
            if text[0] == "-" and not has_header:
                files.append(File(""))
            if text[4:].startswith(("a/", "b/")):
                files[-1].name = text[6:].removesuffix("\t")
        elif text.startswith("rename from "):
            file.former_name = _unquoted(text.removeprefix("rename from "))
            file.label = f"renamed from {file.former_name}"
        elif text.startswith("rename to "):
            file.name = _unquoted(text.removeprefix("rename to "))
        elif label := words.file_label(text):
            file.label = f"{file.label}, {label}" if file.label else label
        elif text.startswith("index "):
            file.blobs = text
        elif text and not text.startswith("similarity"):
            if is_shown or not file.lines:
                file.lines.append(Line("note", text, hunk=file.hunks))
            else:
                file.left_out["note"] += 1
    for file in files:
        if left_out := file.left_out.total():
            file.lines.append(
                Line("note", f"{words.count(left_out, 'more line')} not shown here.", hunk=file.hunks)
            )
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


def first_change(diff: str) -> int | None:
    lines = (line for file in parse(diff) for line in file.lines)
    return next((line.number for line in lines if line.kind in ("added", "removed")), None)
