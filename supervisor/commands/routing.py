"""Other models than the session's own: comparing, fusion, and the tiers of `modelSystem`."""

import msgspec

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.preferences import ModelRef
from protocol.settings import Fusion
from protocol.views import CommandResult
from supervisor.agent.model import prompts
from supervisor.commands.invocation import Invocation, SlashCommand, markdown_result, table, text_result
from supervisor.config.flatten import flatten
from supervisor.config.tier_order import TIERS
from supervisor.config.tiers import CHOSEN
from supervisor.recall import patterns
from supervisor.sessions.accepting import NewTurn
from supervisor.setup.first_run import list_models

_FUSION_MODEL = "openrouter/fusion"
_ROLE_SYNONYMS = {
    **dict.fromkeys(("coder", "coding"), "coders"),
    **dict.fromkeys(("orchestrator", "plan", "planner"), "orchestrators"),
    **dict.fromkeys(("review", "reviewer"), "reviewers"),
    **dict.fromkeys(("security", "security-review"), "securityReviewer"),
    **dict.fromkeys(("mvp", "prototype"), "play"),
    "med": "medium",
    "prod": "production",
}
_TEMPLATE = {
    "modelSystem": {
        "enabled": True,
        "allowCloud": True,
        "selector": {"backend": "ollama", "model": "qwen2.5:7b"},
        "coders": {
            "low": {"backend": "ollama", "model": "qwen2.5:7b"},
            "medium": {"backend": "openai", "model": "gpt-4o-mini"},
            "high": {"backend": "openai", "model": "o3-mini", "effort": "high"},
        },
    }
}
_FUSION = {"status": "", "on": "Use the fusion model", "tool": "Give a model the plugin", "off": ""}
_ROUTE = {
    "status": "The models, and how each tier has done",
    **{f"pin {tier}": "Use it until /route auto" for tier in TIERS},
    "auto": "Route each turn again",
    "template": "A sample config",
    "select": "Let the selector choose",
    "apply": "Take one",
}


async def _on_openrouter(invocation: Invocation, model: str | None) -> dict[str, str | None]:
    """Returns overrides for an OpenRouter model: the one named, else the session's, else one asked for."""
    settings = invocation.settings().settings
    if not model and settings.backend == "openrouter" and settings.model != _FUSION_MODEL:
        model = settings.model
    if not model:
        server = invocation.usable_settings({"backend": "openrouter", "modelOverride": _FUSION_MODEL})
        if not invocation.can_ask:
            raise invocation.usage_error("Name one of OpenRouter's models.")
        model = invocation.ask(
            "Which model?",
            await list_models(invocation.service, invocation.service.keys.endpoint_for(server)),
        )
    return {"backend": "openrouter", "modelOverride": model}


async def compare(invocation: Invocation) -> CommandResult:
    settings = invocation.usable_settings(await _on_openrouter(invocation, invocation.argument))
    await invocation.start_turn(
        NewTurn(
            invocation.line,
            kind="query",
            settings=settings,
            side_query=r.SideQuery(
                prompts.system_prompt(invocation.state, settings), invocation.last_prompt()
            ),
        )
    )
    return text_result()


async def fusion(invocation: Invocation) -> CommandResult:
    chosen: dict[str, object] = {"openrouter": {"fusion": {}}}
    cleared: tuple[str, ...] = ()
    if invocation.verb in ("on", "alias"):
        chosen |= await _on_openrouter(invocation, _FUSION_MODEL)
    elif invocation.verb == "tool":
        words = [word.removeprefix("--").partition("=") for word in invocation.rest.split()]
        given = {key.lower(): value for key, is_set, value in words if is_set}
        models = [key for key, is_set, _ in words if not is_set]
        panel = [name for name in given.pop("panel", "").split(",") if name]
        plugin = {
            "enabled": True,
            "analysisModels": panel,
            "judgeModel": given.pop("judge", None),
            "maxToolCalls": given.pop("max-tools", None),
        }
        try:
            chosen = {
                "openrouter": {"fusion": msgspec.to_builtins(msgspec.convert(plugin, Fusion, strict=False))}
            }
        except msgspec.ValidationError:
            raise invocation.usage_error(
                "A panel has up to 8 models, and max-tools is from 1 to 16."
            ) from None
        if given or len(models) > 1:
            raise invocation.usage_error()
        chosen |= await _on_openrouter(invocation, next(iter(models), None))
    elif invocation.verb == "off":
        # The session goes back to the model in the user's settings.
        cleared = (
            ("backend", "modelOverride") if invocation.settings().settings.model == _FUSION_MODEL else ()
        )
    elif invocation.verb not in ("", "status"):
        raise invocation.usage_error()
    if invocation.verb not in ("", "status"):
        validate = invocation.settings if invocation.verb == "off" else invocation.usable_settings
        validate(chosen)
        await invocation.change(r.SettingsChanged(chosen, cleared))
    now = invocation.settings().settings
    if now.backend == "openrouter" and now.model == _FUSION_MODEL:
        how = "the fusion model"
    elif now.backend == "openrouter" and now.openrouter.fusion.enabled:
        how = "a plugin"
    else:
        how = "off"
    return text_result(f"Fusion: {how}. The model is {now.model} on {now.backend}.")


def _routing_summary(invocation: Invocation) -> str:
    settings = invocation.settings().settings
    if settings.routing is None:
        return "Routing is off. It needs modelSystem.enabled and some coders: see /route template."
    if why := settings.routing.bypassed:
        how = (
            " by AGENT_MODEL or the agent"
            if why == CHOSEN and "modelOverride" not in invocation.state.overrides
            else ""
        )
        return f"Routing is on, but this session uses {settings.model}: {why}{how}."
    return "Each turn is routed."


async def _status(invocation: Invocation, refs: dict[str, ModelRef]) -> CommandResult:
    key = invocation.state.origin.project_key
    done = await invocation.service.index.read(lambda database: patterns.by_tier(database, key))
    outcomes = ("completed", "failed", "interrupted", "undone", "escalated")

    def record(role: str) -> list[str]:
        if (counts := done.get(role.removeprefix("coders."))) is None:
            return ["", "", ""]
        ended = ", ".join(f"{counts[outcome]:.0f} {outcome}" for outcome in outcomes if counts[outcome])
        return [f"{counts['turns']:.0f}", f"${counts['usd']:.4f}", ended]

    rows = [[role, str(ref), *record(role)] for role, ref in refs.items()]
    return table(
        _routing_summary(invocation), ["Role", "Model", "Turns here", "Known cost", "Outcomes"], rows
    )


async def route(invocation: Invocation) -> CommandResult:
    system = invocation.settings().config.model_system
    refs = {key: ref for key, _, ref in flatten(system) if isinstance(ref, ModelRef)}
    if invocation.verb in ("", "status"):
        return await _status(invocation, refs)
    if invocation.verb == "auto":
        await invocation.change(
            r.SettingsChanged({}, cleared=("backend", "baseUrl", "modelOverride", "effort"))
        )
        return text_result(_routing_summary(invocation))
    if invocation.verb in ("template", "config"):
        return markdown_result(
            f"```json\n{msgspec.json.format(msgspec.json.encode(_TEMPLATE)).decode()}\n```"
        )
    if invocation.verb in ("apply", "pin"):
        words = (["coder"] if invocation.verb == "pin" else []) + invocation.rest.lower().split()
        key = ".".join(_ROLE_SYNONYMS.get(word, word) for word in words)
        if (ref := refs.get("planner" if key == "orchestrators" else key)) is None:
            raise invocation.usage_error(f"modelSystem has no {key[:60] or 'such model'}.")
        overrides = ref.as_overrides(invocation.settings().settings)
        invocation.usable_settings(overrides)
        await invocation.change(r.SettingsChanged(overrides))
        return text_result(
            f"This session now uses {ref}.", "/route auto goes back to routing." if system.enabled else ""
        )
    flags = invocation.flags(
        invocation.rest if invocation.verb in ("select", "choose", "pick") else invocation.argument,
        "--dry-run",
        "--no-apply",
    )
    if not (system.enabled and system.selector):
        raise Refusal(Code.BAD_CONFIG, "That needs modelSystem.enabled and a selector. See /route template.")
    selector = system.selector.as_overrides(invocation.settings().settings)
    invocation.usable_settings(selector)
    applies = not flags.has("--dry-run", "--no-apply")
    return await invocation.start_workflow(
        "route",
        task=flags.prose or invocation.last_prompt(),
        selector=selector,
        coders=system.coders,
        apply=applies,
    )


COMMANDS = (
    SlashCommand(
        "/compare",
        "Ask a model on OpenRouter your last prompt, apart from the conversation",
        compare,
        "[MODEL]",
        remote=True,
    ),
    SlashCommand(
        "/fusion",
        "Use OpenRouter's fusion",
        fusion,
        "[on|off|tool [MODEL] [panel=A,B] [judge=M] [max-tools=N]]",
        _FUSION,
        remote=True,
    ),
    SlashCommand(
        "/route",
        "Choose among the models of modelSystem",
        route,
        "[pin TIER|auto|template|select [--dry-run] [TASK]|apply ROLE [TIER]]",
        _ROUTE,
        remote=True,
    ),
)
