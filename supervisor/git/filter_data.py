"""What filters keep in the Git directory: the keys of git-crypt, the files of Git LFS, and the like."""

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import IO

from supervisor.base.storage import make_folder, sync_folder
from supervisor.git.program import GitFailed
from supervisor.git.untrusted_folder import UntrustedFolder

# Git's own names are matched in any letter case, since some file systems ignore case.
_GITS_OWN = re.compile(
    r"(?i)branches|common|commondir|config.*|description|fsmonitor.*|gc\..*|gitdir|hooks|index.*|info|locked"
    r"|logs|lost-found|modules|next-index.*|objects|packed-refs.*|rebase-.*|refs|reftable|remotes|rr-cache"
    r"|sequencer|shallow|sharedindex.*|svn|worktrees|tinyharness.*"
    r"|.*head|.*msg|.*\.lock|(auto|bisect|merge|notes)_.*|\..*"
)
_LFS = "lfs"
_LFS_OBJECT = re.compile(r"lfs/objects/([0-9a-f]{2})/([0-9a-f]{2})/(\1\2[0-9a-f]{60})")
_MOST_LINKS = 2000


def _names_in(git_dir: Path) -> list[str]:
    """Lists the filters' data. Git LFS is left out: it finds the user's files through the alternates."""
    names = UntrustedFolder(git_dir).names_in(".")
    return [name for name in names if name != _LFS and not _GITS_OWN.fullmatch(name)]


def link_into_worktree(common_dir: Path, git_dir: Path) -> None:
    """Links the data into a worktree's Git directory, where filters look for it and would find nothing."""
    for name in _names_in(common_dir):
        if not os.path.lexists(git_dir / name):
            (git_dir / name).symlink_to(f"../../{name}")


def link_into_view(common_dir: Path, view: UntrustedFolder) -> None:
    """Links the data into a view, file by file if there are few enough, so that a filter can add more."""
    user_folder = UntrustedFolder(common_dir)
    for name in _names_in(common_dir):
        files = user_folder.files_in(name)
        names = files if 0 < len(files) <= _MOST_LINKS else [name]
        for linked in names:
            if (common_dir / linked).is_dir() and not files:
                continue  # The filter makes an empty folder again.
            view.link(linked, common_dir / linked)


def keep_lfs_objects(view: UntrustedFolder, common_dir: Path) -> None:
    for name in view.files_in(f"{_LFS}/objects"):
        named = _LFS_OBJECT.fullmatch(name)
        if not named or (common_dir / name).exists():
            continue
        if file := view.open(name):
            with file:
                _add(file, common_dir / name, named[3])


def keep_other_data(view: UntrustedFolder, common_dir: Path) -> None:
    """Copies the new files of filters other than Git LFS. The user's files are never overwritten."""
    for top in _names_in(view.path):
        for name in view.files_in(top) or [top]:
            file = view.open(name)
            if file is None:
                continue
            with file:
                if not os.path.lexists(common_dir / name):
                    _add(file, common_dir / name, None)
                elif file.read() != UntrustedFolder(common_dir).read(name):
                    raise GitFailed(f"A filter tried to replace {common_dir / name}. It may only add files.")


def _add(source: IO[bytes], target: Path, digest: str | None) -> None:
    make_folder(target.parent)
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=".", delete=False) as copy:
        try:
            shutil.copyfileobj(source, copy)
            copy.seek(0)
            if digest and hashlib.file_digest(copy, "sha256").hexdigest() != digest:
                raise GitFailed(f"The Git LFS object {digest[:12]} does not hold what its name says.")
            os.fsync(copy.fileno())
            os.rename(copy.name, target)
        finally:
            Path(copy.name).unlink(missing_ok=True)
    sync_folder(target.parent)
