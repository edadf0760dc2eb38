"""What a model is told of a session: whole messages only, each call followed by its one result."""

from collections.abc import Iterator

from protocol.conversation import Message, Prompt, ToolResult
from protocol.session import Session, Turn


def history(session: Session) -> list[Message]:
    return [message for turn in session.started_turns for message in turn_messages(turn)]


def turn_messages(turn: Turn) -> Iterator[Message]:
    """Calls that are still open have no result yet. The worker answers them before it asks again."""
    yield Prompt(turn.prompt)
    answers = turn.operations_by_call()
    for attempt in turn.attempts.values():
        reply = attempt.reply
        # Providers reject an assistant message with neither text nor calls.
        if attempt.purpose != "turn" or reply is None or not (reply.text or reply.calls):
            continue
        yield reply
        for call in reply.calls:
            operation = answers[attempt.id, call.id]
            if not operation.is_open:
                yield ToolResult(call.id, operation.result)
