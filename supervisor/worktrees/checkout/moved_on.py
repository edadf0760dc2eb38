"""Telling the model that the user's checkout has changed since its copy was made."""

import dataclasses
import tempfile

from protocol.errors import Refusal
from protocol.session import Session, Turn
from supervisor.base.wording import name_paths
from supervisor.git.source import Source
from supervisor.worktrees.checkout import sides
from supervisor.worktrees.workspace import Workspace

_A_MOMENT_SECONDS = 0.1


async def notice(workspace: Workspace, turn: Turn) -> str | None:
    """Returns None if the checkout is as it was at the last look, which then costs one `git status`."""
    session = workspace.session
    state = session.state
    if (
        not state.has_worktree
        or state.worktree_is_deferred
        or state.live
        or _began_with_the_session(state, turn)
    ):
        return None
    try:
        if session.source is None or str(session.source.root) != session.state.origin.project:
            session.source = await sides.source_of(workspace)
        source = session.source
        status = await sides.status_of(workspace, source)
        is_known = status.fingerprint == session.checkout_seen
        session.checkout_seen = status.fingerprint
        if is_known or status.branch != session.state.origin.source_branch:
            return None
        with tempfile.TemporaryDirectory(dir=workspace.service.scratch) as folder:
            changed = await _changed_paths(workspace, _writing_to(source, folder))
    except (Refusal, OSError):  # The turn does not need the checkout.
        session.source = None
        return None
    if not changed:
        return None
    return (
        f"The user's checkout has changes that your copy lacks, in {name_paths(changed)}. "
        "If the task needs them, ask the user to run /update."
    )


def _began_with_the_session(session: Session, turn: Turn) -> bool:
    """A one-shot run has only just copied the checkout, so a second look would only delay its answer."""
    creation = next(iter(session.operations.values()), None)
    if turn.options.source != "one-shot" or creation is None or creation.ended_at is None:
        return False
    return turn.accepted_at - creation.ended_at < _A_MOMENT_SECONDS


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
