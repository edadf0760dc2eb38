"""A model's Markdown as HTML that can do nothing: no raw HTML, no script links, no image that loads."""

from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

HIGHLIGHT_LIMIT = 50_000
_LINK = Markup('<a href="{}" target="_blank" rel="noopener noreferrer">')


def _highlight(code: str, language: str, _: str) -> str:
    """An empty result leaves the escaping to markdown-it."""
    try:
        lexer = get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return ""
    return highlight(code, lexer, HtmlFormatter(nowrap=True)) if len(code) < HIGHLIGHT_LIMIT else ""


def _link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return str(_LINK.format(tokens[index].attrs["href"]))


def _image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Loading it would tell its server whatever the model put in the address."""
    return str(_LINK.format(tokens[index].attrs["src"]) + f"image: {tokens[index].content}" + Markup("</a>"))


def _cell(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Alignment comes as an inline style, which the page's security policy forbids."""
    alignment = str(tokens[index].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="{alignment}">'


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return url.strip().lower().startswith(("https://", "http://", "mailto:"))


_parser = _Parser("gfm-like", {"html": False, "highlight": _highlight})
assert _parser.linkify
_parser.linkify.set({"fuzzy_link": False})  # Or every `setup.py` would be a link.
for _name, _rule in {"link_open": _link, "image": _image, "th_open": _cell, "td_open": _cell}.items():
    _parser.add_render_rule(_name, _rule)


def markdown(text: str) -> Markup:
    return Markup(_parser.render(text))
