"""Telling the model that the user's checkout has changed since its copy was made."""

import contextlib
import dataclasses
import tempfile

from protocol.errors import Refusal
from protocol.session import Session, Turn
from supervisor.base.wording import name_paths
from supervisor.git.source import Source
from supervisor.worktrees.checkout import sides
from supervisor.worktrees.workspace import Workspace

_A_MOMENT_SECONDS = 0.1
_LARGE_INDEX_BYTES = 1024 * 1024
"""An index of this size lists about 10,000 files."""


@dataclasses.dataclass(frozen=True)
class News:
    fingerprint: bytes
    """The checkout's fingerprint. Once the model has been told, it is kept as `checkout_seen`."""
    text: str | None = None


def is_slow_to_find(workspace: Workspace) -> bool:
    with contextlib.suppress(OSError):
        return (workspace.worktree.git_dir / "index").stat().st_size >= _LARGE_INDEX_BYTES
    return False


async def news(workspace: Workspace, turn: Turn) -> News | None:
    """If the checkout is as the model was last told, this costs only one `git status`."""
    session = workspace.session
    state = session.state
    has_a_copy = state.has_worktree and not state.worktree_is_deferred
    if not has_a_copy or state.live or _began_with_the_session(state, turn):
        return None
    try:
        source = await sides.known_source(workspace)
        status = await sides.status_of(workspace, source)
        if status.fingerprint == session.checkout_seen or status.branch != state.origin.source_branch:
            return News(status.fingerprint)
        with tempfile.TemporaryDirectory(dir=workspace.service.scratch) as folder:
            changed = await _changed_paths(workspace, _writing_to(source, folder))
    except (Refusal, OSError):  # The turn does not need the checkout.
        session.source = None
        return None
    if not changed:
        return News(status.fingerprint)
    return News(
        status.fingerprint,
        f"The user's checkout has changes that your copy lacks, in {name_paths(changed)}. "
        "If the task needs them, ask the user to run /update.",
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
