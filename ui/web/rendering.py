"""The templates. Everything is escaped unless `markdown` or `highlighting` made it."""

import json
import re
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, get_args

import jinja2
from markupsafe import Markup, escape

from protocol import conflicts
from protocol.preferences import MERGE_STYLES
from protocol.terminal_output import as_left_on_a_screen
from protocol.tools import verb_of
from protocol.tools.display import CallDisplay
from protocol.views import SessionView
from ui import process_words, words
from ui.web import assets, diffs, highlighting, inbox, paired_lines
from ui.web.markdown import markdown

_SETUP = re.compile(r"(\b[Rr]un |\bwith |)`tinyharness (?:setup|login)`")
_BEFORE_SETTINGS = {"Run ": "Open ", "run ": "open ", "with ": "in "}
_UNITS = (("d", 86400), ("h", 3600), ("min", 60))


def _ago(timestamp: str) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()
    return next(
        (f"{int(seconds // size)} {unit} ago" for unit, size in _UNITS if seconds >= size), "just now"
    )


def _ticks(text: str | None) -> Markup:
    """Escapes one of the service's messages, and renders its backticks as code."""
    html = str(escape(for_the_page(as_left_on_a_screen(text) if text and "\x1b" in text else text or "")))
    html = html.replace("`Settings`", '<a href="/setup">Settings</a>')
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", html))


def for_the_page(message: str) -> str:
    """Points to the page's own settings where a message points to the command line's."""
    return _SETUP.sub(lambda found: f"{_BEFORE_SETTINGS.get(found[1], '')}`Settings`", message)


def _needs(sessions: list[SessionView]) -> list[dict[str, str]]:
    return [
        {"id": session.id, "title": session.title, "says": words.attention(session)}
        for session in filter(inbox.needs_you, sessions)
    ]


def _is_a(kind: type) -> Callable[[object], bool]:
    return lambda value: isinstance(value, kind)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("ui.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.globals |= {"words": words, "process_words": process_words, "assets": assets.ADDRESS}
_templates.globals |= {
    "conflicts": conflicts,
    "merge_styles": MERGE_STYLES,
    "verb_of": verb_of,
    "inbox": inbox,
}
_templates.tests |= {kind.__name__.lower(): _is_a(kind) for kind in get_args(CallDisplay)}
_templates.filters |= {
    "markdown": markdown,
    "ago": _ago,
    "ticks": _ticks,
    "needs": _needs,
    "uncoloured": as_left_on_a_screen,
    "side_by_side": paired_lines.side_by_side,
    "diff_files": diffs.parse,
    "first_change": diffs.first_change,
    "count_of": diffs.File.count,
    "highlighted": paired_lines.highlighted,
    "code": lambda text, path: highlighting.coloured(text, highlighting.for_path(path)),
    "folder_name": lambda path: PurePath(path).name,
    "json": lambda value: json.dumps(value, ensure_ascii=False),
}


def render(template: str, **values: Any) -> str:
    return _templates.get_template(template).render(values)


def macro(template: str, name: str, *arguments: Any) -> str:
    return str(getattr(_templates.get_template(f"parts/{template}.html").module, name)(*arguments))
