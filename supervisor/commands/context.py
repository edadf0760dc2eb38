"""What the model is sent: its size, compacting it, and the goal."""

import msgspec
from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.session import Session
from protocol.settings import ContextSettings
from protocol.views import CommandResult, ContextView
from supervisor.commands.invocation import Command, Invocation, table
from supervisor.config.layers import checked_layer
from supervisor.config.resolve import Resolved
from supervisor.rules import context as requests
from supervisor.service import Service
from supervisor.turns.briefing import briefing

_FEWEST_KEPT, _MOST_KEPT = 4, 80


def measure(service: Service, state: Session, resolved: Resolved) -> ContextView:
    state = replace(state, instructions=briefing(service, state, resolved).instructions)
    settings = resolved.settings
    parts = requests.breakdown(state, settings)
    limit = requests.limit(state, settings, service.known_model(settings).info.window)
    compacts = settings.context.auto_compact is not False
    threshold = int(limit * settings.context.compact_threshold) if limit and compacts else None
    return ContextView(tokens=sum(parts.values()), parts=parts, limit=limit, compacts_at=threshold)


async def context(call: Invocation) -> CommandResult:
    if call.argument:
        await _set(call)
    settings = (resolved := call.settings()).settings
    size = measure(call.service, call.session.state, resolved)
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


async def _set(call: Invocation) -> None:
    pairs = (word.partition("=") for word in call.argument.split())
    given = {"modelContextTokens" if key.lower() == "modeltokens" else key: value for key, _, value in pairs}
    layer = checked_layer({"context": given}, lambda key: key, strict=False)
    if layer.warnings:
        names = ", ".join(field.encode_name for field in msgspec.structs.fields(ContextSettings))
        raise Refusal(Code.BAD_REQUEST, f"Give KEY=VALUE, with a key from {names}.")
    await call.override("context", layer.values["context"])


async def compact(call: Invocation) -> CommandResult:
    if call.argument and not (
        call.argument.isdecimal() and _FEWEST_KEPT <= int(call.argument[:9]) <= _MOST_KEPT
    ):
        raise Refusal(
            Code.BAD_REQUEST,
            f"Give the number of recent messages to keep, from {_FEWEST_KEPT} to {_MOST_KEPT}.",
        )
    if not call.session.state.started_turns:
        return CommandResult(text="There is nothing to compact yet.")

    settings = call.settings().settings
    if call.argument:
        settings = replace(settings, context=replace(settings.context, max_messages=int(call.argument)))
    await call.start(kind="compact", settings=settings)
    return CommandResult(text="Compacting. The whole history stays in the journal.")


async def goal(call: Invocation) -> CommandResult:
    if call.argument:
        await call.change(r.GoalSet("" if call.argument.lower() == "clear" else call.argument))
    present = call.session.state.goal
    return CommandResult(
        text=f"Goal: {present}" if present else "This session has no goal. Set one with /goal TEXT."
    )


COMMANDS = (
    Command(
        "/context",
        "Show what fills the model's context, or set its limits",
        context,
        "[KEY=VALUE…]",
        remote=True,
    ),
    Command("/compact", "Summarise all but the latest messages", compact, "[N]", remote=True),
    Command(
        "/goal",
        "Show, set or clear the session's goal",
        goal,
        "[TEXT|clear]",
        {"clear": "Have no goal"},
        remote=True,
    ),
)
