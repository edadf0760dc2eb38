"""Copies in UTF-8 of the files that a search program would misread."""

import contextlib
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from protocol.tools.outcome import ToolError
from worker.files import read_file
from worker.tools.attributes import attributes_of

_WIDE_BOM = r"^(?:\xff\xfe|\xfe\xff|\x00\x00\xfe\xff)"
# In Unicode mode, a byte that is not UTF-8 matches no class.
_PLAIN_LINE = r"^[^\r\x00]*\r?$"


def misread_files(
    searcher: Sequence[str], place: str, root: Path, environment: Mapping[str, str], *, only_wide: bool
) -> list[str]:
    """Has the search program list the files that are not UTF-8. Some may be binary.

    ASCII is the same in all encodings but the wide ones, UTF-16 and UTF-32, which are quicker to find.
    """
    has_ripgrep = searcher[0] == "rg"
    options = ["-l", "--null", "--text", *(["--encoding=none"] if has_ripgrep else [])]
    if only_wide:
        options += ["-e", f"(?-u){_WIDE_BOM}" if has_ripgrep else _WIDE_BOM]
        environment = {**environment, "LC_ALL": "C"}
    else:
        options += ["--invert-match", "-e", _PLAIN_LINE]
    done = subprocess.run([*searcher, *options, "--", place], cwd=root, env=environment, capture_output=True)
    return [name.removeprefix("./") for name in done.stdout.decode(errors="replace").split("\0")[:-1]]


def copy_as_utf8(names: Sequence[str], root: Path, worktree: Path, folder: Path) -> dict[str, str]:
    """Writes the text that `file_read` shows. Returns each file's name by the name of its copy."""
    copies = {}
    attributes = attributes_of(worktree, [root / name for name in names])
    for number, name in enumerate(names):
        with contextlib.suppress(OSError, ToolError):
            found = read_file(root / name)
            if found and not attributes[number].is_binary(name, found[0]):
                text = attributes[number].decode(name, found[0]).text
                (folder / str(number)).write_bytes(text.encode())
                copies[str(number)] = name
    return copies
