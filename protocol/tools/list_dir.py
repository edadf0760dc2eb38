"""The `list_dir` tool."""

from protocol.tools.display import NOTHING_FOUND, CallDisplay, Found
from protocol.tools.tool import Data, Tool, as_listing


class ListDir(Tool, frozen=True):
    """List a folder."""

    name = "list_dir"
    has_path = True
    permission_names = ("list",)
    verb = "List"
    kind = "read"

    path: str = "."

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        return as_listing(result["entries"], result) if result["entries"] else "The folder is empty."

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "entries" not in result:
            return super().display(arguments, result)
        return Found("\n".join(result["entries"]) or NOTHING_FOUND)
