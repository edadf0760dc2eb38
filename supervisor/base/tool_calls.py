"""The record that begins a tool call."""

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.states import Effect
from protocol.tools import declaration_of


def proposed(
    turn: str,
    operation: str,
    kind: r.OperationKind,
    attempt: str | None,
    call: ToolCall | None,
    retry_of: str | None = None,
    *,
    rewritten: bool = False,
    effect: Effect | None = None,
) -> r.OperationProposed:
    """Builds the record with the tool's effect in it, so that reading a journal needs no table of tools.

    Give `effect` for an added tool, or it is taken to do anything that a command can.
    """
    if call and not effect:
        effect = declaration_of(call.name).effect_of(call.arguments)
    return r.OperationProposed(turn, operation, kind, attempt, call, retry_of, None, rewritten, effect)
