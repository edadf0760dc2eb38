"""A model's Markdown as HTML that can do nothing: no raw HTML, no script links, no image that loads."""

import re
from collections.abc import Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup

from ui.web import highlighting

# A block that is still growing is highlighted again with every piece.
_GROWING_CODE_LIMIT = 4000
_LINK_DEFINITION = re.compile(r"(?m)^ {0,3}\[[^\]\n]+\]:")
_LINK = Markup('<a href="{}" target="_blank" rel="noopener noreferrer">')
_CODE = Markup(
    '<div class="code"><button class="copy" data-copy aria-label="Copy the code">Copy</button>'
    '<pre tabindex="0"><code>{}</code></pre></div>\n'
)


def _code(_: Any, tokens: Sequence[Token], index: int, __: Any, environment: dict[str, Any]) -> str:
    token, is_growing = tokens[index], environment.get("is_growing") and index == len(tokens) - 1
    limit = _GROWING_CODE_LIMIT if is_growing else highlighting.CODE_LIMIT
    lexer = highlighting.for_language(token.info.strip().partition(" ")[0][:40])
    return str(_CODE.format(highlighting.coloured(token.content, lexer, limit)))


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


_parser = _Parser("gfm-like", {"html": False})
assert _parser.linkify
_parser.linkify.set({"fuzzy_link": False})  # Or every `setup.py` would be a link.
_RULES: dict[str, Any] = {
    "link_open": _link,
    "image": _image,
    "th_open": _cell,
    "td_open": _cell,
    "fence": _code,
    "code_block": _code,
}
for _name, _rule in _RULES.items():
    _parser.add_render_rule(_name, _rule)


def markdown(text: str) -> Markup:
    return Markup(_parser.render(text))


class Growing:
    """Markdown that arrives in pieces. Only its last two blocks can still change, so only they are redone."""

    def __init__(self) -> None:
        self._settled = ""
        self._blocks = 0

    def rest(self, text: str, is_whole: bool = False) -> tuple[int, str]:
        """How many blocks stay as they were shown, and the HTML of those after them."""
        # A link's definition can change any block before it.
        if not text.startswith(self._settled) or (is_whole and _LINK_DEFINITION.search(text)):
            self._settled, self._blocks = "", 0
        kept, unsettled = self._blocks, text[len(self._settled) :]
        environment = {"is_growing": not is_whole}
        tokens = _parser.parse(unsettled, environment)
        starts = [token.map[0] for token in tokens if token.level == 0 and token.map]
        if len(starts) > 2:
            self._blocks += len(starts) - 2
            self._settled += "".join(re.findall(r"[^\r\n]*(?:\r\n?|\n|\Z)", unsettled)[: starts[-2]])
        return kept, _parser.renderer.render(tokens, _parser.options, environment)
