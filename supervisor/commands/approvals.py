"""What runs unasked: the level, and what was allowed for the session or for its project."""

from msgspec.structs import replace

from protocol.levels import LEVELS, ApprovalPolicy, guarantee
from protocol.records import GrantRevoked, SettingsChanged
from protocol.views import CommandResult
from supervisor.commands.invocation import Command, Invocation, only_here, said, table
from supervisor.config import project_approvals
from supervisor.config.project_approvals import Kept

_NAMED: dict[str, ApprovalPolicy] = {name: name for name in LEVELS}
_PROJECTS_LEVEL = "p0"


async def approvals(call: Invocation) -> CommandResult:
    match call.argument.lower().split():
        case []:
            pass
        case [name] if name in _NAMED:
            return await _choose(call, _NAMED[name], for_the_project=False)
        case [name, "project"] if name in _NAMED:
            return await _choose(call, _NAMED[name], for_the_project=True)
        case ["revoke", wanted] if wanted == "all" or wanted in _allowed(call):
            await _revoke(call, set(_allowed(call)) if wanted == "all" else {wanted})
        case _:
            raise call.misuse()
    rows = [[number, label] for number, label in _allowed(call).items()]
    rules = call.settings().settings.rules
    for verdict, listed in (("allow", rules.allow), ("ask", rules.ask), ("deny", rules.deny)):
        rows += [["config", f"{verdict} {rule}"] for rule in listed]
    heading = (
        "Allowed for this session or project, and your lasting rules:"
        if rows
        else "Nothing is allowed for this session, and you have no rules."
    )
    return table(heading, ["Number", "What"], rows)


async def _choose(call: Invocation, level: ApprovalPolicy, *, for_the_project: bool) -> CommandResult:
    if level == "never" and call.call.is_remote:
        raise only_here("Asking can be switched off")
    await call.change(SettingsChanged({"approvalPolicy": level}))
    if for_the_project:
        _keep(call, replace(_kept(call), level=level))
    where = "project" if for_the_project else "session"
    promise = guarantee((await call.service.sandbox()).level) if level != "always" else ""
    return said(f"{LEVELS[level].label}: in this {where}, from the next call. {promise}".strip())


def _allowed(call: Invocation) -> dict[str, str]:
    """By the number that revokes it."""
    kept = _kept(call)
    found = {str(number): grant.label for number, grant in call.state.grants.items()}
    if kept.level:
        found[_PROJECTS_LEVEL] = f"in this project: {LEVELS[kept.level].label.lower()}"
    return found | {f"p{n}": f"in this project: {grant.label}" for n, grant in enumerate(kept.grants, 1)}


async def _revoke(call: Invocation, numbers: set[str]) -> None:
    kept = _kept(call)
    drops_the_level = _PROJECTS_LEVEL in numbers
    # Choosing the project's level also set this session's.
    has_it_too = drops_the_level and call.state.overrides.get("approvalPolicy") == kept.level
    await call.change(
        *(GrantRevoked(number) for number in call.state.grants if str(number) in numbers),
        *([SettingsChanged({}, cleared=("approvalPolicy",))] if has_it_too else []),
    )
    grants = tuple(grant for n, grant in enumerate(kept.grants, 1) if f"p{n}" not in numbers)
    if (left := Kept(None if drops_the_level else kept.level, grants)) != kept:
        _keep(call, left)


def _kept(call: Invocation) -> Kept:
    return project_approvals.kept(call.service.home, call.state.origin.project)


def _keep(call: Invocation, kept: Kept) -> None:
    project_approvals.keep(call.service.home, call.state.origin.project, kept)


COMMANDS = (
    Command(
        "/approvals",
        "Choose how much runs unasked, or list and revoke what you allowed",
        approvals,
        "[LEVEL [project]|revoke NUMBER|revoke all]",
        {
            **{name: level.label for name, level in LEVELS.items()},
            "revoke all": "Take back all that you allowed for this session and this project",
        },
        remote=True,
    ),
)
