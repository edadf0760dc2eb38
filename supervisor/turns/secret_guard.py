"""Keeps a call from writing a marker over a secret."""

import re
from collections.abc import Iterable
from pathlib import Path

import trio

from protocol import tools as t
from protocol.conversation import ToolCall
from protocol.frames import MIB
from protocol.session import Operation
from supervisor.rules import markers
from supervisor.sessions.live import LiveSession
from supervisor.sessions.secret_files import is_secret_file, is_template, text_of

_LARGEST_FILE = 64 * MIB
_FILE_NAME = re.compile(r"[\w.@+/-]{1,200}")
_NAMES_CHECKED = 2000


async def check(
    session: LiveSession, operation: Operation, tool: t.Tool, path: Path | None
) -> ToolCall | None:
    """Returns the call with the real values put back, if it needs that. Raises `ToolError` if it cannot."""
    assert operation.call
    if path and is_secret_file(path.name) and not path.is_relative_to(session.state.folder):
        # The user has let the model read another project's file.
        await trio.to_thread.run_sync(session.secret_files.read, [path])
    if not markers.has_marker(operation.call):
        return None
    await session.learn_secrets()
    if isinstance(tool, t.FileWrite | t.FileEdit) and path:
        content = await trio.to_thread.run_sync(text_of, path, _LARGEST_FILE)
        if spans := session.redactor.spans(content):
            return markers.restored_call(operation.call, tool, content, spans)
    elif isinstance(tool, t.Shell | t.ServerCall):
        await refuse_markers(session, operation, _files_named(session, operation.call))
    return None


async def refuse_markers(session: LiveSession, operation: Operation, paths: Iterable[Path]) -> None:
    """For a call that could write to these paths, and in which the values cannot be put back."""
    assert operation.call
    if not (operation.attempt and markers.has_marker(operation.call)):
        return
    if path := await trio.to_thread.run_sync(_first_with_secrets, session, paths):
        raise t.ToolError(
            f"{markers.EXPLANATION}, and this call could write it into {path.name}. Nothing was done. "
            "file_edit and file_write keep a file's own secrets. To move one to another file, use cp or grep."
        )


def _first_with_secrets(session: LiveSession, paths: Iterable[Path]) -> Path | None:
    for path in paths:
        is_meant_for_them = is_secret_file(path.name) and not is_template(path.name)
        if is_meant_for_them or session.redactor.spans(text_of(path, _LARGEST_FILE)):
            return path
    return None


def _files_named(session: LiveSession, call: ToolCall) -> list[Path]:
    """Any word may be a file's name, also inside a script."""
    words = dict.fromkeys(_FILE_NAME.findall(str(call.arguments).replace("\\n", " ")))
    paths = [Path(session.state.folder, word) for word in list(words)[:_NAMES_CHECKED]]
    known = {path.name: path for path in session.secret_files.paths}
    # `process.env` is no file, and the command may have changed its folder before it names one.
    return [
        known.get(path.name, path)
        for path in paths
        if path.name in known or path.name.startswith(".env") or not is_secret_file(path.name)
    ]
