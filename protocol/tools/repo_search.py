"""The `repo_search` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.tools.display import NOTHING_FOUND, CallDisplay, Found
from protocol.tools.tool import Data, Text, Tool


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
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "hits" not in result:
            return super().display(arguments, result)
        return Found("\n".join(hit["path"] for hit in result["hits"]) or NOTHING_FOUND)
