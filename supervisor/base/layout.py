"""The folders and files under a `Home`."""

import hashlib
import re
from pathlib import Path

from protocol.home import Home


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:40] or "project"


class SessionFiles:
    """A list of sessions makes one for each, so a path is built only when it is wanted."""

    def __init__(self, home: Home, session: str) -> None:
        self.id = session
        self.home = home
        self.folder = home.state / f"sessions/{session}"
        self.journal = self.folder / "journal.db"

    @property
    def transcript(self) -> Path:
        return self.folder / "transcript.jsonl"

    @property
    def trace(self) -> Path:
        return self.folder / "trace.jsonl"

    @property
    def snapshot(self) -> Path:
        return self.folder / "snapshot.cache"

    @property
    def open_mark(self) -> Path:
        return self.home.state / "open" / self.id

    @property
    def temporary(self) -> Path:
        return self.home.data / "tmp" / self.id

    @property
    def git_view(self) -> Path:
        return self.home.data / "git" / self.id


def _names(folder: Path) -> list[str]:
    return sorted(path.name for path in folder.glob("[0-9a-f]*"))


def session_ids(home: Home) -> list[str]:
    return _names(home.state / "sessions")


def open_session_ids(home: Home) -> list[str]:
    return _names(home.state / "open")


def worktree_folder(home: Home, project: Path, session: str) -> Path:
    return home.data / "worktrees" / f"{slug(project.name)}-{session}"


def project_key(project: Path) -> str:
    return f"{slug(project.name)}-{hashlib.sha256(bytes(project)).hexdigest()[:12]}"


def checkpoint_file(home: Home, project: str) -> Path:
    return home.state / "checkpoints" / f"{project}.db"


def checkpointed_projects(home: Home) -> list[str]:
    return sorted(path.stem for path in (home.state / "checkpoints").glob("*.db"))


def cache_folder(home: Home, project: str) -> Path:
    return home.data / "cache" / project


def attachments_folder(home: Home, project: str, session: str) -> Path:
    """In the cache, which is outside the worktree, outlasts a turn, and is open to the session's tools."""
    return cache_folder(home, project) / f"attachments-{session}"


def project_folder(home: Home, project: str) -> Path:
    """What SmallHarness keeps in `.sessions/`: input history, saved prompts, exports and reports."""
    return home.state / "projects" / project


def copies_folder(home: Home) -> Path:
    """Has a folder for each undo that kept a copy of what it overwrote."""
    return home.state / "checkpoints/copies"
