"""Turning a file's new text into bytes, in the encoding and with the line ends that the file has.

Where that cannot be done for certain, the write is refused.
"""

import dataclasses

from protocol.text import BOM, LINE_END, Decoded, with_lf
from protocol.tools.outcome import ToolError
from worker.tools import diffing
from worker.tools.notebooks import Notebook, is_in_cells


@dataclasses.dataclass(frozen=True)
class Original:
    """A file as it is before a change. One that does not exist yet is empty."""

    name: str
    content: bytes
    decoded: Decoded
    wants_crlf: bool = False
    """Decides the line end only for a file that has none yet."""
    notebook: Notebook | None = None
    """Set if the file's text is changed in the form of cells."""

    def check_is_text(self) -> None:
        """Refuses a file in which a change to the text would also change other bytes."""
        if self.decoded.is_binary:
            raise ToolError(
                f"{self.name} is binary, or UTF-16 without a BOM. Use the shell on it."
                f" {self._how_to_declare()}"
            )
        if self.content and not self.decoded.is_exactly(self.content):
            raise ToolError(
                f"{self.name} reads as {self.decoded.encoding}, but has bytes that would change if it were"
                f" saved that way. Use the shell on it. {self._how_to_declare()}"
            )

    def bytes_for(self, text: str) -> bytes:
        if self.notebook and (self.content or is_in_cells(text)):
            text = self.notebook.stored_form_of(text)
        if text == self.decoded.text:
            return self.content
        self.check_is_text()
        if self.decoded.has_bom:
            text = text.removeprefix(BOM)
        if self.decoded.encoding != "utf-8":
            self._check_characters(text)
        return self.decoded.encode(self._with_line_ends(text))

    def _check_characters(self, text: str) -> None:
        """A character that the file already has gets the bytes that it has there, even by a wrong guess."""
        encoding = self.decoded.encoding
        for character in sorted(set(text) - set(self.decoded.stored)):
            named = f"{character!r} (U+{ord(character):04X})"
            if self.decoded.is_guess and not character.isascii():
                raise ToolError(
                    f"{self.name} is not in UTF-8, and {encoding} is only a guess, so the bytes for {named}"
                    f" are not known. Use ASCII, or characters that the file has. {self._how_to_declare()}"
                )
            # Some codecs write a look-alike, such as a backslash for a yen sign.
            if character.encode(encoding, "ignore").decode(encoding) != character:
                raise ToolError(
                    f"{self.name} is in {encoding}, which cannot hold {named}."
                    " Use another character, or an escape."
                )

    def _how_to_declare(self) -> str:
        return (
            "If you or the user know its encoding, name it in .gitattributes,"
            f" as in `{self.name.rpartition('/')[2].replace(' ', '?')} encoding=NAME`."
        )

    def _with_line_ends(self, text: str) -> str:
        line_end = self.decoded.line_end
        if line_end is None:
            return _with_mixed_line_ends(self.decoded, with_lf(text))
        if line_end or self.wants_crlf:
            return with_lf(text).replace("\n", line_end or "\r\n")
        return text


def _with_mixed_line_ends(old: Decoded, text: str) -> str:
    """A line that stays keeps its end. A new one takes that of the line it replaces, or of the one above."""
    old_ends = LINE_END.findall(old.stored)
    *old_lines, _ = old.text.split("\n")
    *lines, unended = text.split("\n")
    ends: list[str] = []
    position = 0
    for change in diffing.changed_ranges(old_lines, lines):
        ends += old_ends[position : change.start]
        replaced = old_ends[change.start : change.start + change.removed] or ends[-1:] or old_ends[:1]
        ends += (replaced + replaced[-1:] * change.added)[: change.added]
        position = change.start + change.removed
    ends += old_ends[position:]
    return "".join(line + end for line, end in zip(lines, ends, strict=True)) + unended
