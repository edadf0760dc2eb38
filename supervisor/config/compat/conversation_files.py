"""Finding and reading saved conversations, in any format that can be imported."""

from pathlib import Path

from supervisor.config.compat.conversation import Conversation
from supervisor.config.compat.opencode import export, export2
from supervisor.config.compat.smallharness import transcript
from supervisor.config.compat.smallharness.files import transcripts_in
from supervisor.config.files import parse_json


def find(folder: Path) -> list[Path]:
    return [*transcripts_in(folder), *export.exports_in(folder)]


def parse(file: Path, text: str) -> Conversation:
    first_line = text.lstrip().partition("\n")[0]
    is_transcript = file.suffix.lower() == ".jsonl" or '"timestamp"' in first_line[:40]
    if is_transcript:
        return transcript.read(file, text)
    parsed = parse_json(file, text)
    return export2.read(parsed) if export2.is_one(parsed) else export.read(parsed)
