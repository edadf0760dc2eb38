"""Keeps a call from writing a marker over a secret."""

import re
from collections.abc import Iterable
from pathlib import Path

import trio

from protocol.conversation import ToolCall
from protocol.frames import MIB
from protocol.session import Operation
from protocol.tools.file_edit import FileEdit
from protocol.tools.file_write import FileWrite
from protocol.tools.outcome import ToolError
from supervisor.agent.tools import secret_markers
from supervisor.base.storage import text_of
from supervisor.sessions.live import LiveSession
from supervisor.sessions.secret_files import is_secret_file, is_template

_LARGEST_FILE = 64 * MIB
_FILE_NAME = re.compile(r"[\w.@+/-]{1,200}")
_NAMES_CHECKED = 2000


async def learn_secrets_for(session: LiveSession, call: ToolCall, path: Path | None) -> None:
    if path and is_secret_file(path.name):
        if path.is_relative_to(session.state.folder):
            await session.learn_secrets(everywhere=True)
        else:  # The user has let the model read another project's file.
            await trio.to_thread.run_sync(session.secret_files.read, [path])
    if secret_markers.has_marker(call):
        await session.learn_secrets()


async def with_secrets(
    session: LiveSession, call: ToolCall, tool: FileWrite | FileEdit, path: Path
) -> ToolCall | None:
    """Returns the call with the real values put back, if it needs that. Raises `ToolError` if it cannot."""
    if not secret_markers.has_marker(call):
        return None
    content = await trio.to_thread.run_sync(text_of, path, _LARGEST_FILE)
    spans = session.redactor.spans(content)
    return secret_markers.restored_call(call, tool, content, spans) if spans else None


async def refuse_markers_in_named_files(session: LiveSession, operation: Operation) -> None:
    """Guards a program's call, since the program could write to any file that the call names."""
    if operation.call and secret_markers.has_marker(operation.call):
        await refuse_markers(session, operation, _files_named(session, operation.call))


async def refuse_markers(session: LiveSession, operation: Operation, paths: Iterable[Path]) -> None:
    """Refuses a call with a marker if one of `paths` holds secrets. Use it where they cannot be put back."""
    assert operation.call
    if not (operation.attempt and secret_markers.has_marker(operation.call)):
        return
    if path := await trio.to_thread.run_sync(_first_with_secrets, session, paths):
        raise ToolError(
            f"{secret_markers.EXPLANATION}, and this call could write it into {path.name}. Nothing was done. "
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
    paths = [
        Path(session.state.working_folder, str(call.arguments.get("workdir", "")), word)
        for word in list(words)[:_NAMES_CHECKED]
    ]
    known = {path.name: path for path in session.secret_files.paths}
    # `process.env` is no file, and the command may have changed its folder before it names one.
    return [
        known.get(path.name, path)
        for path in paths
        if path.name in known or path.name.startswith(".env") or not is_secret_file(path.name)
    ]
