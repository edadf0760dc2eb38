"""The user's own commands and agents, and what came with them from other tools."""

import functools
import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from protocol import records as r
from protocol import requests as q
from protocol.conversation import ToolCall
from protocol.errors import Code, Refusal
from protocol.paths import resolve
from protocol.session import Session
from protocol.views import CommandResult
from supervisor.commands.invocation import Command, Invocation, said, table
from supervisor.config import switching
from supervisor.config.resolve import Resolved
from supervisor.rules import templates
from supervisor.rules.messages import one_line

MENTIONS_READ = 20
INIT = """\
Write an AGENTS.md for this repository, or improve the one that is there. Read the README, the build and CI \
files and any other agents' rule files first. Keep only what an agent would otherwise get wrong: the exact \
commands to build, lint and run one test, how the code is laid out, and the conventions that differ from the \
usual. Check each against the repository, and keep it under 60 lines."""


class Prepared(NamedTuple):
    prompt: str
    calls: list[ToolCall]
    """Its shell insertions and the files that it names. They are confined like any other operation."""
    overrides: dict[str, Any]


def typed_as(name: str) -> str:
    return re.sub(r"[^\w:-]", "-", name.lower().replace("/", ":"))


def _names(resolved: Resolved) -> dict[str, str]:
    broken = (name.partition(".")[2] for name in resolved.inherited.unusable if name.startswith("command."))
    return {typed_as(name): name for name in (*resolved.inherited.config.command, *broken)}


def prepare(resolved: Resolved, state: Session, typed: str, arguments: str) -> Prepared:
    if (name := _names(resolved).get(typed_as(typed.removeprefix("/")))) is None:
        raise Refusal(
            Code.UNKNOWN_COMMAND, f"You have no command {typed[:40]!r} of your own. /help lists them."
        )
    if problem := resolved.inherited.unusable.get(f"command.{name}"):
        raise Refusal(Code.BAD_CONFIG, problem)
    command = resolved.inherited.config.command[name]
    prompt, commands, mentions = templates.expand(command.template, arguments)
    if not prompt:
        raise Refusal(Code.BAD_CONFIG, f"The command {name} is empty. Give it a template.")
    calls: list[tuple[str, dict[str, Any]]] = [("shell", {"command": each}) for each in commands]
    folder = Path(state.folder if os.path.isdir(state.folder) else state.origin.project)
    for mention in (each for each in mentions[:MENTIONS_READ] if "\0" not in each):
        # No approval is asked for the user's own calls, so a file outside is left to the model to ask for.
        if (path := resolve(folder, mention)).is_relative_to(folder) and os.path.exists(path):
            calls.append(
                ("list_dir" if path.is_dir() else "file_read", {"path": str(path.relative_to(folder))})
            )
    overrides = resolved.model_named(command.model) if command.model else {}
    return Prepared(
        prompt,
        [ToolCall(f"own_{n}", tool, given) for n, (tool, given) in enumerate(calls)],
        overrides | ({"agent": command.agent} if command.agent else {}),
    )


def commands_of(resolved: Resolved) -> list[Command]:
    described = resolved.inherited.config.command
    return [
        Command(
            f"/{typed}",
            one_line((name in described and described[name].description) or "One of your own", 100),
            functools.partial(_run, typed),
            "[ARGUMENTS]",
            remote=True,
        )
        for typed, name in _names(resolved).items()
    ]


async def _run(typed: str, call: Invocation) -> CommandResult:
    prepared = prepare(call.settings(), call.state, typed, call.argument)
    await call.start(
        prepared.prompt, calls=prepared.calls, settings=call.settings(prepared.overrides).settings
    )
    return said()


async def init(call: Invocation) -> CommandResult:
    await call.start(f"{INIT}\n\n{call.argument}".strip())
    return said()


async def agent(call: Invocation) -> CommandResult:
    # The present one may be gone, and that must not keep the user from choosing another.
    known = call.settings({"agent": "build"}).inherited.agents
    if not (call.argument or call.can_ask):
        return table(
            "Agents. Switch with /agent NAME.",
            ["Name", "For"],
            [[n, each.description or ""] for n, each in known.items()],
        )
    name = call.argument or call.ask("Which agent?", list(known))
    chosen = {"agent": next((each for each in known if each.lower() == name.lower()), name)}
    call.settings(chosen)
    await call.change(r.SettingsChanged(chosen))
    return said(
        f"From the next prompt, the agent is {chosen['agent']}, on {call.settings().settings.model_label}."
    )


async def inherit(call: Invocation) -> CommandResult:
    survey = functools.partial(
        switching.survey, call.service, call.call.caller, Path(call.state.origin.project)
    )
    if call.verb not in ("", "accept", "decline") or bool(call.verb) != bool(call.rest):
        raise call.misuse()
    if call.verb:
        chosen = [each for each in survey()[0] if each.digest and call.rest in ("all", each.name)]
        if not chosen:
            raise call.misuse(f"Nothing called {call.rest[:60]!r} can be accepted or declined.")
        for each in chosen:
            await call.perform(q.AnswerInherited(each.digest, call.verb == "accept"))
    found, problems = survey()
    heading = "From OpenCode and SmallHarness:" if found else "Nothing of OpenCode or SmallHarness was found."
    if any(each.state == "offered" for each in found):
        heading = f"/inherit accept NAME switches one on, and `all` does them all.\n{heading}"
    rows = [[each.name, each.standing, each.detail, each.source] for each in found]
    return table("\n".join([*problems, heading]), ["Name", "State", "Detail", "From"], rows)


async def bring_in(call: Invocation) -> CommandResult:
    here = (call.call.environment or {}).get("PWD") or call.state.origin.project
    path = call.argument and os.path.join(here, os.path.expanduser(call.argument.strip("\"' ")))
    done = await call.perform(q.Import(call.state.origin.project, path))
    rows = [[each.id, each.title, " ".join(each.notes)] for each in done.sessions]
    return table("\n".join([*done.problems, "/resume ID opens one."]), ["Id", "Title", "Notes"], rows)


COMMANDS = (
    Command(
        "/agent", "Show the agents, or switch to one", agent, "[NAME]", aliases=("/agents",), remote=True
    ),
    Command("/init", "Draft an AGENTS.md for the project", init, "[WISHES]", yields=True, remote=True),
    Command(
        "/inherit",
        "Show what was found of OpenCode and SmallHarness, or switch a part of it on",
        inherit,
        "[accept|decline NAME|all]",
        {"accept": "Switch it on", "decline": "Leave it off, and stop the reminder"},
    ),
    Command("/import", "Bring in conversations of OpenCode or SmallHarness", bring_in, "[FILE|FOLDER]"),
)
