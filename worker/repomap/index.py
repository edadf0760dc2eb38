"""A worktree's files and their facts. Facts are kept by content hash, in a cache that sessions share."""

import contextlib
import fnmatch
import hashlib
import os
import tempfile
import threading
import time
from pathlib import Path

import msgspec

from protocol.text import SAMPLE_BYTES, decode
from protocol.tools.outcome import ToolError
from worker.files import listed_by_git, read_file
from worker.repomap.parsing import Facts, facts_of, language_of

SAVE_EVERY_SECONDS = 10
_NEVER_INDEXED = (
    *(
        ".env",
        ".env.*",
        ".npmrc",
        ".pypirc",
        "credentials",
        "credentials.json",
        "secret.json",
        "secrets.json",
    ),
    *("id_rsa", "id_ed25519", "*.pem", "*.key", "*.p12", "*.pfx", "*.lock", "*-lock.json", "*.min.js"),
)
_SKIPPED_FOLDERS = frozenset({"node_modules", "target", ".sessions"})


def is_indexed(path: str) -> bool:
    *folders, name = path.lower().split("/")
    return _SKIPPED_FOLDERS.isdisjoint(folders) and not any(
        fnmatch.fnmatchcase(name, pattern) for pattern in _NEVER_INDEXED
    )


class Index:
    def __init__(self, worktree: Path, file: Path, largest: int) -> None:
        self.worktree = worktree
        self._file = file
        self._largest = largest
        self._known: dict[str, Facts] | None = None
        self._indexing: threading.Thread | None = None
        self._starting = threading.Lock()

    def files(self, seconds: float | None) -> tuple[dict[str, Facts], int]:
        """Returns each file's facts, and how many files are not indexed yet. Indexing goes on in a thread."""
        with self._starting:
            keys = self._keys()
            known = self._load()
            missing = {path: key for path, key in keys.items() if key not in known}
            if missing and seconds != 0 and not (self._indexing and self._indexing.is_alive()):
                self._indexing = threading.Thread(
                    target=self._add, args=(missing, set(keys.values())), daemon=True
                )
                self._indexing.start()
        if self._indexing:
            self._indexing.join(seconds)
        files = {path: known.get(key, Facts()) for path, key in keys.items()}
        unread = sum(key not in known for key in keys.values())
        return files, unread

    def clear(self) -> None:
        self._file.unlink(missing_ok=True)
        self._known = None

    def read(self, path: str) -> bytes:
        """Reads a file as UTF-8 with LF. Empty if it is binary, too large or unreadable."""
        return decode(self._content(path)).text.encode()

    def _content(self, path: str) -> bytes:
        """Reads a text file without following any link."""
        with contextlib.suppress(OSError, ToolError):
            if (self.worktree / path).lstat().st_size <= self._largest:
                content = (read_file(self.worktree / path) or (b"",))[0]
                return b"" if decode(content[:SAMPLE_BYTES]).is_binary else content
        return b""

    def _keys(self) -> dict[str, str]:
        """Maps each path to its cache key. Git already knows the hash of each unchanged file."""
        rows = (row.split("\t", 1) for row in listed_by_git(self.worktree, "--stage"))
        hashes = {path: entry.split()[1] for entry, path in rows if entry.startswith("100")}
        for path in filter(
            is_indexed, listed_by_git(self.worktree, "--modified", "--others", "--exclude-standard")
        ):
            hashes.pop(path, None)
            if content := self._content(path):
                hashes[path] = hashlib.sha1(b"blob %d\0%s" % (len(content), content)).hexdigest()
        return {path: f"{language_of(path)} {digest}" for path, digest in hashes.items() if is_indexed(path)}

    def _load(self) -> dict[str, Facts]:
        if self._known is None:
            try:
                self._known = msgspec.msgpack.decode(self._file.read_bytes(), type=dict[str, Facts])
            except (OSError, msgspec.DecodeError):
                self._known = {}
        return self._known

    def _add(self, missing: dict[str, str], in_use: set[str]) -> None:
        known = self._load()
        due = time.monotonic() + SAVE_EVERY_SECONDS
        for path, key in missing.items():
            known[key] = facts_of(path, self.read(path))
            if time.monotonic() > due:
                self._save(in_use)
                due = time.monotonic() + SAVE_EVERY_SECONDS
        self._save(in_use)

    def _save(self, in_use: set[str]) -> None:
        """Saves the facts in use, and as many of the newest others for the project's other sessions."""
        known = self._load()
        wanted = in_use.union([key for key in known if key not in in_use][-len(in_use) :])
        with contextlib.suppress(OSError):
            with tempfile.NamedTemporaryFile(dir=self._file.parent, delete=False) as file:
                file.write(
                    msgspec.msgpack.encode({key: facts for key, facts in known.items() if key in wanted})
                )
            os.replace(file.name, self._file)
