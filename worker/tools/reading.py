"""The tools that change nothing. Each is given the resolved path that the supervisor allowed."""

import hashlib
import itertools
import os
import re
from typing import Any

from protocol.frames import MIB
from protocol.images import IMAGE_LIMIT, as_image
from protocol.paths import printable
from protocol.tools.file_read import FileRead
from protocol.tools.list_dir import ListDir
from protocol.tools.outcome import ToolError
from worker.files import read_file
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
    if image := as_image(content):
        if len(content) > IMAGE_LIMIT:
            raise ToolError(f"{tool.path} is over the limit of {IMAGE_LIMIT // MIB} MiB for an image.")
        return {"type": "image", "mimeType": image.mime_type, "data": image.data}
    if attributes.is_binary(tool.path, content):
        raise ToolError(f"{tool.path} is binary, or UTF-16 with no BOM and no `encoding` in .gitattributes.")
    decoded = attributes.decode(tool.path, content)
    total = decoded.text.count("\n") + 1
    skipped = tool.offset - 1
    if tool.offset > total:
        raise ToolError(f"{tool.path} has only {total} lines.")
    # Not split as a whole: a list of short lines takes twenty times the file's size.
    lines = re.finditer(r"(?m)^.*", decoded.text)
    wanted = [
        line[0] for line in itertools.islice(lines, skipped, skipped + min(tool.limit, PAGE_CHARACTERS))
    ]
    fitting = sum(size <= PAGE_CHARACTERS for size in itertools.accumulate(len(line) + 1 for line in wanted))
    page = wanted[:fitting] or [f"{wanted[0][:PAGE_CHARACTERS]} [the line goes on]"]
    result: Result = {"content": "\n".join(page), "totalLines": total}
    if not decoded.is_plain:
        result["savedAs"] = decoded.description
    following = tool.offset + len(page)
    if following <= total:
        result |= {"truncated": True, "nextOffset": following}
    return result


@runs(ListDir)
def list_dir(_: ListDir, context: ToolContext) -> Result:
    with os.scandir(context.path) as found:
        names = sorted(printable(entry.name) + ("/" if entry.is_dir() else "") for entry in found)
    shown = names[:ENTRY_LIMIT]
    return {"entries": shown, "count": len(shown), "total": len(names), "truncated": len(names) > len(shown)}
