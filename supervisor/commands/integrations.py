"""Looking after hooks and MCP servers."""

from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.views import CommandResult
from supervisor.commands.invocation import Command, Invocation, said, table
from supervisor.config.hook_sources import Standing, all_standings, save_standings
from supervisor.integrations.chosen import Integrations
from supervisor.rules import context
from supervisor.rules.messages import name_some
from supervisor.worktrees.workspace import Workspace

_HOOKS = {
    "list": "Each hook, with its status and key",
    "trust": "Let one run, for as long as it stays the same",
    "trust-all": "Trust all that are new or modified",
    "disable": "Keep one from running",
    "enable": "Take that back",
}


async def hooks(call: Invocation) -> CommandResult:
    home, listed = call.service.home, call.call.integrations(call.session).listed
    if call.verb not in ("", *_HOOKS):
        raise call.misuse()
    if call.verb not in ("", "list"):
        if call.verb == "trust-all":
            chosen = [hook for hook in listed if hook.status in ("new", "modified")]
        elif not (chosen := [hook for hook in listed if hook.key == call.rest]):
            raise call.misuse("There is no hook with that key.")
        if any(
            hook.source == "managed" or (hook.status == "invalid" and call.verb == "trust") for hook in chosen
        ):
            raise Refusal(Code.BAD_REQUEST, "A managed hook cannot be changed, nor an invalid one trusted.")
        known = all_standings(home, call.settings())
        changed = {
            hook.key: Standing(True, hook.hash)
            if call.verb.startswith("trust")
            else replace(known.get(hook.key, Standing()), enabled=call.verb == "enable")
            for hook in chosen
        }
        save_standings(home, changed)
        call.service.hook_changes += 1
    now = call.call.integrations(call.session)
    blocks = (
        f"{hook.status}: {hook.event} {hook.matcher or '*'} ({hook.source})\n  {hook.handler.command!a}\n"
        + (
            f"  with {', '.join([*hook.handler.env_vars, *hook.handler.env])}\n"
            if hook.handler.env or hook.handler.env_vars
            else ""
        )
        + f"  {hook.key}\n  {hook.hash}"
        for hook in now.listed
    )
    refused = await _refused_grants(call, now, [hook.key for hook in now.listed])
    return (
        said(*blocks, *now.warnings, *refused) if now.listed or now.warnings else said("There are no hooks.")
    )


async def _refused_grants(call: Invocation, chosen: Integrations, names: list[str]) -> list[str]:
    confinement = await Workspace(call.service, call.session).confinement()
    return [
        f"{name} is not granted {folder}: it is no folder, or overlaps the source checkout or private files."
        for name in names
        for folder in chosen.granted(name)
        if not confinement.may_be_granted(folder)
    ]


async def mcp(call: Invocation) -> CommandResult:
    resolved = call.settings()
    chosen = call.call.integrations(call.session, resolved)
    started = call.service.servers.get(call.state.id, {})
    if call.verb == "restart":
        if call.state.current_turn:
            raise Refusal(Code.SESSION_BUSY, "A turn is using the servers. Wait for it, or stop it.")
        while started:
            await started.popitem()[1].stop()
    elif call.verb:
        raise call.misuse()
    rows = []
    whole = context.next_step(call.state, resolved.settings).tokens
    for name in chosen.servers:
        tools, server = [each for each in call.state.server_tools if each.server == name], started.get(name)
        tokens = context.served_tokens(tools)
        state = server.state if server else "starts with the next turn"
        errors = call.session.redactor.text(" ".join(server.errors)) if server else ""
        rows.append(
            [
                name,
                state,
                name_some([each.name.removeprefix(f"mcp__{name}__") for each in tools]),
                f"{tokens:,} ({tokens / whole:.0%})",
                errors,
            ]
        )
    waiting = (
        resolved.trust
        and not resolved.trust.trusted
        and any(each.startswith("mcpServers") for each in resolved.trust.settings)
    )
    notes = ["The project's own servers wait for `tinyharness trust`."] if waiting else []
    heading = " ".join(
        [
            "MCP servers." if rows else "No MCP server is set up.",
            *notes,
            *await _refused_grants(call, chosen, list(chosen.servers)),
        ]
    )
    return table(heading, ["Server", "State", "Tools", "Tokens", "Last errors"], rows)


COMMANDS = (
    Command(
        "/hooks",
        "List hooks, and trust or disable them",
        hooks,
        "[trust KEY|trust-all|disable KEY|enable KEY]",
        _HOOKS,
        remote=True,
    ),
    Command(
        "/mcp",
        "Show the MCP servers",
        mcp,
        "[restart]",
        {"restart": "Start them anew with the next turn"},
        remote=True,
    ),
)
