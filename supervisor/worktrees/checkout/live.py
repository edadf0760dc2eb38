"""Live sessions: each turn starts from the checkout's files, and what it changes is applied to them."""

import os
import re
from pathlib import Path

from protocol import records as r
from protocol.errors import Code, Refusal
from supervisor.base.wording import name_paths
from supervisor.git import uncommitted, user_config
from supervisor.git.entries import Moves
from supervisor.git.user_config import UserConfig
from supervisor.worktrees.checkout import applying, refreshing
from supervisor.worktrees.workspace import Workspace

_READ_AS_SETTINGS = re.compile(
    rb"(?i)(.*/)?(opencode\.jsonc?|\.opencode/.*)|agent\.config\.json|\.env(\.local)?|\.tinyharness/tools/.*"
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
    config = await user_config.read(workspace.worktree)
    places = await _places_that_git_obeys(workspace, config)

    def check(moves: Moves, removed: set[bytes]) -> None:
        _require_no_settings(moves, config.commands, places)
        if removed:
            raise _waits(f"The session removed your own changes in {name_paths(removed)}.")

    try:
        applied = await applying.apply(workspace, check)
    except Refusal as refusal:
        await session.record(r.LiveApplyEnded(refusal.message))
        return [f"Applying is paused. {refusal.message}"]
    if session.state.paused or session.state.apply_is_due:
        await session.record(r.LiveApplyEnded())
    return applied.notes if applied.paths else []


async def end_after_an_undo(workspace: Workspace) -> list[str]:
    """Otherwise the next turn would apply again what the user has just taken back."""
    if not workspace.session.state.live:
        return []
    await workspace.session.record(r.LiveChosen(live=False))
    return ["The session is no longer live. `/live on` applies these changes again."]


async def _places_that_git_obeys(workspace: Workspace, config: UserConfig) -> list[bytes]:
    """Finds the hooks and the included config files that lie in the checkout."""
    worktree = workspace.worktree
    root = Path(worktree.origin.project)
    named = [worktree.common_dir / os.path.expanduser(name) for name in config.includes]
    if hooks := os.fsdecode(await worktree.source.configured_hooks_path()):
        # Husky's hooks are in `.husky/_`, and run the scripts next to that folder.
        named.append(root / os.path.expanduser(hooks.removesuffix("/_")))
    return uncommitted.inside(root, [Path(os.path.realpath(path)) for path in named])


def _require_no_settings(moves: Moves, commands: list[str], places: list[bytes]) -> None:
    """Otherwise the agent could loosen its own rules, or have Git run its code outside the sandbox."""
    words = {word for command in commands for word in re.findall(r"[\w./-]+", command)}
    scripts = {os.path.basename(word) for word in words if "/" in word}
    guarded = [
        path
        for path in moves
        if _READ_AS_SETTINGS.fullmatch(path)
        or uncommitted.is_among(path, [*uncommitted.SETTINGS_FILES, *places])
        or os.fsdecode(path) in words
        or os.path.basename(os.fsdecode(path)) in scripts
    ]
    if guarded:
        raise _waits(
            f"The session changed {name_paths(guarded)}, which TinyHarness or Git obeys in your checkout."
        )


def _waits(cause: str) -> Refusal:
    return Refusal(
        Code.NEEDS_ATTENTION, f"{cause} Look at the change. If you want it, run `/apply`.", remedy="apply"
    )
