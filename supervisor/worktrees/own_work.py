"""What a session has to bring to its target: its own commits, less those that were merged before.

Its branch can also hold commits that came from the source, and that the target does not have: the user has
amended, reset or rebased them away, or has chosen another target. These are never brought.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from protocol import records as r
from protocol.session import Session
from supervisor.git import commits, history
from supervisor.git.commit_graph import LoggedCommit, with_ancestors
from supervisor.git.commits import ReflogEntry
from supervisor.git.program import Git
from supervisor.worktrees import own_commits

_REWRITING = ("commit (amend)", "rebase", "pull")


@dataclasses.dataclass(frozen=True)
class OwnWork:
    tip: str
    target: str
    """The target branch's tip."""
    commits: list[LoggedCommit]
    """The session's commits to merge, parents first."""
    foreign: list[LoggedCommit]
    """Commits that came from the source and are not on the target."""
    is_whole_branch: bool
    """The branch has no other commit that the target lacks, so it can be merged as it is."""
    against: str
    """A commit with the target's files. A merge of it with `tip` takes only the session's own changes."""


class _Merge(NamedTuple):
    """An earlier merge of the session."""

    old: str
    new: str
    merged: str


async def own_work(git: Git, session: Session, target: str, tip: str | None = None) -> OwnWork:
    tip = tip or session.tip
    lacking = await commits.between(git, target, tip)
    if not lacking:
        return OwnWork(tip, target, [], [], True, target)
    log = await commits.reflog(git, f"refs/heads/{session.origin.source_branch}")
    kept, taken_back = await _latest_merge(git, session, target, log)
    merged_before: set[str] = set()
    if kept:
        # The agent may have rewritten the branch since, so only a part of what was merged may be on it.
        shared = await commits.merge_base(git, kept.merged, tip)
        merged_before = with_ancestors(lacking, filter(None, (shared, kept.new)))
    foreign = await _from_the_source(git, session, target, lacking, log, taken_back)
    placeholder = {session.origin.base} if session.origin.unborn else set()
    settled = merged_before | foreign
    bases = own_commits.merge_bases(lacking, settled, _updates(session))
    return OwnWork(
        tip,
        target,
        [commit for commit in lacking if commit.id not in settled],
        [commit for commit in lacking if commit.id in foreign - merged_before - placeholder],
        not settled,
        await commits.stand_in(git, f"{target}^{{tree}}", [target, *bases]) if bases else target,
    )


async def work_to_merge(git: Git, session: Session, target: str, tip: str | None = None) -> OwnWork:
    """Also counts as merged what was applied and then committed by the user, if that would conflict."""
    work = await own_work(git, session, target, tip)
    has_shared_files = session.shared is not None and work.commits
    if not (has_shared_files and (await history.merged_tree(git, work.against, work.tip))[1]):
        return work
    files = await commits.tree_of(git, target)
    for commit in reversed(work.commits):
        if await history.merged_tree(git, work.against, commit.id) == (files, []):
            there = with_ancestors(work.commits, [commit.id])
            return dataclasses.replace(
                work,
                commits=[own for own in work.commits if own.id not in there],
                is_whole_branch=False,
                against=await commits.stand_in(git, files, [work.against, commit.id]),
            )
    return work


def _evidence(session: Session, kind: str) -> Iterator[r.RefEvidence]:
    for operation in session.operations.values():
        if operation.kind == kind and isinstance(operation.evidence, r.RefEvidence):
            yield operation.evidence


def _updates(session: Session) -> set[str]:
    return {evidence.merged for evidence in _evidence(session, "update") if evidence.merged}


async def _latest_merge(
    git: Git, session: Session, target: str, log: Sequence[ReflogEntry]
) -> tuple[_Merge | None, list[_Merge]]:
    """The latest merge that the target still has, and the later ones that the user took back."""
    recorded = [
        _Merge(evidence.old or evidence.new, evidence.new, evidence.merged or evidence.new)
        for evidence in _evidence(session, "merge")
    ]
    by_hand = [
        _Merge(before.commit, entry.commit, entry.commit)
        for before, entry in itertools.pairwise(log)
        if entry.action.startswith(f"merge {session.origin.branch}:")
    ]
    place = {entry.commit: number for number, entry in enumerate(log)}
    merges = (
        sorted([*recorded, *by_hand], key=lambda merge: place.get(merge.new, -1)) if by_hand else recorded
    )
    taken_back: list[_Merge] = []
    for merge in reversed(merges):
        if await _still_has(git, target, merge.new, log):
            return merge, taken_back
        taken_back.append(merge)
    return None, taken_back


async def _still_has(git: Git, target: str, commit: str, log: Sequence[ReflogEntry]) -> bool:
    """A commit that the user amended or rebased lives on in its copy. One that they reset away does not."""
    if await history.is_ancestor(git, commit, target):
        return True
    latest = commit
    since = itertools.dropwhile(lambda entry: entry.commit != commit, log)
    for before, entry in itertools.pairwise(since):
        if entry.action.startswith(_REWRITING) and await history.is_ancestor(git, latest, before.commit):
            is_kept = await history.is_ancestor(git, latest, entry.commit)
            latest = latest if is_kept else entry.commit
    return latest != commit and await history.is_ancestor(git, latest, target)


async def _from_the_source(
    git: Git,
    session: Session,
    target: str,
    lacking: Sequence[LoggedCommit],
    log: Sequence[ReflogEntry],
    taken_back: Sequence[_Merge],
) -> set[str]:
    """Finds commits that came from the source. The reflog also shows those of a plain merge or rebase."""
    tip = lacking[-1].id
    ids = {commit.id for commit in lacking}
    source_tips = {target, session.origin.base, *_updates(session), *(entry.commit for entry in log)}
    once_on_source = ids - await commits.reachable(git, tip, source_tips)
    if not once_on_source:
        return set()
    # The session's own commits were on the source too, if a merge of them was taken back.
    own = own_commits.made_by(session, lacking)
    branch_log = await commits.reflog(git, f"refs/heads/{session.origin.branch}")
    own |= {entry.commit for entry in branch_log if entry.action.startswith("commit")}
    for merge in taken_back:
        own |= await commits.reachable(git, merge.new, [merge.old, target])
    from_the_start = ids - await commits.reachable(git, tip, [target, session.origin.base])
    return from_the_start | with_ancestors(lacking, once_on_source - own)
