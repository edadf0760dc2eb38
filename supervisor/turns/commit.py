"""The commit protocol: stage exactly the turn's delta, journal it, run `git commit`, then look at the branch.

Whether a commit was made is never taken from Git's exit code. `settle` reads the branch, the same
way after a commit as after a crash, so none is made twice and none is claimed that did not happen.
"""

import contextlib
import dataclasses
from typing import NoReturn, Self

import msgspec

from protocol import records as r
from protocol.session import Operation, Turn
from protocol.settings import CommitSettings
from protocol.states import OperationState, TurnState
from supervisor.checkpoints.compare import Delta
from supervisor.checkpoints.store import CheckpointError
from supervisor.concurrency import all_of, first_of
from supervisor.git import entries
from supervisor.git.confined import ConfinedGit, is_plain_file
from supervisor.git.program import GitFailed
from supervisor.git.worktree import CommitObject
from supervisor.rules import messages
from supervisor.rules.messages import name_paths, name_some
from supervisor.turns import commit_notes
from supervisor.turns.context import Stopped, TurnContext
from supervisor.worktrees.furnishing import ignored_hooks
from supervisor.worktrees.workspace import listed, spans_to_commit

DRAFT_DIFF_BYTES = 8000


@dataclasses.dataclass
class Staged:
    parent: CommitObject | None = None
    tree: str | None = None
    files: Delta = dataclasses.field(default_factory=dict)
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
        self._git: ConfinedGit | None = None
        self._staged: Staged | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._git:
            await self._git.end()

    async def _confined(self) -> ConfinedGit:
        if self._git is None:
            self._git = await self._workspace.confined_git(
                self._allowed, confined=self._is_confined, writing=await self._worktree.runs_programs()
            )
        return self._git

    async def _begin_ahead(self) -> None:
        """While the checkpoint is taken, if there will surely be something to stage."""
        if any(operation.writes for operation in self._context.turn.operations.values()):
            with contextlib.suppress(GitFailed):  # Staging will try again, and say why.
                await (await self._confined()).begin_staging(await self._worktree.tip())

    async def _stage(self) -> Staged:
        if self._staged is None:
            staged = Staged()
            try:
                await all_of(lambda: self._find_files(staged), self._begin_ahead)
                if staged.files:
                    staged.parent = await self._worktree.read_commit(self._worktree.ref)
                    staged.tree = await (await self._confined()).stage(staged.parent.id, list(staged.files))
            except (CheckpointError, GitFailed) as error:
                staged.problem = str(error)
            self._staged = staged
        return self._staged

    async def _find_files(self, staged: Staged) -> None:
        was_open = self._context.turn.in_span
        await self._workspace.close_span(self._context.id)
        staged.checkpoint = self._context.turn.spans[-1].after if was_open else None
        staged.files = await self._files()
        if staged.files:
            await self._worktree.require_on_branch()
            await self._require_hooks()

    async def _require_hooks(self) -> None:
        root = bytes(self._worktree.path)
        if missing := [path for path in await ignored_hooks(self._worktree) if not is_plain_file(root, path)]:
            raise GitFailed(
                f"The worktree lacks the project's Git hooks: {name_paths(missing)}. "
                "Copy them again with `tinyharness prepare`, then retry the commit."
            )

    async def _files(self) -> Delta:
        turn = self._context.turn
        # A command that only looked at what an unfinished turn left must not commit it.
        if turn.kind == "command" and not await self._workspace.changed_files(list(turn.spans)):
            return {}
        return await self._workspace.changed_files(spans_to_commit(self._context.session.state, turn))

    async def change_to_describe(self) -> tuple[str, list[str]] | None:
        """Its diff, and the repository's latest subjects."""
        staged = await self._stage()
        if not (staged.differs and staged.parent and staged.tree):
            return None
        try:
            diff = await self._worktree.diff(staged.parent.id, staged.tree, DRAFT_DIFF_BYTES)
            return diff, await self._worktree.recent_subjects()
        except GitFailed:
            return None

    async def commit(self) -> None:
        """For a turn whose final message is durable. It ends the turn, or asks for attention."""
        context = self._context
        staged = await first_of(self._stage, self._until_stopped)
        try:
            if staged.problem:
                raise GitFailed(staged.problem)
            if not (staged.differs and staged.parent and staged.tree):
                return await self._nothing_to_commit(staged)
            # Hooks may change files, and those changes are the turn's too.
            checkpoint = staged.checkpoint or await self._workspace.capture()
            if not (await self._confined()).cannot_write:
                await self._workspace.break_hard_links(checkpoint)
        except (CheckpointError, GitFailed) as error:
            ended = r.TurnEnded(
                context.id, TurnState.COMPLETED_UNCOMMITTED, str(error), changes=listed(staged.files)
            )
            return await self._record(ended)

        operation = context.turn.next_operation_id()
        message = messages.commit_message(context.session.state, context.turn)
        await self._record(
            r.CheckpointTaken(context.id, "before", checkpoint),
            r.OperationProposed(context.id, operation, "commit"),
            r.IntentCommitted(
                context.id,
                operation,
                evidence=r.CommitEvidence(staged.parent.id, staged.tree, message, self._is_confined),
            ),
        )
        git = await self._confined()
        try:
            output = await first_of(lambda: git.commit(message), self._until_stopped)
        except (GitFailed, Stopped) as error:
            await git.end()
            return await self.settle(str(error))
        await self.settle("Git reported no error, yet there is no commit.", output, cut_off=False)

    async def _until_stopped(self) -> NoReturn:
        await self._context.session.changed.until(
            lambda: self._context.turn.is_open and self._context.turn.stop
        )
        raise Stopped

    async def _record(self, *records: r.Record) -> None:
        await (self._context.advance if self._context.turn.is_open else self._context.session.record)(
            *records
        )

    async def _nothing_to_commit(self, staged: Staged) -> None:
        commit, note = None, "No commit: nothing that Git tracks was changed."
        spans = spans_to_commit(self._context.session.state, self._context.turn)
        if staged.parent:
            first = await self._workspace.read(lambda store: store.manifest(spans[0].before))
            if first.head != staged.parent.id:
                commit, note = (
                    r.Commit(staged.parent.id, staged.parent.message),
                    "These changes were already committed.",
                )
        notes = (
            [note]
            if commit or (self._context.turn.kind == "prompt" and not self._context.turn.in_place)
            else []
        )
        notes += await commit_notes.other_repositories(self._workspace, spans)
        await self._record(*self._completed(commit, listed(staged.files) if commit else r.Changes(), notes))

    def _completed(self, commit: r.Commit | None, changes: r.Changes, notes: list[str]) -> list[r.Record]:
        carried = self._context.session.state.carried_by(self._context.id) if commit else []
        if carried:
            notes = [
                *notes,
                f"It includes the uncommitted changes of turn {name_some([t.id for t in carried])}.",
            ]
        note = (f"Committed with turn {self._context.id}.",)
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
        """For an open commit intent, once Git is no longer running."""
        context = self._context
        operation = list(context.turn.operations.values())[-1]
        intended = operation.evidence
        assert isinstance(intended, r.CommitEvidence)
        if cut_off:
            self._worktree.remove_our_locks()
        notes = [f"Git hooks said:\n{output}"] if output else []
        try:
            made = await self._find(intended, notes)
            doubt = None
        except GitFailed as error:
            made, doubt = None, error.message
        changes = r.Changes()
        if made:
            changes, more = await self._tidy_after(intended.parent, made.id)
            notes += more
        untouched = not cut_off and self._git is not None and self._git.cannot_write
        await self.__aexit__()
        with contextlib.suppress(CheckpointError, GitFailed):
            await self._workspace.close_span(context.id, untouched=untouched)
            changes = changes if made else listed(await self._files())

        def outcome(_: object) -> list[r.Record]:
            if made is None:
                return _without_commit(context.turn, operation, doubt, if_absent, changes)
            result = msgspec.json.encode({"commit": made.id}).decode()
            ended = r.OperationEnded(context.id, operation.id, OperationState.SUCCEEDED, result)
            return [ended, *self._completed(r.Commit(made.id, made.message), changes, notes)]

        await context.session.decide(outcome)

    async def _tidy_after(self, parent: str, commit: str) -> tuple[r.Changes, list[str]]:
        """Brings the index along. Returns what the commit changed, and what the user should know."""
        moves: entries.Moves = {}
        try:
            moves = await entries.tree_moves(self._worktree.repository, parent, commit)
            await entries.set_entries(
                self._worktree.git, {path: move.after for path, move in moves.items()}, commit
            )
        except GitFailed as error:
            notes = [f"The index still shows the files as before the commit. {error.message}"]
        else:
            notes = await self._users_part(moves)
        return entries.listed(moves), notes

    async def _users_part(self, moves: entries.Moves) -> list[str]:
        spans = spans_to_commit(self._context.session.state, self._context.turn)
        try:
            return await commit_notes.users_part(self._workspace, await self._confined(), spans, moves)
        except (CheckpointError, GitFailed) as error:
            return [f"What is left uncommitted could not be listed. {error.message}"]

    async def _find(self, intended: r.CommitEvidence, notes: list[str]) -> CommitObject | None:
        """The intended commit, or None if the branch has not moved. Anything else raises."""
        await self._worktree.require_on_branch()
        tip = await self._worktree.read_commit(self._worktree.ref)
        if tip.id == intended.parent:
            return None
        if tip.parents != [intended.parent]:
            raise GitFailed(
                f"The branch is at {tip.id[:12]}, which is not one commit after {intended.parent[:12]}."
            )
        if tip.tree != intended.tree:
            adjusted = await self._worktree.paths_between(intended.tree, tip.tree)
            if strangers := set(adjusted) - set(
                await self._worktree.paths_between(intended.parent, intended.tree)
            ):
                raise GitFailed(
                    f"Commit {tip.id[:12]} also changes {name_paths(strangers)}, which the turn did not."
                )
            notes.append(f"A Git hook adjusted {name_paths(adjusted)}.")
        if tip.message.split() != intended.message.split():
            notes.append("A Git hook adjusted the message.")
        return tip


def _without_commit(
    turn: Turn, operation: Operation, doubt: str | None, failure: str, changes: r.Changes
) -> list[r.Record]:
    if doubt and turn.is_open:
        reason = f"The commit is not as intended. {doubt} Look at the branch; to continue accepts it."
        return [r.OperationDoubted(turn.id, operation.id, doubt), r.AttentionNeeded(turn.id, reason, changes)]
    reason = doubt or failure
    failed = r.OperationEnded(
        turn.id, operation.id, OperationState.FAILED, msgspec.json.encode({"error": reason}).decode()
    )
    if turn.is_open and turn.stop:
        return [failed, r.TurnEnded(turn.id, TurnState.INTERRUPTED, turn.stop.reason, changes=changes)]
    return [failed, r.TurnEnded(turn.id, TurnState.COMPLETED_UNCOMMITTED, reason, changes=changes)]
