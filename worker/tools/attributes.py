"""What `.gitattributes` says about a file's encoding and line ends."""

import codecs
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from protocol.text import SAMPLE_BYTES, Decoded, decode
from protocol.tools.outcome import ToolError
from worker.tools import check_attr

_ATTRIBUTES = ("working-tree-encoding", "encoding", "eol")
_NO_VALUE = ("unspecified", "unset", "set", "")
_WIDE = ("utf-16", "utf-32")
# The escape is for the codecs that would turn it into a letter.
_ASCII_SAMPLE = bytes(range(32, 127)) + rb"\u0041" + b"\t\r\n"


@dataclasses.dataclass(frozen=True)
class Attributes:
    encoding: str | None = None
    wants_crlf: bool = False

    def is_binary(self, name: str, content: bytes) -> bool:
        return self.decode(name, content[:SAMPLE_BYTES]).is_binary

    def decode(self, name: str, content: bytes) -> Decoded:
        if self.encoding is None:
            return decode(content)
        codec = _codec(self.encoding, content)
        if codec is None:
            raise ToolError(
                f"{name} cannot be read as {self.encoding[:40]}, which .gitattributes gives as its encoding."
                " Correct that line, or use the shell on the file."
            )
        return decode(content, codec)


def attributes_of(worktree: Path, paths: Sequence[Path]) -> list[Attributes]:
    """Returns each path's attributes. A path outside the worktree or outside any repository has none."""
    git = check_attr.running_in(worktree, _ATTRIBUTES)
    return [
        _from_values(git.values_for(path)) if worktree in path.parents else Attributes() for path in paths
    ]


def _from_values(values: Sequence[str]) -> Attributes:
    given = {name: value for name, value in zip(_ATTRIBUTES, values, strict=False) if value not in _NO_VALUE}
    return Attributes(given.get("working-tree-encoding") or given.get("encoding"), given.get("eol") == "crlf")


def _codec(encoding: str, content: bytes) -> str | None:
    """Python's codec for an encoding, or None if it would show ASCII as something else.

    The model can write `.gitattributes`. It must not get to disguise a secret, or a change to be approved.
    """
    try:
        # Git's own name for UTF-16 that starts with a little-endian BOM.
        codec = codecs.lookup(encoding.lower().replace("le-bom", "")).name
        if codec.startswith(_WIDE):
            is_wide = b"\0" in content or content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            return codec if is_wide or not content else None
        return codec if _ASCII_SAMPLE.decode(codec, "backslashreplace") == _ASCII_SAMPLE.decode() else None
    except (LookupError, ValueError):
        return None
