"""Looking after hooks and MCP servers."""

from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.views import CommandResult
from supervisor.agent.model import model_request
from supervisor.agent.turn.extensions import Extensions
from supervisor.base.wording import name_some
from supervisor.commands.invocation import Invocation, SlashCommand, said, table
from supervisor.config.hook_sources import Standing, all_standings, save_standings
from supervisor.worktrees.workspace import Workspace

_HOOKS = {
    "list": "Each hook, with its status and key",
    "trust": "Let one run, for as long as it stays the same",
    "trust-all": "Trust all that are new or modified",
    "disable": "Keep one from running",
    "enable": "Take that back",
}


async def hooks(invocation: Invocation) -> CommandResult:
    home = invocation.service.home
    listed = invocation.context.integrations(invocation.session).listed
    if invocation.verb not in ("", *_HOOKS):
        raise invocation.misuse()
    if invocation.verb not in ("", "list"):
        if invocation.verb == "trust-all":
            chosen = [hook for hook in listed if hook.status in ("new", "modified")]
        elif not (chosen := [hook for hook in listed if hook.key == invocation.rest]):
            raise invocation.misuse("There is no hook with that key.")
        if any(
            hook.source == "managed" or (hook.status == "invalid" and invocation.verb == "trust")
            for hook in chosen
        ):
            raise Refusal(Code.BAD_REQUEST, "A managed hook cannot be changed, nor an invalid one trusted.")
        known = all_standings(home, invocation.settings())
        changed = {
            hook.key: Standing(True, hook.hash)
            if invocation.verb.startswith("trust")
            else replace(known.get(hook.key, Standing()), enabled=invocation.verb == "enable")
            for hook in chosen
        }
        save_standings(home, changed)
        invocation.service.hook_changes += 1
    now = invocation.context.integrations(invocation.session)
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
    refused = await _refused_grants(invocation, now, [hook.key for hook in now.listed])
    return (
        said(*blocks, *now.warnings, *refused) if now.listed or now.warnings else said("There are no hooks.")
    )


async def _refused_grants(invocation: Invocation, chosen: Extensions, names: list[str]) -> list[str]:
    confinement = await Workspace(invocation.service, invocation.session).confinement()
    return [
        f"{name} is not granted {folder}: it is no folder, or overlaps the source checkout or private files."
        for name in names
        for folder in chosen.granted(name)
        if not confinement.may_be_granted(folder)
    ]


async def mcp(invocation: Invocation) -> CommandResult:
    resolved = invocation.settings()
    chosen = invocation.context.integrations(invocation.session, resolved)
    started = invocation.service.servers.get(invocation.state.id, {})
    if invocation.verb == "restart":
        if invocation.state.current_turn:
            raise Refusal(Code.SESSION_BUSY, "A turn is using the servers. Wait for it, or stop it.")
        while started:
            await started.popitem()[1].stop()
    elif invocation.verb:
        raise invocation.misuse()
    rows = []
    whole = model_request.next_step(invocation.state, resolved.settings).tokens
    for name in chosen.servers:
        tools = [each for each in invocation.state.server_tools if each.server == name]
        server = started.get(name)
        tokens = model_request.served_tokens(tools)
        state = server.state if server else "starts with the next turn"
        errors = invocation.session.redactor.text(" ".join(server.errors)) if server else ""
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
            *await _refused_grants(invocation, chosen, list(chosen.servers)),
        ]
    )
    return table(heading, ["Server", "State", "Tools", "Tokens", "Last errors"], rows)


COMMANDS = (
    SlashCommand(
        "/hooks",
        "List hooks, and trust or disable them",
        hooks,
        "[trust KEY|trust-all|disable KEY|enable KEY]",
        _HOOKS,
        remote=True,
    ),
    SlashCommand(
        "/mcp",
        "Show the MCP servers",
        mcp,
        "[restart]",
        {"restart": "Start them anew with the next turn"},
        remote=True,
    ),
)
