"""The `update_plan` tool."""

from typing import Any

from protocol.tools.update_plan import UpdatePlan
from worker.tools.registry import Surroundings, runs

_STATUSES = {
    **dict.fromkeys(("in_progress", "in-progress", "active", "doing"), "in_progress"),
    **dict.fromkeys(("done", "completed", "complete", "finished"), "done"),
}


@runs(UpdatePlan)
def update_plan(tool: UpdatePlan, _: Surroundings) -> dict[str, Any]:
    steps = [{"step": s.step, "status": _STATUSES.get(s.status.lower(), "pending")} for s in tool.steps]
    done = sum(step["status"] == "done" for step in steps)
    return {"plan_updated": True, "total": len(steps), "done": done, "steps": steps}
