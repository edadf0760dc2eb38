"""The `grep` tool."""

from collections.abc import Iterator, Sequence
from typing import Annotated

from msgspec import Meta

from protocol.tools.display import NOTHING_FOUND, CallDisplay, Found
from protocol.tools.tool import Count, Data, Text, Tool, as_listing

MATCH_LIMIT = 100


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
    context: Annotated[int, Meta(ge=0, le=100, description="Lines around each match")] = 0
    files_only: bool = False
    limit: Count = MATCH_LIMIT

    @property
    def permission_subjects(self) -> list[str]:
        return [self.pattern]

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        matches = result["matches"]
        if arguments.get("filesOnly") in (True, "true"):
            return as_listing((match["file"] for match in matches), result)
        return as_listing(_as_grep_prints(matches), result)

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "matches" not in result:
            return super().display(arguments, result)
        lines = (f"{match['file']}:{match['line']}: {match['content']}" for match in result["matches"])
        return Found("\n".join(lines) or NOTHING_FOUND)


def _as_grep_prints(matches: Sequence[Data]) -> Iterator[str]:
    """A match has colons around its line number, and a line of context has hyphens."""
    lines: dict[tuple[str, int], str] = {}
    for match in matches:
        around = match.get("around", ())
        for number, line in enumerate(around, match.get("aroundFrom", 1)):
            lines.setdefault((match["file"], number), f"-{number}-{line}")
        lines[match["file"], match["line"]] = f":{match['line']}:{match['content']}"
    has_context = any("around" in match for match in matches)
    for position, (file, number) in enumerate(sorted(lines)):
        if has_context and position and (file, number - 1) not in lines:
            yield "--"
        yield file + lines[file, number]
