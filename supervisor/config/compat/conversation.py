"""An imported conversation in a neutral form, and the journal records that it becomes."""

import base64
import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from protocol import records as r
from protocol.conversation import Image, Reply, ToolCall, Usage
from protocol.images import IMAGE_LIMIT, as_image
from protocol.settings import Settings
from protocol.states import OperationState, TurnState
from supervisor.base import tool_calls

UNANSWERED = {"error": "This call was cut off, and its result is unknown."}
_OPTIONS = r.TurnOptions("import")


@dataclasses.dataclass
class Step:
    at: float
    reply: Reply
    results: dict[str, dict[str, Any]] = dataclasses.field(default_factory=dict)
    """Each tool call's result, by the call's id."""


@dataclasses.dataclass
class Exchange:
    at: float
    prompt: str
    images: tuple[Image, ...] = ()
    model: str = "an unknown model"
    steps: list[Step] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Conversation:
    tool: str
    identity: str
    """It stays the same when the file is renamed or saved again, or the conversation goes on."""
    exchanges: list[Exchange]
    title: str = ""
    summary: str = ""
    """A summary of what came before the first exchange."""
    notes: list[str] = dataclasses.field(default_factory=list)


def image_at(url: str) -> Image | None:
    """Decodes the image in a `data:` URL. Other URLs are not fetched."""
    with contextlib.suppress(ValueError):
        if url.startswith("data:image/") and len(url) < IMAGE_LIMIT * 4 / 3:
            return as_image(base64.b64decode(url.partition(",")[2]))
    return None


def records(session: str, earlier: int, exchanges: Sequence[Exchange]) -> Iterator[tuple[float, r.Record]]:
    """Yields each record with its time. They count no tokens, since none were spent here."""
    for number, exchange in enumerate(exchanges, earlier + 1):
        turn = f"{session}-{number}"
        at = exchange.at
        operations = 0
        settings = Settings(model_override=exchange.model)
        yield (
            at,
            r.TurnAccepted(
                turn, turn, exchange.prompt, "terminal", settings, images=exchange.images, options=_OPTIONS
            ),
        )
        yield at, r.TurnStarted(turn)
        for count, step in enumerate(exchange.steps, 1):
            attempt = f"{turn}-a{count}"
            at = step.at
            calls = tuple({call.id: call for call in step.reply.calls}.values())
            yield at, r.AttemptPrepared(turn, attempt, "turn", exchange.model, 0)
            yield (
                at,
                r.AttemptCompleted(
                    turn, attempt, Reply.of(step.reply.text, step.reply.reasoning, calls), Usage()
                ),
            )
            for call in calls:
                operations += 1
                yield from (
                    (at, record) for record in _operation(turn, f"{turn}-o{operations}", attempt, call, step)
                )
        yield at, r.TurnEnded(turn, TurnState.COMPLETED)


def _operation(turn: str, operation: str, attempt: str, call: ToolCall, step: Step) -> list[r.Record]:
    result = step.results.get(call.id, UNANSWERED)
    state = OperationState.FAILED if "error" in result else OperationState.SUCCEEDED
    return [
        tool_calls.proposed(turn, operation, "tool", attempt, call),
        r.IntentCommitted(turn, operation),
        r.OperationEnded(turn, operation, state, msgspec.json.encode(result).decode()),
    ]
