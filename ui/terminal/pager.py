"""What was too long to print whole, and a pager for it that leaves the scrollback alone."""

import collections
from typing import NamedTuple

from rich.cells import chop_cells
from rich.text import Text

from ui import words
from ui.terminal.ansi import Ansi

KEPT = 50
_DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan"}
_FILE_HEADERS = ("diff --git ", "--- a/", "--- /dev/null")
_HEADERS = (*_FILE_HEADERS, "index ", "new file mode", "deleted file mode", "+++ b/", "+++ /dev")
_HELP = "↑↓ PgUp PgDn · ←→ other output · Esc"


class Folded(NamedTuple):
    title: str
    text: str
    is_a_diff: bool = False


def style_of(diff_line: str) -> str:
    return "dim" if diff_line.startswith(_HEADERS) else _DIFF_STYLES.get(diff_line[:1], "")


def by_file(diff: str) -> list[list[str]]:
    """Splits a diff's lines at each file's first header."""
    files: list[list[str]] = [[]]
    is_in_a_header = False
    for line in diff.split("\n"):
        if line.startswith("diff --git ") or (line.startswith(_FILE_HEADERS) and not is_in_a_header):
            files.append([])
            is_in_a_header = True
        is_in_a_header &= not line.startswith("@@")
        files[-1].append(line)
    return [lines for lines in files if any(lines)]


def _name_in(lines: list[str]) -> str:
    named = (line[6:] for line in reversed(lines[:8]) if line.startswith(("+++ b/", "--- a/")))
    return next(named, "")


class Pager:
    def __init__(self, ansi: Ansi) -> None:
        self._ansi = ansi
        self._kept = collections.deque[Folded](maxlen=KEPT)
        self._shown: Folded | None = None
        self._rows: list[tuple[str, Text]] = []
        """Each row on the screen, with the title that goes above it."""
        self._width = 0
        self._top = 0
        self._height = 1

    @property
    def is_open(self) -> bool:
        return self._shown is not None

    def keep(self, folded: Folded) -> None:
        self._kept.append(folded)

    def toggle(self, wanted: Folded | None = None) -> None:
        if wanted and not self.is_open and [wanted] != list(self._kept)[-1:]:
            self.keep(wanted)
        self._show(self._kept[-1] if self._kept and not self.is_open else None)

    def _show(self, folded: Folded | None) -> None:
        self._shown = folded
        self._top = 0
        self._width = 0

    def turn_to(self, step: int) -> None:
        position = next((n for n, kept in enumerate(self._kept) if kept is self._shown), 0) + step
        if 0 <= position < len(self._kept):
            self._show(self._kept[position])

    def scroll(self, rows: int = 0, pages: int = 0) -> None:
        wanted = self._top + rows + pages * self._height
        self._top = max(min(wanted, len(self._rows) - self._height), 0)

    def draw(self, width: int, height: int) -> list[str]:
        if self._shown is None:
            return []
        if width != self._width:
            self._width = width
            self._rows = _wrapped(self._shown, width)
        self._height = max(height - 2, 1)
        self.scroll()
        page = self._rows[self._top : self._top + self._height]
        place = f"{self._top + 1}-{self._top + len(page)} of {len(self._rows)}"
        title = Text(words.escape_controls(page[0][0]), "bold")
        footer = Text(f"{place} · {_HELP}", "dim")
        lines = (title, *(row for _, row in page), footer)
        for line in lines:
            line.no_wrap = True
            line.overflow = "ellipsis"
        return ["".join(self._ansi.lines(line, exact=line not in (title, footer))) for line in lines]


def _wrapped(folded: Folded, width: int) -> list[tuple[str, Text]]:
    rows = []
    for lines in by_file(folded.text) if folded.is_a_diff else [folded.text.split("\n")]:
        title = (folded.is_a_diff and _name_in(lines)) or folded.title
        for line in lines:
            style = style_of(line) if folded.is_a_diff else ""
            pieces = chop_cells(words.escape_controls(line.removesuffix("\r")).expandtabs(4), width - 1)
            rows += [(title, Text(piece, style)) for piece in pieces or [""]]
    return rows
