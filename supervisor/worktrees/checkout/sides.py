"""The three sides of a merge of files: the checkout, the worktree, and what they last had in common."""

import dataclasses
from pathlib import Path

from protocol.checkout import SharedFiles
from protocol.records import RefEvidence
from supervisor.checkpoints.activity import file_clock, wait_for_the_file_clock
from supervisor.config.hidden_paths import hidden_paths
from supervisor.git import commits, entries, history, staging, three_way, tree_edits, uncommitted
from supervisor.git.entries import Moves
from supervisor.git.program import Git
from supervisor.git.source import Source, find_source
from supervisor.worktrees.checkout.users_work import UsersWork
from supervisor.worktrees.own_work import own_work
from supervisor.worktrees.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Side:
    """A folder's files that Git does not ignore."""

    root: Path
    tree: str
    read_at: float
    """A file that has changed since this moment may differ from the tree."""


async def source_of(workspace: Workspace) -> Source:
    return await find_source(workspace.service.children, workspace.worktree.origin.project)


async def known_source(workspace: Workspace) -> Source:
    """Returns the checkout as it was last found, which saves a process."""
    session = workspace.session
    if session.source is None or str(session.source.root) != session.state.origin.project:
        session.source = await source_of(workspace)
    return session.source


async def status_of(workspace: Workspace, source: Source) -> uncommitted.Status:
    return await uncommitted.status(source, hidden_paths(workspace.service.home))


async def now() -> float:
    await wait_for_the_file_clock()
    return file_clock()


async def of_the_checkout(workspace: Workspace, source: Source, base: str) -> tuple[Side, uncommitted.Status]:
    read_at = await now()
    status = await status_of(workspace, source)
    trees = await uncommitted.trees(source, status, workspace.service.scratch, base)
    return Side(source.root, trees.files, read_at), status


async def of_the_worktree(workspace: Workspace, base: str) -> Side:
    """A file that the agent has only made Git ignore still counts, or `apply` would delete the user's."""
    worktree = workspace.worktree
    read_at = await now()
    async with await workspace.confined_git(writing=False) as git:
        tree = await git.stage_everything()
        if overlooked := await uncommitted.overlooked_files(
            worktree.repository, bytes(worktree.path), base, tree
        ):
            await staging.add(git, overlooked)
            tree = await git.write_tree(workspace.session.state.tip)
    return Side(worktree.path, tree, read_at)


async def file_moves(git: Git, old: str, new: str) -> Moves:
    """What differs between two trees, apart from submodules, whose files are never written."""
    moves = await entries.tree_moves(git, old, new)
    return {path: move for path, move in moves.items() if not entries.is_submodule(move)}


async def base(workspace: Workspace, source: Source) -> SharedFiles:
    """Returns what both sides last shared, with the commits that both have been given since."""
    state = workspace.session.state
    git = source.git
    shared = state.shared or SharedFiles(await commits.tree_of(git, state.origin.base), (state.origin.base,))
    known = [commit for commit in shared.commits if await workspace.worktree.find_commit(commit)]
    shared = SharedFiles(shared.tree, tuple(known))
    for common in await _common_commits(workspace, source):
        merged = await _merged_as_a_copy(workspace, git, common)
        if merged:
            shared = await _with_commit(workspace, git, shared, merged)
        shared = await _with_commit(workspace, git, shared, common, merged)
    return shared


async def _merged_as_a_copy(workspace: Workspace, git: Git, commit: str) -> str | None:
    """Finds the session's latest commit whose changes this one has, though not as an ancestor."""
    for operation in reversed(workspace.session.state.operations.values()):
        evidence = operation.evidence
        if not (operation.kind == "merge" and isinstance(evidence, RefEvidence)):
            continue
        if await history.is_ancestor(git, evidence.new, commit):
            merged = await workspace.worktree.find_commit(evidence.merged or evidence.new)
            return None if merged is None or await history.is_ancestor(git, merged, commit) else merged
    return None


async def _with_commit(
    workspace: Workspace, git: Git, shared: SharedFiles, commit: str, merged: str | None = None
) -> SharedFiles:
    if commit in shared.commits or not await commits.reachable(git, commit, shared.commits):
        return shared
    users_work = await UsersWork.of(workspace)
    theirs = commit
    if merged:
        theirs = await commits.stand_in(git, await users_work.put_back(commit, merged), [commit, merged])
    ours = await commits.stand_in(git, shared.tree, shared.commits)
    result, _ = await users_work.merge(
        await three_way.common_ancestor(git, ours, theirs), shared.tree, theirs
    )
    tree = result.tree
    if result.unmerged:  # The commit is the later of the two.
        committed = await entries.tree_entries(git, commit, result.unmerged)
        settled = {path: committed.get(path) for path in result.unmerged}
        tree = await tree_edits.edited_tree(git, tree, settled)
    return SharedFiles(tree, (*shared.commits, commit))


async def _common_commits(workspace: Workspace, source: Source) -> list[str]:
    """Goes by the checkout's HEAD, which lacks what was merged into a branch that is not checked out."""
    state = workspace.session.state
    head, branch = await source.position()
    if head is None or (head, branch) == (state.origin.base, state.origin.source_branch):
        return []
    if state.origin.source_branch:
        head = (await own_work(source.git, state, head)).against
    return await commits.merge_bases(source.git, head, state.tip)


async def after_sharing(git: Git, earlier: SharedFiles, tree: str, commit: str | None) -> SharedFiles:
    """What both sides share once one has been given the other's files, which lie on top of `commit`."""
    accounted = {*earlier.commits, *filter(None, [commit])}
    if len(accounted) > 1:
        accounted = set((await git.text("merge-base", "--independent", *accounted)).split())
    return SharedFiles(tree, tuple(sorted(accounted)))
