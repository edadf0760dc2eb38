"""`/hooks` and `/mcp`."""

from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.views import CommandResult
from supervisor.agent.model import model_request, on_demand
from supervisor.agent.turn.extensions import Extensions
from supervisor.api.servers import to_sign_in_to
from supervisor.base.wording import name_some
from supervisor.commands.invocation import Invocation, SlashCommand, markdown_result, table, text_result
from supervisor.config.hook_sources import HookState, all_hook_states, save_hook_states
from supervisor.worktrees.workspace import Workspace

_HOOKS = {
    "list": "Each hook, with its status and key",
    "trust": "Let one run, for as long as it stays the same",
    "trust-all": "Trust all that are new or modified",
    "disable": "Keep one from running",
    "enable": "Take that back",
}


async def hooks(invocation: Invocation) -> CommandResult:
    extensions = invocation.context.extensions(invocation.session)
    if invocation.verb not in ("", *_HOOKS):
        raise invocation.usage_error()
    if invocation.verb not in ("", "list"):
        _change_hooks(invocation, extensions)
        extensions = invocation.context.extensions(invocation.session)
    lines = []
    for hook in extensions.listed:
        lines.append(f"{hook.status}: {hook.event} {hook.matcher or '*'} ({hook.source})")
        lines.append(f"  {hook.handler.command!a}")
        if variables := [*hook.handler.env_vars, *hook.handler.env]:
            lines.append(f"  with {', '.join(variables)}")
        lines += [f"  {hook.key}", f"  {hook.hash}"]
    refused = await _refused_grants(invocation, extensions, [hook.key for hook in extensions.listed])
    if not (lines or extensions.warnings):
        return text_result("There are no hooks.")
    return text_result(*lines, *extensions.warnings, *refused)


def _change_hooks(invocation: Invocation, extensions: Extensions) -> None:
    home = invocation.service.home
    if invocation.verb == "trust-all":
        chosen = [hook for hook in extensions.listed if hook.status in ("new", "modified")]
    else:
        chosen = [hook for hook in extensions.listed if hook.key == invocation.rest]
        if not chosen:
            raise invocation.usage_error("There is no hook with that key.")
    for hook in chosen:
        if hook.source == "managed" or (hook.status == "invalid" and invocation.verb == "trust"):
            raise Refusal(Code.BAD_REQUEST, "A managed hook cannot be changed, nor an invalid one trusted.")
    known = all_hook_states(home, invocation.settings())
    changed = {
        hook.key: HookState(True, hook.hash)
        if invocation.verb.startswith("trust")
        else replace(known.get(hook.key, HookState()), enabled=invocation.verb == "enable")
        for hook in chosen
    }
    save_hook_states(home, changed)
    invocation.service.hook_changes += 1


async def _refused_grants(invocation: Invocation, extensions: Extensions, names: list[str]) -> list[str]:
    confinement = await Workspace(invocation.service, invocation.session).confinement()
    return [
        f"{name} is not granted {folder}: it is no folder, or overlaps the source checkout or private files."
        for name in names
        for folder in extensions.granted(name)
        if not confinement.may_be_granted(folder)
    ]


async def mcp(invocation: Invocation) -> CommandResult:
    resolved = invocation.settings()
    extensions = invocation.context.extensions(invocation.session, resolved)
    started = invocation.service.servers.get(invocation.state.id, {})
    if invocation.verb in ("login", "logout"):
        return await _sign_in_or_out(invocation, extensions)
    if invocation.verb == "restart":
        if invocation.state.current_turn:
            raise Refusal(Code.SESSION_BUSY, "A turn is using the servers. Wait for it, or stop it.")
        while started:
            await started.popitem()[1].stop()
    elif invocation.verb:
        raise invocation.usage_error()
    rows = []
    total = model_request.next_step(invocation.state, resolved.settings).tokens
    described = on_demand.described_tools(invocation.state)
    for name in extensions.servers:
        tools = [tool for tool in invocation.state.served.tools if tool.server == name]
        server = started.get(name)
        tokens = model_request.added_tool_tokens([tool for tool in tools if tool in described])
        state = server.state if server else "starts with the next turn"
        if invocation.service.keys.server_sign_in(extensions.servers[name].url or "").tokens:
            state += ", signed in"
        errors = invocation.session.redactor.text(" ".join(server.errors)) if server else ""
        names = name_some([tool.name.removeprefix(f"mcp__{name}__") for tool in tools])
        rows.append([name, state, names, f"{tokens:,} ({tokens / total:.0%})", errors])
    waiting = (
        resolved.trust
        and not resolved.trust.trusted
        and any(key.startswith("mcpServers") for key in resolved.trust.settings)
    )
    notes = ["The project's own servers wait for `tinyharness trust`."] if waiting else []
    if on_demand.is_needed(invocation.state):
        notes.append("There are many tools, so the model loads each when it needs it.")
    heading = " ".join(
        [
            "MCP servers." if rows else "No MCP server is set up.",
            *notes,
            *await _refused_grants(invocation, extensions, list(extensions.servers)),
        ]
    )
    return table(heading, ["Server", "State", "Tools", "Tokens", "Last errors"], rows)


async def _sign_in_or_out(invocation: Invocation, extensions: Extensions) -> CommandResult:
    service = invocation.service
    url, client = to_sign_in_to(invocation.context, extensions.servers, invocation.rest)
    if invocation.verb == "logout":
        return text_result(
            "Signed out." if await service.sign_ins.sign_out(url, client) else "You were not signed in."
        )
    address = await service.sign_ins.begin(service.nursery, url, client)
    return markdown_result(f"Open <{address}> and sign in. The next prompt then has the server's tools.")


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
        "Show the MCP servers, or sign in to one",
        mcp,
        "[restart|login NAME|logout NAME]",
        {
            "restart": "Start them anew with the next turn",
            "login": "Sign in to one",
            "logout": "Forget that sign-in",
        },
        remote=True,
    ),
)
