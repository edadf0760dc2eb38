"""Moves one session's open work forward.

It looks at the state and does the next thing, again and again. Recovery is not a mode: it is what
this loop does on finding a turn that is running although the loop is not running it.
"""

import contextlib
import logging
from collections.abc import Callable
from pathlib import Path

import trio

from protocol import records as r
from protocol.errors import Code, Failure, Refusal
from protocol.frames import MIB
from protocol.paths import staging_name
from protocol.states import WAITING_FOR_A_PERSON, OperationState, TurnState
from supervisor import workflows
from supervisor.agent.commit.committer import Committer
from supervisor.agent.commit.git_takeover import Takeover
from supervisor.agent.loop import without_worktree
from supervisor.agent.loop.conversation import converse
from supervisor.agent.tools import editing_subagents
from supervisor.agent.turn.context import Stopped, TurnContext
from supervisor.agent.turn.extensions import NO_EXTENSIONS, Extensions, extensions_of
from supervisor.base.concurrency import first_of
from supervisor.base.storage import StorageFailed, replace_file, sync_folder
from supervisor.processes.workers import WorkerLost
from supervisor.scheduler import recovery
from supervisor.service import Service
from supervisor.sessions.live import LiveSession
from supervisor.worktrees import create, removal
from supervisor.worktrees import recovery as settling
from supervisor.worktrees.checkout import live
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.workspace import Workspace

FAULT_PAUSE_SECONDS = 1
log = logging.getLogger(__name__)


class Driver:
    def __init__(self, service: Service, session: LiveSession) -> None:
        self._service = service
        self._session = session
        self._workspace = Workspace(service, session)
        self._cause = "The service ended during this turn."

    async def run(self, on_exit: Callable[[], None]) -> None:
        service = self._service
        session = self._session
        try:
            if not session.state.is_created:
                with contextlib.suppress(Failure):  # It is still marked open, so the next start tries again.
                    await create.discard(service.children, service.sessions, service.scratch, session)
                return
            async with service.sessions.use(session.files.id):
                while session.state.has_open_work and not session.damage:
                    await self._guarded_step()
        finally:
            on_exit()

    async def _guarded_step(self) -> None:
        try:
            async with self._session.effects, self._session.processes.paused():
                await self._step()
        except Stopped:
            self._cause = "The turn was stopped."
        except WorkerLost as lost:
            self._cause = str(lost)
        except StorageFailed as failure:
            self._cause = "Storage failed during this turn."
            await self._wait_out(failure)
        except Exception as defect:
            log.exception("Session %s hit a defect.", self._session.files.id)
            self._cause = "TinyHarness hit an internal error during this turn."
            message = f"{self._cause} See {self._service.home.log_file} ({type(defect).__name__})."
            await self._wait_out(Refusal(Code.INTERNAL_ERROR, message))

    async def _step(self) -> None:
        state = self._session.state
        if state.open_commit:
            async with Committer(self._context(state.open_commit[0].id)) as committer:
                return await committer.settle(f"{self._cause} No commit was made.")
        if state.open_operation:
            return await settling.advance(self._workspace, state.open_operation)
        turn = state.current_turn
        if state.removal_is_due:
            return await removal.remove_a_subagents_worktree(self._workspace)
        if state.apply_is_due:
            await live.apply(self._workspace)
            return None
        if turn is None:
            async with self._session.processes.resumed():  # A workflow changes files only through turns.
                return await workflows.advance(self._workspace) if state.workflow_is_due else None
        context = self._context(turn.id)
        if turn.stop:
            return await self._end(context)
        if recovery.was_cut_off_while_a_server_asked(turn):
            await self._session.decide(lambda _: recovery.withdraw_the_question(context.turn, self._cause))
            return await self._recover(context)
        if turn.state in WAITING_FOR_A_PERSON:
            async with self._session.processes.resumed():
                return await self._session.changed.until(lambda: context.turn is not turn)
        if turn.state is TurnState.QUEUED:
            return await self._run(context)
        return await self._recover(context)

    def _context(self, turn: str) -> TurnContext:
        return TurnContext(self._service, self._session, self._workspace, turn)

    async def _run(self, context: TurnContext) -> None:
        async def overtaken() -> None:
            """Returns when another turn comes first, such as a held prompt that the user has released."""
            await self._session.changed.until(lambda: self._session.state.current_turn is not context.turn)

        async with self._session.processes.resumed():
            await first_of(context.take_slot, overtaken)
        if context.turn.state is not TurnState.RUNNING:
            return None
        if without_worktree.can_begin(context):
            await converse(context, Committer(context), NO_EXTENSIONS)
            if context.turn.is_finished and not context.turn.operations:
                await self._workspace.remove_leftovers()
                return await context.advance(r.TurnEnded(context.id, TurnState.COMPLETED))
            # The model has called a tool. The turn goes on below, with a worktree and a new worker.
        try:
            await make_ready(self._workspace)
        except Refusal as refusal:
            await context.fail(refusal.message)
        is_live = self._session.state.live and context.turn.can_commit
        if is_live and not (context.turn.attempts or context.turn.spans):
            await self._start_from_the_checkout(context)
        async with Committer(context) as committer:
            try:
                chosen = self._require_extensions_and_key(context)
            except Refusal as lacking:
                return await context.advance(
                    r.AttentionNeeded(context.id, f"{lacking.message} Then continue.")
                )
            if (chosen.hooks and context.turn.kind != "query") or not context.turn.is_finished:
                async with self._session.processes.resumed():
                    await converse(context, committer, chosen)
            await self._settle(context)
            if is_live:
                await self._commit_and_apply(context, committer)
            elif self._session.state.origin.task:  # Its parent commits what it changed.
                changes, notes = await self._workspace.changes_so_far(context.id, after_crash=False)
                await context.advance(
                    r.TurnEnded(context.id, TurnState.COMPLETED, None, None, changes, notes)
                )
            elif context.turn.can_commit:
                await committer.commit()
            else:
                await context.advance(r.TurnEnded(context.id, TurnState.COMPLETED))
        await self._workspace.remove_leftovers()

    async def _start_from_the_checkout(self, context: TurnContext) -> None:
        if problem := await live.before_a_turn(self._workspace):
            text = f"This turn works without the user's latest edits. {problem}"
            await context.advance(r.Interjected(context.id, "hook", text))

    async def _commit_and_apply(self, context: TurnContext, committer: Committer) -> None:
        """Applies first, so that whoever sees the turn end finds its changes in the checkout."""
        state = self._session.state
        if context.turn.spans or state.paused or state.carried_by(context.id):
            await context.advance(
                *(r.Interjected(context.id, "notice", note) for note in await live.apply(self._workspace))
            )
        await committer.commit()
        # A hook may have changed files, and the commit may have ended a conflict.
        if context.turn.commit and (state.conflict or await committer.runs_programs()):
            await live.apply(self._workspace)

    def _require_extensions_and_key(self, context: TurnContext) -> Extensions:
        """Checks again for the key and managed hooks, which live only in memory and may have been lost."""
        turn = context.turn
        chosen = extensions_of(self._service, self._session, context.resolved)
        if turn.options.source == "eval":
            chosen = NO_EXTENSIONS
        if turn.needs_a_model and not turn.is_finished:
            context.endpoint()
        if turn.options.managed and not any(hook.source == "managed" for hook in chosen.listed):
            raise Refusal(
                Code.BAD_CONFIG,
                "It was started with managed hooks, and only a shell that sets them has them.",
            )
        return chosen

    async def _recover(self, context: TurnContext) -> None:
        await self._settle(context)
        if recovery.needs_a_decision(context.turn):
            changes, notes = await self._workspace.changes_so_far(context.id, after_crash=True)
            await context.advance(
                recovery.ask_for_decision(context.turn, " ".join((self._cause, *notes)), changes)
            )
        else:
            await context.advance(recovery.resume(context.turn, self._cause))

    async def _end(self, context: TurnContext) -> None:
        counted = await editing_subagents.stop_all(context)
        await self._settle(context)
        changes, notes = await self._workspace.changes_so_far(context.id, after_crash=False)
        await self._workspace.remove_leftovers()
        await self._session.decide(
            lambda _: [*counted, *recovery.end_as_ordered(context.turn, changes, notes)]
        )

    async def _settle(self, context: TurnContext) -> None:
        """Every process of the turn is gone by now, so what is on disk is final."""
        self._workspace.worktree.repair_pointers()
        if any(operation.runs_a_program for operation in context.turn.operations.values()):
            await self._settle_git(context)
        hashes = {}
        for operation in context.turn.operations_in(OperationState.INTENT_COMMITTED):
            for position, write in enumerate(operation.writes):
                path = self._workspace.worktree.path / write.path
                await trio.to_thread.run_sync(_finish_write, path, staging_name(operation.id, position))
                hashes[write.path] = await self._workspace.file_hash(path)
        await self._session.decide(lambda _: recovery.settle(context.turn, hashes, self._cause))

    async def _settle_git(self, context: TurnContext) -> None:
        takeover = Takeover(context, await self._workspace.confinement())
        if context.turn.is_finished and not (context.turn.stop or takeover.was_cut_off):
            return  # Its commit takes over what is left, and may run hooks to do so.
        if notes := (await takeover.settle(self._cause)).notes:
            await self._session.record(r.Interjected(context.id, "hook", "\n".join(notes)))

    async def _wait_out(self, fault: Failure) -> None:
        log.warning("Session %s is stalled: %s", self._session.files.id, fault.message)
        self._session.fault = fault
        self._session.announce()
        while self._session.fault:
            await trio.sleep(FAULT_PAUSE_SECONDS)
            await try_to_lift_fault(self._session)


async def try_to_lift_fault(session: LiveSession) -> None:
    if session.fault:
        trial = session.files.folder / "room"
        with contextlib.suppress(StorageFailed, OSError):
            await trio.to_thread.run_sync(replace_file, trial, bytes(MIB))
            trial.unlink()
            await session.refresh()
            session.fault = None
            session.announce()


def _finish_write(path: Path, staging: str) -> None:
    """A write that was cut off may have left its staging file, or a rename that is not yet synced."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        sync_folder(path.parent)
        (path.parent / staging).unlink()
