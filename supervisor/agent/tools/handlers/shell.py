"""The `shell` tool, and what it shares with other tools that run commands."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import trio

from protocol import records as r
from protocol.conflicts import RESOLVE
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.shell import Shell
from supervisor.agent.tools import background, named_paths, secret_guard
from supervisor.agent.tools.handler import Finished, Handler, Prepared, T, handles
from supervisor.base.concurrency import first_of
from supervisor.base.storage import StorageFailed
from supervisor.processes.log import end_of
from supervisor.processes.runner import RunnerLost
from supervisor.sessions.live import Live

_FIRST_PAUSE_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 30
_KEPT_CHARACTERS = 2000


class CommandHandler(Handler[T]):
    def commands(self) -> Sequence[Shell]:
        raise NotImplementedError

    def folder(self) -> Path:
        """Where the commands start."""
        raise NotImplementedError

    def result(self, results: list[dict[str, Any]]) -> dict[str, Any]:
        """Combines the commands' results into the call's result."""
        return results[0]

    async def run(self, prepared: Prepared) -> Finished:
        self._show("")
        try:
            async with self.toolbox.spans.while_programs_run():
                results = await first_of(self._run_the_commands, self._keep_the_output)
        except RunnerLost as lost:
            printed = {"output": self._output_so_far} if self._output_so_far else {}
            return Finished(Outcome.failure(str(lost), **printed))
        return Finished(Outcome(self.result(results), failed=bool(results[-1]["exitCode"])))

    async def _run_the_commands(self) -> list[dict[str, Any]]:
        return [
            await self.toolbox.shell.run(command, self.folder(), self._show) for command in self.commands()
        ]

    async def _keep_the_output(self) -> NoReturn:
        """Records it ever more rarely, so that a long command does not fill the journal."""
        pause = _FIRST_PAUSE_SECONDS
        kept = ""
        while True:
            await trio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)
            if (text := end_of(self._output_so_far, _KEPT_CHARACTERS)) != kept:
                kept = text
                with trio.CancelScope(shield=True), contextlib.suppress(StorageFailed):
                    await self.context.session.record(r.OutputSeen(self.context.id, self.operation.id, text))

    def _show(self, text: str) -> None:
        session = self.context.session
        session.show(Live(self.operation.id, session.redactor.so_far(text)))

    @property
    def _output_so_far(self) -> str:
        live = self.context.session.live
        return live.text if live else ""

    def outcome_if_stopped(self) -> Outcome:
        return Outcome({"output": self._output_so_far, "exitCode": -1, "cancelled": True}, failed=True)

    async def clean_up(self) -> None:
        await self.toolbox.spans.close_if_git_was_used()


@handles(Shell)
class ShellHandler(CommandHandler[Shell]):
    async def prepare_further(self, prepared: Prepared) -> Prepared:
        await secret_guard.refuse_markers_in_named_files(self.context.session, self.operation)
        if self.tool.workdir:
            folder = self.folder()
            if not self.toolbox.bounds.is_in_workspace(folder):
                raise ToolError(f"`workdir` must be in the workspace, and {self.tool.workdir} is not.")
            if not os.path.isdir(folder):
                raise ToolError(f"There is no folder {self.tool.workdir}, which `workdir` names.")
        if self.tool.background:
            background.require_room(self.context.session)
        return prepared

    async def run(self, prepared: Prepared) -> Finished:
        if not self.tool.background:
            return await super().run(prepared)
        try:
            async with self.toolbox.spans.while_programs_run():
                outcome = await background.start(self.toolbox, self.operation, self.tool, self.folder())
        except RunnerLost as lost:
            return Finished(Outcome.failure(str(lost)))
        return Finished(outcome)

    def commands(self) -> Sequence[Shell]:
        return [self.tool]

    def folder(self) -> Path:
        """A formatter's command and that of `/resolve` are ours, and name paths from the root."""
        is_ours = self.operation.kind == "check" or self.context.turn.options.source == RESOLVE
        bounds = self.toolbox.bounds
        if self.tool.workdir:
            return named_paths.meant_by(bounds, self.tool.workdir)
        return bounds.worktree if is_ours else bounds.working_folder
