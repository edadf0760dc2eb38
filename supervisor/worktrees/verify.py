"""`verify`: reads everything again, and trusts nothing that is in memory."""

from pathlib import Path

import trio

from protocol.session import Session
from protocol.views import Verification
from supervisor.checkpoints.compare import Reach
from supervisor.checkpoints.still_needed import holdings
from supervisor.checkpoints.store import CheckpointError, Store
from supervisor.git.worktree import Worktree
from supervisor.processes.children import Children
from supervisor.service import Service
from supervisor.sessions.live import LiveSession


async def verify(service: Service, session: LiveSession) -> Verification:
    problems = await session.check()
    state = session.state
    if state.number:
        problems += await trio.to_thread.run_sync(
            _check_checkpoints, service.sessions.store(state.origin.project_key), state
        )
        problems += _check_worktree(session) or await _check_objects(service.children, state)
    return Verification(ok=not problems, problems=problems)


def _check_checkpoints(store: Store, session: Session) -> list[str]:
    try:
        with store.reading():
            for digest in Reach(store).add(
                name for holding in holdings(session) for name in holding.checkpoints
            ):
                store.verify(digest)
    except CheckpointError as error:
        return [str(error)]
    return []


def _check_worktree(session: LiveSession) -> list[str]:
    """Reports a troubled or missing worktree. The branch was just checked, as it is for every request."""
    path = Path(session.state.folder)
    if session.trouble:
        return [session.trouble.message]
    if session.state.cleaned or session.effects.locked() or path.is_dir():
        return []
    return [f"The worktree {path} is missing. It is recreated when it is next needed."]


async def _check_objects(children: Children, state: Session) -> list[str]:
    """Checks that Git has every object of the user's branches, tags and stash, and of the session's."""
    if not state.has_worktree:
        return []
    repository = Worktree(children, state.origin).repository
    walking = ("rev-list", "--objects", "--all", "--quiet", "--missing=allow-promisor")
    done = await repository.attempt(*walking)
    return [f"The repository lacks an object, or a ref is broken: {done.errors}"] if done.code else []
