"""A program's output as a terminal would leave it: without colours, and with only the last of each redraw."""

import codecs
import re

REDRAWN_LINES = 200
"""How far up a program can move the cursor. Lines above that are final."""
_LONGEST_LINE = 64 * 1024
_LONGEST_SEQUENCE = 4096
_COLOUR = re.compile(r"\x1b\[[0-9;:]*m")
_CONTROL = re.compile(
    r"\x1b\[(?P<numbers>[0-?]*)[ -/]*(?P<command>[@-~])"
    r"|\x1b[\]P_^][^\x07\x1b\n]*(?:\x07|\x1b\\)"  # A title or a link.
    r"|\x1b[ -/]*[0-~]?"
    r"|[\r\x07\x08]"
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]*[ -/]*|[\]P_^][^\x07\x1b\n]*\x1b?|[ -/]*)\Z")


class Screen:
    """Takes output in pieces that may be cut anywhere. Its memory is bounded."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._unfinished = ""
        self._lines = [""]
        self._row = 0
        self._column = 0
        self._saved = (0, 0)

    def feed(self, data: bytes) -> str:
        """Returns the text that can no longer change."""
        text = self._unfinished + self._decoder.decode(data)
        unfinished = _UNFINISHED.search(text, max(len(text) - _LONGEST_SEQUENCE, 0))
        self._unfinished = unfinished[0] if unfinished else ""
        text = _COLOUR.sub("", text.removesuffix(self._unfinished)).replace("\r\n", "\n")
        position = 0
        for control in _CONTROL.finditer(text):
            self._write(text[position : control.start()])
            self._obey(control)
            position = control.end()
        self._write(text[position:])
        return self._take_final_text()

    @property
    def rest(self) -> str:
        """The text that `feed` has not yet returned, as it stands."""
        return "\n".join(self._lines[: self._row + 1] + _without_blank_end(self._lines[self._row + 1 :]))

    def _write(self, text: str) -> None:
        first, *others = text.split("\n")
        self._overwrite(first)
        for position, line in enumerate(others):
            if self._row == len(self._lines) - 1:
                self._lines += others[position:]
                self._row = len(self._lines) - 1
                self._column = len(self._lines[-1])
                return
            self._row += 1
            self._column = 0
            self._overwrite(line)

    def _overwrite(self, text: str) -> None:
        if text:
            line = self._lines[self._row].ljust(self._column)
            self._lines[self._row] = line[: self._column] + text + line[self._column + len(text) :]
            self._column += len(text)

    def _obey(self, control: re.Match[str]) -> None:
        number = (control["numbers"] or "").partition(";")[0]
        amount = min(int(number[:9]), REDRAWN_LINES) if number.isdigit() else 0
        steps = max(amount, 1)
        command = control["command"] or control[0]
        if command in ("\x1b7", "s"):
            self._saved = (self._row, self._column)
        elif command in ("\x1b8", "u") and not control["numbers"]:
            self._row = min(self._saved[0], len(self._lines) - 1)
            self._column = self._saved[1]
        elif command in ("A", "F"):
            self._row = max(self._row - steps, 0)
        elif command in ("B", "E"):
            self._row = min(self._row + steps, len(self._lines) - 1)
        if command in ("\r", "E", "F"):
            self._column = 0
        elif command in ("\x08", "D"):
            self._column = max(self._column - steps, 0)
        elif command == "C":
            self._column = min(self._column + steps, _LONGEST_LINE)
        elif command == "G":
            self._column = steps - 1
        elif command == "K":
            self._erase_in_the_line(amount)
        elif command == "J" and not amount:  # Clearing the whole screen only scrolls it away.
            self._erase_in_the_line(0)
            del self._lines[self._row + 1 :]

    def _erase_in_the_line(self, part: int) -> None:
        line = self._lines[self._row]
        after_the_cursor = line[self._column :]
        remains = {0: line[: self._column], 1: after_the_cursor and " " * self._column + after_the_cursor}
        self._lines[self._row] = remains.get(part, "")

    def _take_final_text(self) -> str:
        if sum(map(len, self._lines[-REDRAWN_LINES:])) > _LONGEST_LINE:
            final = self.rest
            self._lines = [""]
            self._row = self._column = 0
            return final
        count = len(self._lines) - REDRAWN_LINES
        if count <= 0:
            return ""
        final = "\n".join(self._lines[:count]) + "\n"
        del self._lines[:count]
        self._row = max(self._row - count, 0)
        self._saved = (max(self._saved[0] - count, 0), self._saved[1])
        return final


def _without_blank_end(lines: list[str]) -> list[str]:
    return lines[: max((position + 1 for position, line in enumerate(lines) if line), default=0)]


def as_left_on_a_screen(output: str) -> str:
    screen = Screen()
    return screen.feed(output.encode(errors="replace")) + screen.rest
