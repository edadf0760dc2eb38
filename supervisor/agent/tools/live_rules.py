"""A turn keeps the settings that it was accepted with, but its approval rules follow the latest choice."""

from protocol import records as r
from protocol.errors import Refusal
from supervisor.agent.turn.context import TurnContext
from supervisor.service import Caller


def changes(context: TurnContext) -> list[r.Record]:
    turn = context.turn
    settings = turn.settings
    users_turn = context.users_turn
    if turn.options.source == "eval":
        return []
    before = r.RulesChanged(turn.id, settings.approval_policy, settings.rules, settings.outside_workspace)
    try:
        # The turn's own variables are used, since those of a later prompt are meant for that prompt.
        now = context.service.resolve(
            context.users_session.state, Caller(users_turn.variables), {"agent": settings.agent}, whole=False
        ).config
    except Refusal:
        after = r.RulesChanged(turn.id, "always", settings.rules, settings.outside_workspace)
    else:
        # A workflow works in ship mode, which inspects unasked.
        is_preset = users_turn.options.workflow and settings.mode == "ship" and not users_turn.level_picked
        level = "dangerous-only" if is_preset and now.approval_policy == "always" else now.approval_policy
        after = r.RulesChanged(turn.id, level, now.rules, now.outside_workspace)
    return [after] if after != before else []
