"""What a unified diff would do. Git applies it to copies, so the worktree is not touched."""

import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from protocol.tools import ToolError

Contents = tuple[bytes, int] | None
"""A file's bytes and permissions, or None for no file."""

# When Git recounts a hunk, it takes all up to the next "diff " line as part of it.
_LAST_LINE_OF_A_FILE = re.compile(rb"(?m)^([-+ \\].*\n)\n*(?=--- .*\n\+\+\+ .*\n@@ |diff --git )")


def patched(patch: str, read: Callable[[str], Contents]) -> dict[str, Contents]:
    text = patch.replace("\r\n", "\n").encode().rstrip(b"\n") + b"\n"
    text = _LAST_LINE_OF_A_FILE.sub(rb"\1diff \n", text)
    with tempfile.TemporaryDirectory() as folder:
        # Reversed, a rename lists its other name.
        listings = (_apply(folder, text, "--numstat", "-z", *way) for way in ((), ("--reverse",)))
        names = sorted(
            {os.fsdecode(row.split(b"\t", 2)[2]) for out in listings for row in out.split(b"\0") if row}
        )
        if strange := [name for name in names if {"", ".", ".."} & set(name.split("/"))]:
            raise ToolError(f"A patch's paths must be plain and relative, unlike {strange[0]}.")
        with_crlf = set()
        for name in names:
            if found := read(name):
                content = found[0]
                if content.count(b"\n") == content.count(b"\r\n") > 0:
                    with_crlf.add(name)
                    content = content.replace(b"\r\n", b"\n")
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_bytes(content)
                Path(folder, name).chmod(0o755 if found[1] & stat.S_IXUSR else 0o644)
        _apply(folder, text, "--whitespace=nowarn")
        return {name: _result(Path(folder, name), read(name), name in with_crlf) for name in names}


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


def _result(copy: Path, before: Contents, with_crlf: bool) -> Contents:
    if copy.is_symlink() or copy.is_dir():
        raise ToolError(f"A patch can only make files, and {copy.name} would be none. Use the shell.")
    if not copy.exists():
        return None
    content, mode = copy.read_bytes(), stat.S_IMODE(copy.stat().st_mode)
    keeps_mode = before and not (before[1] ^ mode) & stat.S_IXUSR
    content = content.replace(b"\n", b"\r\n") if with_crlf else content
    return content, before[1] if before and keeps_mode else mode
