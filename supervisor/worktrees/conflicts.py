"""Reading a session's conflict from Git's own state."""

import itertools
import re
from collections.abc import Collection

from protocol import records as r
from protocol.paths import printable
from supervisor.base.wording import one_line
from supervisor.git import conflict_markers, entries
from supervisor.git.unfinished import Unfinished
from supervisor.git.untrusted_folder import UntrustedFolder
from supervisor.git.worktree import Worktree
from supervisor.worktrees.resolution import CAN_CONTINUE
from supervisor.worktrees.workspace import Workspace

_KINDS: dict[bytes, r.ConflictKind] = {
    b"123": "both_modified",
    b"23": "both_added",
    b"13": "deleted_by_us",
    b"12": "deleted_by_them",
}
"""The kind of conflict, by a path's index stages: 1 is the common ancestor, 2 is ours and 3 is theirs."""
_MERGED_BRANCH = re.compile(r"Merge (?:remote-tracking )?(?:branch|tag) '([^']+)'")
_SAMPLE_BYTES = 8000


async def news(workspace: Workspace) -> list[r.Record]:
    """Returns a record if the conflict differs from the one that was last recorded."""
    session = workspace.session
    worktree = workspace.worktree
    unfinished = await worktree.unfinished()
    git_state = (worktree.index_stamp(), unfinished)
    if session.conflict_found is None or session.conflict_found[0] != git_state:
        session.conflict_found = git_state, await _find(worktree, unfinished)
    conflict = session.conflict_found[1]
    return [] if conflict == session.state.conflict else [r.ConflictSeen(conflict)]


def note_a_new_worktree(workspace: Workspace) -> None:
    """It has no conflict, so Git need not be asked before the first turn."""
    workspace.session.conflict_found = (workspace.worktree.index_stamp(), Unfinished(None, {})), None


async def notice(workspace: Workspace) -> r.Conflict | None:
    """Records any change in the conflict, and returns the conflict. The caller holds `effects`."""
    if records := await news(workspace):
        await workspace.session.record(*records)
    return workspace.session.state.conflict


def sides_of(unfinished: Unfinished) -> list[str]:
    """The commits whose files are being combined."""
    named = ("MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD")
    return [
        "HEAD",
        *(word for name in named for word in unfinished.words_in(name) if word in unfinished.commits),
    ]


async def _find(worktree: Worktree, unfinished: Unfinished) -> r.Conflict | None:
    unmerged = await entries.unmerged_entries(worktree.git)
    operation = unfinished.operation or "none"
    if operation == "none" and not unmerged:
        return None
    kinds = {path: _KINDS.get(_stages(entry), "renamed") for path, entry in unmerged.items()}
    if operation in CAN_CONTINUE:
        listing = ("diff-index", "--cached", "-z", "--name-only", "--diff-filter=AM", "HEAD", "--")
        staged = set(await worktree.git.names(*listing)) - unmerged.keys()
        marked = await conflict_markers.added_in(worktree.git, "index", sides_of(unfinished), staged)
        kinds |= dict.fromkeys(marked, "markers")
    first = dict(itertools.islice(sorted(kinds.items()), r.CHANGES_LISTED))
    binary = _binary_among(worktree, first)
    files = tuple(r.ConflictedFile(printable(path), kind, path in binary) for path, kind in first.items())
    return r.Conflict(operation, *await _labels(worktree, unfinished), files, len(kinds))


def _stages(entry: bytes) -> bytes:
    return b"".join(side[-1:] for side in entry.splitlines())


def _binary_among(worktree: Worktree, paths: Collection[bytes]) -> set[bytes]:
    """Finds binary files the way Git does, by a NUL near the start."""
    folder = UntrustedFolder(worktree.path)
    found = set()
    for path in paths:
        if file := folder.open(path.decode(errors="surrogateescape")):
            with file:
                if b"\0" in file.read(_SAMPLE_BYTES):
                    found.add(path)
    return found


async def _labels(worktree: Worktree, unfinished: Unfinished) -> tuple[str, str]:
    """Returns the names of Git's two sides: ours, then theirs."""
    branch = worktree.origin.branch

    async def name_in(*files: str) -> str:
        commits = [word for file in files for word in unfinished.words_in(file)]
        return await _name_of(worktree, commits[0]) if commits else "a commit"

    match unfinished.operation:
        case "merge":
            merged = _MERGED_BRANCH.match(unfinished.files.get("MERGE_MSG", b"").decode(errors="replace"))
            return branch, one_line(merged[1], 200) if merged else await name_in("MERGE_HEAD")
        case "rebase":
            return await name_in("rebase-merge/onto", "rebase-apply/onto"), branch
        case "cherry-pick" | "revert":
            return branch, await name_in("CHERRY_PICK_HEAD", "REVERT_HEAD")
        case "checkout" | "bisect":
            return branch, await _name_of(worktree, unfinished.detached_at or worktree.ref)
    return branch, "the stash or patch"


async def _name_of(worktree: Worktree, commit: str) -> str:
    listing = (
        "for-each-ref",
        "--format=%(refname:lstrip=2)",
        f"--points-at={commit}",
        "refs/heads",
        "refs/remotes",
    )
    names = (await worktree.repository.attempt(*listing)).output.decode(errors="replace").split()
    if worktree.origin.source_branch in names:
        return worktree.origin.source_branch or ""
    if others := [name for name in names if not name.startswith("tinyharness/")]:
        return others[0]
    describing = ("log", "-1", "--no-show-signature", "--format=%h (%s)", "--end-of-options", commit, "--")
    return one_line((await worktree.repository.attempt(*describing)).output.decode(errors="replace"), 80)
