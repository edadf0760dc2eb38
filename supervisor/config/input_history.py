"""What the user has typed in a project, for the arrow keys. One JSON object to a line."""

import contextlib
import os
import re
from pathlib import Path

import msgspec

from protocol.preferences import History
from protocol.text import decode
from supervisor.base.storage import make_folder, replace_file, writing_to
from supervisor.config.files import mistake

LONGEST_ENTRY = 20_000
_MAY_HOLD_A_KEY = re.compile(r"(?i)\s*/(auth|login|setup)\s+\S")


class _Line(msgspec.Struct):
    value: str
    version: int = 1


def history(project_folder: Path, settings: History, add: str) -> list[str]:
    if not settings.enabled:
        return []
    file = project_folder / os.path.expanduser(settings.path or "history.jsonl")
    with writing_to(file):
        text = decode(file.read_bytes()).text if file.is_file() else ""
        lines = [line for line in text.split("\n") if line.strip()]
        entries = []
        for line in lines:
            with contextlib.suppress(msgspec.DecodeError):
                entries.append(msgspec.json.decode(line, type=_Line).value)
        # The file is written anew each time, which would drop every line that is not a history entry.
        is_torn = bool(entries) and not text.endswith("\n") and lines[-1].startswith('{"')
        if settings.path and len(entries) < len(lines) - is_torn:
            raise mistake(file, "history.path names this file, but it holds something other than a history")
        if (
            add.strip()
            and len(add) <= LONGEST_ENTRY
            and entries[-1:] != [add]
            and not _MAY_HOLD_A_KEY.match(add)
        ):
            entries = [*entries, add][-settings.max_entries :]
            make_folder(file.parent)
            replace_file(file, msgspec.json.Encoder().encode_lines(map(_Line, entries)))
    return entries[-settings.max_entries :]
