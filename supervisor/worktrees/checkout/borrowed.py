"""The user's work that was copied into the worktree, and which of it a given version of a file holds."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence

from protocol.checkout import Borrowed
from protocol.paths import printable
from supervisor.git import entries, three_way
from supervisor.git.entries import Entry, Moves
from supervisor.git.program import Git
from supervisor.git.three_way import Versions
from supervisor.worktrees.workspace import Workspace

Copies = dict[Borrowed, Moves]
"""What each copy of the user's work changed in the worktree, the earliest first."""


@dataclasses.dataclass
class TakenOut:
    files: dict[bytes, Entry]
    """The files without the user's changes, as far as those could be taken out."""
    held: Copies = dataclasses.field(default_factory=dict)
    """The changes that the files held."""
    stuck: set[bytes] = dataclasses.field(default_factory=set)
    """The paths from which a change could not be taken out, since its lines were changed again."""


async def all_copies(workspace: Workspace) -> Copies:
    known = workspace.session.borrowed_moves
    for borrowed in workspace.session.state.borrowed:
        if borrowed not in known:
            known[borrowed] = await entries.tree_moves(
                workspace.worktree.repository, borrowed.before, borrowed.after
            )
    return {borrowed: known[borrowed] for borrowed in workspace.session.state.borrowed}


def paths_in(copies: Copies) -> set[bytes]:
    return {path for moves in copies.values() for path in moves}


def of_paths(copies: Copies, wanted: Collection[bytes]) -> Copies:
    narrowed = {
        copy: {path: moves[path] for path in moves if path in wanted} for copy, moves in copies.items()
    }
    return {copy: moves for copy, moves in narrowed.items() if moves}


async def paths(workspace: Workspace) -> set[bytes]:
    return paths_in(await all_copies(workspace))


async def without_the_users(workspace: Workspace, names: Collection[str]) -> list[str]:
    """Drops the names that `git status` lists because of the user's own work."""
    theirs = {path.decode(errors="replace") for path in await paths(workspace)}
    theirs |= {name[: end + 1] for name in theirs for end, letter in enumerate(name) if letter == "/"}
    return sorted(set(names) - theirs)


def is_included(path: bytes, included: Sequence[str]) -> bool:
    places = (os.path.normpath(name) for name in included if name)
    return any(place in (".", printable(path)) or printable(path).startswith(f"{place}/") for place in places)


async def take_out(git: Git, copies: Copies, files: Mapping[bytes, Entry]) -> TakenOut:
    """Reverts the user's changes, the latest first. A file holds a change unless that leaves it as it is."""
    result = TakenOut(dict(files))
    for borrowed, moves in reversed(copies.items()):
        touched = {path: moves[path] for path in moves.keys() & files.keys()}
        without = await three_way.files(
            git, {path: Versions(new, result.files[path], old) for path, (old, new) in touched.items()}
        )
        absent = {path for path, entry in without.items() if entry == result.files[path]}
        result.held = {borrowed: {path: touched[path] for path in touched.keys() - absent}, **result.held}
        result.stuck |= touched.keys() - without.keys()
        result.files |= without
    return result


async def put_in(git: Git, moves: Moves, files: Mapping[bytes, Entry]) -> dict[bytes, Entry]:
    """Makes the changes in these files. One that a change does not fit is missing from the result."""
    return await three_way.files(
        git, {path: Versions(old, files[path], new) for path, (old, new) in moves.items()}
    )
