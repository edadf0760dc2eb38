"""Taking over what a turn's commands did with Git: from the session's view into the user's repository.

Only the session's branch, the worktree's HEAD and index, and a stopped operation are ever taken.
It is one operation. The branch moves last, so after a crash the branch tells whether it happened.
"""

import dataclasses

import msgspec

from protocol import records as r
from protocol.session import Operation
from protocol.states import OperationState
from protocol.tools.outcome import error_result
from supervisor.agent.commit import git_takeover_rules
from supervisor.agent.commit.git_takeover_rules import Position
from supervisor.agent.turn.context import TurnContext
from supervisor.base.wording import name_paths
from supervisor.git import commits, entries, gc_pins, history, signing, user_config, view_changes
from supervisor.git.commit_graph import LoggedCommit
from supervisor.git.confined import ConfinedGit
from supervisor.git.program import GitFailed
from supervisor.git.unfinished import Unfinished
from supervisor.git.view import Seed
from supervisor.git.view_changes import IndexChanges, Offer
from supervisor.sandbox.confinement import Confinement
from supervisor.worktrees import commit_checks, conflicts
from supervisor.worktrees.populate import require_hooks


@dataclasses.dataclass
class Outcome:
    notes: list[str] = dataclasses.field(default_factory=list)
    """They are added to the command's output."""
    refused: bool = False


class Takeover:
    def __init__(self, context: TurnContext, confinement: Confinement) -> None:
        self._context = context
        self._confinement = confinement
        self._worktree = context.workspace.worktree
        self._view = confinement.view

    async def take(self, *, by_user: bool = False, runs_programs: bool = True) -> Outcome:
        """The user's commits skip the checks. Without `runs_programs`, one that needs a hook is refused."""
        seed = self._view.seed()
        if seed is None or not self._view.has_changed() or not self._context.turn.in_span:
            return Outcome()
        async with await self.git_in_view(writing=False) as session_git:
            try:
                offered = await view_changes.collect(session_git, seed)
            except GitFailed as error:
                self._view.discard()
                return Outcome([git_takeover_rules.LOST.format(error.message)], refused=True)
            outcome = Outcome()
            try:
                await self._take(
                    session_git, seed, offered, outcome, by_user=by_user, runs_programs=runs_programs
                )
            except GitFailed as error:  # The view keeps it all, and the next takeover tries again.
                await self.end_open_operation(OperationState.CANCELLED, error.message)
                return Outcome(
                    [f"This command's Git changes are not kept yet. {error.message}"], refused=True
                )
            return outcome

    async def git_in_view(self, *, writing: bool) -> ConfinedGit:
        workspace = self._context.workspace
        sandbox = await self._confinement.for_session_view(workspace.readable(), writing=writing)
        return ConfinedGit(workspace.service.children, self._worktree, *sandbox)

    async def _take(
        self,
        session_git: ConfinedGit,
        seed: Seed,
        offered: Offer,
        outcome: Outcome,
        *,
        by_user: bool,
        runs_programs: bool,
    ) -> None:
        worktree = self._worktree
        before = Position(seed.tip, seed.unfinished.detached_at, seed.unfinished.files)
        wanted = await self._position_in(offered, before, outcome)
        is_as_offered = not outcome.notes and offered.tip is not None and offered.head is not None
        if wanted == before and not offered.index.entries:
            return await self._view.agree(head=not is_as_offered, index=self._view.real_index_has_changed())

        await self.begin(r.RefEvidence(worktree.ref, before.tip, wanted.tip))
        await gc_pins.pin(worktree, "aside", offered.stashes)
        if await worktree.tip() != seed.tip:
            await gc_pins.pin(worktree, "aside", filter(None, (offered.tip, offered.head)))
            await self._view.agree(head=True, index=True)
            outcome.notes = [git_takeover_rules.OVERTAKEN]
            outcome.refused = True
            return await self.end_open_operation(OperationState.CANCELLED, git_takeover_rules.OVERTAKEN)

        taken = wanted
        if wanted.tip != before.tip:
            taken = await self._checked(
                session_git, before, wanted, outcome, by_user=by_user, runs_programs=runs_programs
            )
        index = offered.index if by_user else await self._without_ignored(offered.index, taken, outcome)
        index_differs = index != offered.index or self._view.real_index_has_changed()
        await self._carry_out(before, taken, index)
        await self._view.agree(head=taken != wanted or not is_as_offered, index=index_differs)
        await self._record_the_end(before.tip, taken.tip, outcome)

    async def _position_in(self, offered: Offer, before: Position, outcome: Outcome) -> Position:
        """Models like to make a branch. One that only adds to the session's is taken as the session's."""
        worktree = self._worktree
        tip = offered.tip or before.tip
        if offered.head is None or offered.head_ref == worktree.ref:
            return Position(tip, None, offered.files)
        is_new_branch = offered.head_ref is not None and not await self._exists_in_repository(
            offered.head_ref
        )
        if is_new_branch and await history.is_ancestor(worktree.repository, tip, offered.head):
            outcome.notes.append(git_takeover_rules.ONE_BRANCH.format(worktree.origin.branch))
            return Position(offered.head, None, offered.files)
        return Position(tip, offered.head, offered.files)

    async def _exists_in_repository(self, ref: str) -> bool:
        return (await self._worktree.repository.attempt("show-ref", "-q", "--verify", "--", ref)).code == 0

    async def _checked(
        self,
        session_git: ConfinedGit,
        before: Position,
        wanted: Position,
        outcome: Outcome,
        *,
        by_user: bool,
        runs_programs: bool,
    ) -> Position:
        """Returns the wanted position, that of the commits' signed copies, or a fallback if refused."""
        new, appends = await self._new_commits(before.tip, wanted.tip)
        try:
            await self._require_a_possible_move(before.tip, wanted.tip, new, appends=appends)
            tip = await self._check_and_sign(
                session_git, new, before.tip, by_user=by_user, runs_programs=runs_programs
            )
        except GitFailed as error:
            position, advice = git_takeover_rules.after_a_refusal(before, wanted, new, appends=appends)
            next_step = advice.format(branch=self._worktree.origin.branch)
            outcome.notes = [f"{error.message}\n{next_step}"]
            outcome.refused = True
            return position
        if tip not in (None, wanted.tip):
            outcome.notes.append(git_takeover_rules.SIGNED)
        return dataclasses.replace(wanted, tip=tip or wanted.tip)

    async def _new_commits(self, old: str, new: str) -> tuple[list[LoggedCommit], bool]:
        """Returns the commits not yet checked, and whether the move only appends them in a straight line."""
        origin = self._worktree.origin
        # The branch itself is left out, since after a crash it may already have moved.
        known = [old, f"--exclude={origin.branch}", "--branches", "--remotes", "--tags"]
        known.append(f"--glob={gc_pins.folder(origin.session, 'tips')}")
        found = await commits.not_among(
            self._worktree.repository, new, known, limit=git_takeover_rules.MOST_COMMITS + 1
        )
        chain = [old, *(commit.id for commit in found)]
        is_a_chain = all(commit.parents == (parent,) for commit, parent in zip(found, chain, strict=False))
        return found, bool(found) and is_a_chain

    async def _require_a_possible_move(
        self, old: str, tip: str, new: list[LoggedCommit], *, appends: bool
    ) -> None:
        if len(new) > git_takeover_rules.MOST_COMMITS:
            raise GitFailed(git_takeover_rules.TOO_MANY)
        if appends:
            return
        if self._context.session.state.paths:
            raise GitFailed(git_takeover_rules.SEVERAL_PATHS)
        if (await self._worktree.repository.attempt("merge-base", old, tip)).code != 0:
            raise GitFailed(git_takeover_rules.UNRELATED)

    async def _check_and_sign(
        self,
        session_git: ConfinedGit,
        new: list[LoggedCommit],
        old: str,
        *,
        by_user: bool,
        runs_programs: bool,
    ) -> str | None:
        """Raises if a commit is refused. Returns the tip, if signing gave it another id."""
        if not new:
            return None
        worktree = self._worktree
        workspace = self._context.workspace
        contents = await commit_checks.with_new_content(worktree, new, old)
        for commit in new:
            if commit.id in contents and not by_user:
                await commit_checks.require_fit_content(worktree, commit, contents[commit.id])
        has_programs = (await user_config.read(worktree)).runs_programs
        signs = await history.signs(worktree.admin_git)
        if (has_programs or signs) and not runs_programs:
            raise GitFailed(git_takeover_rules.CUT_OFF)
        if not by_user:
            await require_hooks(worktree)
        if not (has_programs or signs or session_git.config.filters):
            return None

        reads = workspace.readable()
        sandbox = await self._confinement.for_commit(
            self._context.turn.settings.commit, reads, confined=True, writing=has_programs, sees=self._view
        )
        resumed = workspace.session.processes.resumed
        async with ConfinedGit(workspace.service.children, worktree, *sandbox, resumed) as commit_git:
            for content in contents.values():
                await commit_checks.require_filtered(commit_git, session_git, content)
            if has_programs and not by_user:
                await commit_checks.require_hooks_to_pass(commit_git, new, contents, old)
            await commit_git.keep_filter_data()
            return await signing.signed(commit_git, new, new[-1].id) if signs else None

    async def _without_ignored(self, index: IndexChanges, taken: Position, outcome: Outcome) -> IndexChanges:
        worktree = self._worktree
        staged = [path for path, entry in index.entries.items() if entry and not entries.is_unmerged(entry)]
        committed = (
            await entries.tree_entries(worktree.git, taken.detached_at or taken.tip, staged) if staged else {}
        )
        ignored = await commit_checks.unasked_ignored(worktree, set(staged) - committed.keys())
        if not ignored:
            return index
        outcome.notes.append(git_takeover_rules.NOT_STAGED.format(name_paths(ignored)))
        return dataclasses.replace(index, entries={**index.entries, **dict.fromkeys(ignored)})

    async def _carry_out(self, before: Position, taken: Position, index: IndexChanges) -> None:
        worktree = self._worktree
        if not await history.is_ancestor(worktree.repository, before.tip, taken.tip):
            await gc_pins.pin(worktree, "tips", [before.tip])
        await view_changes.apply_index(worktree, index)
        if (taken.detached_at, taken.files) != (before.detached_at, before.files):
            await worktree.set_unfinished(Unfinished(taken.detached_at, taken.files))
        if taken.tip != before.tip:
            await history.move_ref(worktree.git, worktree.ref, before.tip, taken.tip, "take over")

    async def begin(self, evidence: r.RefEvidence | None = None) -> None:
        context = self._context
        operation = context.turn.next_operation_id()
        await context.session.record(
            r.OperationProposed(context.id, operation, "git"),
            r.IntentCommitted(context.id, operation, evidence=evidence),
        )

    def _open_operation(self) -> Operation | None:
        intended = self._context.turn.operations_in(OperationState.INTENT_COMMITTED)
        return next((operation for operation in intended if operation.kind == "git"), None)

    async def _record_the_end(self, old: str, new: str, outcome: Outcome) -> None:
        context = self._context
        records = await conflicts.news(context.workspace)
        if new != old:
            found, appends = await self._new_commits(old, new)
            own = tuple(commit.as_own() for commit in found)
            records.append(r.CommitsTaken(context.id, old, new, own, appends))
        state = OperationState.FAILED if outcome.refused else OperationState.SUCCEEDED
        await self.end_open_operation(state, " ".join(outcome.notes), *records)

    async def end_open_operation(self, state: OperationState, note: str, *also: r.Record) -> None:
        if operation := self._open_operation():
            succeeded = state is OperationState.SUCCEEDED
            result = msgspec.json.encode({"note": note}).decode() if succeeded else error_result(note)
            await self._context.session.record(
                r.OperationEnded(self._context.id, operation.id, state, result), *also
            )

    @property
    def was_cut_off(self) -> bool:
        return self._open_operation() is not None

    async def settle(self, cause: str) -> Outcome:
        """Once every process of the turn is gone. No hook runs here, since one may have been cut off."""
        if operation := self._open_operation():
            self._worktree.remove_our_locks()
            try:
                await self._settle(operation, cause)
            except GitFailed as error:  # The repository may be gone, and the turn must still be able to end.
                await self.end_open_operation(OperationState.CANCELLED, f"{cause} {error.message}")
        return await self.take(runs_programs=False)

    async def _settle(self, operation: Operation, cause: str) -> None:
        evidence = operation.evidence
        if isinstance(evidence, r.RefEvidence) and evidence.old and await self._has_moved(evidence):
            await self._view.agree(head=True, index=True)
            await self._record_the_end(evidence.old, await self._worktree.tip(), Outcome())
        else:
            await self.end_open_operation(OperationState.CANCELLED, cause)

    async def _has_moved(self, evidence: r.RefEvidence) -> bool:
        """Tells whether the branch has moved to the intended commit, or to its signed copy."""
        tip = await self._worktree.read_commit(evidence.ref)
        intended = await self._worktree.read_commit(evidence.new)
        return tip.id != evidence.old and (tip.tree, tip.message) == (intended.tree, intended.message)
