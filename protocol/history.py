"""What a model is told of a session: whole messages only, each call followed by its one result."""

from collections.abc import Iterator

from protocol.conversation import Message, Prompt, Reply, ToolResult
from protocol.session import Session, Turn
from protocol.states import OperationState

_CHANGING_THE_FILES = ("undo", "redo", "update")


def history(session: Session) -> list[Message]:
    parts = {turn.started or 0: list(turn_messages(turn)) for turn in session.started_turns}
    for operation in session.operations.values():
        if operation.kind in _CHANGING_THE_FILES and operation.state is OperationState.SUCCEEDED:
            parts[operation.number] = [Prompt(f"[From TinyHarness: {' '.join(operation.notes)}]")]
    return [message for number in sorted(parts) for message in parts[number]]


def turn_messages(turn: Turn) -> Iterator[Message]:
    """Calls that are still open have no result yet. The worker answers them before it asks again."""
    yield Prompt(turn.prompt)
    answers = turn.operations_by_call()
    # A call that the user made is told as one of the model's, the only way that providers accept a result.
    own = tuple(
        operation.call for (attempt, _), operation in answers.items() if attempt is None and operation.call
    )
    replies = [(a.id, a.reply) for a in turn.attempts.values() if a.purpose == "turn" and a.reply]
    for attempt, reply in [(None, Reply(calls=own)), *replies]:
        # Providers reject an assistant message with neither text nor calls.
        if not (reply.text or reply.calls):
            continue
        yield reply
        for call in reply.calls:
            operation = answers[attempt, call.id]
            if not operation.is_open:
                yield ToolResult(call.id, operation.result)
