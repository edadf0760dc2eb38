"""The `file_write` tool."""

from protocol.states import Effect
from protocol.tools.display import CallDisplay
from protocol.tools.edit_text import written
from protocol.tools.tool import Data, Text, Tool, changed


class FileWrite(Tool, frozen=True):
    """Create or overwrite a file."""

    name = "file_write"
    effect = Effect.WRITE
    has_path = True
    permission_names = ("edit",)
    verb = "Write"
    kind = "edit"
    approval_question = "Write this file?"

    path: Text
    content: str

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        return written(f"Wrote {result['path']}.", result)

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return changed(result, str(arguments.get("content", "")))
