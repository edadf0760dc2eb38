"""Shipping: one squashed commit on a branch of its own, and pushing that."""

import os
from collections.abc import Sequence

import trio

from protocol import records as r
from protocol.backends import is_key_variable
from protocol.errors import Code, Refusal
from protocol.paths import printable
from protocol.session import Operation, Session
from protocol.states import OperationState
from supervisor.base.layout import slug
from supervisor.base.wording import name_paths
from supervisor.git import commits, history
from supervisor.processes.children import Completed
from supervisor.sessions import operations, titles
from supervisor.worktrees import included_work, merge_plan
from supervisor.worktrees.changes import own_base
from supervisor.worktrees.checkout import borrowed
from supervisor.worktrees.readiness import Readiness, known_tests
from supervisor.worktrees.target import source_branch
from supervisor.worktrees.workspace import Workspace

REMOTE = "origin"
REMOTE_SECONDS = 300


def latest(session: Session, kind: str) -> r.RefEvidence | None:
    done = (
        op.evidence
        for op in reversed(session.operations.values())
        if op.kind == kind and op.state is OperationState.SUCCEEDED
    )
    return next((evidence for evidence in done if isinstance(evidence, r.RefEvidence)), None)


def ref_of(session: Session) -> str:
    earlier = latest(session, "ship")
    if earlier:
        return earlier.ref
    return f"refs/heads/ship/{slug(titles.of_the_work(session)).lower().strip('-')}-{session.id[:6]}"


async def readiness(workspace: Workspace) -> Readiness:
    """Gathers the facts for the shipping verdict. The caller must have made the worktree ready."""
    state = workspace.session.state
    git = workspace.worktree.repository
    _, branch, target_tip = await source_branch(workspace)
    shared = await commits.merge_base(git, target_tip, state.tip)
    # A session that began before the repository's first commit shares none with it.
    fork = shared or target_tip
    staged, unstaged = [
        await borrowed.without_the_users(workspace, names) for names in await workspace.uncommitted()
    ]
    base = await own_base(workspace, shared or state.origin.base, state.tip)
    committed = await workspace.worktree.paths_between(fork if shared else state.origin.base, state.tip)
    changed = {*(path.decode(errors="replace") for path in committed), *staged, *unstaged}
    marked = (await workspace.worktree.git.attempt("grep", "-lzI", "-E", "^(<{7}|>{7}) ")).output.split(b"\0")
    url = await git.attempt("config", f"remote.{REMOTE}.url")
    return Readiness(
        branch,
        fork,
        state.tip,
        int(await git.text("rev-list", "--count", f"{state.tip}..{target_tip}")),
        len(committed),
        (await git.text("diff-tree", "-r", "--shortstat", base, state.tip)).strip(),
        staged,
        unstaged,
        [printable(path) for path in marked if path.decode(errors="replace") in changed],
        _without_a_password(url.output.decode(errors="replace").strip()) or None,
        known_tests(state),
    )


def _without_a_password(url: str) -> str:
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2]}" if scheme.startswith("http") and rest else url


async def squashed(
    workspace: Workspace, ready: Readiness, include: str | None, message: str, confirmed: Sequence[str]
) -> r.RefEvidence:
    """Makes the commit and moves no ref. It goes on top of any earlier one, so no force-push is needed.

    Of the user's own uncommitted work, it holds only what is in the `confirmed` paths.
    """
    worktree = workspace.worktree
    await included_work.require_known(workspace, confirmed)
    ref = ref_of(workspace.session.state)
    tree = (await worktree.read_commit(ready.tip)).tree
    if include == "all":
        async with await workspace.confined_git() as confined:
            tree = await confined.stage_everything()
    elif include == "staged":
        tree = await worktree.git.text("write-tree")
    notes: list[str] = []
    if workspace.session.state.borrowed:
        whole = await commits.stand_in(worktree.repository, tree, [ready.tip])
        plan = await merge_plan.plan_for(workspace, ready.fork, whole, confirmed)
        merge_plan.require_independent(plan, workspace.session.state.id, "/ship commit")
        if plan.conflicts:
            raise Refusal(
                Code.CONFLICT,
                f"{name_paths(plan.conflicts)} conflict with {ready.source_branch}. Update first.",
            )
        tree = plan.tree
        notes = merge_plan.left_out(plan) + await included_work.notes(workspace, plan, confirmed)
    old = await worktree.find_commit(ref)
    if tree == (await worktree.read_commit(old or ready.fork)).tree:
        raise Refusal(Code.NOTHING_PENDING, "There is nothing new to commit.")
    parents = (
        [old]
        if old and await history.is_ancestor(worktree.repository, ready.fork, old)
        else [*filter(None, [old]), ready.fork]
    )
    new = await history.commit_tree(worktree.source, tree, parents, message, sign=True)
    await included_work.require_no_ignored_files(workspace, old or ready.fork, new, confirmed, "/ship commit")
    done = f"Committed {new[:10]} on {ref.removeprefix('refs/heads/')}."
    return r.RefEvidence(ref, old, new, ready.tip, notes=(done, *notes))


async def commit(workspace: Workspace, operation: Operation) -> None:
    evidence = operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    # Unlike update-ref, this refuses a branch that the user has checked out.
    done = await workspace.worktree.source.attempt(
        "fetch", "-q", "--no-write-fetch-head", ".", f"{evidence.new}:{evidence.ref}"
    )
    await settle_commit(workspace, operation, done.errors)


async def settle_commit(workspace: Workspace, operation: Operation, cause: str) -> None:
    evidence = operation.evidence
    assert isinstance(evidence, r.RefEvidence)
    if await workspace.worktree.find_commit(evidence.ref) == evidence.new:
        return await workspace.session.record(operations.succeeded(operation, *evidence.notes))
    await workspace.session.record(operations.failed(operation, f"Nothing was committed. {cause}"))


async def run_as_user(workspace: Workspace, command: Sequence[str], stdin: str = "") -> Completed | None:
    """Runs a command with the user's credentials and hooks, as if they typed it. None means a timeout."""
    given = workspace.session.environment or os.environ
    environment = {
        name: value
        for name, value in given.items()
        if not is_key_variable(name) and name not in ("GIT_DIR", "GIT_WORK_TREE")
    }
    with trio.move_on_after(REMOTE_SECONDS):
        try:
            quiet = {"GIT_TERMINAL_PROMPT": "0", "GH_PROMPT_DISABLED": "1", "NO_COLOR": "1"}
            return await workspace.service.children.run(command, environment | quiet, stdin.encode())
        except FileNotFoundError:
            return Completed(127, b"", f"{command[0]} is not installed.", False)
    return None


async def remotely(workspace: Workspace, command: Sequence[str], stdin: str, operation: Operation) -> None:
    evidence = operation.evidence
    done = await run_as_user(workspace, command, stdin)
    assert isinstance(evidence, r.RefEvidence)
    if done is None:
        return await settle_remote(workspace, operation, f"It took more than {REMOTE_SECONDS} seconds.")
    output = done.output.decode(errors="replace").strip()[-2000:]
    if done.code:
        return await workspace.session.record(
            operations.failed(operation, f"{command[0]} failed: {done.errors or output}")
        )
    await workspace.session.record(operations.succeeded(operation, *evidence.notes or (output,)))


async def settle_remote(workspace: Workspace, operation: Operation, cause: str) -> None:
    finding = (
        f"{cause} It may or may not have reached the remote. Look there, then ask again or adopt the session."
    )
    await workspace.session.decide(lambda state: operations.doubted(state, operation, finding))
