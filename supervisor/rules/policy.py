"""Whether a call runs, asks or is refused. A refusal comes first, and nothing overrides it."""

import dataclasses
import hashlib
from pathlib import Path

import msgspec

from protocol.sandbox import Level
from protocol.settings import Settings
from protocol.tools import Effect, Shell, Tool
from supervisor.rules import shell


@dataclasses.dataclass(frozen=True)
class Allow:
    pass


@dataclasses.dataclass(frozen=True)
class Ask:
    risk: str | None = None


@dataclasses.dataclass(frozen=True)
class Deny:
    reason: str


Verdict = Allow | Ask | Deny


@dataclasses.dataclass(frozen=True)
class Bounds:
    level: Level
    worktree: Path
    own: tuple[Path, ...]
    """The turn's temporary folder and the project's cache."""
    hidden: tuple[Path, ...]

    def is_ours(self, path: Path) -> bool:
        return any(path.is_relative_to(folder) for folder in (self.worktree, *self.own))

    def is_git_metadata(self, path: Path) -> bool:
        inside = path.is_relative_to(self.worktree)
        return inside and ".git" in (part.lower() for part in path.relative_to(self.worktree).parts)


def input_hash(tool: Tool, path: Path | None, present: str | None) -> str:
    """What an approval is bound to: the effective input, where it leads, and what a write would replace."""
    canonical = msgspec.json.encode([tool.name, tool, bytes(path or Path()), present], order="sorted")
    return hashlib.sha256(canonical).hexdigest()


def judge(tool: Tool, path: Path | None, settings: Settings, bounds: Bounds) -> Verdict:
    """`path` is where the call's path leads, with every link followed."""
    if isinstance(tool, Shell):
        return _judge_command(tool, settings, bounds)
    if path is None:
        return Allow()
    if tool.effect is Effect.WRITE:
        if not path.is_relative_to(bounds.worktree):
            return Deny("That path is outside the workspace. No approval or setting allows a write there.")
        if bounds.is_git_metadata(path):
            return Deny("Git's metadata cannot be changed. The turn is committed for you.")
        return Allow() if settings.approval_policy == "never" else Ask()
    if bounds.is_ours(path):
        return Allow()
    # A search reads everything below its path.
    below = tool.name in ("grep", "glob") and any(secret.is_relative_to(path) for secret in bounds.hidden)
    if below or any(path.is_relative_to(secret) for secret in bounds.hidden):
        return Deny("That path holds credentials or other sessions, which no tool may read.")
    if settings.outside_workspace == "deny":
        return Deny("That path is outside the workspace, and the user's settings deny reading there.")
    return Allow() if settings.outside_workspace == "allow" else Ask("Reads outside the workspace.")


def _judge_command(tool: Shell, settings: Settings, bounds: Bounds) -> Verdict:
    if bounds.level == "none":
        return Ask("Unconfined: this machine has no sandbox, so the command can do whatever you can.")
    if tool.network:
        return Ask("Uses the network.")
    if settings.approval_policy == "never":
        return Allow()
    harmless = settings.approval_policy == "dangerous-only" and shell.only_inspects(tool.command)
    return Allow() if harmless else Ask()
