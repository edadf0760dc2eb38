"""Which turns made a commit."""

import os
import re
from pathlib import Path

from protocol.errors import Failure
from protocol.session import Session
from supervisor.git.commit_graph import LoggedCommit
from supervisor.git.program import Git
from supervisor.sessions.listing import summaries
from supervisor.sessions.registry import Sessions

_TRAILER = re.compile(r"(?m)^TinyHarness-(Session|Turn): ([0-9a-f]{12}(?:-\d+)?)$")


class CommitTurns:
    """Finds a commit's turns from its trailers or, if a shell command made it, from the journals."""

    def __init__(self, sessions: Sessions, git: Git) -> None:
        self._sessions = sessions
        self._git = git
        self._by_commands: dict[tuple[int, str], tuple[Session, str]] | None = None

    async def of(self, commit: LoggedCommit) -> tuple[Session | None, list[str]]:
        named = _TRAILER.findall(commit.message)
        session = await self._session(next((name for kind, name in named if kind == "Session"), ""))
        turns = [name for kind, name in named if kind == "Turn" and session and name in session.turns]
        if turns:
            return session, turns
        own = commit.as_own()
        found = (await self._made_by_commands()).get((own.authored_at, own.subject))
        return (found[0], [found[1]]) if found else (session, [])

    async def _session(self, name: str) -> Session | None:
        if not name:
            return None
        try:
            async with self._sessions.use(name) as session:
                return session.state
        except Failure:
            return None

    async def _made_by_commands(self) -> dict[tuple[int, str], tuple[Session, str]]:
        """Maps commits made by shell commands to their turns, by date and subject, which a rebase keeps."""
        if self._by_commands is None:
            self._by_commands = {}
            git_dir = await self._git.text("rev-parse", "--path-format=absolute", "--git-common-dir")
            for summary in await summaries(self._sessions):
                view = summary.view
                is_near = Path(git_dir).parent == Path(view.project) or os.path.isfile(f"{view.project}/.git")
                session = await self._session(view.id) if is_near else None
                if session and session.origin.git_dir == git_dir:
                    self._add(self._by_commands, session)
        return self._by_commands

    @staticmethod
    def _add(found: dict[tuple[int, str], tuple[Session, str]], session: Session) -> None:
        for turn in session.turns.values():
            for commit in turn.own_commits:
                found.setdefault((commit.authored_at, commit.subject), (session, turn.id))
