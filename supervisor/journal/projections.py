"""`transcript.jsonl` and `trace.jsonl`: for people and scripts, never read back, never synced."""

import contextlib
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from protocol import records as r
from protocol.fold import apply
from protocol.session import Session
from supervisor.base.layout import SessionFiles
from supervisor.base.storage import StorageFailed, replace_file

FORMAT = 1


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def project(entries: Iterable[r.Entry], session: Session | None = None) -> tuple[bytes, bytes]:
    """Returns the lines that these entries add to the transcript and to the trace."""
    transcript = []
    trace = []
    for entry in entries:
        session = apply(session, entry)
        head = {"version": FORMAT, "number": entry.number, "timestamp": timestamp(entry.at)}
        trace.append({**head, "generation": entry.generation, "record": entry.record})
        if line := _transcript_line(entry, session):
            transcript.append({**head, **line})
    encoder = msgspec.json.Encoder()
    return encoder.encode_lines(transcript), encoder.encode_lines(trace)


def _transcript_line(entry: r.Entry, session: Session) -> dict[str, Any] | None:
    record = entry.record
    if not isinstance(record, r.TurnFact | r.OperationFact) or record.turn is None:
        return None
    turn = session.turns[record.turn]
    if turn.started == entry.number:
        return {"turn": turn.id, "message": {"role": "user", "content": turn.prompt}}
    match record:
        case r.Interjected(source="user"):
            return {"turn": turn.id, "message": {"role": "user", "content": record.text}}
        case r.AttemptCompleted() if turn.attempts[record.attempt].purpose == "turn":
            calls = {"tool_calls": record.reply.calls} if record.reply.calls else {}
            return {"turn": turn.id, "message": {"role": "assistant", "content": record.reply.text, **calls}}
        case r.AttemptAbandoned() if text := turn.attempts[record.attempt].partial.text:
            return {"turn": turn.id, "partial": True, "message": {"role": "assistant", "content": text}}
        case r.OperationEnded():
            operation = turn.operations[record.operation]
            is_own = operation.kind == "tool" and not turn.parent_of(operation)
            if is_own and operation.call and operation in turn.operations_by_call().values():
                message = {"role": "tool", "tool_call_id": operation.call.id, "content": record.result}
                return {"turn": turn.id, "message": message}
    return None


class Projections:
    """Writes a session's transcript and trace. An outside change makes them stale until rebuilt."""

    def __init__(self, files: SessionFiles) -> None:
        self._paths = (files.transcript, files.trace)
        self._last_stamp: object = None

    @property
    def are_current(self) -> bool:
        return self._last_stamp == self._stamp()

    def append(self, entries: list[r.Entry], before: Session | None) -> None:
        """The records are already durable, so a failure here must not fail them."""
        if self.are_current:
            self._last_stamp = None
            with contextlib.suppress(OSError):
                for path, lines in zip(self._paths, project(entries, before), strict=True):
                    with path.open("ab") as file:
                        file.write(lines)
                self._last_stamp = self._stamp()

    def rebuild(self, entries: list[r.Entry]) -> None:
        with contextlib.suppress(OSError, StorageFailed):
            for path, content in zip(self._paths, project(entries), strict=True):
                if not _holds(path, content):
                    replace_file(path, content)
            self._last_stamp = self._stamp()

    def accept(self) -> None:
        """Marks the files as current, after the caller has verified them against a snapshot."""
        self._last_stamp = self._stamp()

    def differing(self, entries: list[r.Entry]) -> list[Path]:
        return [
            path for path, whole in zip(self._paths, project(entries), strict=True) if not _holds(path, whole)
        ]

    def _stamp(self) -> object:
        return [file_stamp(path) for path in self._paths]


def _holds(path: Path, content: bytes) -> bool:
    return path.exists() and path.read_bytes() == content


def file_stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        facts = path.stat()
    except FileNotFoundError:
        return None
    return facts.st_ino, facts.st_size, facts.st_mtime_ns
