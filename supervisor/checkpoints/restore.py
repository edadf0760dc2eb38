"""Writing a plan to disk. No link is followed, and each file appears whole or not at all."""

import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Collection, Iterator
from pathlib import Path

from protocol.paths import printable
from supervisor.checkpoints.compare import Delta, Tree, is_busy, is_content, is_folder
from supervisor.checkpoints.store import CheckpointError, Kind, Node, Store

# Above this, one sync of everything is quicker than one for each path.
_SYNCED_ONE_BY_ONE = 200
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CHANGED = 0
# What the system says when a path, or a folder around it, is no longer as it was planned.
_NOT_AS_PLANNED = (
    _CHANGED,
    errno.ENOENT,
    errno.EEXIST,
    errno.ENOTEMPTY,
    errno.ENOTDIR,
    errno.EISDIR,
    errno.ELOOP,
)


class _ChangedMeanwhile(CheckpointError):
    pass


def require_objects(store: Store, changes: Delta) -> None:
    for digest in {end.digest for _, end in changes.values() if end and is_content(end)}:
        store.verify(digest)


class Restore:
    def __init__(self, store: Store, root: Path, staging: Path) -> None:
        """`staging` is a file outside the root and on the same disk, so a crash leaves no litter inside."""
        self._store = store
        self._root = root
        self._staging = staging
        self._syncs_every_path = True

    def apply(self, changes: Delta, optional: Collection[bytes] = ()) -> None:
        """An `optional` path is skipped if someone changes it meanwhile. Any other stops the restore."""

        def attempting(path: bytes) -> contextlib.AbstractContextManager[None]:
            return contextlib.suppress(_ChangedMeanwhile) if path in optional else contextlib.nullcontext()

        self._syncs_every_path = len(changes) <= _SYNCED_ONE_BY_ONE
        parents_first = sorted(changes.items())
        for path, (present, end) in reversed(parents_first):
            if present and (end is None or is_folder(present) != is_folder(end)):
                with attempting(path):
                    self._remove(path, present)
        for path, (present, end) in parents_first:
            if end and is_content(end):
                with attempting(path):
                    self._write(path, present if is_content(present) else None, end)
            elif end and not is_folder(present):
                with attempting(path), self._parent_of(path) as (folder, name):
                    os.mkdir(name, 0o700, dir_fd=folder)
        for path, (_, end) in reversed(parents_first):
            if end and is_folder(end):
                with attempting(path):
                    self._set_permissions(path, end)
        if not self._syncs_every_path:
            os.sync()

    def copy_in_place(self, checkpoint: str, paths: list[bytes]) -> None:
        """Gives each file an inode of its own. Its times are kept, so that no build takes it for new."""
        self._syncs_every_path = len(paths) <= _SYNCED_ONE_BY_ONE
        tree = Tree(self._store, checkpoint)
        for path in paths:
            node = tree.node(path)
            if node is None or not self._has_other_links(path):
                continue
            if is_busy(node):
                raise CheckpointError(
                    f"{printable(path)} keeps changing. Stop the program that writes to it."
                )
            try:
                self._write(path, node, node, keeps_times=True)
            except _ChangedMeanwhile:
                if self._has_other_links(path):
                    raise
        if not self._syncs_every_path:
            os.sync()

    def _has_other_links(self, path: bytes) -> bool:
        """The program that made a link may have removed it since the checkpoint."""
        try:
            return os.lstat(os.path.join(bytes(self._root), path)).st_nlink > 1
        except OSError as error:
            return error.errno not in _NOT_AS_PLANNED

    def _set_permissions(self, path: bytes, end: Node) -> None:
        with self._parent_of(path + b"/.") as (folder, _):
            pinned = os.dup(folder)
        os.fchmod(pinned, end.permissions)
        os.close(pinned)

    def _remove(self, path: bytes, present: Node) -> None:
        with self._parent_of(path) as (folder, name):
            if is_folder(present):
                os.rmdir(name, dir_fd=folder)
            else:
                _require_unchanged(folder, name, present)
                os.unlink(name, dir_fd=folder)

    def _write(self, path: bytes, present: Node | None, end: Node, *, keeps_times: bool = False) -> None:
        with self._parent_of(path) as (folder, name):
            self._staging.unlink(missing_ok=True)
            if end.kind is Kind.LINK:
                os.symlink(self._store.get(end.digest), self._staging)
            else:
                with open(os.open(self._staging, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                    file.writelines(self._store.parts(end.digest))
                    file.flush()
                    os.fchmod(file.fileno(), end.permissions)
                    if keeps_times:
                        old = os.lstat(name, dir_fd=folder)
                        os.utime(file.fileno(), ns=(old.st_atime_ns, old.st_mtime_ns))
                    self._sync(file.fileno())
            _require_unchanged(folder, name, present)
            os.replace(self._staging, name, dst_dir_fd=folder)

    @contextlib.contextmanager
    def _parent_of(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        """Opens the path's folder, makes it writable for the block, and syncs it afterwards."""
        self._store.let_others_in()
        *folders, name = path.split(b"/")
        try:
            with contextlib.ExitStack() as cleanup:
                folder = None
                for step in (bytes(self._root), *folders):
                    folder = os.open(step, _OPEN | os.O_DIRECTORY, dir_fd=folder)
                    cleanup.callback(os.close, folder)
                assert folder is not None
                mode = stat.S_IMODE(os.fstat(folder).st_mode)
                if not mode & stat.S_IWUSR:
                    os.fchmod(folder, mode | stat.S_IWUSR)
                    cleanup.callback(os.fchmod, folder, mode)
                yield folder, name
                self._sync(folder)
        except OSError as error:
            failure = _ChangedMeanwhile if error.errno in _NOT_AS_PLANNED else CheckpointError
            raise failure(f"Cannot restore {printable(path)} ({error.strerror}).") from None

    def _sync(self, descriptor: int) -> None:
        if self._syncs_every_path:
            os.fsync(descriptor)


def _require_unchanged(folder: int, name: bytes, planned: Node | None) -> None:
    """The plan may be seconds old, and an editor may have saved since."""
    try:
        if stat.S_ISLNK(os.lstat(name, dir_fd=folder).st_mode):
            found = hashlib.sha256(os.readlink(name, dir_fd=folder)).digest()
        else:
            with open(os.open(name, _OPEN, dir_fd=folder), "rb") as file:
                found = hashlib.file_digest(file, "sha256").digest()
    except FileNotFoundError:
        found = None
    if found != (planned.digest if planned else None):
        raise OSError(_CHANGED, "it changed a moment ago")
