"""The `critique` tool."""

from typing import Annotated

from msgspec import Meta

from protocol.states import Effect
from protocol.tools.display import CallDisplay, Printed
from protocol.tools.tool import Data, Tool


class Critique(Tool, frozen=True):
    """Have a separate critic score some work against the project's rubric."""

    name = "critique"
    effect = Effect.DELEGATE
    availability = "optional"
    permission_names = ("task", "subagent")
    verb = "Critique"
    kind = "think"

    target: Annotated[str, Meta(pattern=r"\S")]
    context: str = ""

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if "weighted_total" not in result:
            return super().display(arguments, result)
        if result.get("parsed") is False:
            return Printed("\n".join(["There is no score.", *result["feedback"]]))
        score = f"{result['weighted_total']:g} of 10. {result['verdict']}"
        return Printed("\n".join([score, *(f"- {line}" for line in result["feedback"])]))
