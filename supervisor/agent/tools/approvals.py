"""Whether a prepared call must be put to the user, and what they are then shown."""

import contextlib
import dataclasses
from typing import Any

from protocol import records as r
from protocol.states import Effect, OperationState
from protocol.tools.outcome import ToolError
from supervisor.agent.hooks.events import Events
from supervisor.agent.tools.handler import Handler, Prepared
from supervisor.agent.tools.handlers import handler_for
from supervisor.policy import verdicts
from supervisor.policy.verdicts import Allow, Ask, Deny, Verdict

CARD_CHARACTERS = 200_000
_DECIDING_EVENTS = ("PreToolUse", "PermissionRequest")


async def put_to_hooks(events: Events, handler: Handler[Any], prepared: Prepared) -> bool:
    """Hooks see every call that needs approval, even one that the user has allowed for the session.

    Returns whether any ran.
    """
    operation = handler.operation
    if not (operation.attempt and operation.kind == "tool" and _has_hooks(events)):
        return False
    if isinstance(prepared.verdict, Allow) and handler.context.workspace.grants():
        with contextlib.suppress(ToolError):
            prepared = await dataclasses.replace(handler, with_grants=False).prepare()
    if not isinstance(prepared.verdict, Ask) or prepared.instead or operation.approval:
        return False
    return await events.permission(operation, prepared.preview, prepared.verdict.risk)


def require_hooks_to_see(events: Events, handler: Handler[Any]) -> None:
    """A tool that is offered unasked must not lead around a hook that the user wrote for another."""
    tool = handler.tool
    if not handler.operation.attempt:
        return
    is_unasked = tool.name not in handler.context.turn.settings.tools
    for hook in events.hooks.chosen.hooks:
        stands_for = tool.also_ruled_as if is_unasked else ()
        if hook.event in _DECIDING_EVENTS:
            stands_for += handler.acts_like()
        watched = [name for name in stands_for if hook.matches(hook.event, name)]
        if watched and not hook.matches(hook.event, tool.name):
            raise ToolError(
                f"One of the user's hooks must see each {watched[0]} call. Use that tool instead."
            )


def _has_hooks(events: Events) -> bool:
    return events.hooks.chosen.has("PermissionRequest")


def final_verdict(events: Events, handler: Handler[Any], verdict: Verdict) -> Verdict:
    """The policy's verdict, unless a hook or the way in which the turn was started answers its question."""
    operation = handler.operation
    turn = handler.context.turn
    if not (operation.attempt and isinstance(verdict, Ask)):
        return verdict
    if verdict.yields_to_a_rule and events.has_allowed(operation):
        return Allow()
    verdict = verdicts.unasked(verdict, handler.context.users_turn.options)
    if isinstance(verdict, Ask) and turn.parent_of(operation):
        return Deny("That needs the user's approval, which a subagent cannot ask for.")
    return verdict


def is_approved(handler: Handler[Any], prepared: Prepared, verdict: Verdict) -> bool:
    """A call that the user made needs no approval."""
    if approval := handler.operation.approval:
        return approval.hash == prepared.hash
    return isinstance(verdict, Allow) or handler.operation.attempt is None


async def request(events: Events, handler: Handler[Any], prepared: Prepared) -> r.ApprovalRequested:
    operation = handler.operation
    ask = prepared.verdict if isinstance(prepared.verdict, Ask) else Ask()
    risk = ask.risk
    if operation.approval:
        risk = f"The file changed after you allowed this. {risk or ''}".strip()
    name = f"{operation.id}-p{handler.context.session.state.number}"
    # A hook that answers approvals must see each edit before the user does.
    later = await _later_edits(handler, prepared) if prepared.writes and not _has_hooks(events) else ()
    return r.ApprovalRequested(
        handler.context.id, operation.id, name, prepared.hash, prepared.preview, risk, ask.offers, later
    )


async def _later_edits(first: Handler[Any], asked: Prepared) -> tuple[r.LaterEdit, ...]:
    """The reply's other edits that would ask, each planned on the result of those before it."""
    later: list[r.LaterEdit] = []
    assuming = {write.path: write.after for write in asked.writes}
    for operation in first.context.turn.operations_by_call().values():
        is_due = operation.state is OperationState.PROPOSED and operation.id != first.operation.id
        if not (is_due and operation.attempt == first.operation.attempt and operation.effect is Effect.WRITE):
            continue
        with contextlib.suppress(ToolError):
            handler = dataclasses.replace(handler_for(first.toolbox, operation), assuming=assuming)
            prepared = await handler.prepare()
            if sum(len(edit.preview) for edit in later) + len(prepared.preview) > CARD_CHARACTERS:
                break
            if isinstance(prepared.verdict, Ask) and prepared.verdict.risk:
                continue  # Its warning needs a card of its own.
            if prepared.writes and isinstance(prepared.verdict, Ask):
                later.append(r.LaterEdit(operation.id, prepared.hash, prepared.preview))
            assuming |= {write.path: write.after for write in prepared.writes}
    return tuple(later)
