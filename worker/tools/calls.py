"""The worker's part of a call: planning a write, and acting once the intent is durable."""

import errno
import hashlib
import ssl
from pathlib import Path
from typing import Any

import trio

from protocol import tools as t
from protocol.jobs import Act, Planned, PlanWrite, Report
from worker.repomap import answers
from worker.repomap.index import Index
from worker.tools import plans, reading, searching, web, writing
from worker.tools.attributes import attributes_of
from worker.tools.opening import read_file

READ_SECONDS = 60
_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


class Tools:
    def __init__(self, worktree: Path, index: Index, certificates: ssl.SSLContext) -> None:
        self._worktree = worktree
        self._index = index
        self._certificates = certificates
        self._plan: list[plans.FilePlan] = []
        self._planned: dict[str | None, bytes | None] = {}
        """By hash, the contents that were planned since the last plan that assumed nothing."""

    def plan(self, order: PlanWrite) -> Planned:
        tool = t.parse_call(order.call, (order.call.name,))
        assumed = {self._worktree / name: self._planned[digest] for name, digest in order.assuming.items()}
        self._planned = self._planned if assumed else {}
        assert isinstance(tool, t.WritingTool)
        try:
            self._plan = plans.plan(tool, self._worktree, assumed)
            preview = plans.diff(self._plan)
        except (t.ToolError, OSError) as error:
            unapplied = {"applied": False} if isinstance(tool, t.ApplyPatch | t.BatchEdit) else {}
            return Planned(instead={"error": _explain(error), **unapplied})
        is_dry_run = isinstance(tool, t.BatchEdit) and tool.dry_run
        instead = plans.result(tool, self._plan) if is_dry_run else None
        proposals = {file.proposal(): file.after for file in self._plan}
        self._planned |= {proposal.after: content for proposal, content in proposals.items()}
        return Planned(tuple(proposals), preview, instead)

    async def act(self, order: Act) -> Report:
        tool = t.parse_call(order.call, (order.call.name,))
        try:
            if isinstance(tool, t.WritingTool):
                await trio.to_thread.run_sync(writing.carry_out, self._plan, order.operation)
                return Report(order.operation, await trio.to_thread.run_sync(plans.result, tool, self._plan))
            if isinstance(tool, t.WebFetch):
                return Report(order.operation, await web.fetch(tool, self._certificates, order))
            with trio.fail_after(READ_SECONDS):
                return await trio.to_thread.run_sync(self._read, tool, order, abandon_on_cancel=True)
        except trio.TooSlowError:
            return Report(
                order.operation, {"error": f"Gave up after {READ_SECONDS} seconds. Narrow it down."}
            )
        except (t.ToolError, OSError) as error:
            no_room = isinstance(error, OSError) and error.errno in _STORAGE_ERRORS
            return Report(order.operation, {"error": _explain(error)}, storage_failed=no_room)

    def _read(self, tool: t.Tool, order: Act) -> Report:
        path = Path(order.path or "")
        if not isinstance(tool, t.FileRead):
            return Report(order.operation, self._look(tool, path))
        if (found := read_file(path)) is None:
            raise t.ToolError(f"There is no file {tool.path}.")
        [attributes] = attributes_of(self._worktree, [path])
        page = reading.file_read(tool, found[0], attributes)
        return Report(order.operation, page, hash=hashlib.sha256(found[0]).hexdigest())

    def _look(self, tool: t.Tool, path: Path) -> dict[str, Any]:
        match tool:
            case t.Grep():
                return searching.grep(tool, path, self._worktree)
            case t.ListDir():
                return reading.list_dir(path)
            case t.Glob():
                return searching.glob(tool, path, self._worktree)
            case t.RepoSearch():
                return answers.search(self._index, tool)
            case t.UpdatePlan():
                return reading.update_plan(tool)
        raise AssertionError(f"{tool.name} is not a worker's to run")


def _explain(error: Exception) -> str:
    return error.strerror or str(error) if isinstance(error, OSError) else str(error)
