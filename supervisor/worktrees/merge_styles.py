"""The commit that the target branch is to move to, in each style of merge. Only objects are added.

Every style ends in the same tree, which is the one that "Changes" shows.
"""

import dataclasses
from collections.abc import Sequence

from protocol.preferences import MergeStyle
from protocol.session import Session
from supervisor.git import commits, history, three_way
from supervisor.git.commit_graph import LoggedCommit, with_ancestors
from supervisor.git.program import Git
from supervisor.worktrees import commit_messages, own_commits
from supervisor.worktrees.merge_plan import MergePlan


@dataclasses.dataclass(frozen=True)
class Landed:
    commit: str
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class _Step:
    """A commit to make: a copy of one original, or several originals as one."""

    originals: Sequence[LoggedCommit]
    tree: str


class Landing:
    def __init__(self, git: Git, session: Session, plan: MergePlan) -> None:
        self._git = git
        self._session = session
        self._work = plan.work
        self._tree = plan.tree
        self._users_work = plan.users_work

    async def commit(self, style: MergeStyle, *, keep_undone: bool) -> Landed:
        work = self._work
        if not work.commits:
            return Landed(work.target, [])
        cancelling = own_commits.cancelling(self._session, work.commits)
        if style == "squash":
            return Landed(await self._squashed(cancelling), [])
        left_out = set() if keep_undone else cancelling
        is_linear = not any(commit.is_merge for commit in work.commits)
        if style == "merge" and work.is_whole_branch and not left_out:
            return Landed(await self._merged(work.tip), [])
        if style == "merge" and work.is_whole_branch and is_linear and work.commits[0].parents:
            fork = work.commits[0].parents[0]
            thinned = await self._replayed(fork, fork, work.commits[-1].tree, left_out)
            is_empty = thinned.commit == fork
            return Landed(work.target if is_empty else await self._merged(thinned.commit), thinned.notes)
        return await self._replayed(work.target, work.against, self._tree, left_out)

    async def _merged(self, tip: str) -> str:
        target = self._work.target
        if await history.is_ancestor(self._git, target, tip):
            return tip
        message = commit_messages.merge_message(
            self._session, f"Merge branch '{self._session.origin.branch}'"
        )
        return await history.commit_tree(self._git, self._tree, [target, tip], message, sign=True)

    async def _squashed(self, cancelling: set[str]) -> str:
        work = self._work
        if self._tree == await commits.tree_of(self._git, work.target):
            return work.target
        lasting = [commit for commit in work.commits if commit.id not in cancelling]
        return await self._as_one(lasting or work.commits, self._tree, work.target)

    async def _as_one(self, originals: Sequence[LoggedCommit], tree: str, parent: str) -> str:
        described = [commit for commit in originals if not commit.is_merge] or originals
        sizes = await commits.lines_changed(self._git, described)
        message = commit_messages.combined_message(
            self._session, [commit.message for commit in described], sizes
        )
        return await history.commit_tree(self._git, tree, [parent], message, sign=True)

    async def _replayed(self, onto: str, against: str, tree: str, left_out: set[str]) -> Landed:
        start = await commits.tree_of(self._git, onto)
        steps = await self._steps(start, against, left_out)
        if left_out and (steps is None or _last_tree(steps, start) != tree):
            kept = await self._replayed(onto, against, tree, set())
            note = "The undone turns are kept, since their reverts do not cancel them exactly."
            return Landed(kept.commit, [note, *kept.notes])
        if steps is None or _last_tree(steps, start) != tree:
            steps = [_Step(self._work.commits, tree)] if tree != start else []
        tip = onto
        notes = []
        for step in steps:
            first = step.originals[0]
            if len(step.originals) > 1 or first.is_merge:
                tip = await self._as_one(step.originals, step.tree, tip)
                notes.append(f"{tip[:10]} joins commits that do not apply one at a time.")
            elif (first.parents, first.tree) == ((tip,), step.tree):
                tip = first.id
            else:
                tip = await commits.copy(self._git, first, step.tree, tip)
        if left_out:
            notes.append(f"Left out: {len(left_out)} commits of undone turns and their reverts.")
        return Landed(tip, notes)

    async def _steps(self, start: str, against: str, left_out: set[str]) -> list[_Step] | None:
        """Returns the commits to make, or None if one conflicts and no merge in the session resolved that."""
        wanted = [commit for commit in self._work.commits if commit.id not in left_out]
        merges = [commit for commit in wanted if commit.is_merge]
        if not merges:
            return await self._picked(start, wanted)
        # A merge commit can hold changes of its own, so the files after the last one are checked.
        joined = with_ancestors(self._work.commits, [merges[-1].id])
        earlier = [commit for commit in wanted if commit.id in joined]
        steps = await self._picked(start, earlier)
        resolved, conflicts = await self._up_to(against, merges[-1].id)
        if conflicts and (steps is None or self._users_work):
            return None
        if steps is None:
            steps = [_Step(earlier, resolved)] if resolved != start else []
        elif not (conflicts or left_out & joined) and _last_tree(steps, start) != resolved:
            steps.append(_Step(merges[-1:], resolved))
        later = [commit for commit in wanted if commit.id not in joined]
        rest = await self._picked(_last_tree(steps, start), later)
        return None if rest is None else steps + rest

    async def _up_to(self, against: str, commit: str) -> tuple[str, list[bytes]]:
        if self._users_work is None:
            return await history.merged_tree(self._git, against, commit)
        ancestor = await three_way.common_ancestor(self._git, against, commit)
        merged, base = await self._users_work.merge(
            ancestor, await commits.tree_of(self._git, against), commit
        )
        return merged.tree, [*merged.unmerged, *base.tangled]

    async def _picked(self, tree: str, wanted: Sequence[LoggedCommit]) -> list[_Step] | None:
        """Applies commits as `git cherry-pick` would, skipping those already there. None means a conflict."""
        trees = {commit.id: commit.tree for commit in self._work.commits}
        steps = []
        for commit in wanted:
            if commit.is_merge:
                continue
            if not commit.parents:
                return None
            parent = commit.parents[0]
            picked = commit.tree
            if self._users_work:
                merged, base = await self._users_work.merge(parent, tree, commit.id)
                if merged.unmerged or base.tangled:
                    return None
                picked = merged.tree
            elif (trees.get(parent) or await commits.tree_of(self._git, parent)) != tree:
                ours = await commits.stand_in(self._git, tree, [parent])
                picked, conflicts = await history.merged_tree(self._git, ours, commit.id)
                if conflicts:
                    return None
            if picked != tree:
                steps.append(_Step([commit], picked))
            tree = picked
        return steps


def _last_tree(steps: Sequence[_Step], start: str) -> str:
    return steps[-1].tree if steps else start
