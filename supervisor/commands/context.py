"""What the model is sent: its size, compacting it, and the goal."""

import msgspec
from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.settings import ContextSettings
from protocol.views import CommandResult
from supervisor.api.context_size import measure
from supervisor.commands.invocation import Invocation, SlashCommand, table
from supervisor.config.layers import checked_layer
from supervisor.sessions.accepting import NewTurn

_MIN_KEPT = 4
_MAX_KEPT = 80


async def context(invocation: Invocation) -> CommandResult:
    if invocation.argument:
        await _set_limits(invocation)
    resolved = invocation.settings()
    settings = resolved.settings
    size = measure(invocation.service, invocation.session.state, resolved)
    if settings.context.auto_compact is False:
        when = "It is compacted only if the server refuses it."
    elif size.limit:
        when = f"It is compacted at {size.compacts_at:,}, of a limit of {size.limit:,}."
    else:
        when = "The model's window is not known yet."
    rows = [
        [name[0].upper() + name[1:], f"{tokens:,}", f"{tokens / size.tokens:.0%}"]
        for name, tokens in size.parts.items()
    ]
    return table(
        f"The next request has about {size.tokens:,} tokens. {when}", ["Part", "Tokens", "Share"], rows
    )


async def _set_limits(invocation: Invocation) -> None:
    pairs = (word.partition("=") for word in invocation.argument.split())
    given = {"modelContextTokens" if key.lower() == "modeltokens" else key: value for key, _, value in pairs}
    layer = checked_layer({"context": given}, lambda key: key, strict=False)
    if layer.warnings:
        names = ", ".join(field.encode_name for field in msgspec.structs.fields(ContextSettings))
        raise Refusal(Code.BAD_REQUEST, f"Give KEY=VALUE, with a key from {names}.")
    await invocation.override("context", layer.values["context"])


async def compact(invocation: Invocation) -> CommandResult:
    if invocation.argument and not (
        invocation.argument.isdecimal() and _MIN_KEPT <= int(invocation.argument[:9]) <= _MAX_KEPT
    ):
        raise Refusal(
            Code.BAD_REQUEST,
            f"Give the number of recent messages to keep, from {_MIN_KEPT} to {_MAX_KEPT}.",
        )
    if not invocation.session.state.started_turns:
        return CommandResult(text="There is nothing to compact yet.")

    settings = invocation.settings().settings
    if invocation.argument:
        settings = replace(settings, context=replace(settings.context, max_messages=int(invocation.argument)))
    await invocation.start_turn(NewTurn(invocation.line, kind="compact", settings=settings))
    return CommandResult(text="Compacting. The whole history stays in the journal.")


async def goal(invocation: Invocation) -> CommandResult:
    if invocation.argument:
        await invocation.change(
            r.GoalSet("" if invocation.argument.lower() == "clear" else invocation.argument)
        )
    current = invocation.session.state.goal
    return CommandResult(
        text=f"Goal: {current}" if current else "This session has no goal. Set one with /goal TEXT."
    )


COMMANDS = (
    SlashCommand(
        "/context",
        "Show what fills the model's context, or set its limits",
        context,
        "[KEY=VALUE…]",
        remote=True,
    ),
    SlashCommand("/compact", "Summarise all but the latest messages", compact, "[N]", remote=True),
    SlashCommand(
        "/goal",
        "Show, set or clear the session's goal",
        goal,
        "[TEXT|clear]",
        {"clear": "Have no goal"},
        remote=True,
    ),
)
