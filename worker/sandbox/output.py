"""A command's output in bounded memory: its head and tail, and a capped file with more."""

import contextlib
import os
import tempfile

END_BYTES = 12 * 1024
LARGE_END_BYTES = 512 * 1024
SPILL_BYTES = 16 * 1024 * 1024


class Output:
    def __init__(self, folder: str | None, end_bytes: int = END_BYTES) -> None:
        self._end = end_bytes
        self._folder = folder
        self._kept = bytearray()
        self._spill: tuple[int, str] | None = None
        self.size = 0

    @property
    def truncated(self) -> bool:
        return self.size > len(self._kept)

    def add(self, data: bytes) -> None:
        room = SPILL_BYTES - self.size
        self.size += len(data)
        self._kept += data
        if len(self._kept) > 2 * self._end:
            if room > 0:
                self._save(data[:room] if self._spill else bytes(self._kept))
            del self._kept[self._end : -self._end]

    def _save(self, data: bytes) -> None:
        # A full disk costs the middle of the output, not the command's result.
        with contextlib.suppress(OSError):
            self._spill = self._spill or tempfile.mkstemp(".txt", "output-", self._folder)
            os.write(self._spill[0], data)

    def text(self) -> str:
        if not self.truncated:
            return self._kept.decode(errors="replace")
        # Cut between words, so that no half of a secret slips past redaction.
        head = b"".join(self._kept[: self._end].rsplit(None, 1)[:1])
        tail = b"".join(self._kept[self._end :].split(None, 1)[-1:])
        where = (
            f"; up to {SPILL_BYTES >> 20} MiB are in {self._spill[1]} for this turn" if self._spill else ""
        )
        gap = f"\n[{self.size - len(head) - len(tail)} bytes left out{where}]\n"
        return head.decode(errors="replace") + gap + tail.decode(errors="replace")

    def close(self) -> None:
        if self._spill:
            os.close(self._spill[0])
