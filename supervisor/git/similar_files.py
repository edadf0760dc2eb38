"""Finding the files that were made from others, with Git's detection of renames and copies."""

from collections.abc import Mapping
from typing import NamedTuple

from supervisor.git import commits, tree_edits
from supervisor.git.program import Git

SHARE_KEPT_BY_A_RENAME = 0.5


class Match(NamedTuple):
    old: bytes
    new: bytes
    similarity: float
    """What the two have in common, as a share of the larger."""
    share_kept: float
    """The same, as a share of the old one. It is rounded up."""


async def find(git: Git, old: Mapping[bytes, bytes], new: Mapping[bytes, bytes]) -> list[Match]:
    """Pairs each new file with the old one that is most like it, if any. An empty file is like no other."""
    if not (old and new):
        return []
    empty = await commits.empty_tree(git)
    trees = [await tree_edits.edited_tree(git, empty, files) for files in (old, new)]
    words = await git.names("diff-tree", "-r", "-z", "-C01", "--name-status", "--diff-filter=RC", *trees)
    if not words:
        return []
    sizes = {}
    for tree in trees:
        for row in await git.names("ls-tree", "-r", "-z", "--long", tree):
            _, _, blob, size = row.partition(b"\t")[0].split()
            sizes[blob] = int(size) if size.isdigit() else 0  # A submodule has no size.
    matches = []
    for status, source, result in zip(words[::3], words[1::3], words[2::3], strict=True):
        percent = int(status[1:])
        old_size = sizes[old[source].split()[1]]
        larger = max(old_size, sizes[new[result].split()[1]])
        if old_size:
            matches.append(Match(source, result, percent / 100, (percent + 1) / 100 * larger / old_size))
    return matches
