"""Carrying out a plan. Every new content is on disk before the first file is replaced."""

import contextlib
import os

from protocol.paths import staging_name
from protocol.tools.outcome import ToolError
from worker.files import open_folder, read_file, sync_folder
from worker.tools.plans import FilePlan


def carry_out(files: list[FilePlan], operation: str) -> None:
    """Replacing a file, rather than writing into it, also leaves any hard link to it alone."""
    modes = [_mode_if_unchanged(file) for file in files]
    with contextlib.ExitStack() as stack:
        places = []
        for position, (file, mode) in enumerate(zip(files, modes, strict=True)):
            folder = stack.enter_context(open_folder(file.path.parent, create=True))
            staging = staging_name(operation, position)
            stack.callback(_remove, folder, staging)
            _stage(folder, staging, file.after, file.draft.mode or mode)
            places.append((folder, staging, file, mode))
        for done, (folder, staging, file, _) in enumerate(places):
            try:
                _move_in(folder, staging, file.path.name, file.after)
            except OSError:
                for folder, staging, earlier, mode in places[:done]:
                    _stage(folder, staging, earlier.before, mode)
                    _move_in(folder, staging, earlier.path.name, earlier.before)
                raise


def _mode_if_unchanged(file: FilePlan) -> int | None:
    content, mode = read_file(file.path) or (None, None)
    if content != file.before:
        raise ToolError(f"{file.name} changed a moment ago. Read it again. Nothing was written.")
    return mode


def _stage(folder: int, staging: str, content: bytes | None, mode: int | None) -> None:
    if content is None:
        return
    with open(os.open(staging, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
        if mode is not None:
            os.fchmod(file.fileno(), mode)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def _move_in(folder: int, staging: str, name: str, content: bytes | None) -> None:
    if content is None:
        _remove(folder, name)
    else:
        os.replace(staging, name, src_dir_fd=folder, dst_dir_fd=folder)
    sync_folder(folder)


def _remove(folder: int, name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)
