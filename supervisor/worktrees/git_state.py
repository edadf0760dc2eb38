"""The part of a checkpoint that Git holds: the branch, the index, and an operation that has stopped."""

from typing import NamedTuple

import msgspec

from supervisor.checkpoints.store import Manifest
from supervisor.git import entries, gc_pins
from supervisor.git.entries import Moves
from supervisor.git.index_answers import remembered
from supervisor.git.unfinished import Unfinished
from supervisor.git.worktree import Worktree


class _Stopped(msgspec.Struct, frozen=True):
    unfinished: Unfinished = Unfinished()
    unmerged: dict[bytes, bytes] = {}


class GitState(NamedTuple):
    """The fields of a checkpoint's manifest that describe Git."""

    head: str
    staged: bytes
    stopped: bytes

    @classmethod
    def of(cls, manifest: Manifest) -> "GitState":
        return cls(manifest.head, manifest.staged, manifest.stopped)

    @classmethod
    async def read(cls, worktree: Worktree) -> "GitState":
        head = await worktree.tip()
        question = ("diff-index", "--cached", "-z", "--no-renames", "--ignore-submodules=none", head, "--")
        staged = await remembered(worktree.git_dir, question, lambda: worktree.git.output(*question))
        unmerged = await entries.unmerged_entries(worktree.git) if b" U\0" in staged else {}
        stopped = _Stopped(await worktree.unfinished(), unmerged)
        return cls(head, staged, b"" if stopped == _Stopped() else msgspec.msgpack.encode(stopped))

    @property
    def unfinished(self) -> Unfinished:
        return self._decoded().unfinished

    @property
    def staged_moves(self) -> Moves:
        return entries.parse_raw_diff(self.staged, self._decoded().unmerged)

    async def pin(self, worktree: Worktree) -> None:
        """Keeps `git gc` from deleting these objects, which a checkpoint only names."""
        staged = entries.index_moves({}, {}, self.staged_moves)
        await gc_pins.pin_blobs(
            worktree, (blob for move in staged.values() for blob in entries.objects_of(move.after))
        )
        existing = [commit for commit in self.unfinished.commits if await worktree.find_commit(commit)]
        await gc_pins.pin(worktree, "aside", existing)

    def _decoded(self) -> _Stopped:
        return msgspec.msgpack.decode(self.stopped, type=_Stopped) if self.stopped else _Stopped()
