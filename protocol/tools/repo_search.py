"""The `repo_search` tool."""

import re
from typing import Annotated

from msgspec import Meta

from protocol.tools.display import NOTHING_FOUND, CallDisplay, Found
from protocol.tools.tool import Data, Text, Tool

_SYMBOLS_SHOWN = 4
_LINE_CHARACTERS = 100


class RepoSearch(Tool, frozen=True):
    """Find the files and definitions most related to some keywords. Start here if you do not know where."""

    name = "repo_search"
    quotes = ("hits", "path")
    permission_names = ("grep",)
    verb = "Look up"
    kind = "search"

    query: Text
    limit: Annotated[int, Meta(ge=1, le=20)] = 8

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        words = re.findall(r"\w{3,}", str(arguments["query"]).lower())
        return "\n".join(_hit_text(hit, words) for hit in result["hits"]) or NOTHING_FOUND

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "hits" not in result:
            return super().display(arguments, result)
        return Found("\n".join(hit["path"] for hit in result["hits"]) or NOTHING_FOUND)


def _hit_text(hit: Data, words: list[str]) -> str:
    """Gives a file two lines: its most related definitions, and the line that matched best."""
    names = hit["symbols"] or hit["headings"]
    related = sorted(names, key=lambda name: -sum(word in name.lower() for word in words))
    line = hit["snippet"].partition("\n")[0].strip()
    text = f"{hit['path']}  {', '.join(related[:_SYMBOLS_SHOWN])}".rstrip()
    return f"{text}\n    {line[:_LINE_CHARACTERS]}" if line else text
