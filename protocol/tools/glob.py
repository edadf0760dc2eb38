"""The `glob` tool."""

from protocol.tools.display import NOTHING_FOUND, CallDisplay, Found
from protocol.tools.tool import Data, Text, Tool, as_listing


class Glob(Tool, frozen=True):
    """Find files by a pattern such as src/**/*.py."""

    name = "glob"
    has_path = True
    searches = True
    verb = "Find"
    kind = "search"

    pattern: Text
    path: str = "."

    @property
    def permission_subjects(self) -> list[str]:
        return [self.pattern]

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        return as_listing(result["matches"], result)

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "matches" not in result:
            return super().display(arguments, result)
        return Found("\n".join(result["matches"]) or NOTHING_FOUND)
