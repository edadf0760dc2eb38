"""The table of slash commands. Help and completion are derived from it."""

import contextlib
import difflib
from collections.abc import Sequence
from dataclasses import replace

from protocol.errors import Code, Refusal
from protocol.views import CommandResult, Completion
from supervisor.commands import custom
from supervisor.commands.invocation import Invocation, SlashCommand, table
from supervisor.config.resolve import Resolved

# Other agents' slash commands, and the equivalent here.
_EQUIVALENTS = {
    **dict.fromkeys(("/status", "/cost"), "/session"),
    "/connect": "/auth",
    "/details": "/verbose",
    "/permissions": "/approvals",
    "/summarize": "/compact",
    "/thinking": "/reasoning",
}


class Registry:
    def __init__(self, *commands: SlashCommand) -> None:
        self._given = commands
        listed = (
            SlashCommand("/help", "List the commands, or explain one", self._help, "[NAME]", remote=True),
            *commands,
        )
        self.commands = {command.name: command for command in listed if not command.hidden}
        self._named = {alias: command for command in listed for alias in (command.name, *command.aliases)}

    def with_custom(self, resolved: Resolved, of_servers: Sequence[SlashCommand]) -> "Registry":
        """Adds the custom slash commands. In a clash, the loser becomes `/builtin:NAME` or `/my:NAME`."""
        added = []
        for custom_command in custom.commands_of(resolved):
            built_in = self._named.get(custom_command.name)
            if built_in and built_in.overridable:
                added += [
                    replace(built_in, name=f"/builtin:{custom_command.name[1:]}", aliases=()),
                    custom_command,
                ]
            else:
                added.append(
                    replace(custom_command, name=f"/my:{custom_command.name[1:]}")
                    if built_in
                    else custom_command
                )
        return Registry(*of_servers, *self._given, *added)

    def is_fixed(self, line: str) -> bool:
        """Tells whether no file can redefine the slash command. If so, it works despite broken files."""
        with contextlib.suppress(Refusal):
            command, _ = self.parse(line)
            return not command.overridable and command.name != "/help"
        return False

    def parse(self, line: str) -> tuple[SlashCommand, str]:
        if line.lstrip().startswith("!"):
            return self.commands["!"], line.strip()[1:].strip()
        name, *rest = line.split(None, 1) or [""]
        wanted = "/" + name.lower().removeprefix("/")
        command = self._named.get(wanted)
        if command is None:
            raise Refusal(Code.UNKNOWN_COMMAND, f"There is no command {name[:40]!r}. {self._advice(wanted)}")
        return command, "".join(rest).strip()

    def _advice(self, wanted: str) -> str:
        near = difflib.get_close_matches(wanted[:40], self.commands, 1, 0.75)
        meant = _EQUIVALENTS.get(wanted) or next(iter(near), None)
        return f"Try {meant}. /help lists them all." if meant else "/help lists them."

    def complete(self, text: str) -> list[Completion]:
        name, space, typed = text.lower().partition(" ")
        if not space:
            matching = (command for command in self.commands.values() if command.name.startswith(name))
            return [
                Completion(text=command.name, description=command.summary, arguments=command.arguments)
                for command in matching
            ]
        choices = self.commands[name].choices if name in self.commands else {}
        return [
            Completion(text=f"{name} {choice}", description=what)
            for choice, what in choices.items()
            if choice.startswith(typed)
        ]

    async def _help(self, invocation: Invocation) -> CommandResult:
        rows = [
            [command.name, command.summary]
            for command in self.commands.values()
            if command.remote or not invocation.context.is_remote
        ]
        if invocation.argument:
            command, _ = self.parse(invocation.argument)
            heading = f"{command.name} {command.arguments}\n{command.summary}."
            return table(heading, ["Word", "What it does"], list(map(list, command.choices.items())))
        return table("Commands. /help NAME says more.", ["Command", "What it does"], rows)
