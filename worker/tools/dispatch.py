"""The worker's part of a call: planning a write, and acting once the intent is durable."""

import errno
import importlib
import inspect
import pkgutil
import ssl
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import trio

from protocol.jobs import Act, Planned, PlanWrite, Report, WorktreeJob
from protocol.tools import parse_call
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.tool import Tool
from worker.repomap.index import Index
from worker.tools import plans, writing
from worker.tools.drafts import WritingTool
from worker.tools.registry import RUNNERS, ToolContext

READ_SECONDS = 60
_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)

# Each file registers its tools as it is imported.
for _module in pkgutil.iter_modules([str(Path(__file__).parent)]):
    importlib.import_module(f"{__package__}.{_module.name}")


class Tools:
    def __init__(self, job: WorktreeJob, index: Index, certificates: ssl.SSLContext) -> None:
        self._subfolder = job.subfolder
        self._worktree = Path(job.worktree)
        self._temporary = Path(job.policy.temporary) if job.policy.temporary else None
        self._index = index
        self._certificates = certificates
        self._plan: list[plans.FilePlan] = []
        self._planned: dict[str | None, bytes | None] = {}
        """The file contents that were planned since the last plan that assumed nothing, by hash."""

    def plan(self, order: PlanWrite) -> Planned:
        tool = parse_call(order.call, (order.call.name,))
        assumed = {self._worktree / name: self._planned[digest] for name, digest in order.assuming.items()}
        self._planned = self._planned if assumed else {}
        assert isinstance(tool, WritingTool)
        try:
            self._plan = plans.plan(tool, self._worktree, assumed, self._subfolder, self._temporary)
            preview = plans.diff(self._plan)
        except (ToolError, OSError) as error:
            unapplied = {} if tool.has_path else {"applied": False}
            return Planned(instead=Outcome.failure(_explain(error), **unapplied))
        instead = Outcome(plans.result(tool, self._plan)) if plans.is_a_dry_run(tool) else None
        contents = {file.hashes(): file.after for file in self._plan}
        self._planned |= {hashes.after: content for hashes, content in contents.items()}
        return Planned(tuple(contents), preview, instead)

    async def act(self, order: Act) -> Report:
        tool = parse_call(order.call, (order.call.name,))
        context = ToolContext(order, self._worktree, self._subfolder, self._index, self._certificates)
        try:
            outcome = await self._run(tool, context)
        except trio.TooSlowError:
            outcome = Outcome.failure(f"Gave up after {READ_SECONDS} seconds. Narrow it down.")
        except (ToolError, OSError) as error:
            no_room = isinstance(error, OSError) and error.errno in _STORAGE_ERRORS
            return Report(order.operation, Outcome.failure(_explain(error)), storage_failed=no_room)
        return Report(order.operation, outcome, hash=context.read_hash)

    async def act_at_once(self, orders: Sequence[Act]) -> list[Report]:
        reports = {}

        async def act(order: Act) -> None:
            reports[order.operation] = await self.act(order)

        async with trio.open_nursery() as nursery:
            for order in orders:
                nursery.start_soon(act, order)
        return [reports[order.operation] for order in orders]

    async def _run(self, tool: Tool, context: ToolContext) -> Outcome:
        if isinstance(tool, WritingTool):
            await trio.to_thread.run_sync(writing.carry_out, self._plan, context.order.operation)
            return Outcome(await trio.to_thread.run_sync(plans.result, tool, self._plan))
        runner = RUNNERS[type(tool)]
        if inspect.iscoroutinefunction(runner):
            return cast(Outcome, await runner(tool, context))
        with trio.fail_after(READ_SECONDS):
            return Outcome(await trio.to_thread.run_sync(runner, tool, context, abandon_on_cancel=True))


def _explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    return str(error)
