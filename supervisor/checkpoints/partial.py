"""Checkpoints of a few paths, for a folder of which the rest is none of our business.

Call these inside `Store.writing`.
"""

import contextlib
import errno
import hashlib
import io
import os
import stat
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

import msgspec

from protocol.paths import folders_around, printable
from supervisor.checkpoints.compare import Delta, Tree, is_folder
from supervisor.checkpoints.plan import FilePlan, plan_files
from supervisor.checkpoints.store import (
    LARGE_BYTES,
    CheckpointError,
    Folder,
    Kind,
    Manifest,
    Node,
    Store,
    cut_into_pieces,
)

_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_SOMETHING = Node(Kind.SPECIAL, 0, b"")

Nodes = dict[bytes, Node]
"""What is at each path. A folder's node says nothing about what is in it."""


def read(store: Store, root: Path, paths: Collection[bytes]) -> Nodes:
    """Stores what is at these paths and at the folders around them. No link is followed."""
    nodes = {}
    for path in {*paths, *(folder for named in paths for folder in folders_around(named))}:
        try:
            with _parent_of(root, path) as (folder, name):
                nodes[path] = _node(store, folder, name)
        except OSError as error:
            if error.errno not in _ABSENT:
                raise CheckpointError(f"Cannot read {printable(path)} ({error.strerror}).") from None
    return nodes


@contextlib.contextmanager
def _parent_of(root: Path, path: bytes) -> Iterator[tuple[int | None, bytes]]:
    *folders, name = path.split(b"/")
    with contextlib.ExitStack() as cleanup:
        folder = None
        for step in (bytes(root), *folders):
            folder = os.open(step, _OPEN | os.O_DIRECTORY, dir_fd=folder)
            cleanup.callback(os.close, folder)
        yield folder, name


def _node(store: Store, folder: int | None, name: bytes) -> Node:
    mode = os.lstat(name, dir_fd=folder).st_mode
    if stat.S_ISDIR(mode):
        return Node(Kind.FOLDER, stat.S_IMODE(mode), b"")
    if stat.S_ISLNK(mode):
        return Node(Kind.LINK, 0, put(store, os.readlink(name, dir_fd=folder)))
    if not stat.S_ISREG(mode):
        return _SOMETHING
    with open(os.open(name, _OPEN, dir_fd=folder), "rb") as file:
        return Node(Kind.FILE, stat.S_IMODE(mode), put(store, file.read()))


def put(store: Store, content: bytes) -> bytes:
    digest = hashlib.sha256(content).digest()
    if len(content) < LARGE_BYTES:
        store.put(digest, content)
    elif not store.has(digest):
        store.put_piece_list(digest, [put(store, piece) for piece in cut_into_pieces(io.BytesIO(content))])
    return digest


def checkpoint_of(store: Store, nodes: Mapping[bytes, Node]) -> str:
    folders: dict[bytes, Folder] = {}
    for path in sorted(nodes, reverse=True):  # So each folder comes after all that is in it.
        node = nodes[path]
        if is_folder(node):
            node = Node(Kind.FOLDER, node.permissions, _put_folder(store, folders.pop(path, {})))
        parent, _, name = path.rpartition(b"/")
        folders.setdefault(parent, {})[name] = node
    manifest = Manifest(_put_folder(store, folders.get(b"", {})), "", b"")
    return put(store, msgspec.msgpack.encode(manifest)).hex()


def _put_folder(store: Store, folder: Folder) -> bytes:
    return put(store, msgspec.msgpack.encode(dict(sorted(folder.items()))))


def plan(store: Store, root: Path, wanted: Delta, *, resuming: bool = False) -> FilePlan:
    """Plans the wanted changes against what is on disk now."""
    now = read(store, root, wanted)
    for path, (_, end) in wanted.items():
        if is_folder(now.get(path)) and not is_folder(end):  # It may go only if nothing else is in it.
            with contextlib.suppress(OSError):
                for name in os.listdir(os.path.join(bytes(root), path)):
                    now.setdefault(path + b"/" + name, _SOMETHING)
    return plan_files(wanted, Tree(store, checkpoint_of(store, now)), resuming=resuming)
