"""A model's Markdown as HTML that can do nothing: no raw HTML, no script links, no image that loads."""

import itertools
import re
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.common.utils import escapeHtml
from markdown_it.token import Token
from markupsafe import Markup

from ui.web import highlighting

# Parsing holds up every page, for about a second at this length.
TEXT_LIMIT = 300_000
# The browser draws only the groups that are in view.
BLOCKS_IN_A_GROUP = 30
# A block that is still growing is highlighted again with every piece.
_GROWING_CODE_LIMIT = 4000
_LINK_DEFINITION = re.compile(r"(?m)^ {0,3}\[[^\]\n]+\]:")
_WEB_ADDRESS = re.compile(r"(?i)https?://|mailto:")
_SCHEME = re.compile(r"(?i)[a-z][a-z0-9+.-]*:(?!\d)")
_LINK = Markup('<a href="{}" target="_blank" rel="noopener noreferrer">')
_PATH = Markup('<a role="link" tabindex="0" data-mention="{}" data-line="{}">')
_PLACE = re.compile(r"(.*?)(?:(?::|#L)(\d{1,9})(?:[:-]L?\d+)?)?", re.DOTALL)
_IN_A_FOLDER = r"/?(?:[\w.@+-]+/)+[\w.@+-]*\.[A-Za-z]\w{0,7}"
# Without a folder, only a common ending tells a file from a name such as `os.path`.
_BY_ITS_ENDING = r"[\w.-]+\.(?:py|[jt]sx?|json|md|txt|toml|ya?ml|rs|go|java|rb|c|h|cpp|sh|css|html|sql)"
_LINE = r"(?::\d{1,9}(?:[:-]\d+)?)?"
_PATH_IN_CODE = re.compile(f"(?:{_IN_A_FOLDER}|{_BY_ITS_ENDING}){_LINE}")
_PATH_IN_TEXT = re.compile(rf"(?<![\w/.:@+-])({_IN_A_FOLDER}{_LINE})(?![\w/])")
_CODE = Markup(
    '<div class="code"><button class="copy" data-copy aria-label="Copy the code">Copy</button>'
    '<pre tabindex="0"><code>{}</code></pre></div>\n'
)


def _code(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    limit = _GROWING_CODE_LIMIT if token.meta.get("is_growing") else highlighting.CODE_LIMIT
    lexer = highlighting.for_language(token.info.strip().partition(" ")[0][:40])
    return str(_CODE.format(highlighting.coloured(token.content, lexer, limit)))


def _opening(address: object) -> Markup:
    """Opens a link. Whatever is no web address is taken for a file, which opens in the side panel."""
    return _LINK.format(address) if _WEB_ADDRESS.match(str(address)) else _mention(unquote(str(address)))


def _mention(place: str) -> Markup:
    parts = _PLACE.fullmatch(place)
    assert parts
    return _PATH.format(parts[1], parts[2] or "")


def _inline_code(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    code = Markup("<code>{}</code>").format(token.content)
    is_a_path = not token.level and len(token.content) < 300 and _PATH_IN_CODE.fullmatch(token.content)
    return str(_mention(token.content) + code + Markup("</a>") if is_a_path else code)


def _text(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    token = tokens[index]
    if token.level or "/" not in token.content:  # It may be inside a link already.
        return escapeHtml(token.content)
    pieces = enumerate(_PATH_IN_TEXT.split(token.content))
    return "".join(
        f"{_mention(text)}{escapeHtml(text)}</a>" if n % 2 else escapeHtml(text) for n, text in pieces
    )


def _link(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    return str(_opening(tokens[index].attrs["href"]))


def _image(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Renders an image as a link. Loading it would tell its server whatever the model put in the address."""
    return str(_opening(tokens[index].attrs["src"]) + f"image: {tokens[index].content}" + Markup("</a>"))


def _cell(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Gives a cell's alignment as a class, since the page's security policy forbids inline styles."""
    alignment = str(tokens[index].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[index].tag} class="{alignment}">'


def _item(_: Any, tokens: Sequence[Token], index: int, *__: Any) -> str:
    """Renders a task's checkbox as the list marker, and not as an input."""
    checked = tokens[index].meta.get("checked")
    if checked is None:
        return "<li>"
    return '<li class="ticked">' if checked else '<li class="unticked">'


class _Parser(MarkdownIt):
    def validateLink(self, url: str) -> bool:
        return bool(_WEB_ADDRESS.match(url)) or not _SCHEME.match(url)


_parser = _Parser("gfm-like", {"html": False, "tasklists": True})
assert _parser.linkify
_parser.linkify.set({"fuzzy_link": False})  # Or every `setup.py` would be a link.
_RULES: dict[str, Any] = {
    "link_open": _link,
    "image": _image,
    "code_inline": _inline_code,
    "text": _text,
    "list_item_open": _item,
    "th_open": _cell,
    "td_open": _cell,
    "fence": _code,
    "code_block": _code,
}
for _name, _rule in _RULES.items():
    _parser.add_render_rule(_name, _rule)


def markdown(text: str) -> Markup:
    return Markup(StreamingMarkdown().rest(text, is_whole=True)[1])


class StreamingMarkdown:
    """Markdown that arrives in pieces. A group of blocks is settled once two more blocks have begun."""

    def __init__(self, blocks_in_a_group: int = BLOCKS_IN_A_GROUP) -> None:
        self._size = blocks_in_a_group
        self._settled = ""
        self._groups = 0

    def rest(self, text: str, is_whole: bool = False) -> tuple[int, str]:
        """How many groups stay as they were shown, and the HTML of those after them."""
        if len(text) > TEXT_LIMIT:
            return 0, f'<div class="blocks">{_CODE.format(text)}</div>'
        # A link's definition can change any block before it.
        if not text.startswith(self._settled) or (is_whole and _LINK_DEFINITION.search(text)):
            self._settled = ""
            self._groups = 0
        kept = self._groups
        unsettled = text[len(self._settled) :]
        tokens = _parser.parse(unsettled)
        starts = [(n, token.map[0]) for n, token in enumerate(tokens) if token.level == 0 and token.map]
        settling = (len(starts) - 2) // self._size
        if settling > 0:
            lines = re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", unsettled)
            self._settled += "".join(lines[: starts[settling * self._size][1]])
            self._groups += settling
        if tokens and not is_whole:
            tokens[-1].meta["is_growing"] = True
        edges = itertools.pairwise([*(n for n, _ in starts[:: self._size]), len(tokens)])
        groups = (_parser.renderer.render(tokens[start:end], _parser.options, {}) for start, end in edges)
        return kept, "".join(f'<div class="blocks">{html}</div>' for html in groups)
