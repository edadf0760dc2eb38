"""A call of an MCP server's tool."""

from protocol.tools.mcp import McpCall
from supervisor.agent.tools import secret_guard
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles


@handles(McpCall)
class McpHandler(Handler[McpCall]):
    async def prepare_further(self, prepared: Prepared) -> Prepared:
        await secret_guard.refuse_markers_in_named_files(self.context.session, self.operation)
        return prepared

    async def run(self, prepared: Prepared) -> Finished:
        async with self.toolbox.spans.while_programs_run():
            return Finished(await self.toolbox.mcp_servers.call(self.tool))

    async def clean_up(self) -> None:
        await self.toolbox.mcp_servers.after(self.tool)
