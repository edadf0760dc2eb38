"""The `update_plan` tool."""

from typing import Any

from protocol.tools.update_plan import UpdatePlan
from worker.tools.registry import ToolContext, runs

_STATUSES = {
    **dict.fromkeys(("in_progress", "in-progress", "active", "doing"), "in_progress"),
    **dict.fromkeys(("done", "completed", "complete", "finished"), "done"),
}


@runs(UpdatePlan)
def update_plan(tool: UpdatePlan, _: ToolContext) -> dict[str, Any]:
    steps = [
        {"step": item.step, "status": _STATUSES.get(item.status.lower(), "pending")} for item in tool.steps
    ]
    done = sum(step["status"] == "done" for step in steps)
    return {"plan_updated": True, "total": len(steps), "done": done, "steps": steps}
