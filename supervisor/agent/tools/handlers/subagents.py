"""The `task` and `critique` tools. A subagent's work is all in a journal, so it survives a crash."""

import contextlib
import dataclasses
import functools
from collections.abc import Awaitable, Callable
from pathlib import Path

from protocol import records as r
from protocol.errors import Refusal
from protocol.jobs import FailAttempt
from protocol.settings import Settings
from protocol.states import OperationState
from protocol.tools import parse_call
from protocol.tools.critique import Critique
from protocol.tools.outcome import Outcome, ToolError, error_result
from protocol.tools.task import Task
from supervisor.agent.model.instructions import read_clipped
from supervisor.agent.tools import editing_subagents, subagent_rules, subagent_settings
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles
from supervisor.base.concurrency import all_of, first_of
from supervisor.policy.verdicts import Ask, strictest
from supervisor.processes.workers import Worker


@handles(Task, Critique)
class SubagentHandler(Handler[Task | Critique]):
    async def prepare_further(self, prepared: Prepared) -> Prepared:
        tool = self.tool
        if not isinstance(tool, Task):
            return prepared
        if tool.edits:
            editing_subagents.require_allowed(self.context, tool)
        settings = subagent_settings.of(self.context, self.operation, tool)
        if not tool.model or settings.url == self.context.turn.settings.url:
            return prepared
        risk = f"The subagent would send your code to another provider: {settings.backend}, {settings.model}."
        return dataclasses.replace(prepared, verdict=strictest(Ask(risk, waivable=False), prepared.verdict))

    async def run(self, prepared: Prepared) -> None:
        if isinstance(self.tool, Task) and self.tool.edits:
            await editing_subagents.start(self.context, self.operation, self.tool)

    async def resume(self) -> Finished | None:
        """Returns this subagent's result, or else has each of the reading ones take a step."""
        if isinstance(self.tool, Task) and self.tool.edits:
            await editing_subagents.start(self.context, self.operation, self.tool)
            if not await self._step_side_by_side():
                return await editing_subagents.finish(self.toolbox, self.operation.id)
        elif result := subagent_rules.result(self.context.turn, self.operation, self.tool, self._rubric()):
            return Finished(Outcome(result))
        else:
            self._settings()  # Raises if its model can no longer be used.
            await self._step_side_by_side()
        return None

    async def _step_side_by_side(self) -> bool:
        """Returns whether any subagent had a step to take. A worker makes one request at a time."""
        due = []
        for operation in subagent_rules.running(self.context.turn):
            assert operation.call
            tool = parse_call(operation.call, (operation.call.name,))
            assert isinstance(tool, Task | Critique)
            handler = SubagentHandler(self.toolbox, operation, tool)
            with contextlib.suppress(ToolError):  # It is raised again when that call's turn comes.
                if handler._has_a_step_to_take():
                    due.append(functools.partial(handler._step, handler._settings(), handler._rubric()))
        if due:
            first = functools.partial(due[0], self.toolbox.worker)
            await all_of(first, *(functools.partial(self._with_a_new_worker, step) for step in due[1:]))
        return bool(due)

    def _has_a_step_to_take(self) -> bool:
        if isinstance(self.tool, Task) and self.tool.edits:
            return False
        return not subagent_rules.result(self.context.turn, self.operation, self.tool, self._rubric())

    async def _with_a_new_worker(self, step: Callable[[Worker], Awaitable[None]]) -> None:
        settings = self.context.turn.settings
        async with self.context.service.workers.take() as worker:
            await worker.send(self.toolbox.shell.confinement.job(settings))
            await first_of(lambda: step(worker), lambda: worker.listen(settings.worker_timeout_sec))

    async def _step(self, settings: Settings | None, rubric: str, worker: Worker) -> None:
        context = self.context
        outcome = await self.toolbox.model.other(settings, worker).ask(
            lambda state: subagent_rules.next_request(state, context.turn, self.operation, self.tool, rubric)
        )
        if isinstance(outcome, FailAttempt) and context.turn.operations[self.operation.id].is_open:
            failed = error_result(outcome.reason)
            await context.advance(
                r.OperationEnded(context.id, self.operation.id, OperationState.FAILED, failed)
            )

    def _settings(self) -> Settings | None:
        """Returns None if the subagent uses the turn's own model."""
        if not isinstance(self.tool, Task):
            return None
        own = self.context.turn.settings
        chosen = subagent_settings.of(self.context, self.operation, self.tool)
        return None if (chosen.url, chosen.model) == (own.url, own.model) else chosen

    def _rubric(self) -> str:
        if not isinstance(self.tool, Critique):
            return ""
        project = Path(self.context.session.state.origin.project)
        chosen = self.context.turn.settings.rubric.rubric_path
        try:
            text = read_clipped(project / (chosen or ".small-harness/rubric.md"), project)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        if chosen and not text:
            raise ToolError(f"There is no rubric at {chosen} in the project.")
        return text if subagent_rules.criteria(text) else f"{text}\n{subagent_rules.DEFAULT_RUBRIC}".strip()
