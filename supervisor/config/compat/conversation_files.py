"""Finding and reading saved conversations, in any format that can be imported."""

from pathlib import Path

from supervisor.config.compat.conversation import Conversation
from supervisor.config.compat.opencode import database, export, export2
from supervisor.config.compat.smallharness import transcript
from supervisor.config.compat.smallharness.files import transcripts_in
from supervisor.config.files import JsonFile, parse_json


def find(folder: Path) -> list[Path]:
    return [*transcripts_in(folder), *export.exports_in(folder)]


def parse(file: Path, text: str) -> Conversation:
    first_line = text.lstrip().partition("\n")[0]
    is_transcript = file.suffix.lower() == ".jsonl" or '"timestamp"' in first_line[:40]
    if is_transcript:
        return transcript.read(file, text)
    return _from_an_export(parse_json(file, text))


def from_the_database(path: Path, session: str) -> Conversation:
    return _from_an_export(database.export(path, session))


def _from_an_export(parsed: JsonFile) -> Conversation:
    return export2.read(parsed) if export2.is_one(parsed) else export.read(parsed)
