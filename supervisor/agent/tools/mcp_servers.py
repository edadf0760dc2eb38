"""A turn's use of its session's MCP servers. A server that fails causes a notice, and the turn goes on."""

import functools
import os
import shlex

import trio

from protocol import records as r
from protocol.tools.mcp import MCP_PREFIX, McpCall
from protocol.tools.outcome import Outcome
from supervisor.agent.turn.context import TurnContext
from supervisor.agent.turn.extensions import Extensions
from supervisor.agent.turn.spans import Spans
from supervisor.base.concurrency import all_of
from supervisor.mcp import server_tools
from supervisor.mcp.server import Launch, Server, ServerFailed
from supervisor.sandbox.confinement import Confinement


class McpServers:
    def __init__(
        self, context: TurnContext, confinement: Confinement, spans: Spans, chosen: Extensions
    ) -> None:
        self._context = context
        self._confinement = confinement
        self._spans = spans
        self._chosen = chosen
        self._servers = context.service.servers.setdefault(context.session.state.id, {})
        self._is_in_use = False

    async def begin(self) -> None:
        context = self._context
        service = self._context.service
        turn = self._context.turn
        could_call = not turn.options.unattended or any(
            rule.startswith(MCP_PREFIX) for rule in turn.settings.rules.allow
        )
        wanted = {name: await self._launch(name) for name in self._chosen.servers if could_call}
        for name in [name for name, server in self._servers.items() if server.launch != wanted.get(name)]:
            await self._servers.pop(name).stop()
        for name in wanted.keys() - self._servers.keys():
            self._servers[name] = Server(name, wanted[name], service.children, service.nursery)
        if wanted:
            self._is_in_use = True
            await self._spans.open_for_programs()  # A server can write as soon as it runs.
            await self.resume()
            context.session.show_progress(f"Waiting for the MCP servers: {', '.join(wanted)}.")
        try:
            await self._refresh(*self._servers.values())
        finally:
            context.session.show_progress(None)

    async def _launch(self, name: str) -> Launch:
        config = self._chosen.servers[name]
        session = self._context.session
        self._context.service.redactor.learn_by_name(config.env | config.headers)
        policy, environment = await self._confinement.for_integration(
            shlex.join((config.command or "", *config.args)),
            self._chosen.granted(name),
            self._context.workspace.readable(),
        )
        return Launch(config, policy, environment, session.state.folder, os.stat(session.state.folder).st_ino)

    async def _refresh(self, *servers: Server) -> None:
        context = self._context
        problems = []

        async def refresh(server: Server) -> None:
            try:
                await server.refresh()
            except ServerFailed as failure:
                problems.append(r.Interjected(context.id, "notice", str(failure)))

        await all_of(*(functools.partial(refresh, server) for server in servers))
        tools = server_tools.offered({name: server.tools for name, server in self._servers.items()})
        listed = context.service.redactor.struct(r.McpToolsListed(tools))
        await context.advance(
            *problems, *([listed] if listed.tools != context.session.state.server_tools else [])
        )

    async def call(self, call: McpCall) -> Outcome:
        tool = next(tool for tool in self._context.session.state.server_tools if tool.name == call.tool)
        server = self._servers[tool.server]
        try:
            if not server.is_running:
                await server.refresh()
        except ServerFailed as failure:
            return Outcome.failure(f"{failure} The call was not made.")
        try:
            return server_tools.result(await server.call(tool.own_name, call.arguments))
        except ServerFailed as failure:
            return Outcome.failure(f"{failure} It is unknown whether the call had an effect.")

    async def after(self, call: McpCall) -> None:
        """A call can change which tools there are, and a server that it brought down is started again."""
        tool = next(tool for tool in self._context.session.state.server_tools if tool.name == call.tool)
        await self._refresh(self._servers[tool.server])

    async def pause(self) -> bool:
        for server in self._servers.values() if self._is_in_use else ():
            await server.pause()
        return self._is_in_use

    async def resume(self) -> None:
        for server in self._servers.values() if self._is_in_use else ():
            await server.resume()

    async def end(self) -> None:
        with trio.CancelScope(shield=True):
            await self.pause()
        self._is_in_use = False
