"""When a turn can begin with no worktree. A question that the model answers at once never needs one."""

from protocol.errors import Refusal
from supervisor.agent.model import instructions
from supervisor.agent.turn.context import TurnContext
from supervisor.agent.turn.extensions import extensions_of


def can_begin(context: TurnContext) -> bool:
    """Tools, hooks, servers, the map and instruction patterns all work on the worktree's files."""
    session = context.session
    turn = context.turn
    if not session.state.worktree_is_deferred or session.trouble:
        return False
    if turn.kind != "prompt" or turn.operations or turn.options.managed or instructions.wants_a_map(turn):
        return False
    if not instructions.can_be_read_from_the_checkout(session.state):
        return False
    try:
        chosen = extensions_of(context.service, session, context.resolved)
        context.endpoint()
    except Refusal:  # The usual way reports it.
        return False
    return not (chosen.hooks or chosen.servers or context.resolved.inherited.instructions)
