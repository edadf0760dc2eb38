"""The tools that change nothing. Each is given the resolved path that the supervisor allowed."""

import hashlib
import os
import re
from collections.abc import Iterable
from typing import Any

from protocol.frames import MIB
from protocol.images import IMAGE_LIMIT, as_image
from protocol.paths import printable
from protocol.tools.file_read import FileRead
from protocol.tools.list_dir import ListDir
from protocol.tools.outcome import ToolError
from worker.files import read_file
from worker.tools import notebooks, pdfs
from worker.tools.attributes import Attributes, attributes_of
from worker.tools.registry import ToolContext, runs

Result = dict[str, Any]

PAGE_CHARACTERS = 60_000
ENTRY_LIMIT = 500


@runs(FileRead)
def _read_a_file(tool: FileRead, context: ToolContext) -> Result:
    found = read_file(context.path)
    if found is None:
        raise ToolError(f"There is no file {tool.path}.")
    [attributes] = attributes_of(context.worktree, [context.path])
    context.read_hash = hashlib.sha256(found[0]).hexdigest()
    return file_read(tool, found[0], attributes)


def file_read(tool: FileRead, content: bytes, attributes: Attributes) -> Result:
    if as_image(content):
        return _picture(tool.path, content)
    if pdfs.is_one(content) and not tool.picture:
        return _page(tool, pdfs.lines_of(tool.path, content))
    if attributes.is_binary(tool.path, content):
        raise ToolError(f"{tool.path} is binary, or UTF-16 with no BOM and no `encoding` in .gitattributes.")
    decoded = attributes.decode(tool.path, content)
    notebook = notebooks.parse(tool.path, decoded.text)
    if tool.picture:
        if notebook is None:
            raise ToolError(f"`picture` is only for notebooks, and {tool.path} is none.")
        return _picture(f"Picture {tool.picture}", notebook.picture(tool.picture))
    text = notebook.text if notebook else decoded.text
    # Not split as a whole: a list of short lines takes twenty times the file's size.
    result = _page(tool, (line[0] for line in re.finditer(r"(?m)^.*", text)))
    result["totalLines"] = text.count("\n") + 1
    if notebook:
        result["note"] = notebooks.HOW_TO_EDIT
    elif not decoded.is_plain:
        result["savedAs"] = decoded.description
    return result


def _picture(name: str, content: bytes) -> Result:
    image = as_image(content)
    if image is None:
        raise ToolError(f"{name} is damaged.")
    if len(content) > IMAGE_LIMIT:
        raise ToolError(f"{name} is over the limit of {IMAGE_LIMIT // MIB} MiB for an image.")
    return {"type": "image", "mimeType": image.mime_type, "data": image.data}


def _page(tool: FileRead, lines: Iterable[str]) -> Result:
    page: list[str] = []
    room = PAGE_CHARACTERS
    number = 0
    for number, line in enumerate(lines, 1):
        if number < tool.offset:
            continue
        room -= len(line) + 1
        if page and (room < 0 or len(page) == tool.limit):
            return {"content": "\n".join(page), "truncated": True, "nextOffset": number}
        page.append(line if room >= -1 else f"{line[:PAGE_CHARACTERS]} [the line goes on]")
    if not page:
        raise ToolError(f"{tool.path} has only {number} lines.")
    return {"content": "\n".join(page)}


@runs(ListDir)
def list_dir(_: ListDir, context: ToolContext) -> Result:
    with os.scandir(context.path) as found:
        names = sorted(printable(entry.name) + ("/" if entry.is_dir() else "") for entry in found)
    shown = names[:ENTRY_LIMIT]
    return {"entries": shown, "count": len(shown), "total": len(names), "truncated": len(names) > len(shown)}
