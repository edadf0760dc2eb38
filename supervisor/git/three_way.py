"""Three-way merges of trees and of single files, on any base. Only objects are added."""

from collections.abc import Mapping
from typing import NamedTuple

from supervisor.git import commits, entries, history, tree_edits
from supervisor.git.entries import Entry
from supervisor.git.program import Git


class Merged(NamedTuple):
    tree: str
    """It has conflict markers where both sides changed the same lines."""
    unmerged: dict[bytes, bytes]
    sides: tuple[str, str] = ("", "")
    """The names that the markers give to ours and to theirs."""


class Versions(NamedTuple):
    base: Entry
    ours: Entry
    theirs: Entry


async def trees(git: Git, base: str, ours: str, theirs: str) -> Merged:
    """Merges three trees, each given by its id."""
    if theirs in (base, ours):
        return Merged(ours, {})
    if ours == base:
        return Merged(theirs, {})
    root = await commits.stand_in(git, base, [])
    sides = await commits.stand_in(git, ours, [root]), await commits.stand_in(git, theirs, [root])
    # A file that one side adds to a folder stays there, even if the other side has moved the folder.
    tree, unmerged = await history.merged_entries(git.configured("merge.directoryRenames=false"), *sides)
    return Merged(tree, unmerged, sides)


async def files(git: Git, wanted: Mapping[bytes, Versions]) -> dict[bytes, Entry]:
    """Merges each file by itself. One that conflicts is missing from the result."""
    merged: dict[bytes, Entry] = {}
    by_content = []
    for path, (base, ours, theirs) in wanted.items():
        if theirs in (base, ours):
            merged[path] = ours
        elif ours == base:
            merged[path] = theirs
        elif all(entry and entry.startswith(b"100") for entry in (base, ours, theirs)):
            by_content.append(path)
    if not by_content:
        return merged
    by_number = {b"%d" % number: path for number, path in enumerate(by_content)}

    async def flat_tree(side: int) -> str:
        rows = ((wanted[path][side] or b"").replace(b" ", b" blob ") for path in by_content)
        return await git.text(
            "mktree", stdin=b"".join(b"%s\t%s\n" % row for row in zip(rows, by_number, strict=True))
        )

    result = await trees(git, await flat_tree(0), await flat_tree(1), await flat_tree(2))
    found = await entries.tree_entries(git, result.tree)
    return merged | {path: found[name] for name, path in by_number.items() if name not in result.unmerged}


async def common_ancestor(git: Git, one: str, other: str) -> str:
    """Returns the commit on which Git would merge these two. Several are merged into one, as Git does."""
    bases = await commits.merge_bases(git, one, other)
    if not bases:
        return await commits.stand_in(git, await commits.empty_tree(git), [])
    ancestor = bases[0]
    for base in bases[1:]:
        tree, _ = await history.merged_tree(git, ancestor, base)
        ancestor = await commits.stand_in(git, tree, [ancestor, base])
    return ancestor


async def labelled(git: Git, merged: Merged, ours: str, theirs: str) -> str:
    """Git labels each marker with a commit's id, where a person wants a name. Returns the new tree."""
    relabelled = {}
    for path, entry in (await entries.tree_entries(git, merged.tree, merged.unmerged)).items():
        mode, blob = entry.split()
        if path in merged.unmerged and mode.startswith(b"100") and blob not in merged.unmerged[path]:
            content = await git.output("cat-file", "blob", blob.decode())
            for commit, name in zip(merged.sides, (ours, theirs), strict=True):
                for marker in ("<<<", ">>>"):
                    content = content.replace(f"{marker} {commit}".encode(), f"{marker} {name}".encode())
            written = await git.output("hash-object", "-w", "--no-filters", "--stdin", stdin=content)
            relabelled[path] = b"%s %s" % (mode, written.strip())
    return await tree_edits.edited_tree(git, merged.tree, relabelled)
