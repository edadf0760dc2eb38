"""Making and comparing commits without touching any checkout."""

from collections.abc import Sequence

import trio

from supervisor.git.entries import parse_index
from supervisor.git.program import AGENT_VARIABLES, Git, GitFailed
from supervisor.processes.children import DESKTOP_VARIABLES, inherit

SIGNING_SECONDS = 45
NOT_SIGNED_IN_TIME = (
    f"The signing program did not answer in {SIGNING_SECONDS} seconds. It may be waiting for a passphrase. "
    "Unlock the key by signing something in a terminal, then try again."
)


async def is_ancestor(git: Git, older: str, newer: str) -> bool:
    return older == newer or (await git.attempt("merge-base", "--is-ancestor", older, newer)).code == 0


async def commit_tree(
    git: Git, tree: str, parents: Sequence[str], message: str, *, sign: bool = False
) -> str:
    """Makes a commit. With `sign`, it is signed if the user's config asks for signed commits."""
    arguments = [word for parent in parents for word in ("-p", parent)]
    if sign and await signs(git):
        git = git.given(inherit(*AGENT_VARIABLES, *DESKTOP_VARIABLES))
        arguments = [*arguments, "-S"]
    with trio.move_on_after(SIGNING_SECONDS):
        return await git.text("commit-tree", *arguments, tree, stdin=message.encode())
    raise GitFailed(NOT_SIGNED_IN_TIME)


async def signs(git: Git) -> bool:
    return (await git.attempt("config", "--bool", "commit.gpgSign")).output.strip() == b"true"


async def move_ref(git: Git, ref: str, old: str | None, new: str, why: str) -> None:
    """Moves a ref only if it is still at `old`. With None for `old`, the ref must not exist yet."""
    await git.output("update-ref", "-m", f"tinyharness: {why}", ref, new, old or "")


async def merged_entries(git: Git, ours: str, theirs: str) -> tuple[str, dict[bytes, bytes]]:
    """Returns the merged tree, with conflict markers, and the sides of each conflicted path."""
    merging = ("merge-tree", "--write-tree", "-z", "--no-messages", "--allow-unrelated-histories")
    done = await git.attempt(*merging, ours, theirs)
    if done.code not in (0, 1) or not done.output:
        raise GitFailed(f"git merge-tree failed: {done.errors}")
    tree, *rows = filter(None, done.output.split(b"\0"))
    if done.code and not rows:
        raise GitFailed("The branches conflict over renamed folders. Merge them by hand.")
    return tree.decode(), parse_index(rows)


async def merged_tree(git: Git, ours: str, theirs: str) -> tuple[str, list[bytes]]:
    tree, unmerged = await merged_entries(git, ours, theirs)
    return tree, list(unmerged)
