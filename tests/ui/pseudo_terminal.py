"""A real pseudo-terminal, with pyte to keep what a person would see in it, scrollback included."""

import contextlib
import os
import subprocess
import termios
import threading

import pyte

from tests.support.desk import EXECUTABLE, PATIENCE_SECONDS


class _Screen(pyte.Screen):
    def __init__(self, columns, rows):
        self.scrolled = []
        super().__init__(columns, rows)

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrolled.append(self.row(0))
        super().index()

    def row(self, number):
        return "".join(self.buffer[number][column].data for column in range(self.columns)).rstrip()


class PseudoTerminal:
    def __init__(self, desk, *arguments, columns=100, rows=40, **variables):
        self._ours, theirs = os.openpty()
        termios.tcsetwinsize(self._ours, (rows, columns))
        self.screen, self.raw, self._drawn = _Screen(columns, rows), b"", threading.Condition()
        self.process = subprocess.Popen(
            ["setsid", "--ctty", EXECUTABLE, *arguments],
            cwd=desk.cwd,
            env=desk.env | {"TERM": "xterm-256color"} | variables,
            **dict.fromkeys(("stdin", "stdout", "stderr"), theirs),
        )
        os.close(theirs)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        stream = pyte.ByteStream(self.screen)
        with contextlib.suppress(OSError):
            while data := os.read(self._ours, 1 << 16):
                with self._drawn:
                    self.raw += data
                    stream.feed(data)
                    self._drawn.notify_all()

    @property
    def text(self):
        with self._drawn:
            return "\n".join(
                [*self.screen.scrolled, *map(self.screen.row, range(self.screen.lines))]
            ).rstrip()

    def until(self, holds):
        with self._drawn:
            assert self._drawn.wait_for(lambda: holds(self.text), PATIENCE_SECONDS / 2), self.text

    def sees(self, text, times=1):
        self.until(lambda shown: " ".join(shown.split()).count(" ".join(text.split())) >= times)

    def is_in_state(self, state):
        self.until(lambda shown: shown.rpartition("\n")[2].startswith((f"{state} ·", f"{state} -")))
        return self

    def types(self, keys):
        os.write(self._ours, keys.encode())

    def enters(self, line):
        self.types(f"{line}\r")

    def chooses(self, key, label):
        self.sees(f"[{key}] {label}")
        self.enters(key)

    def resize(self, columns, rows):
        with self._drawn:
            self.screen.resize(rows, columns)
            termios.tcsetwinsize(self._ours, (rows, columns))

    def exits(self):
        code = self.process.wait(PATIENCE_SECONDS)
        self._reader.join()
        return code

    def close(self):
        if self._ours is not None:
            self.process.kill()
            self.exits()
            os.close(self._ours)
            self._ours = None
            assert "Traceback" not in self.text, self.text
