"""Finds the files that hold a project's secrets, and tells the session's redactor their values."""

import contextlib
import re
import time
from collections.abc import Iterable
from pathlib import Path

import pygit2

from protocol.records import SessionCreated
from protocol.text import decode
from supervisor.base.folder_search import FolderSearch, change_time, is_settled
from supervisor.base.secret_values import secrets_in
from supervisor.base.storage import LARGEST_FILE, text_of
from supervisor.sandbox.toolchains import PACKAGE_CONFIGS
from supervisor.sessions.project_redaction import ProjectRedactor

MOST_FOLDERS = 50_000
_FOLDERS_EVERY_TIME = 300
_SECONDS_BETWEEN_FULL_SEARCHES = 1
_SECRET_FILE = re.compile(
    r"(?i)\.env([._-].*|rc(\..*)?)?|.*\.env(\.local)?|\.dev\.vars(\..*)?|\.flaskenv|\.npmrc|\.yarnrc\.yml"
    r"|.*\.(pem|key)|id_(rsa|ecdsa|ed25519)"
)
_TEMPLATE = re.compile(r"(?i).*[._-](example|sample|template|dist)(\.env)?")
_DEPENDENCIES = re.compile(r"(?:^|/)(\.git|node_modules|site-packages|__pycache__|\.\w+_cache)/$")


def is_secret_file(name: str) -> bool:
    return _SECRET_FILE.fullmatch(name) is not None


def is_template(name: str) -> bool:
    return _TEMPLATE.fullmatch(name) is not None


class SecretFiles:
    """Tracks a session's secret files. Its methods read the disk, so use them in a thread."""

    def __init__(self, redactor: ProjectRedactor) -> None:
        self._redactor = redactor
        self._searches: dict[str, FolderSearch] = {}
        self._full_search_due = 0.0
        self._read_at: dict[Path, int | None] = {}
        """Each file's change time when it was read, or None if that could not show a later change."""
        self._committed: dict[Path, set[str]] = {}
        """For each file of the project, the values that Git has too. Those are no secret."""

    @property
    def paths(self) -> list[Path]:
        return list(self._committed)

    @property
    def were_searched(self) -> bool:
        return self._full_search_due > 0

    def refresh(self, origin: SessionCreated, everywhere: bool) -> None:
        is_full = everywhere or time.monotonic() >= self._full_search_due
        for root in {origin.project, origin.worktree} - {""}:
            search = self._searches.setdefault(root, FolderSearch(Path(root), is_secret_file))
            for name in search.run(_may_hold_secrets, MOST_FOLDERS if is_full else _FOLDERS_EVERY_TIME):
                path = Path(root, name)
                # The model writes templates with made-up values, and must be able to read them again.
                if path not in self._committed and not (root != origin.project and is_template(name)):
                    self._committed[path] = _committed_values(origin, name)
        if is_full:
            self._full_search_due = time.monotonic() + _SECONDS_BETWEEN_FULL_SEARCHES
            # Commands can read these too, and may have left a copy.
            self.read([Path(origin.git_dir, "config"), *map(Path.home().joinpath, PACKAGE_CONFIGS.split())])
        self.read(self.paths)

    def search_too(self, granted: Iterable[Path]) -> None:
        """Searches the paths that the user has let commands read, since they may be other projects."""
        for root in granted:
            search = self._searches.setdefault(str(root), FolderSearch(root, is_secret_file))
            names = search.run(_may_hold_secrets, _FOLDERS_EVERY_TIME)
            self.read([root] if is_secret_file(root.name) else (root / name for name in names))

    def read(self, paths: Iterable[Path]) -> None:
        for path in paths:
            changed = change_time(str(path))
            if changed is not None and changed != self._read_at.get(path):
                public = self._committed.get(path, set())
                found = secrets_in(text_of(path))
                self._redactor.learn(secret for secret in found if secret.value not in public)
                self._read_at[path] = changed if is_settled(changed) else None


def _may_hold_secrets(folder: str) -> bool:
    return not _DEPENDENCIES.search(folder)


def _committed_values(origin: SessionCreated, name: str) -> set[str]:
    """Reads the values from the session's base commit, so no commit by the model makes a secret public."""
    with contextlib.suppress(pygit2.GitError, KeyError, ValueError, OSError):
        repository = pygit2.Repository(origin.git_dir, pygit2.enums.RepositoryOpenFlag.NO_SEARCH)
        blob = repository.revparse_single(f"{origin.base}:{name}").peel(pygit2.Blob)
        return {secret.value for secret in secrets_in(decode(blob.data[:LARGEST_FILE]).text)}
    return set()
