"""`/eval` and `/play`: trying models out."""

from typing import Any

from protocol.errors import Code, Refusal
from protocol.views import CommandResult
from supervisor.agent.model import prompts
from supervisor.commands.invocation import Invocation, SlashCommand, table
from supervisor.config.files import read_text
from supervisor.config.resolve import variables_for
from supervisor.workflows import eval_fixtures
from supervisor.workflows.built_in_evals import BUILT_IN
from supervisor.workflows.eval_fixtures import Fixture
from supervisor.workflows.evals import begin_trial

MAX_REQUESTS = 200
_PLAY = {
    **dict.fromkeys(BUILT_IN, "Play it"),
    "score": "Check it again",
    "exit": "Go back",
    "battle": "Compare models on one",
}


def _models(invocation: Invocation, names: str) -> list[dict[str, Any]]:
    """Names each model's server, since a trial's session lacks this one's overrides and project files."""
    chosen = [
        invocation.usable_settings(invocation.model_named(name)) for name in names.split(",") if name.strip()
    ] or [invocation.usable_settings()]
    return [
        {"backend": settings.backend, "baseUrl": settings.url, "modelOverride": settings.model}
        for settings in chosen
    ]


def _fixtures(invocation: Invocation, name: str) -> list[Fixture]:
    if name.lower() == "all":
        return list(map(eval_fixtures.load, BUILT_IN))
    if invocation.context.is_remote and name.lower() not in BUILT_IN:  # A fixture's file can name any folder.
        raise invocation.usage_error(f"From this client, name one of {', '.join(BUILT_IN)}.")
    return [eval_fixtures.load(name if name.lower() in BUILT_IN else str(invocation.file_to_read(name)))]


async def evaluate(invocation: Invocation) -> CommandResult:
    if invocation.verb == "agent":
        name, _, models = invocation.rest.partition(" ")
        chosen = _fixtures(invocation, name or "fix-failing-test")
        return await invocation.start_workflow(
            "trials", fixtures=chosen, models=_models(invocation, models), folder="evals", prefix="agent-"
        )
    name, _, models = invocation.argument.partition(" ")
    try:
        lines = read_text(invocation.file_to_read(name)).splitlines() if name else [invocation.last_prompt()]
    except Refusal as refusal:
        if models or refusal.code != Code.BAD_REQUEST or name.endswith((".txt", ".md")) or not name:
            raise
        lines = [invocation.last_prompt()]
        models = name
    asked = [line.strip() for line in lines if line.strip() and not (name and line.lstrip().startswith("#"))]
    settings = invocation.usable_settings()
    chosen_models = _models(invocation, models)
    if not 0 < len(asked) * len(chosen_models) * 2 <= MAX_REQUESTS:
        raise Refusal(
            Code.TOO_LARGE if asked else Code.BAD_REQUEST,
            f"An eval makes from 2 to {MAX_REQUESTS} requests.",
        )
    system = prompts.system_prompt(invocation.state, settings)
    return await invocation.start_workflow(
        "replies", prompts=asked, models=chosen_models, system=system, tools=settings.offered_tools
    )


async def play(invocation: Invocation) -> CommandResult:
    trial = invocation.state.trial
    if invocation.verb in ("score", "exit"):
        if not (trial and trial["from"]):
            raise Refusal(Code.BAD_REQUEST, "This session is no playground. /play lists them.")
        if invocation.verb == "exit":
            return CommandResult(text="Back from the playground.", session=trial["from"])
        return await invocation.start_workflow(
            "trial", source="play", auto_approves=False, **trial | {"turn": False}
        )
    if invocation.verb == "battle":
        name, _, models = invocation.rest.partition(" ")
        return await invocation.start_workflow(
            "trials",
            fixtures=_fixtures(invocation, name),
            models=_models(invocation, models),
            folder="play",
            prefix="battle-",
        )
    flags = invocation.flags(invocation.argument, "--yolo")
    if not flags.prose:
        return table(
            "Start one with /play NAME.",
            ["Name", "Task"],
            [[name, built_in["prompt"]] for name, built_in in BUILT_IN.items()],
        )
    (fixture,) = _fixtures(invocation, flags.prose)[:1]
    (model,) = _models(invocation, "")
    variables = variables_for(invocation.state, invocation.context.variables)
    origin = trial["from"] if trial and trial["from"] else invocation.state.id
    name = await begin_trial(
        invocation.service,
        invocation.context.client,
        fixture,
        variables,
        model,
        played_from=origin,
        auto_approves=flags.has("--yolo"),
    )
    return CommandResult(text=f"Playing {fixture.id} in session {name}. /play exit comes back.", session=name)


COMMANDS = (
    SlashCommand(
        "/eval",
        "Compare models on prompts, or as agents on a fixture",
        evaluate,
        "[FILE] [M1,M2]|agent [ID|FILE|all] [M1,M2]",
        {"agent": "On a fixture"},
        remote=True,
    ),
    SlashCommand(
        "/play",
        "Try the agent on a small task, in a copy",
        play,
        "[ID [--yolo]|score|exit|battle ID [M1,M2]]",
        _PLAY,
        remote=True,
    ),
)
