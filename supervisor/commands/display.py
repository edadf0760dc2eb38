"""Display options. They belong to the session, so they follow the user from client to client."""

import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from protocol.errors import Failure
from protocol.records import TurnOptions
from protocol.views import CommandResult
from supervisor.commands.invocation import Invocation, SlashCommand, text_result
from supervisor.sessions.accepting import NewTurn

ON_OFF = {"on": "", "off": "", "status": ""}
_BOOLEANS = {"on": True, "true": True, "1": True, "off": False, "false": False, "0": False}


def switch(
    label: str, block: str, key: str, on: Any = True, off: Any = False
) -> Callable[[Invocation], Awaitable[CommandResult]]:
    async def run(invocation: Invocation) -> CommandResult:
        if (word := invocation.argument.lower()) in _BOOLEANS:
            await invocation.override(block, {key: on if _BOOLEANS[word] else off})
        elif word not in ("", "status"):
            raise invocation.usage_error()
        current = msgspec.to_builtins(invocation.settings().config)[block][key]
        return text_result(f"{label}: {'on' if current == on else 'off'}.")

    return run


async def clear(_: Invocation) -> CommandResult:
    return CommandResult(text="", gesture="clear")


async def leave(invocation: Invocation) -> CommandResult:
    with contextlib.suppress(Failure):  # Nothing may keep the user from leaving.
        if (
            invocation.context.extensions(invocation.session).has("SessionEnd")
            and not invocation.state.cleaned
        ):
            await invocation.start_turn(
                NewTurn(invocation.line, kind="command", options=TurnOptions(last=True))
            )
    return CommandResult(text="", gesture="exit")


COMMANDS = (
    SlashCommand(
        "/reasoning",
        "Show the model's reasoning in the terminal",
        switch("Reasoning", "display", "reasoning"),
        "[on|off]",
        ON_OFF,
        remote=True,
    ),
    SlashCommand(
        "/verbose",
        "Show each call's arguments and result in the terminal",
        switch("Verbose", "display", "toolDisplay", "verbose", "grouped"),
        "[on|off]",
        ON_OFF,
        remote=True,
    ),
    SlashCommand(
        "/trace",
        "Show a subagent's calls in the terminal",
        switch("Trace", "display", "trace"),
        "[on|off]",
        ON_OFF,
        remote=True,
    ),
    SlashCommand("/clear", "Clear the screen", clear, remote=True),
    SlashCommand("/exit", "Leave the session, which stays as it is", leave, aliases=("/quit",), remote=True),
)
