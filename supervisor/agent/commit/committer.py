"""The commit protocol: stage exactly the turn's delta, journal it, commit it, then look at the branch.

Whether a commit was made is never taken from Git's exit code. `settle` reads the branch, the same
way after a commit as after a crash, so none is made twice and none is claimed that did not happen.
"""

import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator
from typing import NoReturn, Self

import msgspec
import trio

from protocol import records as r
from protocol.session import Turn
from protocol.settings import CommitSettings
from protocol.states import Effect, OperationState, TurnState
from supervisor.agent.commit import commit_notes, commit_outcome, stopped_operations, uncommitted_git_work
from supervisor.agent.commit.git_takeover import Takeover
from supervisor.agent.turn.context import Stopped, TurnContext
from supervisor.base.concurrency import all_of, both, first_of
from supervisor.base.wording import name_some
from supervisor.checkpoints.compare import Delta
from supervisor.checkpoints.store import CheckpointError
from supervisor.git import entries
from supervisor.git.entries import Entry
from supervisor.git.program import GitFailed
from supervisor.git.staging import Staging
from supervisor.git.worktree import CommitObject
from supervisor.sandbox.confinement import Confinement
from supervisor.sessions import conflict_messages
from supervisor.worktrees import commit_messages, conflicts
from supervisor.worktrees.checkout.users_work import UsersWork
from supervisor.worktrees.git_state import GitState
from supervisor.worktrees.populate import require_hooks
from supervisor.worktrees.workspace import listed, spans_to_commit

DRAFT_DIFF_BYTES = 8000


@dataclasses.dataclass
class Staged:
    parent: CommitObject | None = None
    tree: str | None = None
    files: Delta = dataclasses.field(default_factory=dict)
    on_disk: set[bytes] = dataclasses.field(default_factory=set)
    """The paths to commit as they are in the worktree: `files`, and any that a reset left."""
    from_index: dict[bytes, Entry] = dataclasses.field(default_factory=dict)
    checkpoint: str | None = None
    """The worktree as it was when this was staged, if the turn's own last checkpoint still shows that."""
    problem: str | None = None

    @property
    def differs(self) -> bool:
        return self.parent is not None and self.tree not in (None, self.parent.tree)


class Committer:
    def __init__(
        self, context: TurnContext, allowed: CommitSettings | None = None, *, confined: bool = True
    ) -> None:
        self._allowed = allowed or context.turn.settings.commit
        self._is_confined = confined
        self._context = context
        self._workspace = context.workspace
        self._worktree = context.workspace.worktree
        self._staging: Staging | None = None
        self._staged: Staged | None = None
        self._confinement: Confinement | None = None
        self._asking_git = trio.Lock()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._staging:
            await self._staging.git.end()

    async def _confined(self) -> Staging:
        if self._staging is None:
            runs_programs = await self.runs_programs()
            git = await self._workspace.confined_git(
                self._allowed, self._confinement, confined=self._is_confined, writing=runs_programs
            )
            self._staging = Staging(git)
        return self._staging

    async def _start_staging_early(self) -> None:
        """Starts Git while the checkpoint is being taken, if there will surely be something to stage."""
        if any(operation.writes for operation in self._context.turn.operations.values()):
            with contextlib.suppress(GitFailed):  # Staging will try again, and say why.
                staging = await self._confined()
                now = await GitState.read(self._worktree)
                await staging.begin(now.head, is_anything_staged=bool(now.staged))

    async def _stage(self) -> Staged:
        if self._staged is None:
            staged = Staged()
            try:
                if await self._is_free_to_commit(staged):
                    await all_of(lambda: self._find_files(staged), self._start_staging_early)
                if staged.on_disk or staged.from_index:
                    staged.parent = await self._worktree.read_commit(self._worktree.ref)
                    staging = await self._confined()
                    async with self._recording_what_filters_write(staging, staged):
                        staged.tree = await staging.stage(
                            staged.parent.id, sorted(staged.on_disk), staged.from_index
                        )
            except (CheckpointError, GitFailed) as error:
                staged.problem = str(error)
            self._staged = staged
        return self._staged

    @contextlib.asynccontextmanager
    async def _recording_what_filters_write(self, staging: Staging, staged: Staged) -> AsyncIterator[None]:
        """A filter can change the worktree, and undo must take that back with the turn."""
        context = self._context
        if not (staging.git.config.has_other_filters and context.turn.is_open):
            yield
            return
        checkpoint = staged.checkpoint or await self._workspace.capture()
        await self._workspace.break_hard_links(checkpoint)
        await context.advance(r.CheckpointTaken(context.id, "before", checkpoint))
        takeover = Takeover(context, await self._workspace.confinement())
        await takeover.begin()
        try:
            yield
        except GitFailed as error:
            await takeover.end_open_operation(OperationState.FAILED, error.message)
            await self._workspace.close_span(context.id)
            raise
        await takeover.end_open_operation(OperationState.SUCCEEDED, "")
        await self._workspace.close_span(context.id)
        staged.checkpoint = context.turn.spans[-1].after

    async def _is_free_to_commit(self, staged: Staged) -> bool:
        """A commit of some files in the middle of a merge would drop the rest, so that must end first."""
        context = self._context
        workspace = self._workspace
        if context.turn.is_open:
            await self._take_over_the_rest()
        if await conflicts.notice(workspace) is None:
            return True
        await workspace.close_span(context.id)
        problems = await stopped_operations.conclude(context)
        conflict = await conflicts.notice(workspace)
        if conflict is None and not problems:
            return True
        await workspace.close_span(context.id)
        staged.files = await self._files()
        has_work = context.turn.changed_anything or (context.turn.takes_up_earlier_work and self._carried())
        if not (has_work or problems):
            return False
        if conflict:
            problems.append(conflict_messages.why_uncommitted(conflict, context.session.state.id))
        raise GitFailed("\n".join(problems))

    async def _take_over_the_rest(self) -> None:
        """Takes over Git work from a command that was left running, or whose takeover failed."""
        if any(operation.runs_a_program for operation in self._context.turn.operations.values()):
            outcome = await Takeover(self._context, await self._workspace.confinement()).take()
            if outcome.refused:
                await self._workspace.close_span(self._context.id)
                raise GitFailed("\n".join(outcome.notes))

    async def _find_files(self, staged: Staged) -> None:
        turn = self._context.turn
        await self._workspace.close_span(self._context.id, only_file_tools=await self._runs_no_program())
        staged.checkpoint = self._context.turn.spans[-1].after if turn.in_span else None
        staged.files = await self._files()
        staged.on_disk = set(staged.files)
        # What the user's own Git commands stage or reset stays as they want it.
        by_the_model = [turn for turn in (*self._carried(), self._context.turn) if turn.kind == "prompt"]
        if staged.files or turn.kind == "prompt":
            left = await uncommitted_git_work.find(self._workspace, by_the_model)
            staged.on_disk |= left.on_disk
            staged.from_index = left.staged
        if staged.on_disk or staged.from_index:
            await self._worktree.require_on_branch()
            await require_hooks(self._worktree)

    async def _runs_no_program(self) -> bool:
        """Whether only the file tools can change the worktree, from the turn's start to its commit."""
        turn = self._context.turn
        only_files = all(op.writes or op.effect is Effect.READ for op in turn.operations.values())
        if not (turn.is_open and turn.in_span and only_files):
            return False
        return not await self.runs_programs()

    async def runs_programs(self) -> bool:
        """Whether the commit runs a hook or a filter. Git's settings are read once for the whole commit."""
        async with self._asking_git:
            self._confinement = self._confinement or await self._workspace.confinement()
            return (await self._confinement.user_config()).runs_programs

    def _carried(self) -> list[Turn]:
        return self._context.session.state.carried_by(self._context.id)

    async def _files(self) -> Delta:
        turn = self._context.turn
        # A command that only looked at what an unfinished turn left must not commit it.
        if not turn.takes_up_earlier_work and not await self._workspace.changed_files(list(turn.spans)):
            return {}
        return await self._workspace.changed_files(spans_to_commit(self._context.session.state, turn))

    async def change_to_describe(self) -> tuple[str, list[str]] | None:
        """Returns the staged diff and the repository's latest subjects, or None if there is no diff."""
        staged = await self._stage()
        if not (staged.differs and staged.parent and staged.tree):
            return None
        try:
            base = staged.parent.id
            if self._context.session.state.borrowed:  # The message must not describe the user's own work.
                base = (await (await UsersWork.of(self._workspace)).base_for(base, staged.tree)).tree
            diff = functools.partial(self._worktree.diff, base, staged.tree, DRAFT_DIFF_BYTES)
            return await both(diff, self._worktree.recent_subjects)
        except GitFailed:
            return None

    async def commit(self) -> None:
        """Commits, then ends the turn or asks for attention. The final message must already be durable."""
        context = self._context
        staged = await first_of(self._stage, self._until_stopped)
        try:
            if staged.problem:
                raise GitFailed(staged.problem)
            if not (staged.differs and staged.parent and staged.tree):
                return await self._nothing_to_commit(staged)
            # Hooks may change files, and those changes are the turn's too.
            checkpoint = staged.checkpoint or await self._workspace.capture()
            if not (await self._confined()).git.cannot_write:
                await self._workspace.break_hard_links(checkpoint)
        except (CheckpointError, GitFailed) as error:
            ended = r.TurnEnded(
                context.id, TurnState.COMPLETED_UNCOMMITTED, str(error), changes=listed(staged.files)
            )
            return await self._record(ended)

        operation = context.turn.next_operation_id()
        message = commit_messages.commit_message(context.session.state, context.turn)
        await self._record(
            r.CheckpointTaken(context.id, "before", checkpoint),
            r.OperationProposed(context.id, operation, "commit"),
            r.IntentCommitted(
                context.id,
                operation,
                evidence=r.CommitEvidence(staged.parent.id, staged.tree, message, self._is_confined),
            ),
        )
        staging = await self._confined()
        committing = functools.partial(staging.commit, staged.parent.id, staged.tree, message)
        try:
            output = await first_of(committing, self._until_stopped)
        except (GitFailed, Stopped) as error:
            await staging.git.end_processes()
            return await self.settle(str(error))
        await self.settle("Git reported no error, yet there is no commit.", output, cut_off=False)

    async def _until_stopped(self) -> NoReturn:
        await self._context.session.changed.until(
            lambda: self._context.turn.is_open and self._context.turn.stop
        )
        raise Stopped

    async def _record(self, *records: r.Record) -> None:
        if self._context.turn.is_open:
            await self._context.advance(*records)
        else:
            await self._context.session.record(*records)

    async def _nothing_to_commit(self, staged: Staged) -> None:
        state = self._context.session.state
        turn = self._context.turn
        spans = spans_to_commit(state, turn)
        commit = None
        changes = r.Changes()
        notes = []
        if turn.taken and turn.taken[0].old != state.tip:
            commit, changes = await self._commit_for_whole_turn(await self._worktree.read_commit(state.tip))
        elif (
            staged.parent
            and not turn.taken
            and await self._workspace.head_at(spans[0].before) != staged.parent.id
        ):
            commit = r.Commit(staged.parent.id, staged.parent.message)
            changes = listed(staged.files)
            notes = ["These changes were already committed."]
        elif turn.kind == "prompt":
            notes = ["No commit: nothing that Git tracks was changed."]
        notes += await commit_notes.other_repositories(self._workspace, spans)
        await self._record(*self._completed(commit, changes, notes, carries=bool(commit or staged.parent)))

    async def _commit_for_whole_turn(self, tip: CommitObject) -> tuple[r.Commit, r.Changes]:
        """Describes all commits of a turn whose own Git commands moved the branch as one change."""
        since = self._context.turn.taken[0].old
        moves = await entries.tree_moves(self._worktree.repository, since, tip.id)
        return r.Commit(tip.id, tip.message, since), entries.listed(moves)

    def _completed(
        self, commit: r.Commit | None, changes: r.Changes, notes: list[str], *, carries: bool = True
    ) -> list[r.Record]:
        carried = self._carried() if carries else []
        notes = [*notes, *commit_notes.about_own_git(self._context.session, self._context.turn)]
        if carried and commit:
            names = name_some([turn.id for turn in carried])
            notes.append(f"It includes the uncommitted changes of turn {names}.")
        note = (f"{'Committed with' if commit else 'Taken back by'} turn {self._context.id}.",)
        return [
            *(
                r.TurnEnded(
                    turn.id,
                    TurnState.COMPLETED,
                    commit=commit,
                    changes=turn.changes,
                    notes=note,
                    committed_with=self._context.id,
                )
                for turn in carried
                if turn.state is TurnState.COMPLETED_UNCOMMITTED
            ),
            r.TurnEnded(
                self._context.id, TurnState.COMPLETED, commit=commit, changes=changes, notes=tuple(notes)
            ),
        ]

    async def settle(self, if_absent: str, output: str = "", *, cut_off: bool = True) -> None:
        """Ends an open commit intent by reading the branch. Git must no longer be running."""
        context = self._context
        operation = list(context.turn.operations.values())[-1]
        intended = operation.evidence
        assert isinstance(intended, r.CommitEvidence)
        if cut_off:
            self._worktree.remove_our_locks()
        notes = [f"Git hooks said:\n{output}"] if output else []
        try:
            made = await commit_outcome.find(self._worktree, intended, notes)
            doubt = None
        except GitFailed as error:
            made = None
            doubt = error.message
        commit = None
        changes = r.Changes()
        if made:
            changes, more = await self._tidy_after(intended.parent, made.id)
            commit = r.Commit(made.id, made.message)
            notes += more
        if made and context.turn.taken:
            commit, changes = await self._commit_for_whole_turn(made)
        untouched = not cut_off and self._staging is not None and self._staging.git.cannot_write
        await self.__aexit__()
        with contextlib.suppress(CheckpointError, GitFailed):
            await self._workspace.close_span(context.id, untouched=untouched)
            changes = changes if made else listed(await self._files())

        def outcome(_: object) -> list[r.Record]:
            if made is None:
                return commit_outcome.without_commit(context.turn, operation, doubt, if_absent, changes)
            result = msgspec.json.encode({"commit": made.id}).decode()
            ended = r.OperationEnded(context.id, operation.id, OperationState.SUCCEEDED, result)
            return [ended, *self._completed(commit, changes, notes)]

        await context.session.decide(outcome)

    async def _tidy_after(self, parent: str, commit: str) -> tuple[r.Changes, list[str]]:
        """Updates the index. Returns what the commit changed, and what the user should know."""
        moves: entries.Moves = {}

        async def update_the_index() -> None:
            moves.update(await entries.tree_moves(self._worktree.repository, parent, commit))
            committed = {path: move.after for path, move in moves.items()}
            await entries.set_and_refresh(self._worktree.git, committed, commit)

        try:
            unstaged, _ = await both(self._unstaged_if_known, update_the_index)
        except GitFailed as error:
            notes = [f"The index still shows the files as before the commit. {error.message}"]
        else:
            notes = await self._notes_on_users_changes(moves, unstaged)
        return entries.listed(moves), notes

    async def _unstaged_if_known(self) -> list[str] | None:
        """Runs while the worktree's index is updated, since each is slow in a large project."""
        if self._staging and self._staging.knows_what_is_left:
            with contextlib.suppress(GitFailed):  # It is tried again, and then says why.
                return await self._staging.unstaged()
        return None

    async def _notes_on_users_changes(self, moves: entries.Moves, unstaged: list[str] | None) -> list[str]:
        spans = spans_to_commit(self._context.session.state, self._context.turn)
        try:
            git = (await self._confined()).git
            if unstaged is None:
                await git.view.agree(head=True, index=True)
            left = await git.uncommitted() if unstaged is None else ([], unstaged)
            return await commit_notes.about_users_changes(self._workspace, git, spans, moves, left)
        except (CheckpointError, GitFailed) as error:
            return [f"What is left uncommitted could not be listed. {error.message}"]
