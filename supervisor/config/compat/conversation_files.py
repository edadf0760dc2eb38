"""Finding and reading saved conversations, in any format that can be imported."""

from pathlib import Path

from supervisor.config.compat.conversation import Conversation
from supervisor.config.compat.opencode import export
from supervisor.config.compat.smallharness import transcript
from supervisor.config.compat.smallharness.files import transcripts_in


def find(folder: Path) -> list[Path]:
    return [*transcripts_in(folder), *export.exports_in(folder)]


def parse(file: Path, text: str) -> Conversation:
    first_line = text.lstrip().partition("\n")[0]
    is_transcript = file.suffix.lower() == ".jsonl" or '"timestamp"' in first_line[:40]
    return transcript.read(file, text) if is_transcript else export.read(file, text)
