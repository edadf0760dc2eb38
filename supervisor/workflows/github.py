"""Pull requests, through the user's own `gh`."""

import re
import shlex
from typing import Any

import msgspec

from protocol.errors import Code, Refusal
from supervisor.worktrees.shipping import run_as_user
from supervisor.worktrees.workspace import Workspace

FIELDS = "number,title,url,state,isDraft,headRefName,baseRefName,reviewDecision,mergeable,statusCheckRollup"
_REMOTE = re.compile(r"(?:https?://|ssh://git@|git@)github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?")
_OUTCOMES = {
    "SUCCESS": "success",
    "NEUTRAL": "skipped",
    "SKIPPED": "skipped",
    "PENDING": "pending",
    "EXPECTED": "pending",
    "": "pending",
}


class _Check(msgspec.Struct):
    """A check run has a conclusion once it has ended. A commit status has a state."""

    conclusion: str | None = None
    state: str | None = None


class PullRequest(msgspec.Struct, rename="camel"):
    number: int
    title: str
    url: str
    state: str
    is_draft: bool = False
    head_ref_name: str = ""
    base_ref_name: str = ""
    review_decision: str | None = None
    mergeable: str | None = None
    status_check_rollup: list[_Check] | None = None

    @property
    def checks(self) -> dict[str, int]:
        found = [
            _OUTCOMES.get(check.conclusion or check.state or "", "failing")
            for check in self.status_check_rollup or ()
        ]
        return {
            "total": len(found),
            **{kind: found.count(kind) for kind in ("success", "failing", "pending", "skipped")},
        }

    @property
    def outcome(self) -> tuple[str, str]:
        """Names the pull request's status, and says what to do next."""
        checks = self.checks
        rows = (
            (checks["failing"], "failing", "Mend the failing checks."),
            (checks["pending"], "pending", "Wait for the checks."),
            (self.state == "CLOSED", "closed", "Open it again, or let it go."),
            (self.is_draft, "draft", "Mark it ready for review."),
            (self.review_decision == "CHANGES_REQUESTED", "changesRequested", "Answer the review."),
            (not checks["total"], "unchecked", "No check ran. Review it by hand."),
            (self.review_decision == "REVIEW_REQUIRED", "reviewRequired", "Ask for a review."),
            (self.state == "MERGED", "merged", ""),
        )
        name, step = next(((name, step) for holds, name, step in rows if holds), ("verified", "Merge it."))
        return name, "Clean the session up." if self.state == "MERGED" else step


def repository(remote: str | None) -> str:
    if (found := _REMOTE.fullmatch(remote or "")) is None:
        raise Refusal(Code.BAD_REQUEST, "The remote named origin is not on GitHub.")
    return found[1]


async def is_signed_in(workspace: Workspace) -> bool:
    done = await run_as_user(workspace, ["gh", "auth", "status", "--hostname", "github.com"])
    return done is not None and done.code == 0


async def read(workspace: Workspace, kind: Any, *arguments: str) -> Any:
    command = ["gh", "pr", *arguments, "--json", FIELDS]
    done = await run_as_user(workspace, command)
    try:
        return msgspec.json.decode(done.output if done and not done.code else b"", type=kind)
    except msgspec.DecodeError:
        why = done.errors if done else "It took too long."
        raise Refusal(
            Code.GIT_FAILED, f"gh gave no answer. {why} To look yourself: {shlex.join(command)}"
        ) from None
