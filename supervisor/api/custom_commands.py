"""Turning one of the user's own slash commands, or a mention of an agent, into a prompt and its calls."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from protocol.conversation import ToolCall
from protocol.errors import Code, Refusal
from protocol.paths import resolve, seen_from
from protocol.session import Session
from protocol.tools.task import BUILT_IN_AGENTS, Task
from supervisor.config.compat import templates
from supervisor.config.resolve import Resolved
from supervisor.mcp import prompts

MAX_MENTIONS = 20


class Prepared(NamedTuple):
    prompt: str
    calls: list[ToolCall]
    """Calls for the template's shell insertions and mentioned files, confined like any others."""
    overrides: dict[str, Any]
    from_a_server: bool = False


def typed_as(name: str) -> str:
    return re.sub(r"[^\w:-]", "-", name.lower().replace("/", ":"))


def command_names(resolved: Resolved) -> dict[str, str]:
    """Maps each custom slash command's typed name to its configured name. Broken ones are included."""
    broken = (name.partition(".")[2] for name in resolved.inherited.unusable if name.startswith("command."))
    return {typed_as(name): name for name in (*resolved.inherited.config.command, *broken)}


def prepare(resolved: Resolved, state: Session, typed: str, arguments: str) -> Prepared:
    name = command_names(resolved).get(typed_as(typed.removeprefix("/")))
    if name is None:
        raise Refusal(
            Code.UNKNOWN_COMMAND, f"You have no command {typed[:40]!r} of your own. /help lists them."
        )
    if problem := resolved.inherited.unusable.get(f"command.{name}"):
        raise Refusal(Code.BAD_CONFIG, problem)
    command = resolved.inherited.config.command[name]
    prompt, commands, mentions = templates.expand(command.template, arguments)
    if not prompt:
        raise Refusal(Code.BAD_CONFIG, f"The command {name} is empty. Give it a template.")
    calls: list[tuple[str, dict[str, Any]]] = [("shell", {"command": line}) for line in commands]
    folder = Path(state.folder if os.path.isdir(state.folder) else state.origin.project)
    for mention in mentions[:MAX_MENTIONS]:
        if "\0" in mention:
            continue
        # A command of the project's names files from its root, wherever the session was started.
        from_here = resolve(folder / state.origin.subfolder, mention)
        path = from_here if os.path.exists(from_here) else resolve(folder, mention)
        # The user's own calls need no approval, so the model must ask for a file outside the worktree.
        if path.is_relative_to(folder) and os.path.exists(path):
            tool = "list_dir" if path.is_dir() else "file_read"
            calls.append((tool, {"path": seen_from(state.origin.subfolder, str(path.relative_to(folder)))}))
    overrides = resolved.model_named(command.model) if command.model else {}
    overrides |= {"agent": command.agent} if command.agent else {}
    is_subtask = _is_only_a_subagent(resolved, command.agent) if command.subtask is None else command.subtask
    if is_subtask:
        calls.append((Task.name, _task(state, prompt, command.agent or "", command.model or "")))
        overrides = {}
    return Prepared(prompt, [ToolCall(f"own_{n}", *call) for n, call in enumerate(calls)], overrides)


def for_a_server(resolved: Resolved, servers: Iterable[str], typed: str, arguments: str) -> Prepared | None:
    """An MCP server's prompt, unless the user has a command of that name. The turn fetches its text."""
    name = typed_as(typed.removeprefix("/"))
    if name in command_names(resolved) or not prompts.names_a_server(f"/{name}", servers):
        return None
    return Prepared(f"/{name} {arguments}".strip(), [], {}, from_a_server=True)


def for_a_mention(resolved: Resolved, state: Session, prompt: str) -> Prepared:
    """A prompt that begins with `@` and a subagent's name goes to that subagent first."""
    mention, *task = prompt.split(None, 1)
    name = mention.removeprefix("@")
    agent = resolved.inherited.agents.get(name)
    is_a_subagent = agent.mode != "primary" if agent else name in BUILT_IN_AGENTS
    if not (is_a_subagent and task) or os.path.lexists(os.path.join(state.working_folder, name)):
        return Prepared(prompt, [], {})
    return Prepared(prompt, [ToolCall("own_0", Task.name, _task(state, task[0], name, ""))], {})


def _is_only_a_subagent(resolved: Resolved, name: str | None) -> bool:
    agent = resolved.inherited.agents.get(name or "")
    return agent.mode == "subagent" if agent else name in BUILT_IN_AGENTS


def _task(state: Session, task: str, agent: str, model: str) -> dict[str, Any]:
    """The agent's own permissions decide what it may really change."""
    edits = state.has_worktree and agent != "explore"
    arguments = {"task": task, "agent": agent, "model": model, "edits": edits}
    return {name: value for name, value in arguments.items() if value}
