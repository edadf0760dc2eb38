"""Turning one of the user's own slash commands into a prompt."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

from protocol.conversation import ToolCall
from protocol.errors import Code, Refusal
from protocol.paths import resolve
from protocol.session import Session
from supervisor.config.compat import templates
from supervisor.config.resolve import Resolved

MENTIONS_READ = 20


class Prepared(NamedTuple):
    prompt: str
    calls: list[ToolCall]
    """Its shell insertions and the files that it names. They are confined like any other operation."""
    overrides: dict[str, Any]


def typed_as(name: str) -> str:
    return re.sub(r"[^\w:-]", "-", name.lower().replace("/", ":"))


def command_names(resolved: Resolved) -> dict[str, str]:
    broken = (name.partition(".")[2] for name in resolved.inherited.unusable if name.startswith("command."))
    return {typed_as(name): name for name in (*resolved.inherited.config.command, *broken)}


def prepare(resolved: Resolved, state: Session, typed: str, arguments: str) -> Prepared:
    if (name := command_names(resolved).get(typed_as(typed.removeprefix("/")))) is None:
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
