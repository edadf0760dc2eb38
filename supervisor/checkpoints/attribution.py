"""Decides which changes within a span are the turn's: those that one of its operations can have made.

Everyone else's changes are put into the checkpoint before the span, as if they had been made earlier.
The commit and undo then need know nothing of them.
"""

import hashlib
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from protocol.paths import printable
from protocol.session import Turn
from supervisor.checkpoints import compare
from supervisor.checkpoints.activity import Activity, change_time
from supervisor.checkpoints.compare import Delta, Difference, is_busy, is_content, is_folder
from supervisor.checkpoints.folder_watch import FolderWatch, path_and_parents
from supervisor.checkpoints.store import Kind, Node, Store

Owner = Literal["turn", "others", "both"]
_NEW_FOLDER_PERMISSIONS = 0o755


class Shares(NamedTuple):
    start: str | None
    """The new checkpoint for the start of the span, or None if the old one will do."""
    mixed: tuple[str, ...]
    others: Delta
    busy: frozenset[bytes]
    """The paths whose content one of the two checkpoints lacks."""


class Attribution:
    def __init__(self, store: Store, root: Path, turn: Turn, watch: FolderWatch | None) -> None:
        self._store = store
        self._root = root
        self._before = turn.spans[-1].before
        self._activity = Activity(turn)
        activity = self._activity
        saw_every_program = not (activity.has_processes or activity.commits)
        self._watch = watch if watch and watch.is_complete and saw_every_program else None
        self._delta: Delta = {}

    def divide(self, after: str) -> Shares:
        with self._store.reading():
            self._delta = compare.between(self._store, self._before, after)
            old = self._store.manifest(self._before)
            new = self._store.manifest(after)
        owners = self._owners()
        others = {path: self._delta[path] for path, owner in owners.items() if owner == "others"}
        mixed = tuple(printable(path) for path, owner in owners.items() if owner == "both")
        # Only a commit or a takeover can have changed the branch and the index.
        git = old if self._activity.commits or self._activity.uses_git else new
        busy = frozenset(old.busy + new.busy)
        if not others and (git.head, git.staged, git.stopped) == (old.head, old.staged, old.stopped):
            return Shares(None, mixed, others, busy)
        with self._store.writing():
            root = self._edited(old.root, {path: sides.after for path, sides in others.items()})
            start = self._put(msgspec.structs.replace(git, root=root, busy=new.busy))
        return Shares(start.hex(), mixed, others, busy)

    def _owners(self) -> dict[bytes, Owner]:
        owners = {path: self._owner(path, sides) for path, sides in self._delta.items()}
        parents_of_turn_changes = {
            parent
            for path, owner in owners.items()
            if owner != "others"
            for parent in path_and_parents(path.rpartition(b"/")[0])
        }
        for path, sides in self._delta.items():
            if path in parents_of_turn_changes and is_folder(sides.before) != is_folder(sides.after):
                owners[path] = "turn"
            elif owners[path] == "others" and self._is_inside_a_former_file(path, owners):
                owners[path] = "both"
        return owners

    def _owner(self, path: bytes, sides: Difference) -> Owner:
        if any(map(is_busy, sides)):
            return "others"
        activity = self._activity
        content = sides.after.digest.hex() if sides.after and is_content(sides.after) else None
        is_written = path in activity.written
        if is_written and activity.written[path] == content:
            return "turn"
        changed_at = change_time(self._root, path) if sides.after else None
        if changed_at and activity.ran_a_program_at(changed_at):
            return "turn"
        # Moving a folder leaves the times of its files as they were.
        is_untouched = not changed_at or changed_at < activity.opened or activity.wrote_at(changed_at)
        if (is_untouched or is_folder(sides.after)) and self._came_or_went_with_a_program(path):
            return "turn"
        is_made_by_a_program = self._watch is not None and path in self._watch.changed
        return "both" if is_written or is_made_by_a_program else "others"

    def _came_or_went_with_a_program(self, path: bytes) -> bool:
        """Whether a program of the turn added or removed the path, or a folder around it."""
        if self._watch:
            return not self._watch.changed.isdisjoint(path_and_parents(path))
        came_or_went = [
            leading for leading in path_and_parents(path) if _came_or_went(self._delta.get(leading))
        ]
        if not came_or_went or (came_or_went == [path] and is_content(self._delta[path].after)):
            return False
        # With no watch, the time of the folder above says only that it happened no later.
        changed_at = change_time(self._root, came_or_went[-1].rpartition(b"/")[0])
        return changed_at is not None and self._activity.ran_a_program_by(changed_at)

    def _is_inside_a_former_file(self, path: bytes, owners: dict[bytes, Owner]) -> bool:
        """Whether the turn replaced a parent that was a file. The earlier checkpoint has no place for it."""
        parents = (parent for parent in path_and_parents(path.rpartition(b"/")[0]) if parent in owners)
        return any(
            owners[parent] != "others" and is_content(self._delta[parent].before) for parent in parents
        )

    def _edited(self, folder: bytes | None, changes: dict[bytes, Node | None]) -> bytes:
        """Stores a folder with these paths changed, and returns its digest."""
        listing = self._store.folder(folder) if folder else {}
        inside: dict[bytes, dict[bytes, Node | None]] = {}
        for path, node in changes.items():
            name, _, rest = path.partition(b"/")
            inside.setdefault(name, {})[rest] = node
        for name, below in inside.items():
            old = listing.pop(name, None)
            placeholder = old or Node(Kind.FOLDER, _NEW_FOLDER_PERMISSIONS, b"")
            new = below.pop(b"", placeholder)
            if new and is_folder(new):
                digest = self._edited(old.digest if old and is_folder(old) else None, below)
                listing[name] = Node(Kind.FOLDER, new.permissions, digest)
            elif new:
                listing[name] = new
        return self._put(dict(sorted(listing.items())))

    def _put(self, value: object) -> bytes:
        content = msgspec.msgpack.encode(value)
        digest = hashlib.sha256(content).digest()
        self._store.put(digest, content)
        return digest


def _came_or_went(sides: Difference | None) -> bool:
    return sides is not None and (None in sides or is_folder(sides.before) != is_folder(sides.after))
