"""Changing a file in two steps: a plan that can be shown, approved and journaled, then one atomic write."""

import contextlib
import dataclasses
import difflib
import hashlib
import os
from pathlib import Path
from typing import Any

from protocol.jobs import PlannedWrite
from protocol.tools import Edit, FileEdit, FileWrite, ToolError, staging_name
from worker.tools.opening import open_folder, read_file, sync_folder

DIFF_CHARACTERS = 200_000
RESULT_DIFF_CHARACTERS = 4000
SNIPPET_LINES, SNIPPET_CONTEXT = 30, 3


@dataclasses.dataclass(frozen=True)
class Plan:
    tool: FileWrite | FileEdit
    path: Path
    before: bytes | None
    after: bytes
    diff: str

    def proposal(self) -> PlannedWrite:
        before = None if self.before is None else hashlib.sha256(self.before).hexdigest()
        return PlannedWrite(before, hashlib.sha256(self.after).hexdigest(), _clip(self.diff, DIFF_CHARACTERS))


def plan(tool: FileWrite | FileEdit, path: Path) -> Plan:
    found = read_file(path)
    before = found[0] if found else None
    after = tool.content.encode() if isinstance(tool, FileWrite) else _edited(tool, before)
    return Plan(tool, path, before, after, _diff(tool.path, before, after))


def _edited(tool: FileEdit, content: bytes | None) -> bytes:
    if content is None:
        if len(tool.edits) == 1 and not tool.edits[0].old_text:
            return tool.edits[0].new_text.encode()
        raise ToolError(f"There is no file {tool.path}. To create it, use file_write.")
    for number, edit in enumerate(tool.edits, 1):
        content = apply_edit(content, edit, f"Edit {number}")
    return content


def apply_edit(content: bytes, edit: Edit, name: str) -> bytes:
    """On bytes, so that nothing outside the match can change, whatever the file's encoding."""
    old, new = edit.old_text.encode(), edit.new_text.encode()
    if b"\r\n" in content and content.count(b"\n") == content.count(b"\r\n"):
        old, new = (text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n") for text in (old, new))
    first = content.find(old)
    if first < 0:
        raise ToolError(
            f"{name}: old_text is not in the file. Read it again and copy exactly. Nothing was written."
        )
    if content.find(old, first + 1) >= 0:
        raise ToolError(f"{name}: old_text occurs more than once. Add lines around it. Nothing was written.")
    return content[:first] + new + content[first + len(old) :]


def carry_out(plan: Plan, operation: str) -> dict[str, Any]:
    """Replacing the file, rather than writing into it, also leaves any hard link to it alone."""
    found = read_file(plan.path)
    if (found[0] if found else None) != plan.before:
        raise ToolError(f"{plan.tool.path} changed a moment ago. Read it again. Nothing was written.")
    staging = staging_name(operation)
    with open_folder(plan.path.parent, create=True) as folder:
        try:
            descriptor = os.open(staging, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
            with open(descriptor, "wb") as file:
                if found:
                    os.fchmod(descriptor, found[1])
                file.write(plan.after)
                file.flush()
                os.fsync(descriptor)
            os.replace(staging, plan.path.name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(staging, dir_fd=folder)
        sync_folder(folder)
    if isinstance(plan.tool, FileWrite):
        return {"written": True, "path": plan.tool.path, "bytes": len(plan.after)}
    written = read_file(plan.path)
    return {
        "edited": True,
        "path": plan.tool.path,
        "diff": _clip(plan.diff, RESULT_DIFF_CHARACTERS),
        "verified": written is not None and written[0] == plan.after,
        "applied_snippet": _clip(_snippet(plan), RESULT_DIFF_CHARACTERS),
    }


def _lines(content: bytes | None) -> list[str]:
    return [line.decode(errors="replace") for line in (content or b"").splitlines()]


def _diff(name: str, before: bytes | None, after: bytes) -> str:
    source = os.devnull if before is None else f"a/{name}"
    return "\n".join(difflib.unified_diff(_lines(before), _lines(after), source, f"b/{name}", lineterm=""))


def _snippet(plan: Plan) -> str:
    lines = _lines(plan.after)
    hunks = difflib.SequenceMatcher(None, _lines(plan.before), lines).get_grouped_opcodes(SNIPPET_CONTEXT)
    shown = [index for hunk in hunks for index in range(hunk[0][3], hunk[-1][4])]
    return "\n".join(f"{index + 1}: {lines[index]}" for index in shown[:SNIPPET_LINES])


def _clip(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    kept = text[:limit].rpartition("\n")[0]
    return f"{kept}\n[{len(text) - len(kept)} more characters are not shown]"
