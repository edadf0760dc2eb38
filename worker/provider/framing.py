"""Cutting a stream's bytes into the JSON texts of its events."""

from collections.abc import Iterator
from typing import Protocol

from worker.provider.fields import as_json

_FIELDS_WITHOUT_DATA = (b":", b"id:", b"retry:")


class Framing(Protocol):
    @property
    def pending(self) -> int:
        """How many bytes are waiting for the rest of their event."""

    def feed(self, data: bytes) -> Iterator[bytes]: ...

    def close(self) -> Iterator[bytes]:
        """The events that only the end of the stream completes."""


class Lines:
    """Server-sent events, or one JSON object a line.

    Any other text is one event at the end: some servers answer with a plain body and the status 200.
    """

    def __init__(self) -> None:
        self._line = bytearray()
        self._body = bytearray()
        self._is_an_error = False

    @property
    def pending(self) -> int:
        return len(self._line) + len(self._body)

    def feed(self, data: bytes) -> Iterator[bytes]:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line = (bytes(self._line) + end).strip()
            self._line.clear()
            if line.startswith(b"data:"):
                if payload := line.removeprefix(b"data:").strip():
                    yield _as_error(payload) if self._is_an_error else payload
            elif line.startswith(b"error:"):  # llama.cpp
                yield _as_error(line.removeprefix(b"error:"))
            elif line.startswith(b"event:") or not line:
                self._is_an_error = line.removeprefix(b"event:").strip() == b"error"
            elif line.startswith(b"{") and line.endswith(b"}") and not self._body:
                yield line
            elif not line.startswith(_FIELDS_WITHOUT_DATA):
                self._body += line
        self._line += rest

    def close(self) -> Iterator[bytes]:
        yield from self.feed(b"\n")
        if self._body:
            yield bytes(self._body)


def _as_error(payload: bytes) -> bytes:
    """Only the framing says that this is an error, so it is put in the form that every decoder knows."""
    return as_json({"error": payload.decode(errors="replace").strip() or "no explanation"}).encode()
