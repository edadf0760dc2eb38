"""A call of an MCP server's tool. What the server asks meanwhile is put to the user as a question."""

from collections.abc import Sequence

import msgspec

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.tools.added import McpCall
from protocol.tools.question import Question
from supervisor.agent.tools import secret_guard
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles
from supervisor.base import tool_calls


@handles(McpCall)
class McpHandler(Handler[McpCall]):
    async def prepare_further(self, prepared: Prepared) -> Prepared:
        await secret_guard.refuse_markers_in_named_files(self.context.session, self.operation)
        return prepared

    async def run(self, prepared: Prepared) -> Finished:
        async with self.toolbox.spans.while_programs_run():
            return Finished(await self.toolbox.mcp_servers.call(self.tool, self._ask))

    async def _ask(self, text: str, options: Sequence[str]) -> str | None:
        context = self.context
        if context.turn.options.unattended or context.session.state.origin.task:
            return None
        name = context.turn.next_operation_id()
        asked = context.session.redactor.data({"question": text, "options": list(options)})
        call = ToolCall(name, Question.name, asked)
        await self.toolbox.interrupt(
            tool_calls.proposed(context.id, name, "question", self.operation.attempt, call),
            r.IntentCommitted(context.id, name),
            r.QuestionAsked(context.id, name),
        )
        answer: str = msgspec.json.decode(context.turn.operations[name].result)["answer"]
        return answer

    async def clean_up(self) -> None:
        await self.toolbox.mcp_servers.after(self.tool)
