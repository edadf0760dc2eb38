"""Trees and the index as tables of entries. Nothing here reads the worktree's files or runs a filter."""

import itertools
import tempfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from protocol.paths import printable
from protocol.records import CHANGES_LISTED, Change, Changes
from supervisor.git.program import Git, GitFailed, only

Entry = bytes | None
"""A mode and an object id, such as `100644 e69de29…`. None where the path is absent."""
GITLINK = b"160000"
_UNMERGED = b"unmerged"


class Move(NamedTuple):
    before: Entry
    after: Entry


Moves = dict[bytes, Move]


def parse_raw_diff(raw: bytes) -> Moves:
    words = raw.split(b"\0")[:-1]
    moves = {}
    for header, path in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, old, new, status = header[1:].split()
        sides = (b"%s %s" % side if int(side[0]) else None for side in ((old_mode, old), (new_mode, new)))
        moves[path] = Move(next(sides), _UNMERGED if status == b"U" else next(sides))
    return moves


async def tree_moves(git: Git, old: str, new: str) -> Moves:
    return (
        parse_raw_diff(await git.output("diff-tree", "-r", "-z", "--no-renames", old, new))
        if old != new
        else {}
    )


def listed(moves: Moves) -> Changes:
    first = (
        Change(printable(path), "deleted" if after is None else "added" if before is None else "modified")
        for path, (before, after) in itertools.islice(moves.items(), CHANGES_LISTED)
    )
    return Changes(tuple(first), len(moves))


def index_moves(branch: Moves, staged_before: Moves, staged_after: Moves) -> Moves:
    """An index is its HEAD with what was staged on top."""
    moves = {}
    for path in {*branch, *staged_before, *staged_after}:
        staged = staged_before.get(path), staged_after.get(path)
        in_head = branch.get(path) or [next(filter(None, staged)).before] * 2
        move = Move(*(own.after if own else entry for own, entry in zip(staged, in_head, strict=True)))
        if move.before != move.after and _UNMERGED not in move:
            moves[path] = move
    return moves


async def tree_entries(git: Git, tree: str, at_least: Collection[bytes] = ()) -> dict[bytes, bytes]:
    listed = await git.names("ls-tree", "-r", "-z", "--full-tree", tree, *only(at_least))
    rows = (row.split(b"\t", 1) for row in listed)
    return {path: b" ".join(facts.split()[::2]) for facts, path in rows}


async def index_entries(git: Git, at_least: Collection[bytes] = ()) -> dict[bytes, bytes]:
    rows = (row.split(b"\t", 1) for row in await git.names("ls-files", "-s", "-z", *only(at_least)))
    return {path: facts[:-2] if facts.endswith(b" 0") else _UNMERGED for facts, path in rows}


async def require_objects(git: Git, entries: Mapping[bytes, Entry]) -> None:
    """What was only ever staged can have been pruned since."""
    wanted = {entry.split()[1] for entry in entries.values() if entry and not entry.startswith(GITLINK)}
    if wanted and b" missing" in await git.output("cat-file", "--batch-check", stdin=b"\n".join(wanted)):
        raise GitFailed("Git has pruned a file's staged content, so nothing was changed.")


async def set_entries(git: Git, entries: Mapping[bytes, Entry], like: str) -> None:
    """`like` is any object id of this repository, whose length the id for "absent" must have."""
    absent = b"0 " + b"0" * len(like)
    removals_first = sorted(entries.items(), key=lambda item: item[1] is not None)
    lines = b"".join(b"%s\t%s\0" % (entry or absent, path) for path, entry in removals_first)
    if lines:
        await git.output("update-index", "-z", "--index-info", stdin=lines)


async def edited_tree(git: Git, scratch: Path, base: str, entries: Mapping[bytes, Entry]) -> str:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        apart = git.given({"GIT_INDEX_FILE": f"{folder}/index"})
        await apart.output("read-tree", base)
        await set_entries(apart, entries, base)
        return await apart.text("write-tree")
