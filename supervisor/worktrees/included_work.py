"""`--include`: the user's own files that they allow into a merged or shipped commit."""

import os
from collections.abc import Sequence

from protocol.errors import Code, Refusal
from protocol.paths import printable
from supervisor.base.wording import name_paths, name_some
from supervisor.git.confined import is_plain_file
from supervisor.worktrees import merge_plan, populate
from supervisor.worktrees.checkout import borrowed
from supervisor.worktrees.merge_plan import MergePlan
from supervisor.worktrees.workspace import Workspace

EVERYTHING = "."


async def require_known(workspace: Workspace, included: Sequence[str]) -> None:
    """A mistyped path would leave the work out, and seem to have worked."""
    names = [name for name in included if name != EVERYTHING]
    if not names:
        return
    known = await borrowed.paths(workspace) | await _ignored_copies(workspace)
    if unknown := [name for name in names if not any(borrowed.is_included(path, [name]) for path in known)]:
        raise Refusal(
            Code.BAD_REQUEST,
            f"The session has no work of yours in {name_some(unknown)}, so nothing was committed. "
            "Give `--include` a path from the repository's root.",
        )


async def require_no_ignored_files(
    workspace: Workspace, old: str, new: str, included: Sequence[str], command: str
) -> None:
    """The agent can commit a copy of `.env` once it has taken that out of `.gitignore`."""
    worktree = workspace.worktree
    listing = (
        "log",
        "-z",
        "--format=",
        "--name-only",
        "--no-renames",
        "--diff-filter=A",
        "--diff-merges=first-parent",
    )
    added = await worktree.repository.names(*listing, new, "--not", old, "--")
    root = os.fsencode(worktree.origin.project)
    named = [name for name in included if name != EVERYTHING]
    suspects = {path for path in added if is_plain_file(root, path) and not borrowed.is_included(path, named)}
    if suspects and (ignored := suspects & await _ignored_copies(workspace)):
        raise Refusal(
            Code.CONFLICT,
            f"The session's commits hold your {name_paths(ignored)}, which Git ignores in your checkout. "
            "Nothing was committed. Have the agent take that out of its commits, "
            f"or allow it by name: `{command} --include {printable(min(ignored))}`.",
        )


async def _ignored_copies(workspace: Workspace) -> set[bytes]:
    return await populate.ignored_to_copy(workspace.service.home, workspace.worktree)


async def notes(workspace: Workspace, plan: MergePlan, included: Sequence[str]) -> list[str]:
    if not included:
        return []
    without = await merge_plan.plan_for(workspace, plan.work.target, plan.work.tip)
    taken = without.held - plan.held
    return [f"Included: what you had not committed in {name_paths(taken)}."] if taken else []
