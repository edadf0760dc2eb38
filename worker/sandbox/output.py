"""A command's output in bounded memory: its head and tail, and a capped file with more."""

import contextlib
import os
import tempfile

from protocol.sandbox import TURN_FILE_PREFIX
from protocol.terminal_output import Screen

END_BYTES = 12 * 1024
LARGE_END_BYTES = 512 * 1024
SPILL_BYTES = 16 * 1024 * 1024


class Output:
    def __init__(self, folder: str | None, *, is_for_a_program: bool = False) -> None:
        """Output for a program is kept as it was written, and much more of it."""
        self._end = LARGE_END_BYTES if is_for_a_program else END_BYTES
        self._screen = None if is_for_a_program else Screen()
        self._folder = folder
        self._kept = bytearray()
        self._spill: tuple[int, str] | None = None
        self._size = 0
        self.received = 0

    @property
    def truncated(self) -> bool:
        return self._size > len(self._kept)

    def add(self, data: bytes) -> None:
        self.received += len(data)
        self._keep(self._screen.feed(data).encode() if self._screen else data)

    def _keep(self, data: bytes) -> None:
        room = SPILL_BYTES - self._size
        self._size += len(data)
        self._kept += data
        if len(self._kept) > 2 * self._end:
            if room > 0:
                self._save(data[:room] if self._spill else bytes(self._kept))
            del self._kept[self._end : -self._end]

    def _save(self, data: bytes) -> None:
        # A full disk costs the middle of the output, not the command's result.
        with contextlib.suppress(OSError):
            self._spill = self._spill or tempfile.mkstemp(".txt", f"{TURN_FILE_PREFIX}output-", self._folder)
            os.write(self._spill[0], data)

    def text(self) -> str:
        on_screen = self._screen.rest if self._screen else ""
        if not self.truncated:
            return self._kept.decode(errors="replace") + on_screen
        # Cut between words, so that no half of a secret slips past redaction.
        head = b"".join(self._kept[: self._end].rsplit(None, 1)[:1])
        tail = b"".join(self._kept[self._end :].split(None, 1)[-1:])
        where = (
            f"; up to {SPILL_BYTES >> 20} MiB are in {self._spill[1]} for this turn" if self._spill else ""
        )
        gap = f"\n[{self._size - len(head) - len(tail)} bytes left out{where}]\n"
        # Text without spaces is cut within a character, whose other bytes are dropped.
        return head.decode(errors="ignore") + gap + tail.decode(errors="ignore") + on_screen

    def close(self) -> None:
        if self._screen:
            self._keep(self._screen.rest.encode())
            self._screen = None
        if self._spill:
            os.close(self._spill[0])
