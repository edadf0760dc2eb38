"""Telling the model that the user's checkout has changed since its copy was made."""

import dataclasses
import tempfile

from protocol.errors import Refusal
from supervisor.base.wording import name_paths
from supervisor.git.source import Source
from supervisor.worktrees.checkout import sides
from supervisor.worktrees.workspace import Workspace


async def notice(workspace: Workspace) -> str | None:
    """Returns None if the checkout is as it was at the last look, which then costs one `git status`."""
    session = workspace.session
    try:
        source = await sides.source_of(workspace)
        status = await sides.status_of(workspace, source)
        is_known = status.fingerprint == session.checkout_seen
        session.checkout_seen = status.fingerprint
        if is_known or status.branch != session.state.origin.source_branch:
            return None
        with tempfile.TemporaryDirectory(dir=workspace.service.scratch) as folder:
            changed = await _changed_paths(workspace, _writing_to(source, folder))
    except (Refusal, OSError):  # The turn does not need the checkout.
        return None
    if not changed:
        return None
    return (
        f"The user's checkout has changes that your copy lacks, in {name_paths(changed)}. "
        "If the task needs them, ask the user to run /update."
    )


def _writing_to(source: Source, folder: str) -> Source:
    """A mere look leaves no object in the user's repository."""
    objects = {
        "GIT_OBJECT_DIRECTORY": folder,
        "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{source.git_dir}/objects"',
    }
    return dataclasses.replace(source, git=source.git.given(objects))


async def _changed_paths(workspace: Workspace, source: Source) -> list[bytes]:
    base = await sides.base(workspace, source)
    checkout, status = await sides.of_the_checkout(workspace, source, base.tree)
    changed = await sides.file_moves(source.git, base.tree, checkout.tree)
    # For a session that began without uncommitted work, only new commits count.
    unwanted = () if workspace.worktree.origin.follows_checkout else status.changed
    return [path for path in changed if path not in unwanted]
