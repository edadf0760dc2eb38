"""The `question` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.tools.display import Asked, CallDisplay
from protocol.tools.tool import Data, Text, Tool


class Question(Tool, frozen=True):
    """Ask the user, and wait. Only for a decision that is theirs and that you cannot go on without."""

    name = "question"
    verb = "Ask"

    question: Text
    options: Annotated[tuple[Text, ...], Meta(max_length=10)] = ()

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        return f"The user answered: {result['answer']}"

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        return Asked(str(arguments.get("question")), result.get("answer"))
