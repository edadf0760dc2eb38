"""One call, from proposal to result. Nothing is done until the supervisor has made the intent durable."""

import errno
from pathlib import Path
from typing import Any

import trio

from protocol.jobs import Answered, OpenCall, Proceed, Propose, ProposeAgain, Report
from protocol.paths import resolve
from protocol.tools import (
    FileEdit,
    FileRead,
    FileWrite,
    Glob,
    Grep,
    ListDir,
    Tool,
    ToolError,
    UpdatePlan,
    parse_call,
)
from worker.link import Link
from worker.tools import reading, writing

READ_SECONDS = 60
_STORAGE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EIO)


class Tools:
    def __init__(self, link: Link, worktree: Path, offered: tuple[str, ...]) -> None:
        self._link = link
        self._worktree = worktree
        self._offered = offered

    async def answer(self, call: OpenCall) -> str:
        verdict: Proceed | Answered | ProposeAgain = ProposeAgain()
        while isinstance(verdict, ProposeAgain):
            proposal, plan = await trio.to_thread.run_sync(self._plan, call)
            verdict = await self._link.ask(proposal, Proceed | Answered | ProposeAgain)
        if isinstance(verdict, Proceed):
            verdict = await self._link.ask(await self._act(call, plan, Path(verdict.path or "")), Answered)
        assert isinstance(verdict, Answered)
        return verdict.content

    def _plan(self, call: OpenCall) -> tuple[Propose, writing.Plan | None]:
        try:
            tool = parse_call(call.call, self._offered)
            if not isinstance(tool, FileWrite | FileEdit):
                return Propose(call.operation), None
            plan = writing.plan(tool, resolve(self._worktree, tool.path))
        except (ToolError, OSError) as error:
            return Propose(call.operation, problem=_explain(error)), None
        return Propose(call.operation, plan.proposal()), plan

    async def _act(self, call: OpenCall, plan: writing.Plan | None, allowed: Path) -> Report:
        try:
            if plan:
                if plan.path != allowed:
                    raise ToolError("The path changed a moment ago. Nothing was written.")
                result = await trio.to_thread.run_sync(writing.carry_out, plan, call.operation)
            else:
                tool = parse_call(call.call, self._offered)
                with trio.fail_after(READ_SECONDS):
                    result = await trio.to_thread.run_sync(self._read, tool, allowed, abandon_on_cancel=True)
        except trio.TooSlowError:
            return Report(call.operation, {"error": f"Gave up after {READ_SECONDS} seconds. Narrow it down."})
        except (ToolError, OSError) as error:
            no_room = isinstance(error, OSError) and error.errno in _STORAGE_ERRORS
            return Report(call.operation, {"error": _explain(error)}, storage_failed=no_room)
        return Report(call.operation, result)

    def _read(self, tool: Tool, path: Path) -> dict[str, Any]:
        match tool:
            case FileRead():
                return reading.file_read(tool, path)
            case Grep():
                return reading.grep(tool, path, self._worktree)
            case ListDir():
                return reading.list_dir(path)
            case Glob():
                return reading.glob(tool, path)
            case UpdatePlan():
                return reading.update_plan(tool)
        raise AssertionError(f"{tool.name} is not a worker's to run")


def _explain(error: Exception) -> str:
    return error.strerror or str(error) if isinstance(error, OSError) else str(error)
