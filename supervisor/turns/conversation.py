"""The turn loop. It reads the state and takes the next step, so a recovered turn is no different."""

import functools

from protocol import jobs as j
from protocol.conversation import Prompt
from protocol.session import Operation
from protocol.states import OperationState
from protocol.tools import Critique, Task, ToolError, parse_call
from supervisor.concurrency import first_of
from supervisor.integrations.chosen import Integrations
from supervisor.processes.workers import Worker
from supervisor.rules import context as requests
from supervisor.rules import delegation, holding, prompts, wandering
from supervisor.turns import briefing
from supervisor.turns.asking import Model
from supervisor.turns.calls import Calls
from supervisor.turns.commit import Committer
from supervisor.turns.compacting import Compactor
from supervisor.turns.context import TurnContext
from supervisor.turns.routing import Router


async def converse(context: TurnContext, committer: Committer, chosen: Integrations) -> None:
    """Returns once the model has no more to say. However it ends, the turn's processes are gone."""
    confinement = await context.workspace.confinement()
    service, settings = context.service, context.turn.settings
    async with service.workers.take() as worker, Calls(context, confinement, worker, chosen) as calls:
        conversation = Conversation(context, worker, Model(context, worker), calls, committer)
        service.busy_workers[context.id] = worker
        try:
            await first_of(
                functools.partial(conversation.run, confinement.job(settings)),
                functools.partial(worker.listen, settings.worker_timeout_sec),
                context.until_stopped,
                calls.spans.capture_ahead,
            )
        finally:
            del service.busy_workers[context.id]
            context.session.show(None)


class Conversation:
    def __init__(
        self, context: TurnContext, worker: Worker, model: Model, calls: Calls, committer: Committer
    ) -> None:
        self._context = context
        self._worker = worker
        self._model = model
        self._calls = calls
        self._committer = committer
        self._compactor = Compactor(context, model, calls.events)
        self._router = Router(context, model)

    async def run(self, job: j.WorktreeJob) -> None:
        context, events = self._context, self._calls.events
        await self._worker.send(job)
        if context.turn.needs_a_model and not context.turn.is_finished:
            await self._model.pick_if_unnamed()
        if context.turn.kind == "compact":
            return await self._compactor.on_request()
        if brief := context.turn.brief:
            await self._model.ask(
                lambda _: requests.Request("query", brief.system, [Prompt(brief.text)], brief.tools)
            )
            return None
        is_asked = context.turn.kind == "prompt" and not context.turn.is_finished
        if is_asked and all(each.purpose == "route" for each in context.turn.attempts.values()):
            await events.begin()
            await self._router.begin()
            await briefing.brief(
                context, self._worker, job, await self._model.window(), self._calls.is_guarded
            )
        if is_asked:
            await self._calls.servers.begin()
        while not context.turn.is_finished:
            await self._calls.report_ended_processes()
            await context.advance(*holding.held_calls(context.turn))
            if await events.around_calls():
                continue
            if (operation := self._calls.next()) is None:
                await self._step()
            elif operation.intended:
                await self._help(operation)
            else:
                await self._calls.advance(operation)
        await self._calls.report_ended_processes()
        await events.finish()
        await self._calls.end()
        if is_asked and (change := await self._committer.change_to_describe()):
            question = Prompt(
                context.session.redactor.text(prompts.commit_request(context.turn.task, *change))
            )
            await self._model.lesser().ask(
                lambda _: requests.Request("commit_message", prompts.COMMIT_MESSAGE, [question])
            )

    async def _step(self) -> None:
        context, session = self._context, self._context.session
        await self._calls.events.halt_if_asked()
        await context.advance(*wandering.loop(session.state, context.turn))
        if check := wandering.drift_check(session.state, context.turn):
            await self._model.ask(
                lambda _: check, lambda reply: wandering.after_drift_check(session.state, context.turn, reply)
            )
        await self._router.before_step()
        await self._compactor.if_needed()
        await self._calls.events.after_compaction()
        await self._calls.events.halt_if_asked()
        outcome = await self._model.ask(lambda state: requests.next_step(state, context.turn.settings))
        if isinstance(outcome, j.FailAttempt) and outcome.fault != "overflow":
            return await self._router.after_a_failure(outcome)
        await self._compactor.after_step(outcome)

    async def _help(self, operation: Operation) -> None:
        """One step of a `task` or a `critique`."""
        context = self._context
        assert operation.call
        tool = parse_call(operation.call, (operation.call.name,))
        assert isinstance(tool, Task | Critique)
        try:
            rubric = briefing.rubric(context) if isinstance(tool, Critique) else ""
        except ToolError as error:
            return await self._calls.answer(operation, OperationState.FAILED, {"error": str(error)})
        if result := delegation.result(context.turn, operation, tool, rubric):
            return await self._calls.answer(operation, OperationState.SUCCEEDED, result)
        await self._model.ask(
            lambda state: delegation.next_request(state, context.turn, operation, tool, rubric)
        )
