"""A long session's state as of some record, so that opening it folds only the records after that.

It is only a cache. It is valid if this exact code made it, from the records and the projections that
are there now. Each record's checksum is still checked, so it hides no damage.
"""

import contextlib
import functools
import hashlib
import zlib
from pathlib import Path

import msgspec

import protocol
from protocol.session import Session
from supervisor.base.layout import SessionFiles
from supervisor.journal.projections import project
from supervisor.journal.store import Reading, read_journal

EVERY_RECORDS = 300


class _Snapshot(msgspec.Struct, frozen=True):
    code: str
    projections: tuple[tuple[int, int], ...]
    """The length and checksum of the transcript and of the trace."""
    session: Session


@functools.cache
def _code_hash() -> str:
    sources = [
        *sorted(Path(protocol.__file__).parent.glob("*.py")),
        Path(__file__).with_name("projections.py"),
    ]
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def save(files: SessionFiles, session: Session) -> None:
    """Saves a snapshot. The projections must be current. It is not synced, since a torn one is ignored."""
    with contextlib.suppress(OSError):
        body = msgspec.json.encode(
            _Snapshot(_code_hash(), (_fingerprint(files.transcript), _fingerprint(files.trace)), session)
        )
        with files.snapshot.open("wb") as file:
            file.writelines((zlib.crc32(body).to_bytes(4), body))


def _fingerprint(projection: Path) -> tuple[int, int]:
    content = projection.read_bytes()
    return len(content), zlib.crc32(content)


def resume(files: SessionFiles) -> Reading | None:
    """Reads the entries after the snapshot. Returns None unless journal and projections are intact."""
    try:
        stored = memoryview(files.snapshot.read_bytes())
        snapshot = msgspec.json.decode(stored[4:], type=_Snapshot)
        contents = [memoryview(path.read_bytes()) for path in (files.transcript, files.trace)]
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return None
    if int.from_bytes(stored[:4]) != zlib.crc32(stored[4:]) or snapshot.code != _code_hash():
        return None
    reading = read_journal(files.journal, after=snapshot.session)
    if reading.damage:
        return None
    later = project(reading.entries, snapshot.session)
    for content, (length, crc), rest in zip(contents, snapshot.projections, later, strict=True):
        if zlib.crc32(content[:length]) != crc or content[length:] != rest:
            return None
    return reading
