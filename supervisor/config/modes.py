"""The operator modes: presets of tools, approval and steps."""

import dataclasses
from typing import Any

from protocol.settings import ApprovalPolicy, Mode

_LOOKING = ("file_read", "grep", "list_dir", "glob")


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
    "explore": Preset("Read and search only", _LOOKING, "dangerous-only", 6, 12),
    "edit": Preset(
        "Edit files, asking each time; no commands", (*_LOOKING, "file_edit", "update_plan"), "always", 12
    ),
    "ship": Preset(
        "Edit, create and run",
        (*_LOOKING, "file_write", "file_edit", "shell", "update_plan"),
        "dangerous-only",
        20,
    ),
    "review": Preset("Read, search and run; no edits", (*_LOOKING, "shell"), "dangerous-only", 8, 16),
}
