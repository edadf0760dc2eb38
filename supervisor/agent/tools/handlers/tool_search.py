"""The `tool_search` tool."""

from protocol import records as r
from protocol.tools.outcome import Outcome
from protocol.tools.tool_search import ToolSearch
from supervisor.agent.model import on_demand
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles
from supervisor.base.wording import one_line


@handles(ToolSearch)
class ToolSearchHandler(Handler[ToolSearch]):
    async def run(self, prepared: Prepared) -> Finished:
        state = self.context.session.state
        found = on_demand.search(state, self.tool.query)
        if not found:
            return Finished(Outcome({"output": "No tool matches. Try other words, or a server's name."}))
        lines = [f"- {tool.name}: {one_line(tool.description, 120)}" for tool in found]
        loaded = r.ToolsLoaded(on_demand.loaded_after(state, found))
        return Finished(Outcome({"output": "\n".join(["You can now call:", *lines])}), [loaded])
