"""A session's worktree as its checkpoints see it."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NoReturn, TypeVar

import trio

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.paths import printable
from protocol.session import Operation, Session, Span, Turn
from protocol.settings import CommitSettings
from protocol.states import OperationState
from supervisor.checkpoints import compare
from supervisor.checkpoints.capture import Capture
from supervisor.checkpoints.compare import Delta, is_content
from supervisor.checkpoints.store import CheckpointError, Store
from supervisor.concurrency import first_of
from supervisor.config import project_approvals
from supervisor.config.resolve import checkpoint_settings, user_rules
from supervisor.git.confined import ConfinedGit
from supervisor.git.program import GitFailed
from supervisor.git.worktree import Worktree
from supervisor.processes.confinement import Confinement
from supervisor.rules import operations
from supervisor.rules.grants import paths_to_read
from supervisor.service import Service
from supervisor.sessions.live import LiveSession
from supervisor.storage import remove_tree, writing_to

PROGRESS_SECONDS = 1
GENERATED = (".gitignore", "spec.md", "plan.json", "continue.md", "auto-report.md")
"""What we write into `.small-harness/`."""
_NEVER_COMMITTED = frozenset(f".small-harness/{name}".encode() for name in GENERATED)

T = TypeVar("T")


class Workspace:
    def __init__(self, service: Service, session: LiveSession) -> None:
        self.service = service
        self.session = session
        self._store = service.store(session.state.origin.project_key)

    @property
    def worktree(self) -> Worktree:
        return Worktree(self.service.children, self.session.state.origin)

    async def confinement(self) -> Confinement:
        level = (await self.service.sandbox()).level
        return Confinement(self.service.home, level, self.worktree, self.session)

    def grants(self) -> list[r.Grant]:
        """What the user has allowed for this session and for its project."""
        state = self.session.state
        return [
            *state.grants.values(),
            *project_approvals.kept(self.service.home, state.origin.project).grants,
        ]

    def readable(self) -> list[Path]:
        """The paths outside that the user has opened to this session's programs."""
        rules = (*user_rules(self.service.home).allow, *(grant.rule for grant in self.grants()))
        return [Path(os.path.expanduser(name)) for name in paths_to_read(rules)]

    async def confined_git(
        self, allowed: CommitSettings | None = None, *, confined: bool = True, writing: bool = True
    ) -> ConfinedGit:
        confinement, worktree = await self.confinement(), self.worktree
        with writing_to(worktree.common_dir):
            limits = await confinement.for_commit(
                allowed or CommitSettings(), self.readable(), confined=confined, writing=writing
            )
        return ConfinedGit(self.service.children, worktree, *limits)

    async def uncommitted(self) -> tuple[list[str], list[str]]:
        """The names of what is staged and of what is not."""
        async with await self.confined_git() as git:
            return await git.uncommitted()

    async def capture(self, worktree: Worktree | None = None, *, files_of: str | None = None) -> str:
        """With `files_of`, the files are as in that checkpoint, and only Git is asked."""
        worktree = worktree or self.worktree
        try:
            head = await worktree.tip()
            staged = await worktree.git.output("diff-index", "--cached", "-z", "--no-renames", head, "--")
            limits = checkpoint_settings(self.service.home)
        except Refusal as error:
            raise CheckpointError(f"Cannot take a checkpoint: {error.message}") from None
        capture = Capture(self._store, self.session.files.id, limits, trio.from_thread.check_cancelled)

        async def show_progress() -> NoReturn:
            try:
                while True:
                    await trio.sleep(PROGRESS_SECONDS)
                    self.session.show_progress(capture.progress())
            finally:
                self.session.show_progress(None)

        return await first_of(
            lambda: trio.to_thread.run_sync(capture.take, files_of or worktree.path, head, staged),
            show_progress,
        )

    async def begin(self, kind: r.OperationKind, evidence: r.Evidence | None = None) -> Operation:
        """Records the intent of one of the session's own operations. The caller holds `effects`."""
        await self.session.decide(lambda state: operations.begin(state, kind, evidence))
        assert self.session.state.last_operation
        return self.session.state.last_operation

    def outcome_of(self, operation: Operation, code_if_failed: Code) -> tuple[str, ...]:
        """The notes of a settled operation that succeeded. Any other outcome is a refusal."""
        settled = self.session.state.operations[operation.id]
        if settled.state is OperationState.UNCERTAIN:
            raise Refusal(Code.NEEDS_ATTENTION, settled.finding or "")
        if settled.state is not OperationState.SUCCEEDED:
            raise Refusal(code_if_failed, " ".join(settled.notes))
        return settled.notes

    async def close_span(self, turn: str, *, untouched: bool = False) -> None:
        """Call once nothing of the turn's is running. Whatever changes from here on is the user's.

        A span is `untouched` only if the sandbox let nothing in it write to the worktree.
        """
        if (found := self.session.state.turns[turn]).in_span:
            checkpoint = await self.capture(files_of=found.spans[-1].before if untouched else None)
            await self.session.record(r.CheckpointTaken(turn, "after", checkpoint))

    async def read(self, look: Callable[[Store], T]) -> T:
        def locked() -> T:
            with self._store.reading():
                return look(self._store)

        return await trio.to_thread.run_sync(locked)

    async def changed_files(self, spans: list[Span]) -> Delta:
        """The files changed in these spans that Git tracks or does not ignore."""
        delta = await self.read(lambda store: compare.across(store, spans)) if spans else {}
        files = {path: sides for path, sides in delta.items() if any(map(is_content, sides))}
        visible = await self.worktree.visible_paths(files) if files else set()
        return {
            path: sides for path, sides in files.items() if path in visible and path not in _NEVER_COMMITTED
        }

    async def changes_so_far(self, turn: str, *, after_crash: bool) -> tuple[r.Changes, tuple[str, ...]]:
        """For a turn that stops short. It must be able to stop even if this fails, so a failure is a note."""
        try:
            await self.close_span(turn)
            state = self.session.state.turns[turn]
            files = await self.changed_files(list(state.spans))
        except (CheckpointError, GitFailed) as error:
            return r.Changes(), (f"The changed files could not be listed. {error}",)
        return listed(files, _explained_by(state) if after_crash else None), ()

    async def file_hash(self, path: Path) -> str | None:
        return await trio.to_thread.run_sync(_file_hash, path)

    async def clear_temporary(self) -> None:
        with contextlib.suppress(OSError):
            await trio.to_thread.run_sync(remove_tree, self.session.files.temporary)


def spans_to_commit(session: Session, turn: Turn) -> list[Span]:
    return [span for each in (*session.carried_by(turn.id), turn) for span in each.spans]


def _explained_by(turn: Turn) -> set[tuple[str, str | None]] | None:
    """The paths and contents that this turn's intents account for. A command accounts for anything."""
    intents = [op for op in turn.operations.values() if op.intended and op.effect != "read"]
    return (
        {(write.path, write.after) for op in intents for write in op.writes}
        if all(op.writes for op in intents)
        else None
    )


def listed(files: Delta, explained: set[tuple[str, str | None]] | None = None) -> r.Changes:
    def change(path: str, sides: compare.Difference) -> r.Change:
        known = explained is None or (path, sides.after.digest.hex() if sides.after else None) in explained
        if not is_content(sides.after):
            return r.Change(path, "deleted", not known)
        return r.Change(path, "modified" if is_content(sides.before) else "added", not known)

    first: Iterable[bytes] = list(files)[: r.CHANGES_LISTED]
    return r.Changes(tuple(change(printable(path), files[path]) for path in first), len(files))


def _file_hash(path: Path) -> str | None:
    """None only for a file that is certainly absent. What cannot be read has a hash that matches nothing."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None
    except OSError:
        return "unreadable"
