"""What has been tried for one request, and how a refused request is changed before it is sent again.

A request is changed at most `MOST_CHANGES` times. `attempts` limits how often it is sent unchanged.
"""

import dataclasses

from protocol import history_images
from protocol.conversation import Reply
from protocol.jobs import Ask, FailAttempt
from supervisor.agent.model import attempts
from supervisor.config.known_models import KnownModel
from supervisor.mcp import tool_schemas

MOST_CHANGES = 40
_COSTING_CONTENT = ("no_images", "bad_image", "signature", "tool_schema")
"""The faults whose remedy keeps something from the model."""


@dataclasses.dataclass
class Search:
    """The search for what a server refuses and does not name, by leaving some out of each new attempt."""

    left_out: tuple[str, ...] = ()
    untried: list[tuple[str, ...]] | None = None

    def try_others(self, suspects: list[tuple[str, ...]]) -> bool:
        """Only the first suspects count, since later requests already lack some."""
        if self.untried is None:
            self.untried = suspects
        self.left_out = self.untried.pop(0) if self.untried else ()
        return bool(self.left_out)


class Retries:
    def __init__(self, allowed: int) -> None:
        self._allowed = allowed
        self.failures: list[FailAttempt] = []
        """The failures after which the request was sent again unchanged."""
        self.images = Search()
        self.tools = Search()
        self._changes = 0

    def remedy(self, failure: FailAttempt, sent: Ask, known: KnownModel) -> str | None:
        """Says how the next attempt will differ, if the refusal shows a way."""
        if self._changes == MOST_CHANGES:
            return None
        # A server's own failure may mention an image or a tool by chance, and pass.
        if failure.fault in _COSTING_CONTENT and attempts.pause_after(failure, self.failures, self._allowed):
            return None
        remedy = known.learn(failure, sent) or self._leave_out(failure, sent)
        self._changes += bool(remedy)
        return remedy

    def _leave_out(self, failure: FailAttempt, sent: Ask) -> str | None:
        match failure.fault:
            case "bad_image" if self.images.try_others(history_images.suspects(sent.messages)):
                return "Trying again with fewer images."
            case "tool_schema" if self.tools.try_others(tool_schemas.suspects(sent.added_tools)):
                return "Trying again with fewer MCP tools."
            case "signature" if _has_signatures(sent):
                return "Trying again without the earlier reasoning."
        return None


def _has_signatures(order: Ask) -> bool:
    replies = (message for message in order.messages if isinstance(message, Reply))
    return any(block.signature for reply in replies for block in reply.blocks)
