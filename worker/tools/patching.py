"""What a unified diff would do. Git applies it to copies, so the worktree is not touched."""

import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from protocol.text import BOM, with_lf
from protocol.tools.outcome import ToolError


class File(NamedTuple):
    text: str
    """The text with LF at the end of each line."""
    mode: int
    source: str | None = None
    """The file that the patch renamed or copied to make this one."""


# When Git recounts a hunk, it takes all up to the next "diff " line as part of it.
_LAST_LINE_OF_A_FILE = re.compile(rb"(?m)^([-+ \\].*\n)\n*(?=--- .*\n\+\+\+ .*\n@@ |diff --git )")
# A patch that Git made quotes a file's BOM, which is no part of its text.
_QUOTED_BOM = re.compile(rf"(?m)^([- ]){BOM}")


def patched(patch: str, read: Callable[[str], File | None]) -> dict[str, File | None]:
    """Returns the new state of each file that the patch names, or None for one that it deletes."""
    text = _QUOTED_BOM.sub(r"\1", with_lf(patch)).encode().rstrip(b"\n") + b"\n"
    text = _LAST_LINE_OF_A_FILE.sub(rb"\1diff \n", text)
    with tempfile.TemporaryDirectory() as folder:
        # Reversed, a patch lists each file's old name, and the last file first.
        new_names = _names(folder, text)
        old_names = _names(folder, text, "--reverse")[::-1]
        sources = {new: old for new, old in zip(new_names, old_names, strict=True) if new != old}
        names = sorted({*new_names, *old_names})
        if strange := [name for name in names if {"", ".", ".."} & set(name.split("/"))]:
            raise ToolError(f"A patch's paths must be plain and relative, unlike {strange[0]}.")
        before = {name: found for name in names if (found := read(name))}
        # Models seldom say that a file's last line has no end. Git would then match nothing near it.
        unended = {name for name, file in before.items() if file.text and not file.text.endswith("\n")}
        if b"\n\\ " in text:
            unended.clear()
        for name, file in before.items():
            copy = Path(folder, name)
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(file.text.encode() + b"\n" * (name in unended))
            copy.chmod(0o755 if file.mode & stat.S_IXUSR else 0o644)
        _apply(folder, text, "--whitespace=nowarn")
        return {
            name: _result(
                Path(folder, name), before.get(name), sources.get(name), sources.get(name, name) in unended
            )
            for name in names
        }


def _names(folder: str, patch: bytes, *options: str) -> list[str]:
    rows = _apply(folder, patch, "--numstat", "-z", *options).split(b"\0")
    return [os.fsdecode(row.split(b"\t", 2)[2]) for row in rows if row]


def _apply(folder: str, patch: bytes, *options: str) -> bytes:
    # Models miscount the lines of a hunk, and leave out the a/ and b/.
    has_prefixes = re.search(rb'(?m)^(--- "?a/|\+\+\+ "?b/|diff --git)', patch)
    done = subprocess.run(
        ["git", "apply", "--recount", "-p1" if has_prefixes else "-p0", *options],
        input=patch,
        cwd=folder,
        env={"PATH": os.environ["PATH"], "GIT_DIR": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"},
        capture_output=True,
    )
    if done.returncode:
        raise ToolError(done.stderr.decode(errors="replace").strip()[:2000])
    return done.stdout


def _result(copy: Path, before: File | None, source: str | None, is_unended: bool) -> File | None:
    if copy.is_symlink() or copy.is_dir():
        raise ToolError(f"A patch can only make files, and {copy.name} would be none. Use the shell.")
    if not copy.exists():
        return None
    try:
        text = copy.read_bytes().decode()
    except UnicodeDecodeError:
        raise ToolError(f"The patch would make {copy.name} binary. Use the shell.") from None
    mode = stat.S_IMODE(copy.stat().st_mode)
    if before and not (before.mode ^ mode) & stat.S_IXUSR:
        mode = before.mode
    return File(text.removesuffix("\n") if is_unended else text, mode, source)
