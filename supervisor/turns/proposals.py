"""What a call would do, and the verdict on it. Nothing here changes anything.

The call is read from the journal. Paths and hashes are worked out here, not taken from the worker.
"""

import contextlib
import dataclasses
import functools
import os
from pathlib import Path
from typing import Any

import trio
from msgspec.structs import replace

from protocol import jobs as j
from protocol import records as r
from protocol import tools as t
from protocol.conversation import ToolCall
from protocol.levels import LEVELS
from protocol.paths import printable, resolve
from protocol.session import Operation
from protocol.states import OperationState
from supervisor.processes.home_access import is_shared
from supervisor.processes.workers import Worker, WorkerLost
from supervisor.rules import delegation, policy
from supervisor.rules.grants import input_hash
from supervisor.turns import secret_guard, testing
from supervisor.turns.context import TurnContext
from supervisor.worktrees import busy_files

CARD_CHARACTERS = 200_000
_QUOTING = {t.Grep.name: ("matches", "file"), t.RepoSearch.name: ("hits", "path")}
"""For each tool that quotes files, the list in its result and the field that names the file."""

Result = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Proposal:
    tool: t.Tool
    verdict: policy.Verdict
    path: Path | None = None
    writes: tuple[r.FileEvidence, ...] = ()
    tests: testing.TestRun | None = None
    preview: str = ""
    instead: dict[str, Any] | None = None
    """Its result, if that is known without doing anything."""
    restored: ToolCall | None = None
    """The call with a file's secrets in place of their markers. It is never recorded."""

    @property
    def hash(self) -> str:
        present = [f"{each.path} {each.before}" for each in self.writes] + (
            [self.preview] if self.tests else []
        )
        return input_hash(self.tool, self.path, "\0".join(present) or None)

    @property
    def evidence(self) -> r.Evidence | None:
        return r.FilesEvidence(self.writes) if len(self.writes) > 1 else next(iter(self.writes), None)


class Proposer:
    def __init__(
        self, context: TurnContext, bounds: policy.Bounds, worker: Worker, *, remembers: bool = True
    ) -> None:
        """One that does not remember judges as if nothing had been allowed for the session."""
        self._remembers = remembers
        self._context = context
        self._bounds = bounds
        self._worker = worker

    async def propose(self, operation: Operation, assuming: dict[str, str | None] | None = None) -> Proposal:
        """Raises `ToolError` for a call that cannot be carried out."""
        assert operation.call
        turn = self._context.turn
        assuming = assuming or {}
        parent, is_check = turn.parent_of(operation), operation.kind == "check"
        served = (each.name for each in self._context.session.state.server_tools)
        offered = delegation.tools_within(turn, parent) if parent else (*turn.settings.offered_tools, *served)
        tool = t.parse_call(
            operation.call, (operation.call.name,) if is_check or not operation.attempt else offered
        )
        if isinstance(tool, t.ApplyPatch | t.BatchEdit):
            return await self._with_writes(operation, Proposal(tool, policy.Allow()), assuming)
        path = resolve(self._bounds.worktree, tool.path) if isinstance(tool, t.PathTool) else None
        proposal = Proposal(tool, await self._verdict(tool, path, routine=is_check, parent=parent), path)
        if isinstance(proposal.verdict, policy.Deny):
            return proposal
        if path and printable(bytes(path)) != str(path):
            raise t.ToolError("That path is not UTF-8. Use the shell on it.")
        restored = await secret_guard.check(self._context.session, operation, tool, path)
        proposal = dataclasses.replace(proposal, restored=restored)
        if isinstance(tool, t.TestingTool):
            return await self._with_tests(tool, proposal)
        return (
            await self._with_writes(operation, proposal, assuming)
            if tool.effect is t.Effect.WRITE
            else proposal
        )

    async def later_edits(self, first: Operation, asked: Proposal) -> tuple[r.LaterEdit, ...]:
        """The reply's other edits that would ask, each planned on the result of those before it."""
        later: list[r.LaterEdit] = []
        assuming = {write.path: write.after for write in asked.writes}
        for operation in self._context.turn.operations_by_call().values():
            is_due = operation.state is OperationState.PROPOSED and operation.id != first.id
            if not (is_due and operation.attempt == first.attempt and operation.effect is t.Effect.WRITE):
                continue
            with contextlib.suppress(t.ToolError):
                proposal = await self.propose(operation, assuming)
                if sum(len(edit.preview) for edit in later) + len(proposal.preview) > CARD_CHARACTERS:
                    break
                if isinstance(proposal.verdict, policy.Ask) and proposal.verdict.risk:
                    continue  # Its warning needs a card of its own.
                if proposal.writes and isinstance(proposal.verdict, policy.Ask):
                    later.append(r.LaterEdit(operation.id, proposal.hash, proposal.preview))
                assuming |= {write.path: write.after for write in proposal.writes}
        return tuple(later)

    async def _verdict(
        self, tool: t.Tool, path: Path | None, *, routine: bool = False, parent: Operation | None = None
    ) -> policy.Verdict:
        judge = self.judge(parent)
        return await trio.to_thread.run_sync(functools.partial(judge.verdict, tool, path, routine=routine))

    def judge(self, parent: Operation | None) -> policy.Judge:
        grants = self._context.workspace.grants() if self._remembers else []
        place = functools.partial(resolve, self._bounds.worktree)
        state, settings = self._context.session.state, self._context.turn.settings
        if helper := parent and delegation.helper_of(state, parent):
            settings = replace(settings, permissions=(*settings.permissions, *helper.permissions))
        return policy.Judge(settings, self._bounds, grants, place, state.server_tools, is_shared)

    async def without_guarded_files(self, operation: Operation, tool: t.Tool, result: Result) -> Result:
        """A search must not show what a rule keeps `file_read` from showing."""
        if tool.name not in _QUOTING:
            return result
        listing, field = _QUOTING[tool.name]
        judge = self.judge(self._context.turn.parent_of(operation))
        is_guarded = functools.cache(judge.guards_reading)
        shown = await trio.to_thread.run_sync(
            lambda: [found for found in result[listing] if not is_guarded(found[field])]
        )
        return result | {listing: shown, "count": len(shown)}

    async def _with_tests(self, tool: t.TestingTool, proposal: Proposal) -> Proposal:
        tests = await testing.prepare(self._context, tool)
        if not tests.commands:
            return dataclasses.replace(proposal, instead=tests.result([]))
        runs_project_code = tests.framework is not None and not isinstance(tool, t.Verify)
        routine = (
            "inspections" in LEVELS[self._context.turn.settings.approval_policy].unasked
            or not runs_project_code
        )
        verdict = policy.strictest(
            proposal.verdict, await self._verdict(tests.commands[-1], None, routine=routine)
        )
        return dataclasses.replace(proposal, verdict=verdict, tests=tests, preview=tests.commands[-1].command)

    async def _with_writes(
        self, operation: Operation, proposal: Proposal, assuming: dict[str, str | None]
    ) -> Proposal:
        assert operation.call
        planned = await self._worker.ask(
            j.PlanWrite(proposal.restored or operation.call, assuming), j.Planned
        )
        if not (planned.files or planned.instead) or any("\0" in file.path for file in planned.files):
            raise WorkerLost("The worker proposed a write without saying what it would write, and was ended.")
        paths = [resolve(self._bounds.worktree, f"./{file.path}") for file in planned.files]
        if proposal.path and paths not in ([], [proposal.path]):
            raise t.ToolError("The path changed a moment ago. Nothing was written.")
        verdicts = [await self._verdict(proposal.tool, path) for path in paths if path != proposal.path]
        proposal = dataclasses.replace(proposal, verdict=policy.strictest(proposal.verdict, *verdicts))
        if isinstance(proposal.verdict, policy.Deny) or planned.instead:
            return dataclasses.replace(proposal, instead=planned.instead)
        if not proposal.restored:
            await secret_guard.refuse_markers(self._context.session, operation, paths)
        writes = [
            r.FileEvidence(file.path, file.before, file.after)
            if file.path in assuming
            else await self._evidence(operation, proposal.tool, path, file)
            for path, file in zip(paths, planned.files, strict=True)
        ]
        return dataclasses.replace(proposal, writes=tuple(writes), preview=planned.diff)

    async def _evidence(
        self, operation: Operation, tool: t.Tool, path: Path, file: j.PlannedFile
    ) -> r.FileEvidence:
        context = self._context
        name = str(path.relative_to(self._bounds.worktree))
        if await busy_files.is_being_written(context.workspace, context.turn, os.fsencode(name)):
            raise t.ToolError(
                f"Another program keeps writing {name}, so a change to it could not be undone. "
                "Nothing was written."
            )
        present = await context.workspace.file_hash(path)
        if (name, present) != (file.path, file.before):
            raise t.ToolError("The file changed a moment ago. Read it again. Nothing was written.")
        overwrites = isinstance(tool, t.FileWrite) and present and operation.attempt
        if overwrites and self._context.session.state.seen.get(name, present) != present:
            raise t.ToolError(f"{name} has changed since you read it. Read it again. Nothing was written.")
        return r.FileEvidence(name, present, file.after)
