"""What a model is told of a write: that it happened, and briefly where its new lines are."""

import itertools
import re
from collections.abc import Iterator

from protocol.tools.tool import Data

ECHOED_LINES = 12
_ECHOED_CHARACTERS = 160
_HUNK = re.compile(r"@@ -\S+ \+(\d+)")


def written(headline: str, result: Data, *, echoes: bool = False) -> str:
    lines = [headline]
    if echoes:
        added = list(_added_lines(result.get("diff", "")))
        lines += added[:ECHOED_LINES] + ["…"] * (len(added) > ECHOED_LINES)
    if result.get("kept"):
        lines.append(f"[The file kept its format: {result['kept']}.]")
    if result.get("syntaxErrors"):
        lines += ["This added syntax errors:", *result["syntaxErrors"]]
    return "\n".join(lines)


def _added_lines(diff: str) -> Iterator[str]:
    """Numbers the added lines of one file's diff as a read would."""
    numbers = itertools.count(1)
    for line in diff.split("\n")[2:]:
        if hunk := _HUNK.match(line):
            numbers = itertools.count(int(hunk[1]))
        elif line.startswith("+"):
            is_long = len(line) > _ECHOED_CHARACTERS
            yield f"{next(numbers)}\t{line[1:_ECHOED_CHARACTERS]}{'…' * is_long}"
        elif line.startswith(" "):
            next(numbers)
