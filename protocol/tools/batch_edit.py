"""The `batch_edit` tool."""

from collections.abc import Callable
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay
from protocol.tools.edit_text import written
from protocol.tools.tool import Count, Data, Text, Tool, changed, files_in


class Line(msgspec.Struct, frozen=True):
    line: Count


class NearLine(msgspec.Struct, frozen=True, rename="camel"):
    before_line: Line | None = None
    after_line: Line | None = None


class Change(msgspec.Struct, frozen=True):
    """replace takes old_string and new_string; delete, pattern (a literal); insert, position and content."""

    type: Literal["replace", "delete", "insert"]
    old_string: str | None = None
    new_string: str | None = None
    pattern: str | None = None
    position: Literal["atStart", "atEnd"] | NearLine | None = None
    content: str | None = None


class FileChange(msgspec.Struct, frozen=True, rename="camel"):
    file_path: Text
    operation: Change


class BatchEdit(Tool, frozen=True):
    """Change several existing files, wholly or not at all. It only checks unless dryRun is false."""

    name = "batch_edit"
    effect = Effect.WRITE
    availability = "optional"
    permission_names = ("edit",)
    also_ruled_as = ("file_write", "file_edit")
    asks_by_default = True
    verb = "Edit"
    kind = "edit"
    approval_question = "Make these edits?"

    operations: Annotated[tuple[FileChange, ...], Meta(min_length=1)]
    dry_run: bool = True

    def with_paths(self, renamed: Callable[[str], str]) -> dict[str, Any]:
        changes = [FileChange(renamed(change.file_path), change.operation) for change in self.operations]
        return {"operations": msgspec.to_builtins(changes)}

    @classmethod
    def subject(cls, arguments: Data, preview: str) -> str:
        return files_in(preview)

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        if result.get("dryRun"):
            return written("Every operation would apply. Nothing was written, since dryRun is on.", result)
        return written(f"Edited {', '.join(result.get('successful') or [result['path']])}.", result)

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return changed(result)
