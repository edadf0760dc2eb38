"""`verify`: reads everything again, and trusts nothing that is in memory."""

import trio

from protocol.session import Session
from protocol.views import Verification
from supervisor.checkpoints.compare import reachable
from supervisor.checkpoints.store import CheckpointError, Store
from supervisor.git.program import GitFailed
from supervisor.git.worktree import Worktree
from supervisor.service import Service
from supervisor.sessions.live import LiveSession


async def verify(service: Service, session: LiveSession) -> Verification:
    problems = await session.check()
    state = session.state
    if state.number:
        problems += await trio.to_thread.run_sync(_check_checkpoints, service.store(state.origin), state)
        problems += await _check_branch(Worktree(service.children, state.origin), state)
    return Verification(ok=not problems, problems=problems)


def _check_checkpoints(store: Store, session: Session) -> list[str]:
    spans = [span for turn in session.turns.values() for span in turn.spans]
    try:
        with store.reading():
            for digest in reachable(
                store, {edge for span in spans for edge in (span.before, span.after) if edge}
            ):
                store.verify(digest)
    except CheckpointError as error:
        return [str(error)]
    return []


async def _check_branch(worktree: Worktree, session: Session) -> list[str]:
    try:
        on_branch = set(
            (
                await worktree.repository.text("rev-list", worktree.ref, f"^{session.origin.base}", "--")
            ).split()
        )
        if not worktree.path.is_dir():
            return [f"The worktree {worktree.path} is missing."]
        await worktree.require_on_branch()
    except GitFailed as error:
        return [error.message]
    return [
        f"Commit {turn.commit.id[:12]} of turn {turn.id} is not on {session.origin.branch}."
        for turn in session.turns.values()
        if turn.commit and turn.commit.id not in on_branch
    ]
