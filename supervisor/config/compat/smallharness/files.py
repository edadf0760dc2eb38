"""SmallHarness's own files. They are read afresh each time, and never written."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from protocol.errors import Refusal
from protocol.views import Inherited
from supervisor.base.wording import one_line
from supervisor.config.compat.places import config_folder, data_folder
from supervisor.config.files import read_inside, read_json


class _Note(msgspec.Struct):
    id: str
    text: str


def transcripts_in(folder: Path) -> list[Path]:
    files = (file for file in sorted(folder.glob("*.[jJ][sS][oO][nN][lL]")) if file.is_file())
    return [
        file for file in files if file.name != "history.jsonl" and not file.name.endswith(".events.jsonl")
    ]


class SmallHarness:
    def __init__(self, environment: Mapping[str, str], project: Path | None) -> None:
        self._project = project
        self.problems: list[str] = []
        config = config_folder(environment, "small-harness")
        data = data_folder(environment, "small-harness/scorecard")
        self.auth_file = config and config / "auth.json"
        self._hooks_file = config and config / "hooks-state.json"
        chosen = environment.get("SMALL_HARNESS_SCORECARD_DIR", "").strip()
        self.ledger = (
            Path(environment.get("PWD", "/"), chosen, "events.jsonl")
            if chosen
            else data and data / "events.jsonl"
        )

    @contextlib.contextmanager
    def _leniently(self) -> Iterator[None]:
        """Records an unreadable file as a problem and goes on, which is safe: none holds a restriction."""
        try:
            yield
        except Refusal as refusal:
            self.problems.append(refusal.message)

    @property
    def sessions(self) -> Path | None:
        if self._project is None:
            return None
        return self._project / str(
            read_json(self._project / "agent.config.json").values.get("sessionDir", ".sessions")
        )

    def hook_standings(self) -> dict[str, Any]:
        with self._leniently():
            if self._hooks_file:
                return read_json(self._hooks_file).convert(dict[str, dict[str, Any]]).get("hooks", {})
        return {}

    def prompts(self) -> dict[str, str]:
        found = {}
        for file in sorted(self.sessions.glob("prompts/*.md")) if self.sessions else ():
            with self._leniently():
                found[file.stem] = read_inside(file, self._project or file)
        return {name: text for name, text in found.items() if text}

    def notes(self) -> dict[str, str]:
        found = {}
        if self.sessions and self._project:
            with self._leniently():
                file = self.sessions / "project-memory/notes.jsonl"
                text = read_inside(file, self._project)
                for line in filter(str.strip, text.split("\n")):
                    try:
                        note = msgspec.json.decode(line, type=_Note)
                        found[note.id] = note.text
                    except (msgspec.DecodeError, RecursionError) as error:
                        self.problems.append(f"{file}: the line {one_line(line, 40)!r} is skipped ({error}).")
        return found

    def report(self) -> list[Inherited]:
        transcripts = len(transcripts_in(self.sessions)) if self.sessions else 0
        counted = [
            ("hook trust", self._hooks_file, len(self.hook_standings()), ""),
            ("prompts", self.sessions, len(self.prompts()), ""),
            ("notes", self.sessions, len(self.notes()), ""),
            ("conversations", self.sessions, transcripts, " `tinyharness import` or /import brings them in."),
        ]
        found = [
            Inherited(name=name, source=str(source), detail=f"{count} found.{advice}", state="applied")
            for name, source, count, advice in counted
            if count
        ]
        if self.ledger and os.path.isfile(self.ledger):
            found.append(Inherited(name="scorecard", source=str(self.ledger), detail="", state="applied"))
        return found
