"""A unified diff as the pairs of old and new text that an editor draws."""

import dataclasses
import os
import re

_FILE = re.compile(r"--- (?:a/)?(.*)\n\+\+\+ (?:b/)?(.*)\n")
_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+(\d+)(?:,(\d+))? @@\n")
_LINE = re.compile(r"([ +-])(.*\n)")


@dataclasses.dataclass(frozen=True)
class Hunk:
    path: str
    line: int
    old: str | None
    """None if the file is new."""
    new: str


def hunks(diff: str) -> list[Hunk]:
    """Returns no hunks unless they cover the whole diff, which may be clipped or delete a file."""
    diff = diff.strip("\n") + "\n"
    position = 0
    found = []
    while file := _FILE.match(diff, position):
        if file[2] == os.devnull:
            break
        position = file.end()
        while header := _HUNK.match(diff, position):
            position = header.end()
            old = list[str]()
            new = list[str]()
            while (len(old), len(new)) != (int(header[1] or 1), int(header[3] or 1)):
                line = _LINE.match(diff, position)
                if not line:
                    return []
                position = line.end()
                if line[1] != "+":
                    old.append(line[2])
                if line[1] != "-":
                    new.append(line[2])
            before = None if file[1] == os.devnull else "".join(old)
            found.append(Hunk(file[2], int(header[2]), before, "".join(new)))
    return found if position == len(diff) else []
