"""The `task` and `critique` tools. A subagent takes one step at a time, so it survives a crash."""

from pathlib import Path

from protocol.errors import Refusal
from protocol.tools.critique import Critique
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.task import Task
from supervisor.agent.model.instructions import read_clipped
from supervisor.agent.tools import subagent_rules
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles


@handles(Task, Critique)
class SubagentHandler(Handler[Task | Critique]):
    async def run(self, prepared: Prepared) -> None:
        return None

    async def resume(self) -> Finished | None:
        context = self.context
        rubric = self._rubric() if isinstance(self.tool, Critique) else ""
        if result := subagent_rules.result(context.turn, self.operation, self.tool, rubric):
            return Finished(Outcome(result))
        await self.toolbox.model.ask(
            lambda state: subagent_rules.next_request(state, context.turn, self.operation, self.tool, rubric)
        )
        return None

    def _rubric(self) -> str:
        project = Path(self.context.session.state.origin.project)
        chosen = self.context.turn.settings.rubric.rubric_path
        try:
            text = read_clipped(project / (chosen or ".small-harness/rubric.md"), project)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        if chosen and not text:
            raise ToolError(f"There is no rubric at {chosen} in the project.")
        return text if subagent_rules.criteria(text) else f"{text}\n{subagent_rules.DEFAULT_RUBRIC}".strip()
