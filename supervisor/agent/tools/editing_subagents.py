"""Subagents that edit. Each is a session of its own, on a copy of its parent's files."""

import functools
import secrets
from typing import Any

from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Refusal
from protocol.history import result_of
from protocol.session import Operation, Turn
from protocol.states import OperationState, TurnState
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.task import Task
from supervisor.agent.tools import subagent_settings
from supervisor.agent.tools.handler import Finished, Toolbox
from supervisor.agent.tools.subagent_rules import EDITING_IN_A_TURN
from supervisor.agent.turn.context import TurnContext
from supervisor.base.concurrency import all_of
from supervisor.base.layout import SessionFiles
from supervisor.base.wording import one_line
from supervisor.checkpoints.store import CheckpointError
from supervisor.sessions import titles, user_actions
from supervisor.sessions.live import LiveSession
from supervisor.sessions.spending import usages
from supervisor.worktrees import forking, subagent_merge


def require_allowed(context: TurnContext, tool: Task) -> None:
    if tool.agent_name == "explore":  # A rule that allows only this agent means to allow only reading.
        raise ToolError("The agent explore only reads. Name another, or none.")
    if context.session.state.origin.task:
        raise ToolError("A subagent can start only subagents that read. Make the change yourself.")
    if not context.turn.has_checkpoints:
        raise ToolError("This session can only read, and so can its subagents.")
    if sum(bool(operation.subagent) for operation in context.turn.operations.values()) >= EDITING_IN_A_TURN:
        raise ToolError(f"A turn can have {EDITING_IN_A_TURN} subagents that edit. Do the rest yourself.")


def _exists(context: TurnContext, operation: Operation) -> bool:
    return bool(operation.subagent) and SessionFiles(context.service.home, operation.subagent).folder.exists()


async def start(context: TurnContext, operation: Operation, tool: Task) -> None:
    """Makes the subagent's session with its turn, unless that has been done. Its own driver runs it."""
    if _exists(context, context.turn.operations[operation.id]):
        return
    settings = subagent_settings.of(context, operation, tool)
    try:
        checkpoint = await context.workspace.capture()
    except CheckpointError as error:
        raise ToolError(f"The subagent was not started. {error}") from None
    if not context.turn.operations[operation.id].subagent:
        await context.advance(r.SubagentStarted(context.id, operation.id, secrets.token_hex(6)))
    name = context.turn.operations[operation.id].subagent
    state = context.session.state
    accepted = r.TurnAccepted(
        f"{name}-1",
        operation.id,
        _prompt(context.turn, operation, tool),
        state.last_controller or "terminal",
        settings,
        keyed=context.endpoint(settings).key is not None,
        options=replace(context.turn.options, workflow=None, last=False, generated=True),
    )
    opening: list[r.Record] = [
        r.TitleSet(one_line(tool.task, titles.TITLE_CHARACTERS)),
        r.HooksBegan(state.hook_context),
        accepted,
    ]
    await forking.for_a_subagent(context.workspace, name, operation.id, checkpoint, opening)


def _prompt(turn: Turn, operation: Operation, tool: Task) -> str:
    """A command that runs as a subagent passes on what its insertions printed."""
    earlier = [] if operation.attempt else list(turn.operations_by_call().values())
    printed = [result_of(op).content for op in earlier if op.attempt is None and op.result]
    return "\n\n".join(filter(None, (tool.task, tool.context, *printed)))


async def finish(toolbox: Toolbox, operation: str) -> Finished:
    """Waits for the subagent's turn to end, and merges what it changed."""
    context = toolbox.context
    async with context.service.sessions.use(context.turn.operations[operation].subagent) as subagent:
        await _until_ended(context, subagent)
        if subagent.damage:
            raise ToolError(f"The subagent cannot go on. {subagent.damage}")
        [turn] = subagent.state.turns.values()
    counted = r.SubagentCounted(context.id, operation, tuple(usages([turn])))
    if turn.started is None or (turn.stop and turn.stop.by_user):
        stopped = Outcome.failure("The user stopped this subagent. None of its changes were merged.")
        return Finished(stopped, [counted])
    is_complete = turn.state is TurnState.COMPLETED
    summary = turn.answer if is_complete else f"The subagent did not finish. {turn.reason}"
    merged, records = await _merge(toolbox, turn)
    result: dict[str, Any] = {"summary": summary or "", "notes": merged.notes, "diff": merged.diff}
    if merged.problem:
        told = f"The subagent {titles.quoted(turn.prompt)}: {merged.problem}"
        records.append(r.Interjected(context.id, "notice", told))
    return Finished(Outcome(result, failed=not is_complete), [counted, *records])


async def _until_ended(context: TurnContext, subagent: LiveSession) -> None:
    with context.session.showing_waits() as show:
        while subagent.state.open_turn_ids and not subagent.damage:
            working = [other.state for other in context.session.subagents if other.state.open_turn_ids]
            fault = f" {subagent.fault.message}" if subagent.fault else ""
            show(f"Subagents at work: {titles.name_some_sessions(working)}.{fault}")
            await context.session.changed.next.wait()


async def _merge(toolbox: Toolbox, turn: Turn) -> tuple[subagent_merge.Merged, list[r.Record]]:
    """The merge is an operation of the parent's turn. It ends in the same transaction as the call."""
    context = toolbox.context
    if turn.in_span or turn.expired:
        return subagent_merge.failed("No checkpoint holds them."), []
    if not turn.changed_anything:
        return subagent_merge.Merged(["It changed no file."]), []
    await toolbox.spans.open_afresh()
    try:
        plan = await subagent_merge.plan(context.workspace, context.turn.spans[-1].before, turn)
    except Refusal as refusal:
        return subagent_merge.failed(refusal.message), []
    name = context.turn.next_operation_id()
    await context.advance(r.OperationProposed(context.id, name, "merge"), r.IntentCommitted(context.id, name))
    async with toolbox.spans.while_programs_run():
        merged = await subagent_merge.carry_out(context.workspace, plan)
    state = OperationState.FAILED if merged.has_failed else OperationState.SUCCEEDED
    return merged, [r.OperationEnded(context.id, name, state)]


async def stop_all(context: TurnContext) -> list[r.Record]:
    """Stops the turn's subagents, and waits for that. Returns the records of what they used."""
    started = [op for op in context.turn.operations.values() if op.is_open and _exists(context, op)]
    counted: list[r.Record] = []

    async def stop(operation: Operation) -> None:
        async with context.service.sessions.use(operation.subagent) as subagent:
            if not subagent.damage:
                await subagent.decide(user_actions.stop_with_its_parent)
                await subagent.changed.until(lambda: not subagent.state.open_turn_ids or subagent.damage)
            used = tuple(usages(subagent.state.turns.values()))
            counted.append(r.SubagentCounted(context.id, operation.id, used))

    await all_of(*(functools.partial(stop, operation) for operation in started))
    return counted
