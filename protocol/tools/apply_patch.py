"""The `apply_patch` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay
from protocol.tools.edit_text import written
from protocol.tools.tool import Data, Text, Tool, changed, files_in


class ApplyPatch(Tool, frozen=True):
    """Edit files with a `*** Begin Patch` patch or a unified diff, wholly or not at all."""

    name = "apply_patch"
    effect = Effect.WRITE
    availability = "optional"
    permission_names = ("edit",)
    also_ruled_as = ("file_write", "file_edit")
    verb = "Patch"
    kind = "edit"
    approval_question = "Apply this patch?"

    patch: Text
    path: Annotated[str, Meta(description="The folder that its paths start from")] = "."

    @classmethod
    def subject(cls, arguments: Data, preview: str) -> str:
        return files_in(preview)

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        names = result.get("files") or [result["path"]]
        return written(f"Patched {', '.join(names)}.", result, echoes=len(names) == 1)

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return changed(result)
