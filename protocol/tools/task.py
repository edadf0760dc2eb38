"""The `task` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay, Found
from protocol.tools.tool import Data, Tool

BUILT_IN_AGENTS = ("explore", "general", "general-purpose")
"""The names that need no definition. They have no prompt of their own."""


class Task(Tool, frozen=True):
    """Give a subagent a task. Only its answer enters your context. A reply's tasks run side by side."""

    name = "task"
    effect = Effect.DELEGATE
    permission_names = ("task", "subagent")
    verb = "Delegate"
    kind = "think"
    approval_question = "Start this subagent?"
    subject_argument = "task"

    task: Annotated[str, Meta(pattern=r"\S")]
    context: str = ""
    agent: str = ""
    edits: Annotated[bool, Meta(description="Let it change files and run commands")] = False
    model: str = ""

    @property
    def agent_name(self) -> str:
        return self.agent or ("general" if self.edits else "explore")

    @property
    def permission_subjects(self) -> list[str]:
        return [self.agent_name]

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        parts = [str(result["summary"]) or "The subagent gave no answer.", *result.get("notes", ())]
        return "\n\n".join(filter(None, [*parts, result.get("diff")]))

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "summary" not in result:
            return super().display(arguments, result)
        return Found(cls.text(arguments, result))
