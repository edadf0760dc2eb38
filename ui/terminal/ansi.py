"""Renders rich's objects as terminal lines. No escape sequence in the text itself gets through."""

import os
import shutil
import sys
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown as elements
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.syntax import Syntax
from rich.text import Text
from rich.theme import Theme

from protocol.preferences import Display
from ui.words import escape_controls

GAP = "\0"
"""A line that stands for space between two things. Two in a row make one blank line."""
# Only the terminal's own sixteen colours, which its owner has made readable.
_THEME = Theme(
    {
        **{f"markdown.h{level}": "bold" for level in range(1, 7)},
        "markdown.code": "cyan",
        "markdown.block_quote": "italic",
        "markdown.link": "none",
        "markdown.link_url": "underline",
        "markdown.list": "none",
        "markdown.item.number": "bold",
        "markdown.table.border": "dim",
        "markdown.table.header": "bold",
    }
)
_ASCII = str.maketrans("─━│•▌·›●✓✗…≥↑↓←→", "--|*|->*+x~>^v<>")
_HIGHLIGHTED_CHARACTERS = 100_000
# Raw HTML stays text: rich would drop the `<T>` of a type.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("image")


class _Heading(elements.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(elements.CodeBlock):
    """A code block with rules only above and below, and no wrapping, so that it can be copied as it is."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).rstrip("\n")
        language = self.lexer_name[:20]
        lexer = language if len(code) < _HIGHLIGHTED_CHARACTERS else "text"
        coloured = Syntax("", lexer, theme="ansi_dark").highlight(code)
        coloured.rstrip()
        width = min(options.max_width, 60)
        is_nested = options.max_width < console.width
        yield Text(f"── {language} ".ljust(width, "─") if language != "text" else "─" * width, "dim")
        yield from console.render(coloured, options if is_nested else options.update_width(len(code) * 8 + 1))
        yield Text("─" * width, "dim")


class Markdown(elements.Markdown):
    elements: ClassVar = {
        **elements.Markdown.elements,
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
    }

    def __init__(self, text: str) -> None:
        super().__init__("", hyperlinks=False)  # A link shows its address.
        self.parsed = _PARSER.parse(text)


def settled_part(text: str) -> int:
    """How much of growing Markdown can no longer change: all before the last block that has a whole line."""
    lines = text.split("\n")[:-1]
    starts = [token.map[0] for token in _PARSER.parse("\n".join(lines)) if token.level == 0 and token.map]
    return sum(len(line) + 1 for line in lines[: starts[-1]]) if starts else 0


class Ansi:
    def __init__(self, display: Display) -> None:
        self.display = display
        self.has_a_pager = False

    @property
    def how_to_unfold(self) -> str:
        return " (Ctrl-O)" if self.has_a_pager else ""

    @property
    def is_coloured(self) -> bool:
        is_capable = (
            sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )
        return self.display.color == "always" or (self.display.color == "auto" and is_capable)

    def glyphs(self, text: str) -> str:
        return text.translate(_ASCII) if self.display.ascii else text

    def lines(self, what: RenderableType, *, exact: bool = False) -> list[str]:
        """Renders to lines. With `exact`, every character is kept and wrapping is left to the terminal."""
        console = Console(
            width=max(shutil.get_terminal_size().columns, 20), theme=_THEME, markup=False, emoji=False
        )
        options = console.options.update_width(1 << 30) if exact else console.options
        colours = ColorSystem.STANDARD if self.is_coloured else None
        lines: list[list[str]] = [[]]
        for text, style, _ in console.render(what, options):
            for number, piece in enumerate(escape_controls(text if exact else self.glyphs(text)).split("\n")):
                if number:
                    lines.append([])
                lines[-1].append(
                    style.render(piece, color_system=colours) if style and piece.strip() else piece
                )
        drawn = ["".join(line) if exact else "".join(line).rstrip(" ") for line in lines]
        return drawn if drawn[-1] else drawn[:-1]

    def text(self, text: str, style: str = "", *, exact: bool = False) -> list[str]:
        return self.lines(Text(escape_controls(text), style), exact=exact) if text else []

    def markdown(self, text: str) -> list[str]:
        lines = self.lines(Markdown(escape_controls(text)))
        written = [number for number, line in enumerate(lines) if line]
        return lines[written[0] : written[-1] + 1] if written else []
