"""Where the branch and HEAD go when a command's Git work is taken over, and what the model is told."""

import dataclasses
from collections.abc import Sequence

from supervisor.git.commit_graph import LoggedCommit

MOST_COMMITS = 200
LOST = (
    "Git's state could not be read ({}), so it was put back as it was before this command. Files were kept."
)
OVERTAKEN = (
    "The branch was moved from outside meanwhile, so this command's Git changes were not kept. "
    "Files were kept. Look at git status and git log."
)
ONE_BRANCH = "This session has one branch, {}. It now has your commits, and you are back on it."
OTHER_REFS = "The user's other branches and tags cannot be changed from here. They are as they were."
NOT_STAGED = "Git ignores {}, so that was unstaged again. Only the user can add an ignored file."
SIGNED = "The commits were signed, so their ids have changed."
CUT_OFF = "The turn was cut off before the hooks had checked it, or before it was signed."
TOO_MANY = (
    f"It brings more than {MOST_COMMITS} commits that the user's repository lacks. "
    "If they were fetched, the user must fetch them in their own checkout."
)
UNRELATED = "It shares no history with the branch."
SEVERAL_PATHS = "A session with several paths can only add commits."


@dataclasses.dataclass(frozen=True)
class Position:
    tip: str
    detached_at: str | None
    files: dict[str, bytes]
    """Git's state files for a stopped operation, such as MERGE_HEAD."""


def after_a_refusal(
    before: Position, wanted: Position, new: Sequence[LoggedCommit], *, appends: bool
) -> tuple[Position, str]:
    """The files and the index stay as the command left them, so HEAD must go where they make sense."""
    if appends and not (before.detached_at or wanted.detached_at):
        return before, "The commit was taken back, and its changes are staged."
    if len(new) == 1 and new[0].is_merge and new[0].parents[0] == before.tip and not wanted.detached_at:
        merged = "".join(f"{parent}\n" for parent in new[0].parents[1:])
        files = {"MERGE_HEAD": merged.encode(), "MERGE_MSG": new[0].message.encode()}
        return Position(before.tip, None, files), "The merge is not committed, and is still in progress."
    advice = (
        "The branch was not moved, and HEAD is detached at the result. "
        "Repair the commits, then run git checkout -B {branch}. Or go back with git switch {branch}."
    )
    return Position(before.tip, wanted.detached_at or wanted.tip, wanted.files), advice
