"""Refs that keep `git gc` from removing what a session may need again."""

from collections.abc import Iterable
from typing import Literal

from supervisor.git.worktree import Worktree

Kind = Literal["tips", "aside", "staged", "files"]
"""A former tip of the branch, a commit that never was on it, or a tree of staged or uncommitted files."""


def folder(session: str, kind: Kind) -> str:
    return f"refs/tinyharness/{session}/{kind}"


async def pin(worktree: Worktree, kind: Kind, objects: Iterable[str]) -> None:
    refs = folder(worktree.origin.session, kind)
    updates = "".join(f"update {refs}/{name} {name}\n" for name in set(objects))
    if updates:
        await worktree.repository.output("update-ref", "--stdin", stdin=updates.encode())


async def pin_blobs(worktree: Worktree, blobs: Iterable[bytes]) -> None:
    """Pins blobs through one tree. A blob that Git lacks, as in a partial clone, is skipped."""
    asked = b"".join(blob + b"\n" for blob in sorted(set(blobs)))
    if not asked:
        return
    found = await worktree.repository.output(
        "cat-file", "--batch-check=%(objecttype) %(objectname)", stdin=asked
    )
    rows = [
        b"100644 %s\t%s\n" % (row, row.split()[1]) for row in found.splitlines() if row.startswith(b"blob ")
    ]
    await pin(worktree, "staged", [await worktree.repository.text("mktree", stdin=b"".join(rows))])


async def drop_copies(worktree: Worktree) -> None:
    """Lets `git gc` remove the session's copies of uncommitted files. Commits stay pinned."""
    folders = (folder(worktree.origin.session, kind) for kind in ("files", "staged"))
    deletions = await worktree.repository.output("for-each-ref", "--format=delete %(refname)", *folders)
    await worktree.repository.output("update-ref", "--stdin", stdin=deletions)
