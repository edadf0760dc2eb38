"""A turn's use of its session's MCP servers. A server that fails causes a notice, and the turn goes on."""

import contextlib
import functools
import os
import shlex

import trio
from msgspec.structs import replace

from protocol import records as r
from protocol.added_tools import AddedTool
from protocol.tools.added import MCP_PREFIX, McpCall
from protocol.tools.outcome import Outcome
from supervisor.agent.turn.context import TurnContext
from supervisor.agent.turn.extensions import Extensions
from supervisor.agent.turn.spans import Spans
from supervisor.base.concurrency import all_of
from supervisor.base.wording import name_some
from supervisor.git.untrusted_folder import UntrustedFolder
from supervisor.mcp import forms, prompts, results, server_tools
from supervisor.mcp.server import Launch, Server, ServerFailed
from supervisor.processes.runner import RunnerLost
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
        if self._is_in_use:
            return
        context = self._context
        service = self._context.service
        turn = self._context.turn
        could_call = not turn.options.unattended or any(
            rule.startswith(MCP_PREFIX) for rule in turn.settings.rules.allow
        )
        is_needed = could_call or turn.options.from_a_server
        wanted = {name: await self._launch(name) for name in self._chosen.servers if is_needed}
        for name in [name for name, server in self._servers.items() if server.launch != wanted.get(name)]:
            await self._servers.pop(name).stop()
        for name in wanted.keys() - self._servers.keys():
            self._servers[name] = Server(
                name, wanted[name], service.children, service.nursery, service.sign_ins
            )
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
        redactor = self._context.service.redactor
        redactor.learn_by_name(config.env | config.headers)
        if config.oauth_client:
            redactor.learn(config.oauth_client.client_secret or "")
        policy, environment = await self._confinement.for_integration(
            shlex.join((config.command or "", *config.args)),
            self._chosen.granted(name),
            self._context.workspace.readable(),
        )
        if config.loopback and config.command:
            with contextlib.suppress(RunnerLost):  # The server then says what it cannot reach.
                policy = replace(policy, loopback=await self._context.workspace.open_loopback())
        return Launch(config, policy, environment, session.state.folder, os.stat(session.state.folder).st_ino)

    async def _refresh(self, *servers: Server, only_tools: bool = False) -> None:
        context = self._context
        problems = []

        async def refresh(server: Server) -> None:
            try:
                await server.refresh(only_tools=only_tools)
            except ServerFailed as failure:
                problems.append(r.Interjected(context.id, "notice", str(failure)))

        await all_of(*(functools.partial(refresh, server) for server in servers))
        listings = {name: server.listing for name, server in self._servers.items()}
        listed = context.service.redactor.struct(server_tools.as_a_record(listings))
        await context.advance(*problems, *([listed] if listed != context.session.state.served else []))

    def _tool_of(self, call: McpCall) -> AddedTool:
        return next(tool for tool in self._context.session.state.served.tools if tool.name == call.tool)

    async def call(self, call: McpCall, ask: forms.Ask) -> Outcome:
        tool = self._tool_of(call)
        server = self._servers[tool.server]
        try:
            if not server.is_running:
                await server.refresh()
        except ServerFailed as failure:
            return Outcome.failure(f"{failure} The call was not made.")
        try:
            return results.as_an_outcome(await server.call(tool, call.arguments, ask), self._save)
        except ServerFailed as failure:
            effect = (
                "It had no effect." if server.was_refused else "It is unknown whether the call had an effect."
            )
            return Outcome.failure(f"{failure} {effect}")

    def _save(self, name: str, content: bytes) -> str:
        UntrustedFolder(self._confinement.temporary).write(f"mcp/{name}", content)
        return str(self._confinement.temporary / "mcp" / name)

    async def after(self, call: McpCall) -> None:
        """A call can change which tools there are, and a server that it brought down is started again."""
        await self._refresh(self._servers[self._tool_of(call).server], only_tools=True)

    async def fetch_the_prompt(self) -> None:
        """Replaces the slash command that the user typed with the text of the server's prompt."""
        context = self._context
        await self.begin()
        name, *rest = context.turn.prompt.split(None, 1)
        known = {
            prompts.command_name(found.server, found.own_name): found
            for found in context.session.state.served.prompts
        }
        if (prompt := known.get(name.lower())) is None:
            await context.fail(
                f"No MCP server has the prompt {name}. There are: {name_some(list(known)) or 'none'}."
            )
        try:
            arguments = prompts.arguments_in("".join(rest), prompt)
            answer = await self._servers[prompt.server].get_prompt(prompt.own_name, arguments)
        except (ValueError, ServerFailed) as failure:
            await context.fail(str(failure))
        outcome = results.as_an_outcome(answer, self._save, shows_an_image=False)
        if not outcome.data.get("output"):
            await context.fail(
                f"The MCP server {prompt.server} gave no prompt. {outcome.data.get('error', '')}"
            )
        await context.advance(r.PromptRewritten(context.id, outcome.data["output"]))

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
