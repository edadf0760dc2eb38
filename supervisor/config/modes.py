"""The operator modes: presets of tools, approval and steps."""

import dataclasses
from typing import Any

from protocol.approval_levels import ApprovalPolicy
from protocol.settings import Mode
from protocol.tools import READ_ONLY_TOOLS

_EDITING = (*READ_ONLY_TOOLS, "file_edit", "apply_patch", "run_tests", "update_plan", "question")


@dataclasses.dataclass(frozen=True)
class Preset:
    purpose: str
    tools: tuple[str, ...]
    policy: ApprovalPolicy
    fewest_steps: int
    most_steps: int | None = None

    def values(self, steps: int) -> dict[str, Any]:
        steps = max(self.fewest_steps, min(steps, self.most_steps or steps))
        return {"tools": self.tools, "approvalPolicy": self.policy, "maxSteps": steps}


PRESETS: dict[Mode, Preset] = {
    "explore": Preset("Read and search only", READ_ONLY_TOOLS, "dangerous-only", 6, 12),
    "edit": Preset("Edit files and run tests, asking each time", _EDITING, "always", 12),
    "ship": Preset(
        "Edit, create and run",
        (*_EDITING, "file_write", "batch_edit", "shell", "ship_status"),
        "dangerous-only",
        20,
    ),
    "review": Preset("Read, search and run; no edits", (*READ_ONLY_TOOLS, "shell"), "dangerous-only", 8, 16),
}
