"""The scorecard's ledger: one line for each closed unit of work, and one for each verification."""

import os
import time
from pathlib import Path
from typing import Any

import msgspec

from protocol.conversation import total_usage
from protocol.home import Home
from protocol.session import Session, Turn
from supervisor.base.storage import make_folder, writing_to
from supervisor.config.resolve import Resolved
from supervisor.journal.projections import timestamp
from supervisor.sessions.spending import usages


class Quality(msgspec.Struct, frozen=True):
    score: int
    grade: str
    counts: bool
    status: str = ""
    reasons: list[str] = []
    blockers: list[str] = []
    warnings: list[str] = []


class Event(msgspec.Struct, frozen=True, rename="camel"):
    kind: str
    timestamp: str
    repo: str = ""
    branch: str = ""
    title: str = ""
    url: str | None = None
    status: str = ""
    total_tokens: int = 0
    turn_count: int = 0
    session_ids: list[str] = []
    quality: Quality | None = None
    pr_timestamp: str = ""
    outcome: str = ""


class Ledger:
    def __init__(self, home: Home, resolved: Resolved) -> None:
        folder = resolved.config.scorecard.folder or "scorecard"
        self.path = home.state / os.path.expanduser(folder) / "events.jsonl"
        self.events: list[Event] = []
        self.malformed: list[str] = []
        """The lines that could not be read, as `file:line`."""
        self._lines: list[bytes] = []
        inherited = resolved.smallharness.ledger
        # SmallHarness's ledger is included until the first reset.
        if inherited and inherited != self.path and not any(self.path.parent.glob("events.*.bak")):
            self._read(inherited)
        content = self._read(self.path)
        self._is_torn = bool(content) and not content.endswith(b"\n")

    def _read(self, path: Path) -> bytes:
        with writing_to(path):
            content = path.read_bytes() if path.is_file() else b""
        for number, line in enumerate(content.removeprefix(b"\xef\xbb\xbf").splitlines(), 1):
            try:
                if line.strip():
                    self.events.append(msgspec.json.decode(line, type=Event))
                    self._lines.append(line + b"\n")
            except (msgspec.DecodeError, UnicodeDecodeError):
                self.malformed.append(f"{path}:{number}")
        return content

    @property
    def content(self) -> bytes:
        return b"".join(self._lines)

    def reset(self) -> Path:
        """Empties the ledger, and returns the path of its backup."""
        backup = self.path.with_suffix(f".{time.time_ns()}.bak")
        with writing_to(self.path):
            make_folder(self.path.parent)
            self.path.touch()
            return self.path.rename(backup)

    @property
    def closed(self) -> list[Event]:
        """The closed units of work, newest first."""
        closed = (event for event in reversed(self.events) if event.kind == "pr")
        return sorted(closed, key=lambda event: event.timestamp, reverse=True)

    def open_unit(self, session: Session) -> list[Turn]:
        last = next((event.timestamp for event in self.closed if session.id in event.session_ids), "")
        return [
            turn
            for turn in session.turns.values()
            if turn.kind == "prompt" and timestamp(turn.accepted_at) > last
        ]

    def add(self, kind: str, repo: str, at: float | None = None, **fields: Any) -> None:
        """Appends an event, unless one has the same kind and time. That makes a replay harmless."""
        when = timestamp(at or time.time())
        if any((event.kind, event.timestamp) == (kind, when) for event in self.events):
            return
        line = msgspec.json.encode({"version": 1, "kind": kind, "timestamp": when, "repo": repo, **fields})
        with writing_to(self.path):
            make_folder(self.path.parent)
            with self.path.open("ab") as file:
                file.write((b"\n" if self._is_torn else b"") + line + b"\n")
                file.flush()
                os.fsync(file.fileno())
        self._is_torn = False

    def close(self, session: Session, at: float, **fields: Any) -> None:
        turns = self.open_unit(session)
        used = total_usage(usages(turns))
        tokens = {
            "inputTokens": used.input_tokens,
            "outputTokens": used.output_tokens,
            "totalTokens": used.input_tokens + used.output_tokens,
        }
        self.add(
            "pr",
            session.origin.project,
            at,
            turnCount=len(turns),
            sessionCount=1,
            sessionIds=[session.id],
            **tokens,
            **fields,
        )
