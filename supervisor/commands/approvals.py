"""`/approvals`: the approval level, and the grants of the session and of its project."""

from msgspec.structs import replace

from protocol.approval_levels import LEVELS, ApprovalPolicy, guarantee
from protocol.records import GrantRevoked, SettingsChanged
from protocol.views import CommandResult
from supervisor.api.request import local_only
from supervisor.commands.invocation import Invocation, SlashCommand, table, text_result
from supervisor.config import project_approvals
from supervisor.config.project_approvals import ProjectApprovals

_POLICIES: dict[str, ApprovalPolicy] = {name: name for name in LEVELS}
_PROJECT_LEVEL_NUMBER = "p0"


async def approvals(invocation: Invocation) -> CommandResult:
    match invocation.argument.lower().split():
        case []:
            pass
        case [name] if name in _POLICIES:
            return await _choose(invocation, _POLICIES[name], for_the_project=False)
        case [name, "project"] if name in _POLICIES:
            return await _choose(invocation, _POLICIES[name], for_the_project=True)
        case ["revoke", wanted] if wanted == "all" or wanted in _allowed(invocation):
            await _revoke(invocation, set(_allowed(invocation)) if wanted == "all" else {wanted})
        case _:
            raise invocation.usage_error()
    rows = [[number, label] for number, label in _allowed(invocation).items()]
    rules = invocation.settings().settings.rules
    for verdict, listed in (("allow", rules.allow), ("ask", rules.ask), ("deny", rules.deny)):
        rows += [["config", f"{verdict} {rule}"] for rule in listed]
    heading = (
        "Allowed for this session or project, and your lasting rules:"
        if rows
        else "Nothing is allowed for this session, and you have no rules."
    )
    return table(heading, ["Number", "What"], rows)


async def _choose(invocation: Invocation, level: ApprovalPolicy, *, for_the_project: bool) -> CommandResult:
    if level == "never" and invocation.context.is_remote:
        raise local_only("Asking can be switched off")
    await invocation.change(SettingsChanged({"approvalPolicy": level}))
    if for_the_project:
        _keep(invocation, replace(_kept(invocation), level=level))
    where = "project" if for_the_project else "session"
    promise = guarantee((await invocation.service.sandbox()).level) if level != "always" else ""
    return text_result(f"{LEVELS[level].label}: in this {where}, from the next call. {promise}".strip())


def _allowed(invocation: Invocation) -> dict[str, str]:
    """Describes each grant, keyed by the number that revokes it."""
    kept = _kept(invocation)
    found = {str(number): grant.label for number, grant in invocation.state.grants.items()}
    if kept.level:
        found[_PROJECT_LEVEL_NUMBER] = f"in this project: {LEVELS[kept.level].label.lower()}"
    found |= {f"c{n}": f"in this project: notes and scores by {url}" for n, url in enumerate(kept.hosted, 1)}
    return found | {f"p{n}": f"in this project: {grant.label}" for n, grant in enumerate(kept.grants, 1)}


async def _revoke(invocation: Invocation, numbers: set[str]) -> None:
    kept = _kept(invocation)
    drops_the_level = _PROJECT_LEVEL_NUMBER in numbers
    # Choosing the project's level also set this session's.
    clears_session_level = drops_the_level and invocation.state.overrides.get("approvalPolicy") == kept.level
    await invocation.change(
        *(GrantRevoked(number) for number in invocation.state.grants if str(number) in numbers),
        *([SettingsChanged({}, cleared=("approvalPolicy",))] if clears_session_level else []),
    )
    grants = tuple(grant for n, grant in enumerate(kept.grants, 1) if f"p{n}" not in numbers)
    hosted = tuple(url for n, url in enumerate(kept.hosted, 1) if f"c{n}" not in numbers)
    left = replace(kept, level=None if drops_the_level else kept.level, grants=grants, hosted=hosted)
    if left != kept:
        _keep(invocation, left)


def _kept(invocation: Invocation) -> ProjectApprovals:
    return project_approvals.kept(invocation.service.home, invocation.state.origin.project)


def _keep(invocation: Invocation, kept: ProjectApprovals) -> None:
    project_approvals.keep(invocation.service.home, invocation.state.origin.project, kept)


COMMANDS = (
    SlashCommand(
        "/approvals",
        "Choose how much runs without asking, or list and revoke what you allowed",
        approvals,
        "[LEVEL [project]|revoke NUMBER|revoke all]",
        {
            **{name: level.label for name, level in LEVELS.items()},
            "revoke all": "Take back all that you allowed for this session and this project",
        },
        remote=True,
    ),
)
