"""The output of a background process: its end, in bounded memory."""

from protocol.terminal_output import Screen

KEPT_CHARACTERS = 128_000


class Log:
    def __init__(self, text: str = "") -> None:
        self._screen = Screen()
        self._final = text
        self._dropped = 0
        """How many characters came before those that are kept."""
        self._read_to = 0
        self._read_on_screen = ""
        """What the screen showed at the last read. A program may since have drawn over it."""
        self.reads = 0

    def add(self, data: bytes) -> None:
        self._final += self._screen.feed(data)
        if len(self._final) > 2 * KEPT_CHARACTERS:
            kept = end_of(self._final, KEPT_CHARACTERS)
            self._dropped += len(self._final) - len(kept)
            self._final = kept

    @property
    def text(self) -> str:
        return self._final + self._screen.rest

    @property
    def unread(self) -> str:
        """The output since the last read, from the start of the first line that is new or has changed."""
        if self._read_to < self._dropped:
            return self.text
        lines = self.text[self._read_to - self._dropped :].split("\n")
        *whole, unfinished = self._read_on_screen.split("\n")
        same = 0
        while same < min(len(whole), len(lines)) and lines[same] == whole[same]:
            same += 1
        is_as_read = same == len(whole) and unfinished and lines[same : same + 1] == [unfinished]
        return "\n".join(lines[same + bool(is_as_read) :])

    def mark_as_read(self) -> None:
        self.reads += 1
        self._read_to = self._dropped + len(self._final)
        self._read_on_screen = self._screen.rest


def end_of(text: str, characters: int) -> str:
    """Cuts at a line or else a word, so that no half of a secret slips past redaction."""
    if len(text) <= characters:
        return text
    end = text[-characters:]
    return end.partition("\n")[2] or end.partition(" ")[2] or end
