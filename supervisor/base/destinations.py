"""Writing to a path that the user named. Only a file that they agreed to lose is replaced."""

import os
import stat
from pathlib import Path

from protocol.errors import Code, Refusal
from protocol.home import Home
from supervisor.base.storage import make_folder, replace_file, writing_to


def existing_stamp(home: Home, path: Path) -> str | None:
    """Returns a stamp of the file at the path, or None if there is none. Refuses links and non-files."""
    _refuse_links_in_a_worktree(home, path)
    with writing_to(path):
        try:
            found = path.lstat()
        except FileNotFoundError:
            return None
    if not stat.S_ISREG(found.st_mode):
        raise Refusal(Code.BAD_REQUEST, f"{path} is a link, a folder or a device. Name a plain file.")
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns}"


def write(home: Home, path: Path, content: str | bytes, *, replacing: str | None) -> str:
    """Writes atomically and returns the path. It replaces only the file whose stamp is `replacing`."""
    content = content.encode() if isinstance(content, str) else content
    present = existing_stamp(home, path)
    with writing_to(path):
        if present not in (None, replacing) and not holds(path, content):
            raise Refusal(Code.CONFLICT, f"{path} was written by something else meanwhile, and is kept.")
        make_folder(path.parent)
    replace_file(path, content)
    return str(path)


def holds(path: Path, content: bytes) -> bool:
    return path.stat().st_size == len(content) and path.read_bytes() == content


def _refuse_links_in_a_worktree(home: Home, path: Path) -> None:
    """The model can make links in a worktree, and must not redirect a write with the user's rights."""
    worktrees = os.path.realpath(home.data / "worktrees")
    for folder in path.parents:
        if os.path.islink(folder) and Path(os.path.realpath(folder.parent)).is_relative_to(worktrees):
            raise Refusal(Code.BAD_REQUEST, f"{folder} is a link. Give the full path that you mean.")
