"""A tool that the worker runs in its sandbox."""

import functools
from typing import Any

import trio

from protocol import jobs as j
from protocol import records as r
from protocol.states import Effect
from protocol.tools.outcome import Outcome
from supervisor.agent.model import instructions
from supervisor.agent.tools.handler import Finished, Handler, Prepared, T
from supervisor.processes.workers import out_of_order


class InWorker(Handler[T]):
    _report: j.Report | None = None

    def order(self, prepared: Prepared) -> j.Act:
        return j.Act(self.operation.id, self.call, str(prepared.path) if prepared.path else None)

    def order_to_run_alongside(self, prepared: Prepared) -> j.Act | None:
        return self.order(prepared) if self.operation.effect is Effect.READ else None

    async def run(self, prepared: Prepared) -> Finished:
        worker = self.toolbox.worker
        if not self.is_ordered:
            await worker.send(self.order(prepared))
        report = await worker.receive()
        if not isinstance(report, j.Report) or report.operation != self.operation.id:
            out_of_order(report)
        self._report = report
        if report.outcome.failed:
            return Finished(report.outcome)
        is_the_models = self.operation.attempt and not self.context.turn.parent_of(self.operation)
        with trio.CancelScope(shield=True):
            records = await self.consequences(prepared, report) if is_the_models else []
            result = await self._without_guarded_files(report.outcome.data)
        return Finished(Outcome(result), records)

    async def consequences(self, prepared: Prepared, report: j.Report) -> list[r.Record]:
        """Records which file the model has now seen, and the instruction files near what it touched."""
        state = self.context.session.state
        worktree = self.toolbox.bounds.worktree
        records: list[r.Record] = []
        if report.hash and prepared.path and prepared.path.is_relative_to(worktree):
            records.append(r.FileSeen(str(prepared.path.relative_to(worktree)), report.hash))
        touched = [worktree / write.path for write in prepared.writes] or [prepared.path or worktree]
        if any(worktree in path.parents for path in touched):
            near = instructions.rules_near(state, self.context.turn, touched)
            records += await trio.to_thread.run_sync(lambda: list(near))
        return records

    async def _without_guarded_files(self, result: dict[str, Any]) -> dict[str, Any]:
        """A search must not show what a rule keeps the model from reading."""
        if self.tool.quotes is None:
            return result
        listing, field = self.tool.quotes
        is_guarded = functools.cache(self.judge().guards_reading)
        shown = await trio.to_thread.run_sync(
            lambda: [found for found in result[listing] if not is_guarded(found[field])]
        )
        return result | {listing: shown, "count": len(shown)}

    async def clean_up(self) -> None:
        if self._report and self._report.storage_failed:
            cause = self._report.outcome.data.get("error")
            await self.context.fail(f"storage_failed: {cause}. Make room, then continue.")
