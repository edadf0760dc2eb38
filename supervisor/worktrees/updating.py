"""`update`: bringing the source's new commits into the session. A conflict is left as Git would leave it."""

import dataclasses
import os

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.session import Operation
from supervisor.base.wording import name_paths, name_some
from supervisor.checkpoints import compare
from supervisor.git import commits, entries, history, three_way, view_changes
from supervisor.git.confined import ConfinedGit, is_plain_file
from supervisor.git.program import Git, GitFailed
from supervisor.git.three_way import Merged
from supervisor.git.unfinished import Unfinished
from supervisor.sessions import operations
from supervisor.worktrees import commit_messages, conflicts
from supervisor.worktrees.checkout import borrowed, in_the_way, refreshing, sides
from supervisor.worktrees.checkout.users_work import UsersWork
from supervisor.worktrees.own_work import work_to_merge
from supervisor.worktrees.target import source_branch
from supervisor.worktrees.workspace import Workspace


@dataclasses.dataclass(frozen=True)
class Result:
    tip: str
    files: str
    """The tree to check out."""
    unmerged: dict[bytes, bytes] = dataclasses.field(default_factory=dict)
    unfinished: Unfinished | None = None


async def update(workspace: Workspace, *, leaves_conflicts: bool, uncommitted: bool | None) -> list[bytes]:
    """Brings the target's commits, then the checkout's uncommitted work. Returns where that conflicts."""
    state = workspace.session.state
    _, checked_out = await (await sides.source_of(workspace)).position()
    is_usual = state.live or (state.origin.follows_checkout and checked_out == state.origin.source_branch)
    is_wanted = is_usual if uncommitted is None else uncommitted
    notes: tuple[str, ...] = ()
    if state.origin.source_branch or not is_wanted:
        notes = await _bring_commits(workspace, leaves_conflicts=leaves_conflicts)
    if not is_wanted or workspace.session.state.conflict:
        return []
    try:
        return await refreshing.refresh(workspace, leaves_conflicts=leaves_conflicts, notes=notes)
    except Refusal as refusal:
        raise Refusal(refusal.code, " ".join((*notes, refusal.message)), refusal.remedy) from None


async def _bring_commits(workspace: Workspace, *, leaves_conflicts: bool) -> tuple[str, ...]:
    state = workspace.session.state
    worktree = workspace.worktree
    source, branch, source_tip = await source_branch(workspace)
    old = state.tip
    result = await _work_out(workspace, source.git, branch, source_tip)
    if result.unmerged and not leaves_conflicts:
        raise Refusal(
            Code.CONFLICT,
            f"Both sides changed {name_paths(result.unmerged)}, so nothing was changed. "
            "Update with --resolve to hand the conflict to the agent, or with --by-hand to do it yourself.",
            remedy="resolve",
        )
    moves = await entries.tree_moves(source.git, old, result.files)
    copied = await borrowed.paths(workspace) - result.unmerged.keys()
    await _require_free(workspace, {path: move for path, move in moves.items() if path not in copied})
    if not state.uncertain_operation:  # An update that was cut off has left its own changes.
        await _require_no_edits_in_the_way(
            workspace, {*moves, *result.unmerged}, copied, stops=bool(result.unmerged)
        )
        if result.unmerged:  # What the user had staged would go into the merge's commit.
            await _unstage(workspace, copied)
        if overlap := {path: moves[path] for path in copied & moves.keys()}:
            await in_the_way.of_an_update(workspace, source, overlap)

    notes = _notes(branch, moves, result)
    evidence = r.RefEvidence(worktree.ref, old, result.tip, source_tip, await workspace.capture(), notes)
    operation = await workspace.begin("update", evidence)
    problem = ""
    try:
        await _carry_out(workspace, old, result)
    except GitFailed as error:
        problem = error.message
    await settle_update(workspace, operation, problem)
    return workspace.outcome_of(operation, Code.CONFLICT)


async def _unstage(workspace: Workspace, paths: set[bytes]) -> None:
    git = workspace.worktree.git
    staged = entries.parse_raw_diff(
        await git.output("diff-index", "--cached", "-z", "--no-renames", "HEAD", "--")
    )
    committed = {path: move.before for path, move in staged.items() if path in paths}
    await entries.set_and_refresh(git, committed, workspace.session.state.tip)


def _notes(branch: str, moves: entries.Moves, result: Result) -> tuple[str, ...]:
    if result.unmerged:
        notes = [f"The merge of {branch} has stopped at conflicts in {name_paths(result.unmerged)}."]
    else:
        notes = [
            f"Updated from {branch}: {name_paths(moves)}." if moves else f"No file has changed on {branch}."
        ]
    submodules = [path for path, move in moves.items() if (move.after or b"").startswith(entries.GITLINK)]
    if submodules:
        notes.append(f"Run `git submodule update --init` in the worktree for {name_paths(submodules)}.")
    return tuple(notes)


async def _work_out(workspace: Workspace, git: Git, branch: str, source_tip: str) -> Result:
    """Computes the update's result. It only adds objects to the repository."""
    state = workspace.session.state
    if await history.is_ancestor(git, source_tip, state.tip):
        return Result(state.tip, state.tip)
    if await history.is_ancestor(git, state.tip, source_tip):
        return Result(source_tip, source_tip)
    stand_in = (await work_to_merge(git, state, source_tip)).against
    if state.borrowed and stand_in != source_tip:
        ancestor = await three_way.common_ancestor(git, state.tip, stand_in)
        files_there = await (await UsersWork.of(workspace)).put_back(source_tip, ancestor)
        stand_in = await commits.stand_in(git, files_there, [stand_in])
    merged = Merged(*await history.merged_entries(git, state.tip, stand_in), (state.tip, stand_in))
    if merged.unmerged and state.borrowed:
        merged = await _merged_on_the_users_work(workspace, git, stand_in) or merged
    message = commit_messages.merge_message(state, f"Merge branch '{branch}' into the session")
    if not merged.unmerged:
        parents = [state.tip, source_tip]
        return Result(await history.commit_tree(git, merged.tree, parents, message, sign=True), merged.tree)
    tree = await three_way.labelled(git, merged, state.origin.branch, branch)
    files = {"MERGE_HEAD": f"{source_tip}\n".encode(), "MERGE_MSG": message.encode(), "MERGE_MODE": b"no-ff"}
    return Result(state.tip, tree, merged.unmerged, Unfinished(None, files))


async def _merged_on_the_users_work(workspace: Workspace, git: Git, target: str) -> Merged | None:
    """Work that the session built on, and that the user has since committed, is no conflict."""
    tip = workspace.session.state.tip
    ancestor = await three_way.common_ancestor(git, tip, target)
    committed = await (await UsersWork.of(workspace)).committed_on(target)
    own = await commits.tree_of(git, tip)
    base = await committed.base_for(ancestor, own, tip)
    return (
        await three_way.trees(git, base.tree, own, await commits.tree_of(git, target)) if base.held else None
    )


async def _carry_out(workspace: Workspace, old: str, result: Result) -> None:
    """Writes the files, the index, and last the branch or MERGE_HEAD, which so proves the rest."""
    worktree = workspace.worktree
    async with await workspace.confined_git() as git:
        if workspace.session.state.uncertain_operation:
            await _stage_what_was_written(git, old, result.files)
        await git.run("update-index", "-q", "--refresh", tolerate=True)
        await git.run("read-tree", "-m", "-u", "--no-recurse-submodules", old, result.files)
        index = await view_changes.index_changes(git)
    await entries.require_objects(worktree.repository, index.entries)
    await view_changes.apply_index(
        worktree, dataclasses.replace(index, entries={**index.entries, **result.unmerged})
    )
    if result.unfinished:
        await worktree.set_unfinished(result.unfinished)
    else:
        await history.move_ref(worktree.git, worktree.ref, old, result.tip, "update")


async def _stage_what_was_written(git: ConfinedGit, old: str, new: str) -> None:
    """Lets a cut-off update go on. Git then guards any file that is neither old nor new."""
    repository = git.worktree.repository
    like = git.worktree.origin.base
    moves = await entries.tree_moves(repository, old, new)

    async def stage(wanted: dict[bytes, entries.Entry]) -> None:
        await git.run("update-index", "-z", "--index-info", stdin=entries.index_info(wanted, like))
        await git.run("update-index", "-q", "--unmerged", "--refresh", tolerate=True)

    await stage({path: move.after for path, move in moves.items()})
    root = bytes(git.worktree.path)
    not_written = set((await git.output("diff-files", "-z", "--name-only")).split(b"\0")) & moves.keys()
    not_written |= {path for path, move in moves.items() if move.after is None and is_plain_file(root, path)}
    await stage({path: moves[path].before for path in not_written})


async def _require_no_edits_in_the_way(
    workspace: Workspace, paths: set[bytes], copied: set[bytes], *, stops: bool
) -> None:
    """A merge that stops would take whatever is staged into its commit, and an abort would lose it."""
    if not paths:
        return
    staged, unstaged = await workspace.uncommitted()
    names = {path.decode(errors="replace") for path in paths}
    edited = names.intersection([*staged, *unstaged]).union(staged if stops else ())
    if blocking := sorted(edited - {path.decode(errors="replace") for path in copied}):
        raise Refusal(
            Code.CONFLICT,
            f"The worktree has uncommitted changes in {name_some(blocking)}, so nothing was changed. "
            "Commit them (`!git commit -a`) or set them aside (`!git stash`), then update again.",
        )


async def _require_free(workspace: Workspace, moves: entries.Moves) -> None:
    """Git guards uncommitted changes, but would overwrite an ignored file, or a folder of them."""
    root = bytes(workspace.worktree.path)
    tracked = await entries.index_entries(workspace.worktree.git)
    blocking: set[bytes] = set()
    for path in (path for path, move in moves.items() if move.before is None):
        parts = path.split(b"/")
        around = (b"/".join(parts[:depth]) for depth in range(1, len(parts) + 1))
        inside = (
            os.path.relpath(os.path.join(folder, name), root)
            for folder, _, names in os.walk(os.path.join(root, path))
            for name in names
        )
        blocking.update(
            name for name in (*around, *inside) if name not in tracked and is_plain_file(root, name)
        )
    blocking -= await _written_by_an_unfinished_update(workspace)
    if blocking:
        raise Refusal(
            Code.CONFLICT, f"The update would overwrite {name_paths(blocking)}. Move them away first."
        )


async def _written_by_an_unfinished_update(workspace: Workspace) -> set[bytes]:
    state = workspace.session.state
    evidence = state.uncertain_operation.evidence if state.uncertain_operation else None
    if not (isinstance(evidence, r.RefEvidence) and evidence.checkpoint):
        return set()
    before = evidence.checkpoint
    now = await workspace.capture()
    delta = await workspace.read(lambda store: compare.between(store, before, now))
    return {path for path, sides in delta.items() if sides.before is None}


async def settle_update(workspace: Workspace, operation: Operation, cause: str) -> None:
    session = workspace.session
    worktree = workspace.worktree
    evidence = operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    assert evidence.merged
    worktree.repair_pointers()
    now = await workspace.capture()
    has_stopped = evidence.merged in (await worktree.unfinished()).words_in("MERGE_HEAD")
    if has_stopped or await history.is_ancestor(worktree.repository, evidence.merged, evidence.ref):
        await session.record(
            *operations.give_up(session.state),
            operations.succeeded(operation, *evidence.notes),
            r.WorktreeSeen(evidence.new, now),
            *await conflicts.news(workspace),
        )
    elif now == evidence.checkpoint:
        await session.record(operations.failed(operation, f"The update changed nothing. {cause}"))
    else:
        finding = (
            f"{cause} The update changed files and did not move the branch. "
            "Update again to finish it, or adopt the worktree as it is."
        )
        await session.record(*operations.doubted(session.state, operation, finding))
