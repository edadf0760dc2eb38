"""A tool call's way to its result: policy, approval, checkpoint, intent, effect. Always in that order."""

import contextlib
from collections.abc import Sequence
from typing import Any, Self

import msgspec
import trio

from protocol import jobs as j
from protocol import records as r
from protocol.conversation import ToolCall
from protocol.session import Operation, Session, Turn
from protocol.states import WAITING_FOR_A_PERSON, OperationState
from protocol.tools import Effect, Question, Recall, ServerCall, Shell, Skill, ToolError, WebFetch
from supervisor.integrations.chosen import Integrations
from supervisor.integrations.events import Events
from supervisor.integrations.hooks import Hooks
from supervisor.integrations.servers import Servers
from supervisor.processes.confinement import Confinement
from supervisor.processes.runner import RunnerLost
from supervisor.processes.workers import Worker, out_of_order
from supervisor.rules import checks, holding, policy
from supervisor.sessions.live import Live
from supervisor.storage import StorageFailed
from supervisor.turns import briefing, live_rules, lookups
from supervisor.turns.commands import Commands
from supervisor.turns.context import TurnContext
from supervisor.turns.proposals import Proposal, Proposer
from supervisor.turns.spans import Spans

REDIRECTS_JUDGED = 10

Result = dict[str, Any]


class Calls:
    def __init__(
        self, context: TurnContext, confinement: Confinement, worker: Worker, chosen: Integrations
    ) -> None:
        self._context = context
        self._worktree = confinement.bounds.worktree
        self._worker = worker
        self._proposer = Proposer(context, confinement.bounds, worker)
        self._forgetful = Proposer(context, confinement.bounds, worker, remembers=False)
        self._judged_by: object = None
        self._commands = Commands(context, confinement)
        self.spans = Spans(context)
        self.servers = Servers(context, confinement, self.spans, chosen)
        self.events = Events(Hooks(context, confinement, self.spans, chosen))
        self._programs = self.servers, self.events.hooks, self._commands

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def end(self) -> None:
        for programs in self._programs:
            await programs.end()

    @property
    def _turn(self) -> Turn:
        return self._context.turn

    async def report_ended_processes(self) -> None:
        reasons = self._commands.take_reasons()
        await self._context.advance(*(r.Interjected(self._turn.id, "hook", reason) for reason in reasons))

    def is_guarded(self, name: str) -> bool:
        return self._proposer.judge(None).guards_reading(name)

    def next(self) -> Operation | None:
        """In the model's order. A helper's calls come before whatever follows the `task` that made them."""
        waiting = [each for each in self._turn.operations_by_call().values() if each.is_open]
        return next(filter(self._turn.parent_of, waiting), None) or next(iter(waiting), None)

    async def advance(self, operation: Operation) -> None:
        """After an approval it returns, since the call must then be looked at afresh."""
        self._judged_by = self._choices()
        await self._context.advance(*live_rules.changes(self._context))
        try:
            proposal = await self._proposer.propose(operation)
        except ToolError as error:
            return await self.answer(operation, OperationState.FAILED, {"error": str(error)})
        if await self._is_put_to_hooks(operation, proposal):
            return None
        verdict = self._verdict(operation, proposal)
        if isinstance(verdict, policy.Deny):
            return await self.answer(operation, OperationState.DENIED, {"error": verdict.reason})
        if proposal.instead:
            return await self._answer_without_acting(operation, proposal.instead)
        unasked = isinstance(verdict, policy.Allow) or operation.attempt is None
        if not (operation.approval.hash == proposal.hash if operation.approval else unasked):
            return await self._wait_for_the_user(await self._approval_request(operation, proposal))

        intent = r.IntentCommitted(self._turn.id, operation.id, proposal.hash, proposal.evidence)
        if isinstance(proposal.tool, Question):
            return await self._wait_for_the_user(intent, r.QuestionAsked(self._turn.id, operation.id))
        if operation.runs_a_program:
            await self.spans.open_for_programs()
        elif proposal.tool.effect is not Effect.READ:
            await self.spans.open(proposal.writes)
        if not await self._unless_overtaken(intent):
            return None
        if isinstance(proposal.tool, Shell) or proposal.tests:
            await self._run(operation, proposal)
        elif isinstance(proposal.tool, ServerCall):
            async with self.spans.while_programs_run():
                result = await self.servers.call(proposal.tool)
            await self.answer(
                operation, OperationState.FAILED if "error" in result else OperationState.SUCCEEDED, result
            )
            await self.servers.after(proposal.tool)
        elif isinstance(proposal.tool, Skill | Recall):
            await self._look_up(operation, proposal.tool)
        elif not operation.delegates:
            await self._have_the_worker_act(operation, proposal)

    async def _unless_overtaken(self, *records: r.Record) -> bool:
        """False if the user said something, or picked a level, while the call was being prepared."""
        is_recorded = False

        def rule(_: Session) -> Sequence[r.Record]:
            nonlocal is_recorded
            is_recorded = not holding.held_calls(self._turn) and self._judged_by == self._choices()
            return records if is_recorded else ()

        await self._context.decide(rule)
        return is_recorded

    def _choices(self) -> object:
        state = self._context.session.state
        return state.overrides, state.grants, self._turn.manner

    async def _look_up(self, operation: Operation, tool: Skill | Recall) -> None:
        try:
            result = await lookups.look_up(self._context, tool)
        except ToolError as error:
            return await self.answer(operation, OperationState.FAILED, {"error": str(error)})
        await self.answer(operation, OperationState.SUCCEEDED, result)

    async def _is_put_to_hooks(self, operation: Operation, proposal: Proposal) -> bool:
        """Whatever needs approval is, even if the user has allowed it for the session."""
        if not (
            operation.attempt
            and operation.kind == "tool"
            and self.events.hooks.chosen.has("PermissionRequest")
        ):
            return False
        if isinstance(proposal.verdict, policy.Allow) and self._context.workspace.grants():
            with contextlib.suppress(ToolError):
                proposal = await self._forgetful.propose(operation)
        verdict = proposal.verdict
        is_due = isinstance(verdict, policy.Ask) and not (proposal.instead or operation.approval)
        return is_due and await self.events.permission(
            operation, proposal.preview, getattr(verdict, "risk", None)
        )

    def _verdict(self, operation: Operation, proposal: Proposal) -> policy.Verdict:
        verdict, manner = proposal.verdict, self._turn.manner
        if isinstance(proposal.tool, Question) and manner.unattended:
            return policy.Deny("Nobody is there to answer. Decide for yourself, and say what you assumed.")
        if not (operation.attempt and isinstance(verdict, policy.Ask)):
            return verdict
        may_be_waived = verdict.offers and (verdict.waivable or isinstance(proposal.tool, ServerCall))
        if may_be_waived and self.events.has_allowed(operation):
            return policy.Allow()
        verdict = policy.unasked(verdict, manner)
        if isinstance(verdict, policy.Ask) and self._turn.parent_of(operation):
            return policy.Deny("That needs the user's approval, which a helper cannot ask for.")
        return verdict

    async def _answer_without_acting(self, operation: Operation, result: Result) -> None:
        """The fold lets nothing succeed without an intent, and a dry run is no exception."""
        if "error" in result:
            return await self.answer(operation, OperationState.FAILED, result)
        await self.spans.open()
        approved, content = operation.approval.hash if operation.approval else "", self._encoded(result)
        await self._context.advance(
            r.IntentCommitted(self._turn.id, operation.id, approved),
            r.OperationEnded(self._turn.id, operation.id, OperationState.SUCCEEDED, content),
        )

    async def _approval_request(self, operation: Operation, proposal: Proposal) -> r.Record:
        ask = proposal.verdict if isinstance(proposal.verdict, policy.Ask) else policy.Ask()
        risk = (
            f"The file changed after you allowed this. {ask.risk or ''}".strip()
            if operation.approval
            else ask.risk
        )
        name = f"{operation.id}-p{self._context.session.state.number}"
        # A hook that answers approvals must have its say on each edit before the user does.
        stands_alone = not proposal.writes or self.events.hooks.chosen.has("PermissionRequest")
        later = () if stands_alone else await self._proposer.later_edits(operation, proposal)
        return r.ApprovalRequested(
            self._turn.id, operation.id, name, proposal.hash, proposal.preview, risk, ask.offers, later
        )

    async def _wait_for_the_user(self, *asking: r.Record) -> None:
        context = self._context
        left_running = any([await programs.pause() for programs in self._programs])
        await self.spans.close()
        if await self._unless_overtaken(*asking):
            await context.session.changed.until(lambda: context.turn.state not in WAITING_FOR_A_PERSON)
            await context.take_slot()
        await self.spans.forget_ahead()
        if left_running:
            await self.spans.open_for_programs()
            for programs in self._programs:
                await programs.resume()

    async def _have_the_worker_act(self, operation: Operation, proposal: Proposal) -> None:
        assert operation.call
        tool, turn = proposal.tool, self._turn
        is_private = isinstance(tool, WebFetch) and policy.is_private(tool)
        path = str(proposal.path) if proposal.path else None
        order = j.Act(
            operation.id,
            proposal.restored or operation.call,
            path,
            is_private,
            policy.ruled_hosts(turn.settings),
        )
        report = await self._worker.ask(order, j.Report)
        if report.operation != operation.id:
            out_of_order(report)
        if "error" in report.result:
            await self.answer(
                operation, OperationState.FAILED, report.result, self._redirected(operation, report)
            )
        else:
            with trio.CancelScope(shield=True):
                consequences = await self._consequences(operation, proposal, report)
                result = await self._proposer.without_guarded_files(operation, tool, report.result)
                await self.answer(operation, OperationState.SUCCEEDED, result, consequences)
        if report.storage_failed:
            await self._context.fail(
                f"storage_failed: {report.result.get('error')}. Make room, then continue."
            )

    def _redirected(self, operation: Operation, report: j.Report) -> list[r.Record]:
        """The same call with the new URL, which is then judged like any other."""
        call, turn, onward = operation.call, self._turn, report.result.get("next")
        assert call
        hops = sum(
            (each.attempt, each.call and each.call.id) == (operation.attempt, call.id)
            for each in turn.operations.values()
        )
        if call.name != WebFetch.name or not isinstance(onward, dict) or hops > REDIRECTS_JUDGED:
            return []
        again = ToolCall(call.id, call.name, call.arguments | onward)
        return [
            r.OperationProposed(
                turn.id, turn.next_operation_id(), "tool", operation.attempt, again, operation.id
            )
        ]

    async def _consequences(
        self, operation: Operation, proposal: Proposal, report: j.Report
    ) -> list[r.Record]:
        state, turn, path = self._context.session.state, self._turn, proposal.path
        if turn.parent_of(operation) or not operation.attempt:
            return []
        # Its own change does not make its knowledge stale, nor bring stale knowledge up to date.
        records: list[r.Record] = [
            r.FileSeen(each.path, each.after)
            for each in proposal.writes
            if state.seen.get(each.path, "") == each.before
        ]
        if report.hash and path and path.is_relative_to(self._worktree):
            records.append(r.FileSeen(str(path.relative_to(self._worktree)), report.hash))
        records += checks.propose(turn, operation, [each.path for each in proposal.writes if each.after])
        touched = [self._worktree / each.path for each in proposal.writes] or [path or self._worktree]
        if any(self._worktree in each.parents for each in touched):
            records += await trio.to_thread.run_sync(lambda: list(briefing.rules_near(state, turn, touched)))
        return records

    async def _run(self, operation: Operation, proposal: Proposal) -> None:
        assert operation.call
        session = self._context.session
        checked = (
            self._worktree / operation.call.arguments["path"]
            if operation.kind == "check" and not proposal.tests
            else None
        )
        before = checked and await self._context.workspace.file_hash(checked)
        commands = (
            [proposal.tool]
            if isinstance(proposal.tool, Shell)
            else proposal.tests.commands
            if proposal.tests
            else []
        )
        session.show(Live(operation.id, ""))
        try:
            async with self.spans.while_programs_run():
                results = [
                    await self._commands.run(
                        each, lambda text: session.show(Live(operation.id, session.redactor.so_far(text)))
                    )
                    for each in commands
                ]
        except RunnerLost as lost:
            printed = {"output": session.live.text} if session.live and session.live.text else {}
            return await self.answer(operation, OperationState.FAILED, {"error": str(lost), **printed})
        except trio.Cancelled:
            # Without a recorded stop this is a crash, and the command must stay in doubt.
            if self._turn.stop:
                result = {
                    "output": session.live.text if session.live else "",
                    "exitCode": -1,
                    "cancelled": True,
                }
                with trio.CancelScope(shield=True), contextlib.suppress(StorageFailed):
                    await self.answer(operation, OperationState.CANCELLED, result)
            raise
        result = proposal.tests.result(results) if proposal.tests else results[0]
        state = OperationState.FAILED if results[-1]["exitCode"] else OperationState.SUCCEEDED
        with trio.CancelScope(shield=True):
            changed = checked is not None and before != await self._context.workspace.file_hash(checked)
            await self.answer(operation, state, result, changed=changed)
        await self.spans.close_if_git_was_used()

    def _encoded(self, result: Result) -> str:
        return msgspec.json.encode(self._context.service.redactor.data(result, by_name=True)).decode()

    async def answer(
        self,
        operation: Operation,
        state: OperationState,
        result: Result,
        also: Sequence[r.Record] = (),
        *,
        changed: bool = False,
    ) -> None:
        content = self._encoded(result)
        notes = (
            checks.findings(operation.call, result, changed)
            if operation.kind == "check" and operation.call
            else ()
        )
        left_running = operation.runs_a_program and self._commands.left_running
        with trio.CancelScope(shield=True):  # What is known to have happened must not be left in doubt.
            await self._context.session.record(
                r.OperationEnded(self._context.id, operation.id, state, content, notes, left_running), *also
            )
