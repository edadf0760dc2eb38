"""A tool call's way to its result: policy, approval, checkpoint, intent, effect. Always in that order."""

import contextlib
import functools
from pathlib import Path
from typing import Any, NoReturn, Self

import msgspec
import trio

from protocol import jobs as j
from protocol import records as r
from protocol.paths import printable, resolve
from protocol.session import Operation
from protocol.states import OperationState, TurnState
from protocol.tools import Effect, FileWrite, PathTool, Shell, Tool, ToolError, parse_call
from supervisor.checkpoints import compare
from supervisor.checkpoints.store import CheckpointError
from supervisor.processes.runner import RunnerLost
from supervisor.processes.sandbox import Confinement
from supervisor.processes.workers import WorkerLost
from supervisor.rules import policy
from supervisor.rules.redaction import MARKER
from supervisor.sessions.live import Live
from supervisor.storage import StorageFailed
from supervisor.turns.commands import Commands
from supervisor.turns.context import TurnContext

# Whatever the user changes after the checkpoint counts as the turn's, so an old one is taken again.
FRESH_SECONDS = 5

Verdict = j.Proceed | j.Answered | j.ProposeAgain


class Calls:
    def __init__(self, context: TurnContext, confinement: Confinement) -> None:
        self._context = context
        self._bounds = confinement.bounds
        self._commands = Commands(context, confinement)
        self._capturing = trio.Lock()
        self._ahead: tuple[str, float] | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def end(self) -> None:
        await self._commands.end()

    def _open(self) -> list[Operation]:
        return [
            operation for operation in self._context.turn.operations_by_call().values() if operation.is_open
        ]

    def open(self) -> list[j.OpenCall]:
        return [j.OpenCall(operation.id, operation.call) for operation in self._open() if operation.call]

    def is_next(self, operation: str) -> bool:
        return any(first.id == operation and not first.intended for first in self._open()[:1])

    def is_under_way(self, operation: str) -> bool:
        return any(first.id == operation and first.intended for first in self._open()[:1])

    async def consider(self, proposal: j.Propose) -> Verdict:
        """The call is read from the journal, and its path and the file's hash are worked out here."""
        turn = self._context.turn
        operation = turn.operations[proposal.operation]
        assert operation.call
        try:
            tool = parse_call(operation.call, turn.settings.tools)
            path = resolve(self._bounds.worktree, tool.path) if isinstance(tool, PathTool) else None
            verdict = await trio.to_thread.run_sync(self._judge().verdict, tool, path)
            if isinstance(verdict, policy.Deny):
                return await self._answer(operation.id, OperationState.DENIED, {"error": verdict.reason})
            if proposal.problem or (path and printable(bytes(path)) != str(path)):
                raise ToolError(proposal.problem or "That path is not UTF-8. Use the shell on it.")
            evidence = (
                await self._evidence(tool, path, proposal.write)
                if path and tool.effect is Effect.WRITE
                else None
            )
        except ToolError as error:
            return await self._answer(operation.id, OperationState.FAILED, {"error": str(error)})

        bound_to = policy.input_hash(tool, path, evidence.before if evidence else None)
        unasked = isinstance(verdict, policy.Allow) or operation.attempt is None
        if not (operation.approval.hash == bound_to if operation.approval else unasked):
            ask = verdict if isinstance(verdict, policy.Ask) else policy.Ask()
            risk = (
                f"The file changed after you allowed this. {ask.risk or ''}".strip()
                if operation.approval
                else ask.risk
            )
            preview = proposal.write.diff if proposal.write and evidence else ""
            approval = f"{operation.id}-p{self._context.session.state.number}"
            return await self._ask(
                r.ApprovalRequested(turn.id, operation.id, approval, bound_to, preview, risk, ask.offers)
            )

        if tool.effect is not Effect.READ:
            await self._open_span(evidence)
        await self._context.advance(r.IntentCommitted(turn.id, operation.id, bound_to, evidence))
        if isinstance(tool, Shell):
            return await self._run(operation.id, tool)
        return j.Proceed(str(path) if path else None)

    def _judge(self) -> policy.Judge:
        grants = self._context.session.state.grants.values()
        return policy.Judge(
            self._context.turn.settings,
            self._bounds,
            grants,
            functools.partial(resolve, self._bounds.worktree),
        )

    async def conclude(self, report: j.Report) -> j.Answered:
        state = OperationState.FAILED if "error" in report.result else OperationState.SUCCEEDED
        answered = await self._answer(report.operation, state, report.result)
        if report.storage_failed:
            await self._context.fail(
                f"storage_failed: {report.result.get('error')}. Make room, then continue."
            )
        return answered

    async def _evidence(self, tool: Tool, path: Path, write: j.PlannedWrite | None) -> r.FileEvidence:
        if write is None:
            raise WorkerLost("The worker proposed a write without saying what it would write, and was ended.")
        present = await self._context.workspace.file_hash(path)
        if present != write.before:
            raise ToolError("The file changed a moment ago. Read it again. Nothing was written.")
        if isinstance(tool, FileWrite) and present and MARKER in tool.content:
            content = await trio.to_thread.run_sync(path.read_bytes)
            if self._context.service.redactor.occurs_in(content):
                raise ToolError(
                    f"The file holds a secret that you see as {MARKER}. Use file_edit on other lines."
                )
        return r.FileEvidence(str(path.relative_to(self._bounds.worktree)), present, write.after)

    async def _ask(self, request: r.ApprovalRequested) -> Verdict:
        context = self._context
        left_running = await self._commands.pause()
        try:
            await context.workspace.close_span(context.id)
        except CheckpointError as error:
            await context.fail(str(error))
        await context.advance(request)
        await context.session.changed.until(lambda: context.turn.state is not TurnState.AWAITING_APPROVAL)
        await context.take_slot()
        async with self._capturing:
            self._ahead = None
        if left_running:
            await self._open_span(None)
            await self._commands.resume()
        operation = context.turn.operations[request.operation]
        return j.ProposeAgain() if operation.is_open else j.Answered(operation.result)

    async def capture_ahead(self) -> NoReturn:
        """While the model is thinking. A failure can wait until the checkpoint is really needed."""
        async with self._capturing:
            with contextlib.suppress(CheckpointError):
                self._ahead = await self._context.workspace.capture(), trio.current_time()
        await trio.sleep_forever()

    async def _open_span(self, evidence: r.FileEvidence | None) -> None:
        if self._context.turn.in_span:
            return
        try:
            async with self._capturing:
                checkpoint = await self._take_ahead(evidence) or await self._context.workspace.capture()
        except CheckpointError as error:
            await self._context.fail(f"{error} Nothing was changed without a checkpoint.")
        await self._context.advance(r.CheckpointTaken(self._context.id, "before", checkpoint))

    async def _take_ahead(self, evidence: r.FileEvidence | None) -> str | None:
        ahead, self._ahead = self._ahead, None
        if ahead is None or trio.current_time() - ahead[1] > FRESH_SECONDS:
            return None
        if evidence:
            name = evidence.path.encode()
            node = await self._context.workspace.read(lambda store: compare.Tree(store, ahead[0]).node(name))
            if (node.digest.hex() if node else None) != evidence.before:
                return None
        return ahead[0]

    async def _run(self, operation: str, tool: Shell) -> j.Answered:
        session, redactor = self._context.session, self._context.service.redactor
        session.show(Live(operation, ""))
        try:
            result = await self._commands.run(
                tool, lambda text: session.show(Live(operation, redactor.split(text)[0]))
            )
        except RunnerLost as lost:
            return await self._answer(operation, OperationState.FAILED, {"error": str(lost)})
        except trio.Cancelled:
            # Without a recorded stop this is a crash, and the command must stay in doubt.
            if self._context.turn.stop:
                result = {
                    "output": session.live.text if session.live else "",
                    "exitCode": -1,
                    "cancelled": True,
                }
                with trio.CancelScope(shield=True), contextlib.suppress(StorageFailed):
                    await self._answer(operation, OperationState.CANCELLED, result)
            raise
        state = OperationState.SUCCEEDED if result["exitCode"] == 0 else OperationState.FAILED
        return await self._answer(operation, state, result)

    async def _answer(self, operation: str, state: OperationState, result: dict[str, Any]) -> j.Answered:
        content = msgspec.json.encode(self._context.service.redactor.data(result, by_name=True)).decode()
        with trio.CancelScope(shield=True):  # What is known to have happened must not be left in doubt.
            await self._context.session.record(r.OperationEnded(self._context.id, operation, state, content))
        return j.Answered(content)
