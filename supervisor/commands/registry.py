"""The table of slash commands. Help and completion are derived from it."""

import contextlib
import difflib
from dataclasses import replace

from protocol.errors import Code, Refusal
from protocol.views import CommandResult, Completion
from supervisor.commands import custom
from supervisor.commands.invocation import Invocation, SlashCommand, table
from supervisor.config.resolve import Resolved

# What people type out of habit from other agents.
_CALLED_HERE = {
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
        self._named = {alias: each for each in listed for alias in (each.name, *each.aliases)}

    def with_own(self, resolved: Resolved) -> "Registry":
        """Where two have one name, the other is `/builtin:NAME` or `/my:NAME`."""
        added = []
        for own in custom.commands_of(resolved):
            ours = self._named.get(own.name)
            if ours and ours.yields:
                added += [replace(ours, name=f"/builtin:{own.name[1:]}", aliases=()), own]
            else:
                added.append(replace(own, name=f"/my:{own.name[1:]}") if ours else own)
        return Registry(*self._given, *added)

    def is_fixed(self, line: str) -> bool:
        """No file can change what it means, so it works whatever state the files are in."""
        with contextlib.suppress(Refusal):
            command, _ = self.parse(line)
            return not command.yields and command.name != "/help"
        return False

    def parse(self, line: str) -> tuple[SlashCommand, str]:
        if line.lstrip().startswith("!"):
            return self.commands["!"], line.strip()[1:].strip()
        name, *rest = line.split(None, 1) or [""]
        command = self._named.get(wanted := "/" + name.lower().removeprefix("/"))
        if command is None:
            raise Refusal(Code.UNKNOWN_COMMAND, f"There is no command {name[:40]!r}. {self._advice(wanted)}")
        return command, "".join(rest).strip()

    def _advice(self, wanted: str) -> str:
        near = difflib.get_close_matches(wanted[:40], self.commands, 1, 0.75)
        meant = _CALLED_HERE.get(wanted) or next(iter(near), None)
        return f"Try {meant}. /help lists them all." if meant else "/help lists them."

    def complete(self, text: str) -> list[Completion]:
        name, space, typed = text.lower().partition(" ")
        if not space:
            matching = (command for command in self.commands.values() if command.name.startswith(name))
            return [Completion(text=c.name, description=c.summary, arguments=c.arguments) for c in matching]
        choices = self.commands[name].choices if name in self.commands else {}
        return [
            Completion(text=f"{name} {c}", description=what)
            for c, what in choices.items()
            if c.startswith(typed)
        ]

    async def _help(self, invocation: Invocation) -> CommandResult:
        rows = [
            [each.name, each.summary]
            for each in self.commands.values()
            if each.remote or not invocation.context.is_remote
        ]
        if invocation.argument:
            command, _ = self.parse(invocation.argument)
            heading = f"{command.name} {command.arguments}\n{command.summary}."
            return table(heading, ["Word", "What it does"], list(map(list, command.choices.items())))
        return table("Commands. /help NAME says more.", ["Command", "What it does"], rows)
