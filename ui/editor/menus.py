"""What an editor offers beside the conversation: slash commands, and pickers that run some of them."""

import contextlib

from acp import schema as s

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.views import Completion, SettingsView
from ui.editor import service
from ui.editor.follower import Follower

_PICKERS = {"mode": "mode", "model": "model", "effort": "thought_level", "agent": "_agent"}
"""Maps a picker's name, which is also its slash command and its setting, to the protocol's category."""
# They change how a terminal looks, or move it to another session. An editor's thread keeps to one.
_NOT_FOR_AN_EDITOR = ("/clear", "/exit", "/reasoning", "/verbose", "/trace", "/resume", "/play")


class Menus:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._link = follower.link
        self._choices: dict[str, dict[str, str]] = {name: {} for name in _PICKERS}
        self._listed_for: tuple[str, str] | None = None
        self.settings: SettingsView | None = None
        self.problem = ""
        """Why the settings could not be read. The history is still shown."""

    async def read(self) -> None:
        try:
            self.settings = await self._link.ask(q.GetSettings(self._follower.session.id))
            for name in ("mode", "effort", "agent"):
                found = await self._link.ask(q.Complete(f"/{name} ", self._follower.session.id))
                self._choices[name] = {entry.text.partition(" ")[2]: entry.description for entry in found}
        except Refusal as refusal:
            self.problem = refusal.message

    def options(self) -> list[s.SessionConfigOptionSelect | s.SessionConfigOptionBoolean]:
        return [self._picker(name) for name in _PICKERS] if self.settings else []

    def _picker(self, name: str) -> s.SessionConfigOptionSelect:
        current = getattr(self.settings, name)
        choices = self._choices[name]
        if current not in choices:
            choices = {current: "", **choices}
        return s.SessionConfigOptionSelect(
            id=name,
            name=name.capitalize(),
            category=_PICKERS[name],
            current_value=current,
            options=[
                s.SessionConfigSelectOption(value=value, name=value, description=purpose or None)
                for value, purpose in choices.items()
            ],
        )

    def modes(self) -> s.SessionModeState | None:
        """The mode picker again, for editors that know only modes."""
        if self.settings is None:
            return None
        modes = [
            s.SessionMode(id=mode, name=mode, description=why) for mode, why in self._choices["mode"].items()
        ]
        return s.SessionModeState(current_mode_id=self.settings.mode, available_modes=modes)

    async def pick(self, name: str, value: str | bool) -> None:
        if name not in _PICKERS or not (isinstance(value, str) and value.strip()):
            raise Refusal(Code.BAD_REQUEST, f"Give a value for one of {', '.join(_PICKERS)}.")
        await service.ask(self._link, q.RunCommand(f"/{name} {value}", session=self._follower.session.id))
        await self.refresh()

    async def refresh(self) -> None:
        before = self.settings
        options = self.options()
        await self.read()
        if self.options() != options:
            await self._follower.show(s.ConfigOptionUpdate(config_options=self.options()))
        if before and self.settings and before.mode != self.settings.mode:
            await self._follower.show(s.CurrentModeUpdate(current_mode_id=self.settings.mode))
        self._follower.changes.announce()

    def _server(self) -> tuple[str, str] | None:
        settings = self.settings
        return (settings.backend, settings.base_url) if settings and settings.configured else None

    async def keep_models_listed(self) -> None:
        """Refreshes the list of models. It runs in the background, so a dead server delays no prompt."""
        while True:
            await self._follower.changes.until(lambda: self._server() != self._listed_for)
            self._listed_for = self._server()
            models = []
            with contextlib.suppress(Refusal):
                models = await self._link.ask(q.ListModels(*self._listed_for)) if self._listed_for else []
            self._choices["model"] = dict.fromkeys(models, "")
            await self._follower.show(s.ConfigOptionUpdate(config_options=self.options()))

    @property
    def has_commands(self) -> bool:
        return self.settings is None or self.settings.slash_commands

    async def list_commands(self) -> None:
        found = await self._link.ask(q.Complete("/", self._follower.session.id)) if self.has_commands else []
        commands = [_command(entry) for entry in found if entry.text not in _NOT_FOR_AN_EDITOR]
        await self._follower.show(s.AvailableCommandsUpdate(available_commands=commands))


def _command(listed: Completion) -> s.AvailableCommand:
    hint = s.AvailableCommandInput(s.UnstructuredCommandInput(hint=listed.arguments))
    return s.AvailableCommand(
        name=listed.text[1:], description=listed.description, input=hint if listed.arguments else None
    )
