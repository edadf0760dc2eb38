"""The `file_edit` tool."""

from typing import Annotated

import msgspec
from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay
from protocol.tools.tool import Data, Text, Tool, changed


class Edit(msgspec.Struct, frozen=True):
    old_text: str
    new_text: str


class FileEdit(Tool, frozen=True):
    """Replace text in a file. Each old_text must occur exactly once."""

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
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return changed(result)
