"""The requests that need the table of slash commands."""

from protocol import requests as q
from protocol import views as v
from protocol.errors import Code, Refusal
from supervisor.api.request import RequestContext, handles
from supervisor.commands import REGISTRY, custom, fable, scorecard
from supervisor.commands.invocation import Invocation
from supervisor.setup import inherited

COMMAND_CHARACTERS = 100_000


@handles(q.RunCommand)
async def run_command(context: RequestContext, request: q.RunCommand) -> v.CommandResult:
    if len(request.line) > COMMAND_CHARACTERS:
        raise Refusal(
            Code.TOO_LARGE,
            f"A command may have {COMMAND_CHARACTERS:,} characters. Put long text in a file, and name that.",
        )
    async with context.session(request.session) as session:
        await session.learn_secrets()
        registry = REGISTRY
        if not REGISTRY.is_fixed(request.line):
            resolved = context.resolve(session.state, whole=False)
            servers = context.extensions(session, resolved).servers
            registry = REGISTRY.with_custom(
                resolved, custom.commands_of_servers(session.state, servers, request.line)
            )
        command, argument = registry.parse(request.line)
        return await Invocation(context, session, request, command, argument).run()


@handles(q.GetSettings)
async def get_settings(context: RequestContext, request: q.GetSettings) -> v.SettingsView:
    state = None
    if request.session:
        async with context.session(request.session) as session:
            state = session.state if session.state.number else None
    resolved = context.resolve(state)
    hook_warnings = context.extensions(session, resolved).all_warnings() if state else []
    settings = resolved.settings
    reminders = []
    if state:
        reminders += scorecard.reminders(context.service.home, state, resolved)
        reminders += await fable.reminders(context.service.sessions, resolved.config)
    return v.SettingsView(
        configured=resolved.configured,
        backend=settings.backend,
        base_url=settings.url,
        model=settings.model,
        mode=settings.mode,
        approval_policy=settings.approval_policy,
        effort=settings.effort,
        display=resolved.config.display,
        reminders=reminders,
        slash_commands=resolved.config.slash_commands,
        warnings=[
            *resolved.warnings,
            *hook_warnings,
            *inherited.reminder(context.service, context.caller, resolved),
        ],
        agent=settings.agent,
        routed=settings.is_routed,
        can_route=settings.routing is not None,
        overriding=resolved.overriding,
        untrusted=resolved.trust if resolved.trust and not resolved.trust.trusted else None,
    )
