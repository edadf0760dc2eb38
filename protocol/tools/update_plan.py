"""The `update_plan` tool."""

from typing import Annotated

import msgspec
from msgspec import Meta

from protocol.tools.display import CallDisplay, Plan, PlanItem
from protocol.tools.tool import Data, Text, Tool


class PlanStep(msgspec.Struct, frozen=True):
    step: Text
    status: Annotated[str, Meta(description="pending, in_progress or done")] = "pending"


class UpdatePlan(Tool, frozen=True):
    """Show the user your plan for a longer task. Send the whole plan each time."""

    name = "update_plan"
    permission_names = ("todowrite",)
    verb = "Plan"
    kind = "think"

    steps: Annotated[tuple[PlanStep, ...], Meta(min_length=1)]

    @classmethod
    def text(cls, arguments: Data, result: Data) -> str:
        return f"The user sees the plan. Done: {result['done']} of {result['total']}."

    @classmethod
    def display(cls, arguments: Data, result: Data) -> CallDisplay | None:
        if result and "plan_updated" not in result:
            return super().display(arguments, result)
        return Plan(tuple(PlanItem(item["step"], item["status"]) for item in result.get("steps", ())))
