"""Live sessions: each turn starts from the checkout's files, and what it changes is applied to them."""

import os
import re

from protocol import records as r
from protocol.errors import Code, Refusal
from supervisor.base.wording import name_paths
from supervisor.git import uncommitted, user_config
from supervisor.git.entries import Moves
from supervisor.worktrees.checkout import applying, refreshing
from supervisor.worktrees.workspace import Workspace

_READ_AS_SETTINGS = re.compile(
    rb"(?i)(.*/)?(opencode\.jsonc?|\.opencode/.*)|agent\.config\.json|\.env(\.local)?"
)


async def before_a_turn(workspace: Workspace) -> str | None:
    """Returns why the turn cannot start from the checkout's files, if so."""
    if workspace.session.state.conflict:
        return None
    try:
        await refreshing.refresh(workspace)
    except Refusal as refusal:
        await workspace.session.record(r.LiveApplyEnded(refusal.message))
        return refusal.message
    return None


async def apply(workspace: Workspace) -> list[str]:
    """Applies what is new, or pauses. Each later turn tries again. Returns what to tell the user."""
    session = workspace.session
    commands = (await user_config.read(workspace.worktree)).commands
    try:
        applied = await applying.apply(workspace, lambda moves: _require_no_settings(moves, commands))
    except Refusal as refusal:
        await session.record(r.LiveApplyEnded(refusal.message))
        return [f"Applying is paused. {refusal.message}"]
    if session.state.paused or session.state.apply_is_due:
        await session.record(r.LiveApplyEnded())
    return applied.notes if applied.paths else []


def _require_no_settings(moves: Moves, commands: list[str]) -> None:
    """Otherwise the agent could loosen its own rules, or have Git run its code outside the sandbox."""
    programs = {os.path.basename(word) for command in commands for word in re.findall(r"[\w./-]+", command)}
    guarded = [
        path
        for path in moves
        if _READ_AS_SETTINGS.fullmatch(path)
        or uncommitted.is_among(path, uncommitted.SETTINGS_FILES)
        or os.path.basename(os.fsdecode(path)) in programs
    ]
    if guarded:
        raise Refusal(
            Code.NEEDS_ATTENTION,
            f"The session changed {name_paths(guarded)}, which TinyHarness or Git obeys in your checkout. "
            "Look at the change, then run `/apply`.",
            remedy="apply",
        )
