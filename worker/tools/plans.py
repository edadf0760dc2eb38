"""What a writing tool would do, worked out before anything is shown, approved, journaled or written."""

import dataclasses
import functools
import hashlib
import itertools
import os
from pathlib import Path
from typing import Any

from protocol.jobs import PlannedFile
from protocol.tools.apply_patch import ApplyPatch
from protocol.tools.batch_edit import BatchEdit
from protocol.tools.file_edit import FileEdit
from protocol.tools.file_write import FileWrite
from worker.files import read_file
from worker.repomap.parsing import new_syntax_errors
from worker.tools import diffing
from worker.tools.drafts import Assumed, Draft, Places, WritingTool, drafts

DIFF_CHARACTERS = 200_000
RESULT_DIFF_CHARACTERS = 4000
SNIPPET_LINES = 30


@dataclasses.dataclass(frozen=True)
class FilePlan:
    draft: Draft
    after: bytes | None

    @property
    def name(self) -> str:
        return self.draft.name

    @property
    def path(self) -> Path:
        return self.draft.path

    @property
    def before(self) -> bytes | None:
        return self.draft.before

    def hashes(self) -> PlannedFile:
        return PlannedFile(self.name, _sha256(self.before), _sha256(self.after))

    @functools.cached_property
    def hunks(self) -> list[str]:
        return diffing.hunks(self.draft.old_text or "", self.draft.new_text or "")

    def diff(self) -> str:
        old = os.devnull if self.before is None else f"a/{self.name}"
        new = os.devnull if self.after is None else f"b/{self.name}"
        return "\n".join([f"--- {old}", f"+++ {new}", *self.hunks]) if self.hunks else ""

    def syntax_errors(self) -> list[str]:
        if self.draft.new_text is None:
            return []
        old = (self.draft.old_text or "").encode()
        new = self.draft.new_text.encode()
        return [f"{self.name}:{error}" for error in new_syntax_errors(self.name, old, new)]


def plan(
    tool: WritingTool,
    worktree: Path,
    assumed: Assumed | None = None,
    subfolder: str = "",
    temporary: Path | None = None,
) -> list[FilePlan]:
    places = Places(worktree, worktree / subfolder, temporary)
    return [_encoded(draft) for draft in drafts(tool, places, assumed or {})]


def _sha256(content: bytes | None) -> str | None:
    return None if content is None else hashlib.sha256(content).hexdigest()


def _encoded(draft: Draft) -> FilePlan:
    """Every change of every writing tool passes here, as the file's old text and its new text."""
    return FilePlan(draft, None if draft.new_text is None else draft.original.bytes_for(draft.new_text))


def is_a_dry_run(tool: WritingTool) -> bool:
    return isinstance(tool, BatchEdit) and tool.dry_run


def diff(files: list[FilePlan], limit: int = DIFF_CHARACTERS) -> str:
    return _clip("\n".join(file.diff() for file in files), limit)


def result(tool: WritingTool, files: list[FilePlan]) -> dict[str, Any]:
    """Builds the result that the model gets after the write, or in place of it for a dry run."""
    errors = [error for file in files for error in file.syntax_errors()]
    return _outcome(tool, files) | ({"syntaxErrors": errors} if errors else {})


def _outcome(tool: WritingTool, files: list[FilePlan]) -> dict[str, Any]:
    names = [file.name for file in files]
    match tool:
        case FileWrite():
            written = {"written": True, "path": tool.path, "bytes": len(files[0].after or b"")}
            old = files[0].draft.original.decoded
            # A model that set out to convert the file must hear that it has not.
            is_as_given = files[0].after == tool.content.encode() or files[0].draft.original.notebook
            return written if is_as_given or not files[0].before else written | {"kept": old.description}
        case FileEdit():
            return {
                "edited": True,
                "path": tool.path,
                "diff": diff(files, RESULT_DIFF_CHARACTERS),
                "verified": (read_file(files[0].path) or (None,))[0] == files[0].after,
                "applied_snippet": _clip(_snippet(files[0]), RESULT_DIFF_CHARACTERS),
            }
        case ApplyPatch():
            return {
                "applied": True,
                "path": tool.path,
                "files": names,
                "diff": diff(files, RESULT_DIFF_CHARACTERS),
            }
        case BatchEdit():
            count = len(tool.operations)
            preview = {"operations": count, "totalFiles": len(files), "estimatedChanges": count}
            summary = {"preview": preview, "applied": not tool.dry_run, "successful": names, "failed": []}
            return summary | ({"dryRun": True, "successful": []} if tool.dry_run else {})


def _snippet(file: FilePlan) -> str:
    shown = itertools.islice(diffing.new_side(file.hunks), SNIPPET_LINES)
    return "\n".join(f"{number}: {line}" for number, line in shown)


def _clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    kept = text[:limit].rpartition("\n")[0]
    return f"{kept}\n[{len(text) - len(kept)} more characters are not shown]"
