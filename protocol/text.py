"""The one place where the bytes of a user's file become text.

A guess at an encoding is marked as one, so that nothing is written on the strength of it.
"""

import codecs
import dataclasses
import functools
import re

BOM = "\ufeff"
SAMPLE_BYTES = 8000
"""This many bytes are enough to detect a binary file, which is slow to decode whole."""
LINE_END = re.compile(r"(?<!\r)\r*+\n")

# With the DOS, Mac and mainframe code pages among them, short files are misread far more often.
# UTF-16 and UTF-32 count only with a BOM, or one zero byte could make a short file pass for them.
_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32"),
    *("cp1252", "latin-1", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", "cp1257", "cp874"),
    *("koi8-r", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
)
# chardet is this confident of an encoding that the file names, as in `<?xml encoding="…"?>`.
_NAMED_IN_THE_FILE = 0.9
_LINE_END_NAMES = {"\n": "LF", "\r\n": "CRLF", "\r": "CR"}


@dataclasses.dataclass(frozen=True)
class Decoded:
    stored: str
    """The text with its own line ends and without its BOM. An undecodable byte reads as `\\xe9`."""
    encoding: str = "utf-8"
    has_bom: bool = False
    is_guess: bool = False

    @functools.cached_property
    def line_end(self) -> str | None:
        """The line end that every line has. Empty if there is none, and None if they are mixed."""
        if "\n" not in self.stored:
            return "\r" if "\r" in self.stored else ""
        with_cr = self.stored.count("\r\n")
        if not with_cr:
            return "\n"
        return "\r\n" if with_cr == self.stored.count("\n") and "\r\r\n" not in self.stored else None

    @functools.cached_property
    def text(self) -> str:
        """The text with LF at the end of each line."""
        return self.stored.replace("\r", "\n") if self.line_end == "\r" else with_lf(self.stored)

    @property
    def is_binary(self) -> bool:
        """Applies Git's test for NUL, but to characters, since UTF-16 is full of zero bytes."""
        return "\0" in self.stored[:SAMPLE_BYTES]

    @property
    def is_plain(self) -> bool:
        return self.encoding == "utf-8" and not self.has_bom and self.line_end in ("", "\n")

    @property
    def description(self) -> str:
        """Describes the format, as in "utf-16-le with a BOM, CRLF line ends"."""
        encoding = self.encoding + " with a BOM" * self.has_bom + " (a guess)" * self.is_guess
        if self.line_end == "":
            return encoding
        return f"{encoding}, {_LINE_END_NAMES.get(self.line_end or '', 'mixed')} line ends"

    def encode(self, stored: str) -> bytes:
        """Encodes another text in this file's encoding, with its BOM. Raises `UnicodeEncodeError`."""
        return (BOM * self.has_bom + stored).encode(self.encoding)

    def is_exactly(self, content: bytes) -> bool:
        """Whether encoding the text gives back these bytes. It does not if some were undecodable."""
        try:
            return self.encode(self.stored) == content
        except UnicodeEncodeError:
            return False


def decode(content: bytes, declared: str | None = None) -> Decoded:
    """`declared` is the name of a Python codec, for a file whose encoding is known."""
    name = codecs.lookup(declared or _detect(content)).name
    encoding = _codec_that_keeps_the_bom(name, content)
    stored = content.decode(encoding, errors="backslashreplace")
    has_bom = stored.startswith(BOM) or (not content and encoding != name)
    is_guess = not (declared or has_bom or encoding == "utf-8")
    return Decoded(stored.removeprefix(BOM), encoding, has_bom, is_guess)


def with_lf(text: str) -> str:
    """Converts line ends to LF. A CR that no LF follows is an ordinary character, and stays."""
    # The pattern alone would do, but takes many times a large file's size in memory.
    return LINE_END.sub("\n", text) if "\r\r\n" in text else text.replace("\r\n", "\n")


def _detect(content: bytes) -> str:
    import chardet  # It takes a tenth of a second, and most commands read no file.

    found = chardet.detect(
        content,
        max_bytes=len(content) + 1,
        include_encodings=_CANDIDATES,
        prefer_superset=False,
        compat_names=False,
        no_match_encoding=None,
    )
    # ASCII fits every candidate, so it says nothing against UTF-8.
    says_nothing = found["encoding"] == "ascii" or (
        content.isascii() and found["confidence"] < _NAMED_IN_THE_FILE
    )
    return "utf-8" if says_nothing else found["encoding"] or "utf-8"


def _codec_that_keeps_the_bom(name: str, content: bytes) -> str:
    """Python's `utf-16` and `utf-32` swallow the BOM, and would write back in this machine's byte order."""
    if name not in ("utf-16", "utf-32"):
        return name.removesuffix("-sig")
    big_endian = f"{name}-be"
    return big_endian if content.startswith(BOM.encode(big_endian)) else f"{name}-le"
