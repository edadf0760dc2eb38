"""A unified diff, cut into files and numbered lines for a table."""

import dataclasses
import re

LINE_LIMIT = 5000
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)")
_KINDS = {"+": "added", "-": "removed", " ": "same"}


@dataclasses.dataclass(frozen=True)
class Line:
    kind: str
    text: str
    number: int | None = None


@dataclasses.dataclass
class File:
    name: str
    lines: list[Line] = dataclasses.field(default_factory=list)

    def count(self, kind: str) -> int:
        return sum(line.kind == kind for line in self.lines)


def parse(diff: str) -> list[File]:
    files = [File("")]
    lines = diff.split("\n") if diff else []
    old = new = None
    for text in lines[:LINE_LIMIT]:
        file = files[-1]
        if text.startswith("diff --git "):
            files.append(File(re.split(r' "?b/', text)[-1].removesuffix('"')))
            old = new = None
        elif hunk := _HUNK.match(text):
            old, new = map(int, hunk.groups())
            file.lines += [Line("note", "⋯")] * (new > 1)
        elif old is not None and new is not None and text[:1] in _KINDS:
            file.lines.append(
                Line(_KINDS[text[0]], text[1:].removesuffix("\r"), old if text[0] == "-" else new)
            )
            old, new = old + (text[0] != "+"), new + (text[0] != "-")
        elif text and not text.startswith(
            ("--- ", "+++ ", "index ", "new file", "deleted file", "similarity")
        ):
            file.lines.append(Line("note", text))
    if len(lines) > LINE_LIMIT:
        files[-1].lines.append(Line("note", f"{len(lines) - LINE_LIMIT} more lines are not shown here."))
    return [file for file in files if file.name or file.lines]
