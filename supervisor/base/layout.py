"""The folders and files under a `Home`."""

import hashlib
import re
from pathlib import Path

from protocol.home import Home


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:40] or "project"


class SessionFiles:
    """The paths of one session. Most are built lazily, since a listing makes one of these per session."""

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

    def process_log(self, process: str) -> Path:
        return self.folder / f"process-{process}.log"

    @property
    def open_marker(self) -> Path:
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
    """Attachments live in the cache: it is outside the worktree, outlasts a turn, and tools can read it."""
    return cache_folder(home, project) / f"attachments-{session}"


def project_folder(home: Home, project: str) -> Path:
    """Returns the folder for a project's input history, saved prompts, exports and reports."""
    return home.state / "projects" / project


def copies_folder(home: Home) -> Path:
    """Returns the folder in which each undo keeps copies of what it overwrote."""
    return home.state / "checkpoints/copies"
