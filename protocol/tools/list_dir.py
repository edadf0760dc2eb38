"""The `list_dir` tool."""

from protocol.tools.display import NOTHING_FOUND, CallDisplay, Found
from protocol.tools.tool import Data, Tool


class ListDir(Tool, frozen=True):
    """List a folder."""

    name = "list_dir"
    has_path = True
    permission_names = ("list",)
    verb = "List"
    kind = "read"

    path: str = "."

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "entries" not in result:
            return super().display(arguments, result)
        return Found("\n".join(result["entries"]) or NOTHING_FOUND)
