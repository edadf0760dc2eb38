"""The ways in which ordinary programs spell a text differently, so that a secret is known in them too."""

import base64
import functools
import html
import json
import re
from collections.abc import Callable, Iterator
from urllib.parse import quote, quote_plus

Span = tuple[int, int]

# At least 20 characters. A long line may go on in the next, as `base64`, PEM and `xxd -p` wrap them.
_BASE64 = re.compile(r"(?=[A-Za-z0-9+/]{20})(?:[A-Za-z0-9+/]{60,}\r?\n(?=[A-Za-z0-9+/]))*[A-Za-z0-9+/]+=*")
_HEX = re.compile(r"(?=[0-9a-fA-F]{20})(?:[0-9a-fA-F]{60,}\r?\n(?=[0-9a-fA-F]{2}))*[0-9a-fA-F]+")
# Rows that begin with an offset, as those of `xxd`, `od` and `hexdump` do.
_DUMP = re.compile(r"(?m)(?:^[0-9a-f]{6,8}:? [^\n]*(?:\n|\Z))+")
_HEX_COLUMNS = re.compile(r"(?m)^\w+:?((?: {1,2}(?:[0-9a-f]{2}){1,2}\b){1,16})")
_CHARACTER_COLUMN = re.compile(r"(?<=  )\S(?= |$)|(?<= )\\[a-z0](?= |$)", re.MULTILINE)


@functools.lru_cache(4096)
def escaped_spellings(value: str) -> frozenset[str]:
    """Returns the value as a URL, JSON, Python and HTML would hold it."""
    raw = value.encode(errors="replace")
    in_urls = (quote(raw), quote(raw, safe=""), quote_plus(raw))
    in_json = json.dumps(value)[1:-1]
    in_code = (in_json, in_json.replace("/", "\\/"), repr(value)[1:-1], html.escape(value))
    return frozenset((*in_urls, *in_code)) - {value}


def encoded_parts(text: str) -> Iterator[tuple[Span, str]]:
    """Yields each part that may be base64, hex or a dump of bytes, with what it would then say."""
    for pattern, decode in _DECODERS:
        for found in pattern.finditer(text):
            start, end = found.span()
            yield (start, end - found[0].endswith("\n")), decode(found[0]).decode(errors="replace")


def _from_base64(part: str) -> bytes:
    letters = "".join(part.split()).rstrip("=")
    return base64.b64decode(letters + "A" * (-len(letters) % 4))


def _from_hex(part: str) -> bytes:
    digits = "".join(part.split())
    return bytes.fromhex(digits + "0" * (len(digits) % 2))


def _from_a_dump(part: str) -> bytes:
    """Reads it in each of three ways: as bytes, as words with their bytes swapped, and as characters."""
    words = [bytes.fromhex(word) for row in _HEX_COLUMNS.findall(part) for word in row.split()]
    characters = (found if len(found) == 1 else "\n" for found in _CHARACTER_COLUMN.findall(part))
    readings = (
        b"".join(words),
        b"".join(word[::-1] for word in words),
        "".join(characters).encode(errors="replace"),
    )
    return b"\n".join(readings)


_DECODERS: tuple[tuple[re.Pattern[str], Callable[[str], bytes]], ...] = (
    (_BASE64, _from_base64),
    (_HEX, _from_hex),
    (_DUMP, _from_a_dump),
)
