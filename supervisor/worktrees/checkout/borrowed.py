"""Telling the session's own changes from the user's uncommitted work that its commits may hold.

A commit takes whole files, so it can hold both. Its own change is then measured from its parent with the
user's work added. A merge on that base never brings the user's work, and conflicts where it is needed.
"""

import dataclasses
import os
from collections.abc import Collection, Sequence

from protocol.checkout import Borrowed
from protocol.paths import printable
from supervisor.git import commits, entries, history, three_way
from supervisor.git.commit_graph import LoggedCommit
from supervisor.git.entries import Entry, Moves
from supervisor.git.three_way import Merged, Versions
from supervisor.worktrees.workspace import Workspace


@dataclasses.dataclass
class Base:
    tree: str
    held: set[bytes] = dataclasses.field(default_factory=set)
    """The paths in which the change holds work of the user's."""
    tangled: set[bytes] = dataclasses.field(default_factory=set)
    """Those in which that work cannot be told from the session's."""


async def moves_by_copy(workspace: Workspace) -> dict[Borrowed, Moves]:
    """What each copy of the user's work changed in the worktree, the earliest first."""
    known = workspace.session.borrowed_moves
    for borrowed in workspace.session.state.borrowed:
        if borrowed not in known:
            known[borrowed] = await entries.tree_moves(
                workspace.worktree.repository, borrowed.before, borrowed.after
            )
    return {borrowed: known[borrowed] for borrowed in workspace.session.state.borrowed}


async def paths(workspace: Workspace) -> set[bytes]:
    return {path for moves in (await moves_by_copy(workspace)).values() for path in moves}


async def without_the_users(workspace: Workspace, names: Collection[str]) -> list[str]:
    """Drops the names that `git status` lists because of the user's own work."""
    theirs = {path.decode(errors="replace") for path in await paths(workspace)}
    theirs |= {name[: end + 1] for name in theirs for end, letter in enumerate(name) if letter == "/"}
    return sorted(set(names) - theirs)


def is_included(path: bytes, included: Sequence[str]) -> bool:
    places = (os.path.normpath(name) for name in included if name)
    return any(place in (".", printable(path)) or printable(path).startswith(f"{place}/") for place in places)


class UsersWork:
    def __init__(self, workspace: Workspace, copies: dict[Borrowed, Moves]) -> None:
        self._workspace = workspace
        self._git = workspace.worktree.source
        self._copies = copies

    @classmethod
    async def of(cls, workspace: Workspace, included: Sequence[str] = ()) -> "UsersWork":
        """What the user has `included` counts as the session's own."""
        copies = {
            borrowed: {path: move for path, move in moves.items() if not is_included(path, included)}
            for borrowed, moves in (await moves_by_copy(workspace)).items()
        }
        return cls(workspace, {borrowed: moves for borrowed, moves in copies.items() if moves})

    async def committed_on(self, target: str) -> "UsersWork":
        """Keeps only what the user has since committed, as it was or changed further."""
        copies = {}
        for borrowed, moves in self._copies.items():
            there = await entries.tree_entries(self._git, target, moves)
            held = await self._held(moves, {path: there.get(path) for path in moves})
            copies[borrowed] = {path: moves[path] for path in held}
        return UsersWork(self._workspace, copies)

    async def held_by(self, own: Sequence[LoggedCommit]) -> set[bytes]:
        """Looks at every commit, since one may add what a later one removes."""
        held: set[bytes] = set()
        for commit in own if self._copies else ():
            bases = [await self.base_for(parent, commit.tree, commit.id) for parent in commit.parents]
            held |= set.intersection(*(base.held for base in bases)) if bases else set()
        return held

    async def merge(self, parent: str, onto: str, commit: str) -> tuple[Merged, Base]:
        """Brings the session's own changes between `parent` and `commit` onto a tree."""
        tree = await commits.tree_of(self._git, commit)
        base = await self.base_for(parent, tree, commit)
        return await three_way.trees(self._git, base.tree, onto, tree), base

    async def put_back(self, target: str, merged: str) -> str:
        """Returns the target's files with the user's work that a merge of the commit `merged` left out.

        Without it, a comparison of the two would take the target for having removed that work.
        """
        return (await self.base_for(target, merged, merged)).tree

    async def base_for(self, parent: str, tree: str, commit: str | None = None) -> Base:
        """Returns the parent's files, with the user's work that `tree` holds. `commit` has that tree."""
        git = self._git
        base = Base(await commits.tree_of(git, parent))
        changed = await entries.tree_moves(git, parent, tree) if self._copies else {}
        wanted: dict[bytes, Entry] = await self._renamed(parent, tree, changed)
        for borrowed, moves in self._copies.items():
            touched = {path: changed[path].after for path in moves.keys() & changed.keys()}
            if not touched or (commit and await history.is_ancestor(git, commit, borrowed.tip)):
                continue
            held = await self._held(moves, touched)
            so_far = {path: wanted.get(path, changed[path].before) for path in held}
            added = await three_way.files(
                git, {path: Versions(moves[path].before, so_far[path], moves[path].after) for path in held}
            )
            wanted |= {path: entry for path, entry in added.items() if entry != so_far[path]}
            base.tangled |= await self._not_settled(borrowed, parent, held - added.keys())
        base.held = wanted.keys() | base.tangled
        if wanted:
            base.tree = await entries.edited_tree(git, self._workspace.service.scratch, base.tree, wanted)
        return base

    async def _held(self, moves: Moves, files: dict[bytes, Entry]) -> set[bytes]:
        """A file holds none of the user's change if taking that change out leaves it as it is."""
        wanted = {
            path: Versions(moves[path].after, entry, moves[path].before) for path, entry in files.items()
        }
        without = await three_way.files(self._git, wanted)
        return {path for path, entry in files.items() if path not in without or without[path] != entry}

    async def _not_settled(self, borrowed: Borrowed, parent: str, unfitting: set[bytes]) -> set[bytes]:
        """The user's change does not fit the parent's file if a later commit took it in and changed it."""
        if not (unfitting and await history.is_ancestor(self._git, borrowed.tip, parent)):
            return unfitting
        return unfitting - (await entries.tree_moves(self._git, borrowed.tip, parent)).keys()

    async def _renamed(self, parent: str, tree: str, changed: Moves) -> dict[bytes, Entry]:
        """Finds the user's new files that the session has given another name. A copy is the session's own."""
        root = bytes(self._workspace.worktree.path)
        gone = {
            path: move.after
            for moves in self._copies.values()
            for path, move in moves.items()
            if move.after and path not in changed and not os.path.lexists(os.path.join(root, path))
        }
        if not (gone and any(move.before is None for move in changed.values())):
            return {}
        committed = await entries.tree_entries(self._git, parent, gone)
        new = {path: entry for path, entry in gone.items() if path not in committed}
        with_them = await entries.edited_tree(self._git, self._workspace.service.scratch, parent, new)
        listing = ("diff-tree", "-r", "-z", "-M", "--name-status", "--diff-filter=R", with_them, tree)
        return {path: new[path] for path in (await self._git.names(*listing))[1::3] if path in new}
