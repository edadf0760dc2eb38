"""The steps of every tool call: policy, approval, checkpoint, intent, effect. Always in that order."""

import contextlib
from collections.abc import AsyncIterator, Sequence
from typing import Any, Self

import msgspec
import trio

from protocol import records as r
from protocol.jobs import ActAtOnce
from protocol.session import Operation, Session
from protocol.states import WAITING_FOR_A_PERSON, Effect, OperationState
from protocol.tools.outcome import Outcome, ToolError
from supervisor.agent.hooks.events import Events
from supervisor.agent.hooks.runner import Hooks
from supervisor.agent.model.client import Model
from supervisor.agent.tools import approvals, formatters, live_rules, steering
from supervisor.agent.tools.handler import Finished, Handler, Prepared, Toolbox
from supervisor.agent.tools.handlers import handler_for
from supervisor.agent.tools.mcp_servers import McpServers
from supervisor.agent.tools.own_tools import OwnTools
from supervisor.agent.tools.shell_runner import ShellRunner
from supervisor.agent.turn.context import TurnContext
from supervisor.agent.turn.extensions import Extensions
from supervisor.agent.turn.spans import Spans
from supervisor.base.storage import StorageFailed
from supervisor.policy.verdicts import Allow, Deny
from supervisor.processes.workers import Worker
from supervisor.sandbox.confinement import Confinement

READS_AT_ONCE = 8
LEFT_RUNNING = (
    "What commands left running with `&` was ended with the turn. Only a background process outlasts it."
)

Ready = tuple[Handler[Any], Prepared]


class Pipeline:
    def __init__(
        self, context: TurnContext, confinement: Confinement, worker: Worker, model: Model, chosen: Extensions
    ) -> None:
        self._context = context
        spans = Spans(context)
        shell = ShellRunner(context, confinement)
        mcp_servers = McpServers(context, confinement, spans, chosen)
        own_tools = OwnTools(context, confinement.bounds.level)
        self.toolbox = Toolbox(
            context, confinement.bounds, worker, model, spans, shell, mcp_servers, own_tools, self._interrupt
        )
        self.events = Events(Hooks(context, confinement, spans, chosen))
        self._programs = (mcp_servers, self.events.hooks, shell)
        self._judged_by: object = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def end(self) -> None:
        for programs in self._programs:
            await programs.end()

    async def report_ended_processes(self) -> None:
        reasons = self.toolbox.shell.take_reasons()
        await self._context.advance(*(r.Interjected(self._context.id, "rules", reason) for reason in reasons))

    async def report_left_running(self) -> None:
        """Call it before `end`. The model may just have told the user that a server is up."""
        shell = self.toolbox.shell
        if shell.left_running and await shell.pause():
            await self._context.advance(r.Interjected(self._context.id, "rules", LEFT_RUNNING))

    async def advance(self, operation: Operation) -> None:
        """Returns after an approval, since the call must then be prepared afresh."""
        try:
            if not operation.intended:
                await self._begin(operation)
            elif finished := await handler_for(self.toolbox, operation).resume():
                await self._record(operation, finished)
        except ToolError as error:
            await self._record(operation, Finished(Outcome.failure(str(error))))

    async def _begin(self, operation: Operation) -> None:
        self._judged_by = self._users_choices()
        await self._context.advance(*live_rules.changes(self._context))
        handler = handler_for(self.toolbox, operation)
        approvals.require_hooks_to_see(self.events, handler)
        prepared = await handler.prepare()
        if await approvals.put_to_hooks(self.events, handler, prepared):
            return None
        verdict = approvals.final_verdict(self.events, handler, prepared.verdict)
        if isinstance(verdict, Deny):
            return await self._record(
                operation, Finished(Outcome.failure(verdict.reason)), OperationState.DENIED
            )
        if prepared.instead:
            return await self._finish_without_acting(operation, prepared.instead)
        if not approvals.is_approved(handler, prepared, verdict):
            return await self._wait_for_the_user(await approvals.request(self.events, handler, prepared))

        intent = r.IntentCommitted(self._context.id, operation.id, prepared.hash, prepared.evidence)
        if prepared.waits_with:
            return await self._wait_for_the_user(intent, *prepared.waits_with)
        if operation.runs_a_program:
            await self.toolbox.spans.open_for_programs()
        elif not operation.effect.is_harmless:
            await self.toolbox.spans.open(prepared.writes)
        elif neighbours := await self._reads_to_run_with(handler, prepared):
            return await self._run_at_once([(handler, prepared), *neighbours])
        if await self._record_unless_overtaken(intent):
            await self._run(handler, prepared)

    async def _reads_to_run_with(self, first: Handler[Any], prepared: Prepared) -> list[Ready]:
        """Returns the reads that directly follow this one in its reply, as far as none of them asks."""
        if not first.order_to_run_alongside(prepared):
            return []
        calls = self._context.turn.operations_by_call().values()
        due = [op for op in calls if op.is_open and op.attempt == first.operation.attempt]
        neighbours: list[Ready] = []
        with contextlib.suppress(ToolError):  # It is raised again when that call's turn comes.
            for operation in due[1:READS_AT_ONCE]:
                if operation.effect is not Effect.READ or operation.state is not OperationState.PROPOSED:
                    break
                handler = handler_for(self.toolbox, operation)
                later = await handler.prepare()
                if not (isinstance(later.verdict, Allow) and handler.order_to_run_alongside(later)):
                    break
                neighbours.append((handler, later))
        return neighbours

    async def _run_at_once(self, reads: list[Ready]) -> None:
        turn = self._context.id
        intents = (
            r.IntentCommitted(turn, handler.operation.id, prepared.hash) for handler, prepared in reads
        )
        if await self._record_unless_overtaken(*intents):
            orders = (handler.order_to_run_alongside(prepared) for handler, prepared in reads)
            await self.toolbox.worker.send(ActAtOnce(tuple(filter(None, orders))))
            for handler, prepared in reads:
                handler.is_ordered = True
                await self._run(handler, prepared)

    async def _run(self, handler: Handler[Any], prepared: Prepared) -> None:
        operation = handler.operation
        hash_before = await self._hash_of_the_checked_file(operation)
        try:
            finished = await handler.run(prepared)
        except trio.Cancelled:
            # Without a recorded stop this is a crash, and the call must stay in doubt.
            if self._context.turn.stop and (outcome := handler.outcome_if_stopped()):
                with contextlib.suppress(StorageFailed):
                    await self._record(operation, Finished(outcome), OperationState.CANCELLED)
            raise
        if finished:
            with trio.CancelScope(shield=True):
                has_changed = hash_before != await self._hash_of_the_checked_file(operation)
                await self._record(operation, finished, has_changed_the_file=has_changed)
            await handler.clean_up()

    async def _hash_of_the_checked_file(self, operation: Operation) -> str | None:
        name = formatters.checked_file(operation)
        return await self._context.workspace.file_hash(self.toolbox.bounds.worktree / name) if name else None

    async def _record_unless_overtaken(self, *records: r.Record) -> bool:
        """Returns False if the user said something, or picked a level, while the call was being prepared."""
        is_recorded = False

        def rule(_: Session) -> Sequence[r.Record]:
            nonlocal is_recorded
            is_recorded = (
                not steering.held_calls(self._context.turn) and self._judged_by == self._users_choices()
            )
            return records if is_recorded else ()

        await self._context.decide(rule)
        return is_recorded

    def _users_choices(self) -> object:
        state = self._context.users_session.state
        return state.overrides, state.grants, self._context.users_turn.options

    async def _finish_without_acting(self, operation: Operation, outcome: Outcome) -> None:
        """The fold lets nothing succeed without an intent, and a dry run is no exception."""
        if outcome.failed:
            return await self._record(operation, Finished(outcome))
        turn = self._context.id
        await self.toolbox.spans.open()
        await self._context.advance(
            r.IntentCommitted(turn, operation.id, operation.approval.hash if operation.approval else ""),
            r.OperationEnded(turn, operation.id, OperationState.SUCCEEDED, self._text_of(outcome)),
        )

    async def _wait_for_the_user(self, *asking: r.Record) -> None:
        async with self._paused():
            if await self._record_unless_overtaken(*asking):
                await self._until_answered()

    async def _interrupt(self, *asking: r.Record) -> None:
        async with self._paused():
            await self._context.advance(*asking)
            await self._until_answered()
        await self.toolbox.spans.note_that_programs_run()

    async def _until_answered(self) -> None:
        context = self._context
        await context.session.changed.until(lambda: context.turn.state not in WAITING_FOR_A_PERSON)
        await context.take_slot()

    @contextlib.asynccontextmanager
    async def _paused(self) -> AsyncIterator[None]:
        """What the user edits meanwhile falls between two spans, so it is not taken for the turn's work."""
        spans = self.toolbox.spans
        left_running = any([await programs.pause() for programs in self._programs])
        await spans.close()
        yield
        await spans.forget_ahead()
        if left_running:
            await spans.open_for_programs()
            for programs in self._programs:
                await programs.resume()

    def _text_of(self, outcome: Outcome) -> str:
        return msgspec.json.encode(self._context.service.redactor.data(outcome.data, by_name=True)).decode()

    async def _record(
        self,
        operation: Operation,
        finished: Finished,
        state: OperationState | None = None,
        *,
        has_changed_the_file: bool = False,
    ) -> None:
        outcome = finished.outcome
        ended = r.OperationEnded(
            self._context.id,
            operation.id,
            state or (OperationState.FAILED if outcome.failed else OperationState.SUCCEEDED),
            self._text_of(outcome),
            formatters.findings(operation, outcome.data, has_changed_the_file),
            left_running=operation.runs_a_program and self.toolbox.shell.left_running,
        )
        with trio.CancelScope(shield=True):  # What is known to have happened must not be left in doubt.
            await self._context.session.record(ended, *finished.records)
