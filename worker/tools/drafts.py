"""What a writing tool would make of each file's text. Encodings and line ends are left to `saving`."""

import dataclasses
import functools
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from protocol.paths import printable, resolve
from protocol.tools.apply_patch import ApplyPatch
from protocol.tools.batch_edit import BatchEdit
from protocol.tools.file_edit import FileEdit
from protocol.tools.file_write import FileWrite
from protocol.tools.outcome import ToolError
from worker.files import read_file
from worker.tools import editing, notebooks, patch_envelope, patching
from worker.tools.attributes import attributes_of
from worker.tools.saving import Original

LINE_LIMIT = 500_000

WritingTool = FileWrite | FileEdit | ApplyPatch | BatchEdit
Assumed = Mapping[Path, bytes | None]
"""What some files will hold once earlier edits have been made."""


class Places(NamedTuple):
    worktree: Path
    start: Path
    """The folder from which relative paths are read."""
    temporary: Path | None


@dataclasses.dataclass(frozen=True)
class Draft:
    name: str
    """The path from the worktree's root. That of a temporary file is absolute."""
    path: Path
    before: bytes | None
    old_text: str | None
    """The text as the model reads it. None if there is no such file."""
    new_text: str | None
    """None if the file is to be deleted."""
    original: Original
    """The file whose encoding and line ends the new text gets. After a rename, it has another name."""
    mode: int | None
    """The new permissions, or None to keep the file's own."""


def drafts(tool: WritingTool, places: Places, assumed: Assumed) -> list[Draft]:
    as_stored = functools.cache(functools.partial(_unchanged, places, assumed))
    unchanged = functools.cache(lambda name: _in_cells(as_stored(name)))
    match tool:
        case FileWrite():
            file = unchanged(tool.path) if notebooks.is_in_cells(tool.content) else as_stored(tool.path)
            return [dataclasses.replace(file, new_text=tool.content)]
        case FileEdit():
            return [_edited(tool, unchanged(tool.path))]
        case BatchEdit():
            return _batch_edited(tool, unchanged)
        case ApplyPatch():
            return _patched(tool, places.start, unchanged)


def _unchanged(places: Places, assumed: Assumed, name: str) -> Draft:
    worktree = places.worktree
    if "\0" in name:
        raise ToolError("A path cannot contain a NUL character.")
    if os.path.normpath(name).startswith(("$TMPDIR/", "${TMPDIR}/")):
        raise ToolError("Write a temporary file with file_write.")
    path = resolve(places.start, name)
    if not (path.is_relative_to(worktree) or places.temporary in path.parents):
        raise ToolError(f"{name} is outside the workspace. No approval or setting allows a write there.")
    if printable(bytes(path)) != str(path):
        raise ToolError("That path is not UTF-8. Use the shell on it.")
    content = assumed[path] if path in assumed else (read_file(path) or (None,))[0]
    [attributes] = attributes_of(worktree, [path])
    decoded = attributes.decode(name, content or b"")
    if decoded.text.count("\n") > LINE_LIMIT:
        raise ToolError(f"{name} is over the limit of {LINE_LIMIT:,} lines. Use the shell on it.")
    relative = str(path.relative_to(worktree) if path.is_relative_to(worktree) else path)
    text = None if content is None else decoded.text
    original = Original(relative, content or b"", decoded, attributes.wants_crlf)
    return Draft(relative, path, content, text, text, original, mode=None)


def _in_cells(file: Draft) -> Draft:
    """A notebook is edited as the text that a read shows. Any other file stays as it is."""
    notebook = notebooks.parse(file.name, file.old_text)
    if notebook is None:
        return file
    text = None if file.old_text is None else notebook.text
    original = dataclasses.replace(file.original, notebook=notebook)
    return dataclasses.replace(file, old_text=text, new_text=text, original=original)


def _edited(tool: FileEdit, file: Draft) -> Draft:
    text = file.old_text
    if text is None and (len(tool.edits) > 1 or tool.edits[0].old_text):
        raise ToolError(f"There is no file {tool.path}. To create it, use file_write.")
    # Checked first, or the model would only be told that old_text is not in the file.
    file.original.check_is_text()
    for number, edit in enumerate(tool.edits, 1):
        try:
            text = editing.replace(text or "", edit.old_text, edit.new_text, everywhere=edit.replace_all)
        except ToolError as error:
            raise ToolError(f"Nothing was written. Edit {number}: {error}") from None
    return dataclasses.replace(file, new_text=text)


def _batch_edited(tool: BatchEdit, unchanged: Callable[[str], Draft]) -> list[Draft]:
    planned: dict[Path, Draft] = {}
    for number, operation in enumerate(tool.operations, 1):
        try:
            file = unchanged(operation.file_path)
            file = planned.get(file.path, file)
            if file.new_text is None:
                raise ToolError("There is no such file.")
            if file.path not in planned:
                file.original.check_is_text()
            text = editing.apply_change(file.new_text, operation.operation)
        except ToolError as error:
            raise ToolError(
                f"Nothing was written. Operation {number}, on {operation.file_path}: {error}"
            ) from None
        planned[file.path] = dataclasses.replace(file, new_text=text)
    return list(planned.values())


def _patched(tool: ApplyPatch, start: Path, from_the_start: Callable[[str], Draft]) -> list[Draft]:
    def unchanged(name: str) -> Draft:
        return from_the_start(os.path.join(tool.path, name))

    def read(name: str) -> patching.File | None:
        file = unchanged(name)
        if file.old_text is None:
            return None
        return patching.File(file.old_text, stat.S_IMODE(file.path.lstat().st_mode))

    files = []
    patched = patch_envelope.patched if patch_envelope.is_one(tool.patch) else patching.patched
    for name, result in patched(tool.patch, read).items():
        if result:
            original = unchanged(result.source or name).original
            file = dataclasses.replace(
                unchanged(name), new_text=result.text, original=original, mode=result.mode
            )
        elif os.path.islink(start / tool.path / name):
            raise ToolError(f"{name} is a link. Remove it with the shell.")
        else:
            file = dataclasses.replace(unchanged(name), new_text=None)
        files.append(file)
    if len({file.path for file in files}) < len(files):
        raise ToolError("The patch changes one file under two names.")
    return files
