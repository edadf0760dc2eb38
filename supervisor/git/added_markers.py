"""Finding the conflict markers that a change adds."""

import re

from supervisor.git.program import Git

# A row of equals signs also underlines headings, so it proves nothing.
_MARKER = r"^(<{7,}|>{7,})([[:space:]]|$)"
_MARKER_LINE = re.compile(rb"(?m)^(?:<{7,}|>{7,})(?:\s|$)")
_BINARY_SAMPLE_BYTES = 8000


async def files_with_new_markers(git: Git, old: str, new: str) -> list[bytes]:
    """A file that had as many markers before, under any name, is not one of them."""
    words = iter(await git.names("diff-tree", "-r", "-z", "-M", "--text", f"-G{_MARKER}", old, new))
    found = []
    for header in words:
        _, _, before, after, status = header.decode().split()
        path = next(words)
        if status.startswith("R"):
            path = next(words)
        if await _count(git, after) > await _count(git, before):
            found.append(path)
    return found


async def _count(git: Git, blob: str) -> int:
    content = (await git.attempt("cat-file", "blob", blob)).output
    return 0 if b"\0" in content[:_BINARY_SAMPLE_BYTES] else len(_MARKER_LINE.findall(content))
