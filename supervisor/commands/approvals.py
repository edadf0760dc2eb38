"""What runs unasked in a session: its policy, and what was allowed for the rest of it."""

from protocol.records import GrantRevoked, SettingsChanged
from protocol.views import CommandResult
from supervisor.commands.invocation import Command, Invocation, only_here, said, table

_POLICIES = {
    "always": "Ask every time",
    "dangerous-only": "Ask, except to look",
    "never": "Work unasked, confined and offline",
}


async def approvals(call: Invocation) -> CommandResult:
    grants = call.session.state.grants
    match call.argument.lower().split():
        case []:
            pass
        case [policy] if policy in _POLICIES:
            if policy == "never" and call.call.is_remote:
                raise only_here("Asking can be switched off")
            await call.change(SettingsChanged({"approvalPolicy": policy}))
            return said(f"{_POLICIES[policy]}: in this session, from the next prompt.")
        case ["revoke", "all"]:
            for number in grants:
                await call.change(GrantRevoked(number))
        case ["revoke", wanted] if wanted in map(str, grants):
            await call.change(GrantRevoked(int(wanted)))
        case _:
            raise call.misuse()
    rows = [[str(number), grant.label] for number, grant in call.session.state.grants.items()]
    rules = call.settings().settings.rules
    for verdict, listed in (("allow", rules.allow), ("ask", rules.ask), ("deny", rules.deny)):
        rows += [["config", f"{verdict} {rule}"] for rule in listed]
    heading = (
        "Allowed for this session, and your lasting rules:"
        if rows
        else "Nothing is allowed for this session, and you have no rules."
    )
    return table(heading, ["Number", "What"], rows)


COMMANDS = (
    Command(
        "/approvals",
        "Choose how much runs unasked, or list and revoke what you allowed",
        approvals,
        f"[{'|'.join(_POLICIES)}|revoke NUMBER|revoke all]",
        {**_POLICIES, "revoke all": "Take back all that you allowed for this session"},
        remote=True,
    ),
)
