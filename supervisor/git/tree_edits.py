"""Making a tree from another. Only the folders above an edit are read, so a big repository is cheap."""

import posixpath
from collections.abc import Mapping

from protocol.paths import folders_around
from supervisor.git.entries import GITLINK, Entry
from supervisor.git.program import Git, only

_FOLDER = b"040000"
_ROOT = b""
_Listing = dict[bytes, bytes]
"""A folder's entries by name."""


async def edited_tree(git: Git, base: str, edits: Mapping[bytes, Entry]) -> str:
    """Returns `base` with these files set or removed. A file may replace a folder, and a folder a file."""
    folders = {_ROOT} | {folder for path in edits for folder in folders_around(path)}
    listings = await _read(git, base, folders)
    for path, entry in edits.items():
        folder, name = posixpath.split(path)
        if entry is not None:
            listings[folder][name] = entry
        elif not _is_folder(listings[folder].get(name)):
            listings[folder].pop(name, None)

    # A folder's id depends on those of its subfolders, so the deepest are written first.
    root = listings[_ROOT]
    subfolders = [path for path in listings if path != _ROOT and edits.get(path) is None]
    for depth in sorted({path.count(b"/") for path in subfolders}, reverse=True):
        level = [path for path in subfolders if path.count(b"/") == depth]
        filled = [path for path in level if listings[path]]
        written = dict(zip(filled, await _write(git, [listings[path] for path in filled]), strict=True))
        for path in level:
            parent, name = posixpath.split(path)
            if path in written:
                listings[parent][name] = b"%s %s" % (_FOLDER, written[path])
            elif _is_folder(listings[parent].get(name)):
                del listings[parent][name]
    return (await _write(git, [root]))[0].decode()


def _is_folder(entry: Entry) -> bool:
    return entry is not None and entry.startswith(_FOLDER)


async def _read(git: Git, tree: str, folders: set[bytes]) -> dict[bytes, _Listing]:
    places = only([folder + b"/" if folder else b"." for folder in folders]) or ["-r"]
    listings: dict[bytes, _Listing] = {folder: {} for folder in folders}
    for row in await git.names("ls-tree", "-t", "-z", "--full-tree", tree, *places):
        facts, path = row.split(b"\t", 1)
        mode, _, object_id = facts.split()
        folder, _, name = path.rpartition(b"/")
        if folder in listings:
            listings[folder][name] = b"%s %s" % (mode, object_id)
    return listings


async def _write(git: Git, listings: list[_Listing]) -> list[bytes]:
    if not listings:
        return []
    batch = b"".join(b"".join(map(_row, listing.items())) + b"\0" for listing in listings)
    # A partial clone lacks the files that were never checked out.
    return (await git.output("mktree", "-z", "--batch", "--missing", stdin=batch)).split()


def _row(item: tuple[bytes, bytes]) -> bytes:
    name, entry = item
    mode, object_id = entry.split()
    kind = {_FOLDER: b"tree", GITLINK: b"commit"}.get(mode, b"blob")
    return b"%s %s %s\t%s\0" % (mode, kind, object_id, name)
