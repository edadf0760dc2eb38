"""Trees and the index as tables of entries. Nothing here reads the worktree's files or runs a filter."""

import itertools
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from protocol.paths import printable
from protocol.records import CHANGES_LISTED, Change, Changes
from supervisor.git.program import Git, GitFailed, only

Entry = bytes | None
"""A mode and an object id, such as `100644 e69de29…`. None where the path is absent.

An unmerged path has a line for each side, which ends with the number of its stage.
"""
GITLINK = b"160000"
_UNMERGED = b"unmerged"
"""The entry of an unmerged path whose sides are not known."""


class Move(NamedTuple):
    before: Entry
    after: Entry


Moves = dict[bytes, Move]


def is_unmerged(entry: Entry) -> bool:
    return entry is not None and entry.count(b" ") > 1


def is_submodule(move: Move) -> bool:
    return any(side.startswith(GITLINK) for side in move if side)


def objects_of(entry: Entry) -> list[bytes]:
    sides = (entry or b"").splitlines()
    return [side.split()[1] for side in sides if not side.startswith(GITLINK)]


def parse_index(rows: Iterable[bytes]) -> dict[bytes, bytes]:
    """Parses the rows of `git ls-files --stage`."""
    found: dict[bytes, bytes] = {}
    for row in rows:
        facts, _, path = row.partition(b"\t")
        side = facts.removesuffix(b" 0")
        found[path] = found[path] + b"\n" + side if path in found else side
    return found


def parse_raw_diff(raw: bytes, unmerged: Mapping[bytes, bytes] | None = None) -> Moves:
    """Git prints no sides for an unmerged path, so they come from `unmerged`."""
    words = raw.split(b"\0")[:-1]
    moves = {}
    for header, path in zip(words[::2], words[1::2], strict=True):
        old_mode, new_mode, old, new, status = header[1:].split()
        before = b"%s %s" % (old_mode, old) if int(old_mode) else None
        after = b"%s %s" % (new_mode, new) if int(new_mode) else None
        if status == b"U":
            after = (unmerged or {}).get(path, _UNMERGED)
        moves[path] = Move(before, after)
    return moves


async def tree_moves(git: Git, old: str, new: str) -> Moves:
    if old == new:
        return {}
    return parse_raw_diff(await git.output("diff-tree", "-r", "-z", "--no-renames", old, new))


def listed(moves: Moves) -> Changes:
    first = itertools.islice(moves.items(), CHANGES_LISTED)
    return Changes(tuple(_change(path, move) for path, move in first), len(moves))


def _change(path: bytes, move: Move) -> Change:
    if move.after is None:
        return Change(printable(path), "deleted")
    return Change(printable(path), "added" if move.before is None else "modified")


def index_moves(branch: Moves, staged_before: Moves, staged_after: Moves) -> Moves:
    """Works out how the index changed. An index is its HEAD with the staged changes on top."""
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
    return parse_index(await git.names("ls-files", "-s", "-z", *only(at_least)))


async def unmerged_entries(git: Git) -> dict[bytes, bytes]:
    return parse_index(await git.names("ls-files", "--unmerged", "-z"))


async def require_objects(git: Git, entries: Mapping[bytes, Entry]) -> None:
    wanted = {name for entry in entries.values() for name in objects_of(entry)}
    if wanted and b" missing" in await git.output("cat-file", "--batch-check", stdin=b"\n".join(wanted)):
        raise GitFailed("Git no longer has a file's staged content, so nothing was changed.")


def index_info(entries: Mapping[bytes, Entry], like: str) -> bytes:
    """Builds the input of `update-index --index-info`. `like` is any object id, to show their length."""
    absent = b"0 " + b"0" * len(like)
    # Removing a path first also removes the sides that it had.
    rows = [(absent, path) for path, entry in entries.items() if entry is None or is_unmerged(entry)]
    rows += [(side, path) for path, entry in entries.items() for side in (entry or b"").splitlines()]
    return b"".join(b"%s\t%s\0" % row for row in rows)


async def set_entries(git: Git, entries: Mapping[bytes, Entry], like: str) -> None:
    if entries:
        git = await git.without_filters()
        await git.output("update-index", "-z", "--index-info", stdin=index_info(entries, like))


async def set_and_refresh(git: Git, entries: Mapping[bytes, Entry], like: str) -> None:
    """Sets and refreshes a worktree's entries. Some commands refuse a file that Git has not compared."""
    if not entries:
        return
    git = await git.without_filters()
    await git.output("update-index", "-z", "--index-info", stdin=index_info(entries, like))
    present = [path for path, entry in entries.items() if entry and not is_unmerged(entry)]
    if not present:
        return
    if pathspec := only(present):
        await git.attempt("add", "--refresh", *pathspec)
    else:
        await git.attempt("update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh")


async def flags_of(git: Git, paths: Collection[bytes]) -> dict[str, list[bytes]]:
    """Lists the paths with each flag that hides a file from Git. Setting an entry clears its flags."""
    rows = [row for row in await git.names("ls-files", "-z", "-v", *only(paths)) if row[2:] in paths]
    return {
        "--skip-worktree": [row[2:] for row in rows if row[:1] in b"Ss"],
        "--assume-unchanged": [row[2:] for row in rows if row[:1].islower()],
    }


async def set_flags(git: Git, flags: Mapping[str, list[bytes]]) -> None:
    for flag, paths in flags.items():
        for path in paths:  # One that has left the index would fail them all.
            await git.attempt("update-index", flag, "-z", "--stdin", stdin=path + b"\0")
