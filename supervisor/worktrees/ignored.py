"""Which paths Git ignores, for paths that may be very many, gone, or folders."""

import os
from collections.abc import Collection

from supervisor.git.worktree import Worktree


async def ignored_roots(worktree: Worktree, paths: Collection[bytes]) -> dict[bytes, bytes]:
    """Maps each ignored path to the outermost ignored folder around it, or else to itself.

    Git is asked one level at a time, so all of `node_modules` costs one question.
    """
    root = bytes(worktree.path)
    roots: dict[bytes, bytes] = {}
    undecided = list(paths)
    depth = 0
    while undecided:
        depth += 1
        inside: dict[bytes, list[bytes]] = {}
        for path in undecided:
            inside.setdefault(b"/".join(path.split(b"/")[:depth]), []).append(path)
        # A pattern that ends in a slash matches a folder that is gone only if it is asked for with one.
        as_folders = [name + b"/" for name in inside if name in paths and _may_be_a_folder(root, name)]
        ignored = await worktree.ignored_among([*inside, *as_folders])
        undecided = []
        for name, below in inside.items():
            if name in ignored:
                roots |= dict.fromkeys(below, name)
                continue
            if name + b"/" in ignored:
                roots[name] = name
            if _can_be_asked_about(root, name):
                undecided += (path for path in below if path != name)
    return roots


def _may_be_a_folder(root: bytes, name: bytes) -> bool:
    path = os.path.join(root, name)
    return not (os.path.islink(path) or os.path.isfile(path))


def _can_be_asked_about(root: bytes, folder: bytes) -> bool:
    """Git refuses the whole question if one path is beyond a link or inside a submodule."""
    path = os.path.join(root, folder)
    return not (os.path.islink(path) or os.path.lexists(os.path.join(path, b".git")))
