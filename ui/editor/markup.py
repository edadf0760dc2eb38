"""An editor renders every message as Markdown, so whatever is not Markdown is quoted here."""

import re

from protocol.views import CommandResult
from ui import words

_CODE_OR_SYNTAX = re.compile(r"(?<!`)(`[^`\n]+`)(?!`)|[\\`*_\[\]<>&#|~]")
_LAID_OUT = re.compile(r"(?m)^[ \t]|\S  ")


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text.rstrip(chr(10))}\n{fence}"


def _escaped(text: str) -> str:
    """Escapes Markdown but keeps code spans, which the service's messages use and which show only text."""
    return _CODE_OR_SYNTAX.sub(lambda found: found[1] or f"\\{found[0]}", text)


def plain(text: str) -> str:
    return fenced(text) if _LAID_OUT.search(text) else "  \n".join(map(_escaped, text.splitlines()))


def paragraphs(*parts: str) -> str:
    return "\n\n".join(filter(None, parts))


def _row(cells: list[str]) -> str:
    # A bar ends a cell even inside a code span.
    quoted = (re.sub(r"(?<!\\)\|", r"\\|", _escaped(" ".join(cell.split()))) for cell in cells)
    return f"| {' | '.join(quoted)} |"


def result(done: CommandResult) -> str:
    table = done.table
    if table and table.rows:
        rows = [table.columns, ["---"] * len(table.columns), *table.rows]
        return paragraphs(plain(done.heading or ""), "\n".join(map(_row, rows)))
    if done.diff:
        diff = words.reveal(done.diff) if done.query else done.diff
        return paragraphs(plain(done.heading or ""), fenced(diff, "diff"))
    return done.text if done.markdown else plain(done.text)
