"""The table of slash commands. Help and completion are derived from it."""

import dataclasses
from collections.abc import Awaitable, Callable, Mapping

from protocol import records as r
from protocol.errors import Code, Refusal
from protocol.views import CommandResult, Completion, Table
from supervisor.config.resolve import Resolved, resolve
from supervisor.service import Service
from supervisor.sessions.live import LiveSession


@dataclasses.dataclass(frozen=True)
class Invocation:
    service: Service
    session: LiveSession
    argument: str
    variables: Mapping[str, str] | None
    change: Callable[[r.Record], Awaitable[None]]
    """Records a change, if the calling client may make one."""
    start: Callable[[Callable[[r.TurnAccepted], r.TurnAccepted]], Awaitable[None]]
    """Starts a turn, whose record the command may shape."""

    def settings(self) -> Resolved:
        return resolve(self.service.home, self.session.state, self.variables)


@dataclasses.dataclass(frozen=True)
class Command:
    name: str
    summary: str
    run: Callable[[Invocation], Awaitable[CommandResult]]
    arguments: str = ""
    choices: Mapping[str, str] = dataclasses.field(default_factory=dict)


def table(heading: str, columns: list[str], rows: list[list[str]]) -> CommandResult:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
    return CommandResult(
        text="\n".join([heading, *lines]), heading=heading, table=Table(columns=columns, rows=rows)
    )


class Registry:
    def __init__(self, *commands: Command) -> None:
        listed = (Command("/help", "List the commands", self._help), *commands)
        self.commands = {command.name: command for command in listed}

    def parse(self, line: str) -> tuple[Command, str]:
        name, *rest = line.split(None, 1) or [""]
        command = self.commands.get("/" + name.lower().removeprefix("/"))
        if command is None:
            raise Refusal(Code.UNKNOWN_COMMAND, f"There is no command {name[:40]!r}. /help lists them.")
        return command, "".join(rest).strip()

    def complete(self, text: str) -> list[Completion]:
        name, space, typed = text.lower().partition(" ")
        if not space:
            matching = (command for command in self.commands.values() if command.name.startswith(name))
            return [Completion(text=command.name, description=command.summary) for command in matching]
        choices = self.commands[name].choices if name in self.commands else {}
        return [
            Completion(text=f"{name} {c}", description=what)
            for c, what in choices.items()
            if c.startswith(typed)
        ]

    async def _help(self, _: Invocation) -> CommandResult:
        rows = [[f"{each.name} {each.arguments}".strip(), each.summary] for each in self.commands.values()]
        return table("Commands", ["Command", "What it does"], rows)
