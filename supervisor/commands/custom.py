"""The user's own slash commands and agents, and what is inherited or imported from other tools."""

import functools
import os
from collections.abc import Collection
from pathlib import Path

from protocol import records as r
from protocol import requests as q
from protocol.session import Session
from protocol.views import CommandResult
from supervisor.api.custom_commands import command_names, prepare
from supervisor.base.wording import one_line
from supervisor.commands.invocation import Invocation, SlashCommand, table, text_result
from supervisor.config.resolve import Resolved
from supervisor.mcp import prompts
from supervisor.sessions.accepting import NewTurn
from supervisor.setup import inherited

INIT = """\
Write an AGENTS.md for this repository, or improve the one that is there. Read the README, the build and CI \
files and any other agents' rule files first. Keep only what an agent would otherwise get wrong: the exact \
commands to build, lint and run one test, how the code is laid out, and the conventions that differ from the \
usual. Check each against the repository, and keep it under 60 lines."""


def commands_of(resolved: Resolved) -> list[SlashCommand]:
    described = resolved.inherited.config.command
    return [
        SlashCommand(
            f"/{typed}",
            one_line((name in described and described[name].description) or "One of your own", 100),
            functools.partial(_run, typed),
            "[ARGUMENTS]",
            remote=True,
        )
        for typed, name in command_names(resolved).items()
    ]


async def _run(typed: str, invocation: Invocation) -> CommandResult:
    prepared = prepare(invocation.settings(), invocation.state, typed, invocation.argument)
    await invocation.start_turn(
        NewTurn(
            prepared.prompt, calls=prepared.calls, settings=invocation.settings(prepared.overrides).settings
        )
    )
    return text_result()


def commands_of_servers(state: Session, servers: Collection[str], line: str) -> list[SlashCommand]:
    """The prompts of MCP servers. They are known only once a turn has run, so `line` may name another."""
    typed = next(iter(line.lower().split()), "")
    names_a_server = prompts.names_a_server(typed, servers)
    found = (
        {typed: SlashCommand(typed, "", _run_a_prompt, hidden=True, remote=True)} if names_a_server else {}
    )
    for prompt in state.served.prompts:
        name = prompts.command_name(prompt.server, prompt.own_name)
        summary = prompt.description or f"A prompt of {prompt.server}"
        found[name] = SlashCommand(name, summary, _run_a_prompt, prompts.usage(prompt), remote=True)
    return list(found.values())


async def _run_a_prompt(invocation: Invocation) -> CommandResult:
    options = r.TurnOptions(generated=True, from_a_server=True)
    await invocation.start_turn(NewTurn(invocation.line, options=options))
    return text_result()


async def init(invocation: Invocation) -> CommandResult:
    await invocation.start_turn(NewTurn(f"{INIT}\n\n{invocation.argument}".strip()))
    return text_result()


async def agent(invocation: Invocation) -> CommandResult:
    # The current agent may be gone, and that must not keep the user from choosing another.
    known = invocation.settings({"agent": "build"}).inherited.agents
    if not (invocation.argument or invocation.can_ask):
        return table(
            "Agents. Switch with /agent NAME.",
            ["Name", "For"],
            [[name, definition.description or ""] for name, definition in known.items()],
        )
    name = invocation.argument or invocation.ask("Which agent?", list(known))
    chosen = {"agent": next((candidate for candidate in known if candidate.lower() == name.lower()), name)}
    invocation.settings(chosen)
    await invocation.change(r.SettingsChanged(chosen))
    model = invocation.settings().settings.model_label
    return text_result(f"From the next prompt, the agent is {chosen['agent']}, on {model}.")


async def inherit(invocation: Invocation) -> CommandResult:
    origin = invocation.state.origin
    survey = functools.partial(
        inherited.survey,
        invocation.service,
        invocation.context.caller,
        Path(origin.project),
        origin.subfolder,
    )
    if invocation.verb not in ("", "accept", "decline") or bool(invocation.verb) != bool(invocation.rest):
        raise invocation.usage_error()
    if invocation.verb:
        chosen = [item for item in survey()[0] if item.digest and invocation.rest in ("all", item.name)]
        if not chosen:
            raise invocation.usage_error(
                f"Nothing called {invocation.rest[:60]!r} can be accepted or declined."
            )
        for item in chosen:
            await invocation.perform(
                q.AnswerInherited(
                    item.digest, invocation.verb == "accept", os.path.join(origin.project, origin.subfolder)
                )
            )
    found, problems = survey()
    heading = "From OpenCode and SmallHarness:" if found else "Nothing of OpenCode or SmallHarness was found."
    if any(item.state == "offered" for item in found):
        heading = f"/inherit accept NAME switches one on, and `all` does them all.\n{heading}"
    rows = [[item.name, item.standing, item.detail, item.source] for item in found]
    return table("\n".join([*problems, heading]), ["Name", "State", "Detail", "From"], rows)


async def import_conversations(invocation: Invocation) -> CommandResult:
    here = (invocation.context.environment or {}).get("PWD") or invocation.state.origin.project
    path = invocation.argument and os.path.join(here, os.path.expanduser(invocation.argument.strip("\"' ")))
    done = await invocation.perform(q.Import(invocation.state.origin.project, path))
    rows = [[session.id, session.title, " ".join(session.notes)] for session in done.sessions]
    return table("\n".join([*done.problems, "/resume ID opens one."]), ["Id", "Title", "Notes"], rows)


COMMANDS = (
    SlashCommand(
        "/agent", "Show the agents, or switch to one", agent, "[NAME]", aliases=("/agents",), remote=True
    ),
    SlashCommand(
        "/init", "Draft an AGENTS.md for the project", init, "[INSTRUCTIONS]", overridable=True, remote=True
    ),
    SlashCommand(
        "/inherit",
        "Show what was found of OpenCode and SmallHarness, or switch a part of it on",
        inherit,
        "[accept|decline NAME|all]",
        {"accept": "Switch it on", "decline": "Leave it off, and stop the reminder"},
    ),
    SlashCommand(
        "/import", "Bring in conversations of OpenCode or SmallHarness", import_conversations, "[FILE|FOLDER]"
    ),
)
