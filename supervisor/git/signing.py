"""Signing commits that were made in a view. As a step of its own, it can have a short time limit."""

from collections.abc import Sequence

from supervisor.git.commit_graph import LoggedCommit
from supervisor.git.commits import variables_for
from supervisor.git.confined import ConfinedGit, GitTimedOut, checked_id
from supervisor.git.history import NOT_SIGNED_IN_TIME, SIGNING_SECONDS
from supervisor.git.program import GitFailed


async def signed(git: ConfinedGit, commits: Sequence[LoggedCommit], tip: str) -> str:
    """Signs the commits and returns the new tip. Each keeps its tree, message, people and dates."""
    user = await git.worktree.admin_git.text("var", "GIT_COMMITTER_IDENT")
    renamed: dict[str, str] = {}
    for commit in commits:
        # A commit that someone else made, such as a fetched one, is not the user's to sign.
        if f"<{commit.committer.email}>" in user or renamed.keys() & commit.parents:
            parents = [renamed.get(parent, parent) for parent in commit.parents]
            renamed[commit.id] = await _sign(git, commit, parents)
    if tip in renamed:
        await git.hand_over([renamed[tip]], [tip])
    return renamed.get(tip, tip)


async def _sign(git: ConfinedGit, commit: LoggedCommit, parents: Sequence[str]) -> str:
    variables = variables_for("AUTHOR", commit.author) | variables_for("COMMITTER", commit.committer)
    arguments = ["commit-tree", "-S", *(word for parent in parents for word in ("-p", parent)), commit.tree]
    try:
        output = await git.run(
            *arguments, stdin=commit.message.encode(), variables=variables, seconds=SIGNING_SECONDS
        )
    except GitTimedOut:
        raise GitFailed(NOT_SIGNED_IN_TIME) from None
    return checked_id(output.rpartition("\n")[2].encode())
