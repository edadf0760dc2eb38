"""A session's worktree as its checkpoints see it."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NoReturn, TypeVar

import trio

from protocol import records as r
from protocol.errors import Code, Failure, Refusal
from protocol.paths import printable
from protocol.sandbox import TURN_FILE_PREFIX, Namespaces
from protocol.session import Operation, Session, Span, Turn
from protocol.settings import CommitSettings
from protocol.states import OperationState
from supervisor.base.concurrency import first_of
from supervisor.base.storage import remove_tree, writing_to
from supervisor.checkpoints import compare
from supervisor.checkpoints.activity import Activity
from supervisor.checkpoints.attribution import Attribution, Shares
from supervisor.checkpoints.capture import Capture
from supervisor.checkpoints.compare import Delta, is_content
from supervisor.checkpoints.restore import Restore
from supervisor.checkpoints.store import CheckpointError, Store
from supervisor.config import project_approvals
from supervisor.config.hidden_paths import hidden_paths
from supervisor.config.resolve import checkpoint_settings, user_rules
from supervisor.git.confined import ConfinedGit
from supervisor.git.program import GitFailed
from supervisor.git.untrusted_folder import UntrustedFolder
from supervisor.git.worktree import Worktree
from supervisor.policy.grants import paths_to_read
from supervisor.sandbox import variables
from supervisor.sandbox.confinement import Confinement
from supervisor.service import Service
from supervisor.sessions import operations
from supervisor.sessions.live import LiveSession
from supervisor.worktrees.git_state import GitState
from supervisor.worktrees.ignored import ignored_roots

PROGRESS_SECONDS = 1
BUSY_FILES_RECORDED = 50
GENERATED = (".gitignore", "spec.md", "plan.json", "continue.md", "auto-report.md")
"""What we write into `.small-harness/`."""
_NEVER_COMMITTED = frozenset(f".small-harness/{name}".encode() for name in GENERATED)

T = TypeVar("T")


class Workspace:
    def __init__(self, service: Service, session: LiveSession) -> None:
        self.service = service
        self.session = session
        self._store = service.sessions.store(session.state.origin.project_key)
        self._worktree: Worktree | None = None

    @property
    def worktree(self) -> Worktree:
        origin = self.session.state.origin
        if self._worktree is None or self._worktree.origin is not origin:
            self._worktree = Worktree(self.service.children, origin)
        return self._worktree

    @property
    def checkout_lock(self) -> trio.Lock:
        """Held by whatever changes the user's checkout or branches, so that sessions take turns."""
        return self.service.merging[self.worktree.common_dir]

    async def confinement(self) -> Confinement:
        level = (await self.service.sandbox()).level
        return Confinement(
            self.session.files,
            self.worktree,
            level=level,
            hidden=hidden_paths(self.service.home),
            search_path=self.session.search_path,
            learn_secrets=self.session.redactor.learn,
            variables=self.variables(),
        )

    def variables(self) -> dict[str, str]:
        """The user's environment variables that the session's commands get."""
        origin = self.session.state.origin
        own = self.session.environment or self.service.environment_in(origin.project, origin.worktree)
        names = project_approvals.kept(self.service.home, origin.project).variables
        passed = {name: own[name] for name in names if name in own}
        self.session.redactor.learn(variables.secrets_among(passed))
        # Another project's shell may have started the service, so it gives only a toolchain's variables.
        return variables.of_toolchains(own or os.environ, origin) | passed

    async def open_loopback(self) -> Namespaces | None:
        """Returns None if this machine's sandbox has no loopback of its own. Raises `RunnerLost`."""
        if (await self.service.sandbox()).level != "full":
            return None
        granted = self.session.state.ports.granted
        return await self.session.processes.network.open(self.service.children, self.service.nursery, granted)

    def grants(self) -> list[r.Grant]:
        """What the user has allowed for this session and for its project."""
        state = (self.session.parent or self.session).state
        return [
            *state.grants.values(),
            *project_approvals.kept(self.service.home, state.origin.project).grants,
        ]

    def readable(self) -> list[Path]:
        """The paths outside that the user has opened to this session's programs."""
        rules = (*user_rules(self.service.home).allow, *(grant.rule for grant in self.grants()))
        return [Path(os.path.expanduser(name)) for name in paths_to_read(rules)]

    async def confined_git(
        self,
        allowed: CommitSettings | None = None,
        confinement: Confinement | None = None,
        *,
        confined: bool = True,
        writing: bool = True,
    ) -> ConfinedGit:
        confinement = confinement or await self.confinement()
        worktree = self.worktree
        with writing_to(worktree.common_dir):
            limits = await confinement.for_commit(
                allowed or CommitSettings(), self.readable(), confined=confined, writing=writing
            )
        return ConfinedGit(self.service.children, worktree, *limits, self.session.processes.resumed)

    async def uncommitted(self) -> tuple[list[str], list[str]]:
        """The names of what is staged and of what is not."""
        async with await self.confined_git() as git:
            return await git.uncommitted()

    async def capture(
        self, worktree: Worktree | None = None, *, files_of: str | None = None, but: Collection[bytes] = ()
    ) -> str:
        """Takes a checkpoint. With `files_of`, it reuses that checkpoint's files, `but` those named."""
        worktree = worktree or self.worktree
        try:
            in_git = await GitState.read(worktree)
            if in_git != self.session.pinned:
                await in_git.pin(worktree)
                self.session.pinned = in_git
            limits = checkpoint_settings(self.service.home)
        except Failure as error:
            raise CheckpointError(f"Cannot take a checkpoint: {error.message}") from None
        capture = Capture(
            self._store,
            self.session.files.id,
            limits,
            trio.from_thread.check_cancelled,
            lambda paths: trio.from_thread.run(_ignored_among, worktree, paths),
        )

        async def show_progress() -> NoReturn:
            try:
                while True:
                    await trio.sleep(PROGRESS_SECONDS)
                    self.session.show_progress(capture.progress())
            finally:
                self.session.show_progress(None)

        def take() -> str:
            if files_of and but:
                capture.only_around(worktree.path, but, files_of)
                return capture.take(worktree.path, *in_git)
            return capture.take(files_of or worktree.path, *in_git)

        checkpoint = await first_of(lambda: trio.to_thread.run_sync(take), show_progress)
        self.session.walk = self.session.walk if files_of else capture.walk
        return checkpoint

    async def break_hard_links(self, checkpoint: str) -> bool:
        """Breaks outside hard links, which a program would write through. Returns whether there were any."""
        linked = self.session.walk.take_linked_outside() if self.session.walk else []
        root = self.worktree.path
        staging = self.worktree.staging
        if linked:
            await self.read(lambda store: Restore(store, root, staging).copy_in_place(checkpoint, linked))
        return bool(linked)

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

    async def close_span(self, turn: str, *, untouched: bool = False, only_file_tools: bool = False) -> Delta:
        """Whatever changes from here on is the user's. Returns what others changed within the span.

        A span is `untouched` only if the sandbox let nothing in it write to the worktree.
        With `only_file_tools`, what others changed elsewhere is left for the next checkpoint to find.
        """
        found = self.session.state.turns[turn]
        if not found.in_span:
            return {}
        written = Activity(found).written
        is_known = untouched or (only_file_tools and written)
        checkpoint = await self.capture(files_of=found.spans[-1].before if is_known else None, but=written)
        watch = self.session.folder_watch
        self.session.folder_watch = None
        attribution = Attribution(self._store, self.worktree.path, found, watch)
        shares = await trio.to_thread.run_sync(attribution.divide, checkpoint)
        busy = await self._written_by_other_programs(shares)
        await self.session.record(
            r.CheckpointTaken(turn, "after", checkpoint, shares.start, shares.mixed, busy)
        )
        return shares.others

    async def _written_by_other_programs(self, shares: Shares) -> tuple[str, ...]:
        """Lists some of the ignored files that others wrote, first those that no checkpoint holds."""
        files = {path for path, sides in shares.others.items() if any(map(is_content, sides))}
        ignored = await _ignored_among(self.worktree, files - shares.busy)
        return tuple(map(printable, [*sorted(shares.busy), *sorted(ignored)][:BUSY_FILES_RECORDED]))

    async def close_spans_left_open(self) -> None:
        """A turn can end without its closing checkpoint. Change times still tell what it changed."""
        latest = next((turn for turn in reversed(self.session.state.started_turns) if turn.spans), None)
        if latest and latest.in_span and not (latest.is_open or latest.expired):
            with contextlib.suppress(CheckpointError):
                await self.close_span(latest.id)

    async def read(self, look: Callable[[Store], T]) -> T:
        def locked() -> T:
            with self._store.reading():
                return look(self._store)

        return await trio.to_thread.run_sync(locked)

    async def write(self, change: Callable[[Store], T]) -> T:
        def locked() -> T:
            with self._store.writing():
                return change(self._store)

        return await trio.to_thread.run_sync(locked)

    async def git_state_at(self, checkpoint: str) -> GitState:
        return GitState.of(await self.read(lambda store: store.manifest(checkpoint)))

    async def head_at(self, checkpoint: str) -> str:
        return (await self.git_state_at(checkpoint)).head

    async def changed_files(self, spans: list[Span]) -> Delta:
        """The files changed in these spans that Git tracks or does not ignore."""
        return await self._visible(
            await self.read(lambda store: compare.across(store, spans)) if spans else {}
        )

    async def changes_of(self, turn: Turn) -> Delta:
        """The files that a turn changed. Without a worktree to ask Git in, the turn's own list says which."""
        if self.worktree.path.is_dir():
            return await self.changed_files(list(turn.spans))
        names = {change.path for change in turn.changes.listed}
        delta = await self.read(lambda store: compare.across(store, turn.spans))
        return {path: sides for path, sides in delta.items() if printable(path) in names}

    async def _visible(self, delta: Delta) -> Delta:
        files = {path: sides for path, sides in delta.items() if any(map(is_content, sides))}
        visible = await self.worktree.visible_paths(files) if files else set()
        return {
            path: sides for path, sides in files.items() if path in visible and path not in _NEVER_COMMITTED
        }

    async def changes_so_far(self, turn: str, *, after_crash: bool) -> tuple[r.Changes, tuple[str, ...]]:
        """Lists the changes of a turn that stops short. A failure becomes a note, so the turn can stop."""
        try:
            others = await self.close_span(turn)
            state = self.session.state.turns[turn]
            files = await self.changed_files(list(state.spans))
            others = await self._visible(others) if after_crash else {}
        except (CheckpointError, GitFailed) as error:
            return r.Changes(), (f"The changed files could not be listed. {error}",)
        unexplained = (
            {*map(printable, others), *state.spans[-1].mixed} if after_crash and state.spans else set()
        )
        return listed(dict(sorted((others | files).items())), unexplained), ()

    async def file_hash(self, path: Path) -> str | None:
        return await trio.to_thread.run_sync(_file_hash, path)

    async def remove_leftovers(self) -> None:
        """Removes what we put into the temporary folder. The model's files last as long as the worktree."""
        folder = UntrustedFolder(self.session.files.temporary)

        def remove() -> None:
            if not self.session.state.has_worktree or self.session.state.worktree_is_deferred:
                remove_tree(folder.path)
            for name in folder.names_in("."):
                if name.startswith(TURN_FILE_PREFIX):
                    folder.remove(name)

        with contextlib.suppress(OSError):
            await trio.to_thread.run_sync(remove)


def spans_to_commit(session: Session, turn: Turn) -> list[Span]:
    return [span for included in (*session.carried_by(turn.id), turn) for span in included.spans]


def listed(files: Delta, unexplained: Collection[str] = ()) -> r.Changes:
    def change(path: str, sides: compare.Difference) -> r.Change:
        if not is_content(sides.after):
            return r.Change(path, "deleted", path in unexplained)
        return r.Change(path, "modified" if is_content(sides.before) else "added", path in unexplained)

    first: Iterable[bytes] = list(files)[: r.CHANGES_LISTED]
    return r.Changes(tuple(change(printable(path), files[path]) for path in first), len(files))


async def _ignored_among(worktree: Worktree, paths: set[bytes]) -> set[bytes]:
    try:
        return set(await ignored_roots(worktree, paths))
    except GitFailed as error:
        raise CheckpointError(f"Cannot take a checkpoint: {error.message}") from None


def _file_hash(path: Path) -> str | None:
    """Returns None only for a file that is certainly absent. An unreadable one's hash matches nothing."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except FileNotFoundError:
        return None
    except OSError:
        return "unreadable"
