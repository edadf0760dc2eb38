"""The `grep` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.tools.display import NOTHING_FOUND, CallDisplay, Found
from protocol.tools.tool import Data, Text, Tool


class Grep(Tool, frozen=True):
    """Search file contents with a regular expression, skipping ignored files."""

    name = "grep"
    has_path = True
    searches = True
    quotes = ("matches", "file")
    verb = "Search"
    kind = "search"

    pattern: Text
    path: str = "."
    glob: Annotated[str, Meta(description="Only matching files, such as *.py")] = ""
    ignore_case: bool = False

    @property
    def permission_subjects(self) -> list[str]:
        return [self.pattern]

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "matches" not in result:
            return super().display(arguments, result)
        lines = (f"{match['file']}:{match['line']}: {match['content']}" for match in result["matches"])
        return Found("\n".join(lines) or NOTHING_FOUND)
