"""The record that begins a tool call."""

from protocol import records as r
from protocol.conversation import ToolCall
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
) -> r.OperationProposed:
    """Builds the record with the tool's effect in it, so that reading a journal needs no table of tools."""
    effect = declaration_of(call.name).effect_of(call.arguments) if call else None
    return r.OperationProposed(turn, operation, kind, attempt, call, retry_of, None, rewritten, effect)
