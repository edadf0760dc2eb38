"""Code as HTML, in colour where a lexer knows the language and the work is small enough."""

import functools
from collections.abc import Callable
from pathlib import PurePosixPath

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.util import ClassNotFound

CODE_LIMIT = 50_000
# Some lexers take quadratic time on one line, as of minified code.
_LINE_LIMIT = 1000
_formatter = HtmlFormatter(nowrap=True)


def for_language(name: str) -> Lexer | None:
    return _lexer(get_lexer_by_name, name)


def for_path(path: str) -> Lexer | None:
    name = PurePosixPath(path)
    return _lexer(get_lexer_for_filename, f"a{name.suffix.lower()}" if name.suffix else name.name)


@functools.lru_cache(512)
def _lexer(look_up: Callable[..., Lexer], name: str) -> Lexer | None:
    try:
        return look_up(name, stripnl=False)
    except ClassNotFound:
        return None


def coloured(code: str, lexer: Lexer | None, limit: int = CODE_LIMIT) -> Markup:
    """Highlights code. Each line closes its own tags, so the result can be split into lines."""
    if lexer is None or len(code) > limit or max(map(len, code.split("\n"))) > _LINE_LIMIT:
        return escape(code)
    return Markup(highlight(code, lexer, _formatter))
