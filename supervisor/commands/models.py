"""Choosing the model and the mode. A choice is journaled, and applies from the session's next prompt."""

import typing
from typing import Any

from protocol import requests as q
from protocol.backends import BACKENDS
from protocol.errors import Code, Refusal
from protocol.records import SettingsChanged
from protocol.settings import Effort
from protocol.tools import SELECTABLE_TOOLS
from protocol.views import CommandResult
from supervisor.commands.invocation import Invocation, SlashCommand, table, text_result
from supervisor.config.modes import PRESETS
from supervisor.config.resolve import own_tools
from supervisor.setup.first_run import list_models

_MODELS_LISTED = 50
_EFFORTS = dict.fromkeys(typing.get_args(Effort), "")
_MODES = {name: preset.purpose for name, preset in PRESETS.items()} | {
    "custom": "Your own settings, with no preset"
}


async def model(invocation: Invocation) -> CommandResult:
    if invocation.argument:
        if not invocation.argument.isprintable() or len(invocation.argument) > 200:
            raise Refusal(Code.BAD_REQUEST, "That is not a model's name. /model lists them.")
        return await _use(invocation, invocation.argument)
    settings = invocation.settings().settings
    heading = f"This session uses {settings.model_label} on {settings.backend}."
    try:
        listed = await list_models(invocation.service, invocation.service.keys.endpoint_for(settings))
    except Refusal as refusal:
        return CommandResult(text=f"{heading}\n{refusal.message}")
    if invocation.can_ask and listed:
        return await _use(invocation, invocation.ask(f"{heading} Which model?", listed))
    more = f" The first {_MODELS_LISTED} of {len(listed)}:" if len(listed) > _MODELS_LISTED else ""
    return table(
        f"{heading} Switch with /model NAME.{more}", ["Model"], [[name] for name in listed[:_MODELS_LISTED]]
    )


async def _use(invocation: Invocation, name: str) -> CommandResult:
    await invocation.change(SettingsChanged({"modelOverride": name}))
    return text_result(f"This session now uses {name} on {invocation.state.overrides['backend']}.")


async def models(invocation: Invocation) -> CommandResult:
    if not (name := invocation.argument):
        found = await invocation.perform(q.ListAllModels(invocation.state.origin.project))
        if not (invocation.can_ask and found.models):
            heading = " ".join([*found.problems, "Switch with /models PROVIDER/MODEL."])
            return table(heading, ["Model"], [[label] for label in found.models])
        name = invocation.ask("Which model?", found.models)
    chosen = invocation.settings().model_named(name)
    now = invocation.usable_settings(chosen)
    await invocation.change(SettingsChanged(chosen))
    return text_result(f"This session now uses {now.model} on {now.backend}.")


async def backend(invocation: Invocation) -> CommandResult:
    settings = invocation.settings().settings
    if not (invocation.argument or invocation.can_ask):
        return text_result(
            f"This session uses {settings.backend}. The others: {', '.join(settings.backends)}."
        )
    name = settings.backend_named(
        invocation.argument
        or invocation.ask(f"This session uses {settings.backend}. Which backend?", list(settings.backends))
    )
    if name not in settings.backends:
        raise invocation.usage_error(f"Choose from {', '.join(settings.backends)}.")
    chosen: dict[str, Any] = {"backend": name, "modelOverride": None, "effort": "default"}
    if not (settings.backends[name].default_model or settings.backends[name].is_free):
        server = invocation.usable_settings(chosen | {"modelOverride": "any"})
        chosen["modelOverride"] = invocation.ask(
            "Which model?",
            await list_models(invocation.service, invocation.service.keys.endpoint_for(server)),
        )
    now = invocation.usable_settings(chosen)
    await invocation.change(SettingsChanged(chosen))
    return text_result(f"This session now uses {now.model_label} on {name}.")


async def tools(invocation: Invocation) -> CommandResult:
    listed = invocation.rest if invocation.verb in ("auto", "fixed") else invocation.argument
    if names := list(dict.fromkeys(listed.lower().replace(",", " ").split())):
        if unknown := [name for name in names if name not in SELECTABLE_TOOLS]:
            raise invocation.usage_error(
                f"There is no tool {unknown[0][:40]!r}. The tools are {', '.join(SELECTABLE_TOOLS)}."
            )
        await invocation.change(SettingsChanged({"tools": names}))
    resolved = invocation.settings()
    own, problems = own_tools(invocation.service.home, resolved)
    return text_result(
        f"With every request, the model is offered {', '.join(resolved.settings.offered_tools)}.",
        *(f"Your own {name} has: {', '.join(('read', *found.tool.access))}." for name, found in own.items()),
        *problems,
    )


async def mode(invocation: Invocation) -> CommandResult:
    if (wanted := invocation.argument.lower()) not in ("", "status"):
        if wanted not in _MODES:
            raise Refusal(
                Code.BAD_REQUEST, f"There is no mode {wanted[:40]!r}. Choose from {', '.join(_MODES)}."
            )
        # A preset sets the tools and the policy, so it replaces the session's earlier choices of those.
        values: dict[str, Any] = {"mode": wanted}
        if "tools" in invocation.state.overrides and wanted in PRESETS:
            values["tools"] = PRESETS[wanted].tools
        cleared = ("approvalPolicy",) if wanted in PRESETS else ()
        await invocation.change(SettingsChanged(values, cleared=cleared))
    settings = invocation.settings().settings
    rows = [
        ["Tools", ", ".join(settings.tools)],
        ["Approval", settings.approval_policy],
        ["Steps", str(settings.max_steps)],
    ]
    return table(f"Mode: {settings.mode}", ["Setting", "Value"], rows)


async def effort(invocation: Invocation) -> CommandResult:
    if wanted := invocation.argument.lower():
        if wanted not in _EFFORTS:
            raise Refusal(Code.BAD_REQUEST, f"Choose from {', '.join(_EFFORTS)}.")
        await invocation.change(SettingsChanged({"effort": wanted}))
    return CommandResult(text=f"Reasoning effort: {invocation.settings().settings.effort}.")


COMMANDS = (
    SlashCommand(
        "/effort", "Show or set how hard the model reasons", effort, "[LEVEL]", _EFFORTS, remote=True
    ),
    SlashCommand(
        "/backend",
        "Switch to another kind of server",
        backend,
        "[NAME]",
        dict.fromkeys(BACKENDS, ""),
        remote=True,
    ),
    SlashCommand(
        "/tools",
        "Show or set the tools that the model is offered",
        tools,
        "[auto|fixed] [A,B,…]",
        remote=True,
    ),
    SlashCommand("/model", "Show the models, or switch to one", model, "[NAME]", remote=True),
    SlashCommand("/models", "The same, across all your servers", models, "[PROVIDER/MODEL]", remote=True),
    SlashCommand(
        "/mode", "Show or set the tools and approval", mode, f"[{'|'.join(_MODES)}]", _MODES, remote=True
    ),
)
