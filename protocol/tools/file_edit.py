"""The `file_edit` tool."""

from typing import Annotated

import msgspec
from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay
from protocol.tools.edit_text import written
from protocol.tools.tool import Data, Text, Tool, changed


class Edit(msgspec.Struct, frozen=True, omit_defaults=True):
    old_text: str
    new_text: str
    replace_all: bool = False


class FileEdit(Tool, frozen=True):
    """Replace text in a file. Each old_text must occur exactly once, unless replace_all is set."""

    name = "file_edit"
    effect = Effect.WRITE
    has_path = True
    permission_names = ("edit",)
    verb = "Edit"
    kind = "edit"
    approval_question = "Make this edit?"

    path: Text
    edits: Annotated[tuple[Edit, ...], Meta(min_length=1)]

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        return written(f"Edited {result['path']}.", result, echoes=True)

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return changed(result)
