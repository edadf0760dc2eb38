"""A call of a tool that the user wrote. It gets a sandbox of its own, with only what it declares."""

import contextlib
import dataclasses
import sys
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from protocol import sandbox
from protocol.states import Effect
from protocol.tools.added import OwnCall
from protocol.tools.outcome import Outcome, ToolError
from supervisor.agent.tools import own_tools, secret_guard
from supervisor.agent.tools.handler import Finished, Handler, Prepared, handles
from supervisor.base.wording import clipped_result
from supervisor.config.own_tools.definitions import Definition
from supervisor.processes.runner import LONGEST_TIMEOUT_SECONDS, Runner, RunnerLost

_ERROR_CHARACTERS = 4000


@handles(OwnCall)
class OwnToolHandler(Handler[OwnCall]):
    @property
    def _own(self) -> Definition:
        return self.toolbox.own_tools.named(self.tool.tool)

    async def prepare_further(self, prepared: Prepared) -> Prepared:
        declared = self._own.tool
        if self.operation.effect not in (declared.effect, Effect.COMMAND):
            raise ToolError("The tool has changed since this call was made. Call it again.")
        required = declared.parameters.get("required")
        for name in required if isinstance(required, list) else ():
            if self.tool.arguments.get(str(name)) is None:
                raise ToolError(f"The argument {name} is missing.")
        await secret_guard.refuse_markers_in_named_files(self.context.session, self.operation)
        await self.toolbox.own_tools.copy_of(self._own.folder)
        # An approval must not pass to a tool that has since declared more.
        return dataclasses.replace(prepared, scope=" ".join(declared.access))

    async def run(self, prepared: Prepared) -> Finished:
        may_write = self.operation.runs_a_program
        try:
            async with self.toolbox.spans.while_programs_run() if may_write else contextlib.nullcontext():
                done = await self._run_in_a_sandbox()
        except RunnerLost as lost:
            return Finished(Outcome.failure(str(lost)))
        output = clipped_result(done.output)
        if done.timed_out:
            return Finished(Outcome.failure(f"It was ended after {self._own.seconds:g} s.", output=output))
        if done.exit_code:
            said = done.errors.strip()[-_ERROR_CHARACTERS:]
            return Finished(Outcome.failure(said or f"It exited with code {done.exit_code}.", output=output))
        return Finished(Outcome({"output": output}))

    async def _run_in_a_sandbox(self) -> sandbox.Finished:
        own = self._own
        copy = await self.toolbox.own_tools.copy_of(own.folder)
        command = own_tools.command_of(own, copy)
        policy, environment = await self.toolbox.shell.sandbox_with(
            network="network" in own.tool.access,
            writing="write" in own.tool.access,
            programs=[] if own.command else [Path(sys.executable)],
        )
        # A request to the session's dev server would be an effect, and a read is repeated after a crash.
        loopback = policy.loopback if own.tool.access else None
        policy = replace(policy, read_only=(*policy.read_only, str(copy)), loopback=loopback)
        order = sandbox.Run(
            command,
            str(self.toolbox.bounds.working_folder),
            environment,
            min(own.seconds, LONGEST_TIMEOUT_SECONDS),
            stdin=msgspec.json.encode(self.tool.arguments),
            separate=True,
        )
        runner = Runner(self.context.service.children, policy)
        try:
            return await runner.run(order)
        finally:
            with trio.CancelScope(shield=True):
                await runner.end()
