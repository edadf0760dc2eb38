"""What the user has asked us to remember about a project."""

import hashlib
from collections.abc import Collection
from pathlib import Path

import msgspec

from protocol.home import Home
from supervisor.config.compat.smallharness.files import SmallHarness
from supervisor.config.files import read_json, read_text, write_json


class _Stored(msgspec.Struct):
    notes: dict[str, str] = {}
    forgotten: list[str] = []
    """The ids of forgotten notes that come from a profile or another tool, whose files we never edit."""


def all_files(home: Home) -> list[Path]:
    return sorted((home.state / "notes").glob("*.json"))


def own_file(home: Home, project_key: str) -> Path:
    return home.state / "notes" / f"{project_key}.json"


def files_of(home: Home, project_key: str) -> list[Path]:
    """Lists the project's own notes file, and then the active profile's files."""
    profile = home.profile()
    portable = profile / "notes.md", profile / "notes" / f"{project_name(project_key)}.md"
    return [own_file(home, project_key), *portable]


def stored_in(file: Path) -> dict[str, str]:
    return read_json(file).convert(_Stored).notes


def project_name(project_key: str) -> str:
    """Returns the part of a project's key that is the same on another machine."""
    return project_key.rpartition("-")[0]


def lines_of(text: str) -> list[str]:
    """Splits a profile's notes file. Each line is a note, with or without a dash."""
    return [line.strip().removeprefix("- ") for line in text.splitlines() if line.strip()]


class Notes:
    def __init__(self, home: Home, project_key: str, smallharness: SmallHarness | None = None) -> None:
        self.file, *portable_files = files_of(home, project_key)
        self._stored = read_json(self.file).convert(_Stored)
        own = {" ".join(text.split()) for text in self._stored.notes.values()}
        lines = (line for file in portable_files for line in lines_of(read_text(file, may_guess=True)))
        portable = (line for line in lines if line not in own)
        self._read_only = {hashlib.sha256(text.encode()).hexdigest()[:8]: text for text in portable}
        self._read_only |= smallharness.notes() if smallharness else {}

    @property
    def by_id(self) -> dict[str, str]:
        kept = {name: text for name, text in self._read_only.items() if name not in self._stored.forgotten}
        return kept | self._stored.notes

    def add(self, name: str, text: str) -> None:
        self._stored.notes[name] = text
        self._save()

    def forget(self, names: Collection[str]) -> None:
        self._stored.notes = {name: text for name, text in self._stored.notes.items() if name not in names}
        self._stored.forgotten += [name for name in names if name in self._read_only]
        self._save()

    def _save(self) -> None:
        write_json(self.file, msgspec.to_builtins(self._stored))


def joined(*texts: str) -> bytes:
    """Joins the texts into one notes file for a profile, with each note once."""
    return "".join(f"- {line}\n" for line in dict.fromkeys(lines_of("\n".join(texts)))).encode()
