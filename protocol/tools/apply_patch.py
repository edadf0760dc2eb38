"""The `apply_patch` tool."""

import os
import re
from collections.abc import Callable
from typing import Annotated, Any

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay
from protocol.tools.edit_text import written
from protocol.tools.tool import Data, Text, Tool, changed, files_in

_NAMED_FILE = re.compile(r"(?m)^(\*\*\* (?:(?:Add|Update|Delete) File|Move to): *)(\S.*?)(?= *\r?$)")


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

    def with_paths(self, renamed: Callable[[str], str]) -> dict[str, Any]:
        def header(found: re.Match[str]) -> str:
            name = found[2] if self.path == "." else os.path.join(self.path, found[2])
            return found[0] if renamed(name) == name else found[1] + renamed(name)

        return {"patch": _NAMED_FILE.sub(header, self.patch)}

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
