"""Telling the session's own changes from the user's uncommitted work that its commits may hold.

A commit takes whole files, so it can hold both. Its own change is then measured from its parent with the
user's work added. A merge on that base never brings the user's work, and conflicts where it is needed.
"""

import dataclasses
import os
from collections.abc import Sequence

from protocol.checkout import Borrowed
from supervisor.git import commits, entries, similar_files, three_way, tree_edits
from supervisor.git.commit_graph import LoggedCommit
from supervisor.git.entries import Entry, Move, Moves
from supervisor.git.three_way import Merged
from supervisor.worktrees.checkout import borrowed
from supervisor.worktrees.checkout.borrowed import Copies
from supervisor.worktrees.workspace import Workspace

_SIMILARITY_OF_A_COPY = 0.9


@dataclasses.dataclass
class Base:
    tree: str
    held: set[bytes] = dataclasses.field(default_factory=set)
    """The paths in which the change holds work of the user's."""
    tangled: set[bytes] = dataclasses.field(default_factory=set)
    """Those in which that work cannot be told from the session's."""
    new_names: set[tuple[bytes, bytes]] = dataclasses.field(default_factory=set)
    """Each new file of the user's that the change renames or copies, with the name that it gets."""


class UsersWork:
    def __init__(self, workspace: Workspace, copies: Copies) -> None:
        self._workspace = workspace
        self._git = workspace.worktree.source
        self._copies = copies

    @classmethod
    async def of(cls, workspace: Workspace, included: Sequence[str] = ()) -> "UsersWork":
        """What the user has `included` counts as the session's own."""
        copies = {
            copy: {path: move for path, move in moves.items() if not borrowed.is_included(path, included)}
            for copy, moves in (await borrowed.all_copies(workspace)).items()
        }
        return cls(workspace, {copy: moves for copy, moves in copies.items() if moves})

    async def committed_on(self, target: str) -> "UsersWork":
        """Keeps only what the user has since committed, as it was or changed further."""
        return UsersWork(self._workspace, await self._held_by_tree(target))

    async def uncommitted_on(self, target: str) -> set[bytes]:
        held = await self._held_by_tree(target)
        return {path for copy, moves in self._copies.items() for path in moves.keys() - held[copy].keys()}

    async def _held_by_tree(self, tree: str) -> Copies:
        paths = borrowed.paths_in(self._copies)
        there = await entries.tree_entries(self._git, tree, paths) if paths else {}
        return (
            await borrowed.take_out(self._git, self._copies, {path: there.get(path) for path in paths})
        ).held

    async def bases_of(self, own: Sequence[LoggedCommit]) -> list[Base]:
        """Looks at every commit, since one may add what a later one removes."""
        found = []
        for commit in own if self._copies else ():
            bases = [await self.base_for(parent, commit.tree, commit.id) for parent in commit.parents]
            for base in bases:  # What a merge commit has from one of its parents is not its own change.
                base.held = set.intersection(*(other.held for other in bases))
                base.new_names = set.intersection(*(other.new_names for other in bases))
            found += bases[:1]
        return found

    async def merge(self, parent: str, onto: str, commit: str) -> tuple[Merged, Base]:
        """Brings the session's own changes between `parent` and `commit` onto a tree."""
        tree = await commits.tree_of(self._git, commit)
        base = await self.base_for(parent, tree, commit)
        if originals := {old for old, _ in base.new_names}:
            base.tangled |= originals - (await entries.tree_entries(self._git, onto, originals)).keys()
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
        adds_files = any(move.before is None for move in changed.values())
        copies = self._copies if adds_files else borrowed.of_paths(self._copies, changed)
        if commit and copies:  # A commit holds nothing that was copied after it.
            newer = await commits.descendants_among(git, {copy.tip for copy in copies}, commit)
            copies = {copy: moves for copy, moves in copies.items() if copy.tip not in newer}
        files = await self._with_the_users_edits(base, parent, changed, copies)
        wanted = {path: entry for path, entry in files.items() if entry != changed[path].before}
        if adds_files:
            wanted |= await self._under_other_names(base, parent, changed, copies)
        base.held = wanted.keys() | base.tangled | {old for old, _ in base.new_names}
        if wanted:
            base.tree = await tree_edits.edited_tree(git, base.tree, wanted)
        return base

    async def _with_the_users_edits(
        self, base: Base, parent: str, changed: Moves, copies: Copies
    ) -> dict[bytes, Entry]:
        """Returns the parent's version of each changed file, with the edits that the new version holds."""
        git = self._git
        copies = borrowed.of_paths(copies, changed)
        if not copies:
            return {}
        older = await commits.ancestors_among(git, {copy.tip for copy in copies}, parent) - {parent}
        earlier = {copy: moves for copy, moves in copies.items() if copy.tip in older}
        later = {copy: moves for copy, moves in copies.items() if copy.tip not in older}
        ends = {path: changed[path].after for path in borrowed.paths_in(copies)}
        files = {path: changed[path].before for path in ends}
        without_later = await borrowed.take_out(git, later, ends)
        without_any = await borrowed.take_out(git, await self._lacking(earlier, files), without_later.files)

        for copy, moves in without_any.held.items():
            added = await borrowed.put_in(git, moves, files)
            files |= added
            base.tangled |= await self._not_settled(copy, parent, moves.keys() - added.keys())
        # The later edits count as one where they can, since some cancel, as a stash and its pop do.
        as_one = {
            path: Move(without_later.files[path], ends[path]) for path in ends.keys() - without_later.stuck
        }
        done = await borrowed.put_in(git, as_one, files)
        for moves in without_later.held.values():
            rest = {path: moves[path] for path in moves.keys() - done.keys()}
            added = await borrowed.put_in(git, rest, files)
            files |= added
            base.tangled |= rest.keys() - added.keys()
        return files | done

    async def _lacking(self, copies: Copies, files: dict[bytes, Entry]) -> Copies:
        """Drops the edits that these committed files have. A commit that took one took all before it."""
        undecided = set(files)
        lacking: Copies = {}
        for copy, moves in reversed(copies.items()):
            if not (paths := moves.keys() & undecided):
                continue
            then = await entries.tree_entries(self._git, copy.tip, paths)
            committed = {path: moves[path] for path in paths if then.get(path) != files[path]}
            added = await borrowed.put_in(self._git, committed, files)
            undecided -= {path for path in committed if added.get(path, files[path]) == files[path]}
            lacking = {copy: {path: moves[path] for path in paths & undecided}, **lacking}
        return lacking

    async def _not_settled(self, copy: Borrowed, parent: str, unfitting: set[bytes]) -> set[bytes]:
        """The user's change does not fit the parent's file if a later commit took it in and changed it."""
        if not unfitting:
            return unfitting
        return unfitting - (await entries.tree_moves(self._git, copy.tip, parent)).keys()

    async def _under_other_names(
        self, base: Base, parent: str, changed: Moves, copies: Copies
    ) -> dict[bytes, Entry]:
        """Finds the user's new files among those that the change adds. Returns the ones that it renames."""
        git = self._git
        root = bytes(self._workspace.worktree.path)
        created = {path for moves in copies.values() for path, move in moves.items() if move.before is None}
        originals = {
            path: (copy, move.after)
            for copy, moves in copies.items()
            for path, move in moves.items()
            if move.after and path in created and path not in changed
        }
        added = {
            path: move.after
            for path, move in changed.items()
            if move.before is None and move.after and path not in created
        }
        if not (originals and added):
            return {}
        committed = await entries.tree_entries(git, parent, originals)
        sources = {path: entry for path, (_, entry) in originals.items() if path not in committed}
        renamed: dict[bytes, Entry] = {}
        for match in await similar_files.find(git, sources, added):
            is_gone = not os.path.lexists(os.path.join(root, match.old))
            is_renamed = is_gone and match.share_kept >= similar_files.SHARE_KEPT_BY_A_RENAME
            if not (is_renamed or match.similarity >= _SIMILARITY_OF_A_COPY):
                continue
            # If the session had its file first, the user's is the copy.
            if await entries.tree_entries(git, originals[match.old][0].before, [match.new]):
                continue
            base.new_names.add((match.old, match.new))
            if is_renamed:
                renamed[match.old] = sources[match.old]
        return renamed
