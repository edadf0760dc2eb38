"""The tools that write files. The worker plans the write, and the supervisor checks the plan."""

import dataclasses
import os
from pathlib import Path

from msgspec.structs import replace

from protocol import jobs as j
from protocol import records as r
from protocol.conversation import ToolCall
from protocol.paths import resolve
from protocol.tools.apply_patch import ApplyPatch
from protocol.tools.batch_edit import BatchEdit
from protocol.tools.file_edit import FileEdit
from protocol.tools.file_write import FileWrite
from protocol.tools.outcome import ToolError
from supervisor.agent.tools import formatters, named_paths, secret_guard
from supervisor.agent.tools.handler import Prepared, handles
from supervisor.agent.tools.handlers.in_worker import InWorker
from supervisor.policy.verdicts import Allow, Deny, strictest
from supervisor.processes.workers import WorkerLost
from supervisor.sessions.secret_files import is_secret_file
from supervisor.worktrees import busy_files


@handles(FileWrite, FileEdit, ApplyPatch, BatchEdit)
class EditHandler(InWorker[FileWrite | FileEdit | ApplyPatch | BatchEdit]):
    _with_secrets: ToolCall | None = None
    """The call with a file's secrets in place of their markers. It is never recorded."""

    async def prepare(self) -> Prepared:
        if self.tool.has_path:
            return await super().prepare()
        return await self.prepare_further(Prepared(self.tool, Allow()))  # Each of its files is judged.

    async def prepare_further(self, prepared: Prepared) -> Prepared:
        session = self.context.session
        if isinstance(self.tool, FileWrite | FileEdit) and prepared.path:
            self._with_secrets = await secret_guard.with_secrets(session, self.call, self.tool, prepared.path)
        order = j.PlanWrite(self._call_for_the_worker(), self.assuming)
        planned = await self.toolbox.worker.ask(order, j.Planned)
        if not (planned.files or planned.instead) or any("\0" in file.path for file in planned.files):
            raise WorkerLost("The worker proposed a write without saying what it would write, and was ended.")
        bounds = self.toolbox.bounds
        paths = [resolve(bounds.worktree, os.path.join(".", file.path)) for file in planned.files]
        if prepared.path and paths not in ([], [prepared.path]):
            raise ToolError("The path changed a moment ago. Nothing was written.")

        verdicts = [await self.verdict_on(self.tool, path) for path in paths if path != prepared.path]
        prepared = dataclasses.replace(prepared, verdict=strictest(prepared.verdict, *verdicts))
        if isinstance(prepared.verdict, Deny) or planned.instead:
            return dataclasses.replace(prepared, instead=planned.instead)
        if not prepared.path and any(is_secret_file(path.name) for path in paths):
            await session.learn_secrets(everywhere=True)
        if not self._with_secrets:
            await secret_guard.refuse_markers(session, self.operation, paths)
        # A temporary file is in no checkpoint and no commit.
        writes = [
            await self._evidence(path, file)
            for path, file in zip(paths, planned.files, strict=True)
            if not bounds.is_temporary(path)
        ]
        return dataclasses.replace(prepared, writes=tuple(writes), preview=planned.diff)

    def _call_for_the_worker(self) -> ToolCall:
        """The worker does not know the other names of a temporary file."""
        call = self._with_secrets or self.call

        def real(name: str) -> str:
            if "\0" in name:  # The worker says what is wrong with it.
                return name
            bounds = self.toolbox.bounds
            path = named_paths.meant_by(bounds, name)
            return str(path) if bounds.is_temporary(path) else named_paths.in_this_worktree(bounds, name)

        return replace(call, arguments=call.arguments | self.tool.with_paths(real))

    async def _evidence(self, path: Path, file: j.PlannedFile) -> r.FileEvidence:
        if file.path in self.assuming:
            return r.FileEvidence(file.path, file.before, file.after)
        context = self.context
        name = str(path.relative_to(self.toolbox.bounds.worktree))
        if await busy_files.is_being_written(context.workspace, context.turn, os.fsencode(name)):
            raise ToolError(
                f"Another program keeps writing {name}, so a change to it could not be undone. "
                "Nothing was written."
            )
        present = await context.workspace.file_hash(path)
        if (name, present) != (file.path, file.before):
            raise ToolError("The file changed a moment ago. Read it again. Nothing was written.")
        overwrites = isinstance(self.tool, FileWrite) and present and self.operation.attempt
        if overwrites and context.session.state.seen.get(name, present) != present:
            raise ToolError(f"{name} has changed since you read it. Read it again. Nothing was written.")
        return r.FileEvidence(name, present, file.after)

    def order(self, prepared: Prepared) -> j.Act:
        return replace(super().order(prepared), call=self._call_for_the_worker())

    async def consequences(self, prepared: Prepared, report: j.Report) -> list[r.Record]:
        seen = self.context.session.state.seen
        # The model's own change neither makes its knowledge stale, nor brings stale knowledge up to date.
        known = [write for write in prepared.writes if seen.get(write.path, "") == write.before]
        written = [write.path for write in prepared.writes if write.after]
        return [
            *(r.FileSeen(write.path, write.after) for write in known),
            *formatters.propose(self.context.turn, self.operation, written),
            *await super().consequences(prepared, report),
        ]
