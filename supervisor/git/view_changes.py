"""What programs have left in a view. A confined Git reports it, so all of it is validated."""

import dataclasses
import os
import re
from collections.abc import Mapping

from supervisor.git import entries, unfinished
from supervisor.git.confined import ConfinedGit, checked_id, joined
from supervisor.git.entries import Entry
from supervisor.git.program import GitFailed
from supervisor.git.unfinished import Unfinished
from supervisor.git.view import Seed
from supervisor.git.worktree import Worktree

_ROW = re.compile(rb"[A-Z] (100644|100755|120000|160000) ([0-9a-f]{40}|[0-9a-f]{64}) [0-3]\t.+", re.DOTALL)


@dataclasses.dataclass(frozen=True)
class IndexChanges:
    entries: Mapping[bytes, Entry]
    not_checked_out: frozenset[bytes]
    """The paths that are outside a sparse checkout."""


@dataclasses.dataclass(frozen=True)
class Offer:
    tip: str | None
    """The tip of the session's branch, or None if that was deleted or renamed."""
    head: str | None
    head_ref: str | None
    """The branch that HEAD is on, unless it is detached."""
    files: dict[str, bytes]
    """The state files of an operation that has stopped."""
    index: IndexChanges
    stashes: list[str]


async def collect(git: ConfinedGit, seed: Seed) -> Offer:
    """Reads the view's state, and copies every object that it names into the user's repository."""
    worktree = git.worktree
    head_ref = os.fsdecode((await git.output("symbolic-ref", "-q", "HEAD", tolerate=True)).strip()) or None
    tip = await _commit(git, worktree.ref)
    head = tip if head_ref == worktree.ref else await _commit(git, "HEAD")
    files = unfinished.harmless(unfinished.read_files(git.view.git_dir), seed.unfinished.files, worktree.ref)
    stashes = await _stashes(git)
    index = await index_changes(git)
    wanted = [*filter(None, (tip, head)), *Unfinished(None, files).commits, *stashes]
    await git.hand_over(wanted, [seed.tip], staged=bool(index.entries))
    await entries.require_objects(worktree.repository, index.entries)
    return Offer(tip, head, head_ref, files, index, stashes)


async def _commit(git: ConfinedGit, name: str) -> str | None:
    output = await git.output("rev-parse", "-q", "--verify", f"{name}^{{commit}}", tolerate=True)
    return checked_id(output) if output else None


async def _stashes(git: ConfinedGit) -> list[str]:
    if not git.view.files.read("logs/refs/stash"):
        return []
    return [
        checked_id(line) for line in (await git.output("rev-list", "-g", "refs/stash", "--")).splitlines()
    ]


async def index_changes(git: ConfinedGit) -> IndexChanges:
    """Returns how the view's index differs from the one that it was given."""
    rows = (await git.output("ls-files", "-s", "-t", "-z")).split(b"\0")[:-1]
    now = entries.parse_index(row[2:] for row in rows)
    seeded = git.worktree.git.given({"GIT_INDEX_FILE": str(git.view.seed_index)})
    before = entries.parse_index(await seeded.names("ls-files", "-s", "-z"))
    changed = {path: now.get(path) for path in {*now, *before} if now.get(path) != before.get(path)}
    changed_rows = [row for row in rows if row.partition(b"\t")[2] in changed]
    if not all(map(_ROW.fullmatch, changed_rows)):
        raise GitFailed("The index is damaged.")
    if changed.keys() - before.keys():
        # `git add --intent-to-add` stages nothing, though its entry looks like an empty file.
        intended = await git.output(
            "diff-files", "-z", "--name-only", "--diff-filter=A", "--ignore-submodules"
        )
        for path in intended.split(b"\0"):
            changed.pop(path, None)
    skipped = frozenset(row.partition(b"\t")[2] for row in changed_rows if row.startswith(b"S"))
    return IndexChanges(changed, skipped)


async def apply_index(worktree: Worktree, changes: IndexChanges) -> None:
    await entries.set_and_refresh(worktree.git, changes.entries, worktree.origin.base)
    skipped = sorted(changes.not_checked_out.intersection(changes.entries))
    if skipped and (worktree.git_dir / "info/sparse-checkout").exists():
        git = await worktree.git.without_filters()
        await git.output("update-index", "--skip-worktree", "-z", "--stdin", stdin=joined(skipped))
