"""From a session's commits to a pull request. Whatever leaves the machine is confirmed first."""

from collections.abc import Sequence
from typing import Any

from protocol.errors import Code, Refusal
from protocol.records import RefEvidence
from protocol.views import CommandResult
from supervisor.base.wording import name_some
from supervisor.commands import memory
from supervisor.commands.flags import Flags
from supervisor.commands.invocation import Invocation, SlashCommand, text_result
from supervisor.commands.workflows import has_consent, require_consent
from supervisor.sessions import operations
from supervisor.workflows import github
from supervisor.worktrees import shipping
from supervisor.worktrees.commit_messages import tidied
from supervisor.worktrees.external_changes import make_ready
from supervisor.worktrees.readiness import Readiness
from supervisor.worktrees.workspace import Workspace

_SHIP_FLAGS = (
    *("--tests", "--no-tests", "--allow-behind", "--cloud", "--yes", "-y", "--dry-run"),
    *("--all", "--staged-only", "--include=", "-m…", "--message…"),
    *("--base=", "--ready", "--draft", "--title…"),
)
_SHIP = {
    "preview": "The verdict, and a message",
    "commit": "Squash onto a branch of its own",
    "push": "Push that branch",
    "pr": "Open a pull request",
    "status": "How that stands",
}


def _export_options(invocation: Invocation, flags: Flags) -> dict[str, Any]:
    verb, _, name = flags.prose.partition(" ")
    if verb.lower() not in ("", "export", "save"):
        raise invocation.usage_error()
    path, replacing = invocation.file_to_write(name) if name else (None, None)
    return {"save": bool(verb), "export": path and str(path), "replacing": replacing}


async def shipcheck(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.argument, "--tests")
    index = await memory.index_status(invocation)
    return await invocation.start_workflow(
        "ship",
        action="check",
        tests=flags.has("--tests"),
        allow_behind=False,
        index=index,
        **_export_options(invocation, flags),
    )


async def handoff(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.argument, "--cloud")
    require_consent(invocation, flags)
    return await invocation.start_workflow("handoff", **_export_options(invocation, flags))


async def ship(invocation: Invocation) -> CommandResult:
    flags = invocation.flags(invocation.argument, *_SHIP_FLAGS)
    action = "preview" if flags.has("--dry-run") else flags.prose.lower() or "preview"
    if action not in (*_SHIP, "checks"):
        raise invocation.usage_error()
    options: dict[str, Any] = {
        "action": action,
        "tests": flags.has("--tests") or (action == "commit" and not flags.has("--no-tests")),
        "allow_behind": flags.has("--allow-behind"),
    }
    if action == "preview":
        return await invocation.start_workflow("ship", **options)
    async with invocation.between_turns() as workspace:
        await make_ready(workspace, despite=("push", "pull_request"))
        ready = await shipping.readiness(workspace)
        if action in ("status", "checks"):
            return await _status(workspace, ready)
        prepare = {"commit": _commit, "push": _push, "pr": _pull_request}[action]
        question, more = await prepare(invocation, workspace, ready, flags)
        if not flags.has("--yes", "-y"):
            invocation.confirm(question)
        # By shipping again, the user gives up on an earlier attempt that was cut off.
        await invocation.decide(operations.give_up)
    return await invocation.start_workflow("ship", **options, **more)


def _branch(evidence: RefEvidence | None, lacking: str) -> tuple[str, RefEvidence]:
    if evidence is None:
        raise Refusal(Code.NOTHING_PENDING, lacking)
    return evidence.ref.removeprefix("refs/heads/"), evidence


async def _commit(
    invocation: Invocation, _: Workspace, ready: Readiness, flags: Flags
) -> tuple[str, dict[str, Any]]:
    include = None
    also: Sequence[str] = ()
    if flags.has("--all"):
        include = "all"
        also = sorted({*ready.staged, *ready.unstaged})
    elif flags.has("--staged-only"):
        include = "staged"
        also = ready.staged
    message = flags.text("-m", "--message")
    branch = shipping.ref_of(invocation.state).removeprefix("refs/heads/")
    may_draft = not message and has_consent(invocation, flags, invocation.settings().settings)
    uncommitted = f", with the uncommitted {name_some(also)}," if also else ""
    question = f"Squash the session{uncommitted} onto {branch}?"
    confirmed = flags.texts("--include")
    if confirmed:
        question += f" It will hold your own uncommitted work in {name_some(confirmed)}."
    return question, {"include": include, "confirmed": confirmed, "message": message, "may_draft": may_draft}


async def _require_up_to_date(workspace: Workspace, made: RefEvidence, ready: Readiness) -> None:
    """The verdict is about the session's present files, so only those may leave the machine under it."""
    names = (ready.tip, made.merged or made.new, made.new)
    now, *shipped = [(await workspace.worktree.read_commit(name)).tree for name in names]
    if now not in shipped:
        raise Refusal(
            Code.CONFLICT, f"The session has changed since {made.new[:10]}. Run /ship commit first."
        )


async def _push(
    invocation: Invocation, workspace: Workspace, ready: Readiness, _: Flags
) -> tuple[str, dict[str, Any]]:
    branch, made = _branch(
        shipping.latest(invocation.state, "ship"), "There is nothing to push. Run /ship commit first."
    )
    if ready.remote is None:
        raise Refusal(Code.BAD_REQUEST, f"The repository has no remote named {shipping.REMOTE}.")
    await _require_up_to_date(workspace, made, ready)
    question = f"Push {made.new[:10]} to {branch} on {ready.remote}?"
    return question, {"ref": made.ref, "commit": made.new}


async def _pull_request(
    invocation: Invocation, workspace: Workspace, ready: Readiness, flags: Flags
) -> tuple[str, dict[str, Any]]:
    branch, pushed = _branch(
        shipping.latest(invocation.state, "push"), "Nothing is pushed. Run /ship push first."
    )
    made = shipping.latest(invocation.state, "ship")
    if made and made.new != pushed.new:
        raise Refusal(Code.CONFLICT, "The latest commit is not pushed. Run /ship push first.")
    if made:
        await _require_up_to_date(workspace, made, ready)
    head = await workspace.worktree.repository.attempt(
        "symbolic-ref", "--short", f"refs/remotes/{shipping.REMOTE}/HEAD"
    )
    base = flags.text("--base") or head.output.decode(errors="replace").strip().partition("/")[2] or "main"
    subject, _, body = (await workspace.worktree.read_commit(pushed.new)).message.partition("\n")
    title = flags.text("--title") or subject
    is_draft = not flags.has("--ready")
    repository = github.repository(ready.remote)
    arguments = [
        f"--repo={repository}",
        f"--head={branch}",
        f"--base={base}",
        f"--title={title}",
        *(["--draft"] if is_draft else []),
    ]
    kind = "draft pull request" if is_draft else "pull request"
    question = f'Open a {kind} on {repository}, from {branch} into {base}, as "{title}"?'
    return question, {
        "arguments": arguments,
        "title": title,
        "body": tidied(body),
        "ref": pushed.ref,
        "commit": pushed.new,
    }


async def _status(workspace: Workspace, ready: Readiness) -> CommandResult:
    branch, _ = _branch(
        shipping.latest(workspace.session.state, "push"), "Nothing is pushed. Run /ship push first."
    )
    found: list[github.PullRequest] = await github.read(
        workspace,
        list[github.PullRequest],
        "list",
        f"--repo={github.repository(ready.remote)}",
        f"--head={branch}",
    )
    if not found:
        return text_result(f"{branch} has no open pull request. /ship pr opens one.")
    first = found[0]
    checks = ", ".join(f"{count} {kind}" for kind, count in first.checks.items() if count and kind != "total")
    review = first.review_decision or "none"
    facts = f"Review: {review}. Mergeable: {first.mergeable}. Checks: {checks or 'none'}."
    return text_result(f"#{first.number} {first.title}", first.url, facts, f"Next: {first.outcome[1]}")


COMMANDS = (
    SlashCommand(
        "/shipcheck",
        "Say whether the session is ready to ship",
        shipcheck,
        "[export [FILE]] [--tests]",
        {"export": "Also save it"},
        remote=True,
    ),
    SlashCommand(
        "/handoff",
        "Draft a commit message, changelog, post and test notes",
        handoff,
        "[export [FILE]] [--cloud]",
        {"export": "Also save it"},
        remote=True,
    ),
    SlashCommand(
        "/ship",
        "Squash, push, and open a pull request",
        ship,
        "[commit [--all|--staged-only] [--include PATH] [-m TEXT]|push|"
        "pr [--base B] [--ready] [--title TEXT]|status] [--yes]",
        _SHIP,
        remote=True,
    ),
)
