"""The branch that a session is merged into and updated from. Only the user changes which one that is."""

from protocol import records as r
from protocol.errors import Code, Refusal
from supervisor.base.wording import name_some
from supervisor.git import commits
from supervisor.git.program import Git
from supervisor.git.source import Source, find_source
from supervisor.worktrees.workspace import Workspace

BRANCHES_LISTED = 50


async def source_branch(workspace: Workspace) -> tuple[Source, str, str]:
    """The source, the session's target branch, and its tip. Before a first commit, that is the base."""
    origin = workspace.worktree.origin
    source = await find_source(workspace.service.children, origin.project)
    name = origin.source_branch
    tip = await workspace.worktree.find_commit(f"refs/heads/{name}") if name else None
    if name and tip:
        return source, name, tip
    if name and origin.unborn and await source.position() == (None, name):
        return source, name, origin.base
    renamed = await _renamed_to(source.git, name) if name else None
    if renamed:
        found = f"The branch {name} was renamed to {renamed}."
    else:
        found = f"The branch {name} is gone." if name else "The session began on no branch."
    choice = renamed or "BRANCH"
    raise Refusal(
        Code.NO_TARGET,
        f"{found} Choose the session's branch with `/target {choice}`, "
        f"or `tinyharness merge {origin.session} --into {choice}`. `/apply` needs no branch.",
    )


async def branches(git: Git) -> list[str]:
    """Lists the user's own branches, the one with the latest commit first."""
    listed = await git.text("for-each-ref", "--sort=-committerdate", "--format=%(refname)", "refs/heads")
    names = (line.removeprefix("refs/heads/") for line in listed.split("\n") if line)
    return [name for name in names if not name.startswith("tinyharness/")]


async def _renamed_to(git: Git, old: str) -> str | None:
    for name in (await branches(git))[:BRANCHES_LISTED]:
        log = await commits.reflog(git, f"refs/heads/{name}")
        if any(entry.action.startswith(f"Branch: renamed refs/heads/{old} to ") for entry in log):
            return name
    return None


async def require_branch(git: Git, name: str) -> None:
    known = await branches(git)
    if name not in known:
        raise Refusal(
            Code.BAD_REQUEST, f"{name[:200]!r} is not one of your branches. They are: {name_some(known)}."
        )


async def choose(workspace: Workspace, name: str) -> None:
    await require_branch(workspace.worktree.repository, name)
    if name != workspace.worktree.origin.source_branch:
        await workspace.session.record(r.TargetChosen(name))
