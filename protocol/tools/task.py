"""The `task` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay, Found
from protocol.tools.tool import Data, Tool


class Task(Tool, frozen=True):
    """Have a read-only subagent explore a broad question. Only its findings enter your context."""

    name = "task"
    effect = Effect.DELEGATE
    permission_names = ("task", "subagent")
    verb = "Explore"
    kind = "think"

    task: Annotated[str, Meta(pattern=r"\S")]
    context: str = ""
    agent: str = ""

    @property
    def permission_subjects(self) -> list[str]:
        return [self.agent or "explore"]

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        return str(result["summary"]) or "The subagent gave no answer."

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "summary" not in result:
            return super().display(arguments, result)
        return Found(str(result["summary"]))
