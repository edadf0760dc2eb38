"""Choosing the model and the mode. A choice is journaled, and applies from the session's next prompt."""

import typing

from protocol.errors import Code, Refusal
from protocol.records import SettingsChanged
from protocol.settings import Effort
from protocol.views import CommandResult
from supervisor.commands.registry import Command, Invocation, table
from supervisor.config.modes import PRESETS
from supervisor.config.setup import list_models

_MODELS_LISTED = 50
_EFFORTS = dict.fromkeys(typing.get_args(Effort), "")
_MODES = {name: preset.purpose for name, preset in PRESETS.items()} | {
    "custom": "Your own settings, with no preset"
}


async def model(call: Invocation) -> CommandResult:
    if call.argument:
        if not call.argument.isprintable() or len(call.argument) > 200:
            raise Refusal(Code.BAD_REQUEST, "That is not a model's name. /model lists them.")
        await call.change(SettingsChanged({"modelOverride": call.argument}))
        return CommandResult(text=f"This session now uses {call.argument}.")
    settings = call.settings().settings
    heading = f"This session uses {settings.model} on {settings.backend}."
    try:
        models = await list_models(call.service, call.service.keys.endpoint_for(settings))
    except Refusal as refusal:
        return CommandResult(text=f"{heading}\n{refusal.message}")
    more = f" The first {_MODELS_LISTED} of {len(models)}:" if len(models) > _MODELS_LISTED else ""
    return table(
        f"{heading} Switch with /model NAME.{more}", ["Model"], [[name] for name in models[:_MODELS_LISTED]]
    )


async def mode(call: Invocation) -> CommandResult:
    if (wanted := call.argument.lower()) not in ("", "status"):
        if wanted not in _MODES:
            raise Refusal(
                Code.BAD_REQUEST, f"There is no mode {wanted[:40]!r}. Choose from {', '.join(_MODES)}."
            )
        await call.change(SettingsChanged({"mode": wanted}))
    settings = call.settings().settings
    rows = [
        ["Tools", ", ".join(settings.tools)],
        ["Approval", settings.approval_policy],
        ["Steps", str(settings.max_steps)],
    ]
    return table(f"Mode: {settings.mode}", ["Setting", "Value"], rows)


async def effort(call: Invocation) -> CommandResult:
    if wanted := call.argument.lower():
        if wanted not in _EFFORTS:
            raise Refusal(Code.BAD_REQUEST, f"Choose from {', '.join(_EFFORTS)}.")
        await call.change(SettingsChanged({"effort": wanted}))
    return CommandResult(text=f"Reasoning effort: {call.settings().settings.effort}.")


COMMANDS = (
    Command("/effort", "Show or set how hard the model reasons", effort, "[LEVEL]", _EFFORTS),
    Command("/model", "Show the models, or switch to one", model, "[NAME]"),
    Command("/mode", "Show or set the tools and approval", mode, f"[{'|'.join(_MODES)}]", _MODES),
)
