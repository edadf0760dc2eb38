"""Defines a slash command, the context that it runs in, and the forms of its result."""

import dataclasses
import hashlib
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any, TypeVar, cast

import msgspec
from msgspec.structs import replace

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.errors import Code, Refusal
from protocol.requests import Request, RunCommand, SessionChange
from protocol.session import Session
from protocol.settings import Settings
from protocol.views import CommandResult, Query, Table
from supervisor.api.request import HANDLERS, RequestContext, local_only
from supervisor.base import destinations
from supervisor.base.layout import project_folder
from supervisor.base.wording import one_line
from supervisor.commands.flags import Flags
from supervisor.config.resolve import Resolved
from supervisor.sessions import operations
from supervisor.sessions.accepting import NewTurn
from supervisor.sessions.live import LiveSession
from supervisor.sessions.titles import TITLE_CHARACTERS
from supervisor.workflows.starting import start
from supervisor.worktrees.workspace import Workspace

Result = TypeVar("Result")


@dataclasses.dataclass(frozen=True)
class SlashCommand:
    name: str
    summary: str
    run: Callable[["Invocation"], Awaitable[CommandResult]]
    arguments: str = ""
    choices: Mapping[str, str] = dataclasses.field(default_factory=dict)
    aliases: tuple[str, ...] = ()
    hidden: bool = False
    overridable: bool = False
    """A custom slash command may take this one's name. No file can replace the other built-in ones."""
    remote: bool = False
    """Remote clients may run it, as it shows and sets no key and names files only through `Invocation`."""


class _Unanswered(Exception):
    def __init__(self, result: CommandResult) -> None:
        self.result = result


class Invocation:
    """One run of a slash command. Each answer reruns it from the start, so it must ask before it acts."""

    def __init__(
        self,
        context: RequestContext,
        session: LiveSession,
        request: RunCommand,
        command: SlashCommand,
        argument: str,
    ) -> None:
        self.context = context
        self.service = context.service
        self.session = session
        self.argument = argument
        self._request = request
        self._command = command
        first, *rest = argument.split(None, 1) or [""]
        self.verb = first.lower()
        self.rest = "".join(rest)

    async def run(self) -> CommandResult:
        if self.context.is_remote and not self._command.remote:
            raise local_only(
                f"{self._command.name} can reach keys or files outside the worktree, so it works"
            )
        try:
            result = await self._command.run(self)
        except _Unanswered as unanswered:
            result = unanswered.result
        redacted: CommandResult = self.session.redactor.data(result) if self.context.is_remote else result
        return redacted

    @property
    def state(self) -> Session:
        return self.session.state

    @property
    def line(self) -> str:
        return self.session.redactor.text(self._request.line.strip())

    @property
    def can_ask(self) -> bool:
        return self._request.answers is not None

    @property
    def folder(self) -> Path:
        """The project's state folder, which holds what SmallHarness keeps in `.sessions/`."""
        return project_folder(self.service.home, self.state.origin.project_key)

    def settings(self, overrides: Mapping[str, Any] | None = None) -> Resolved:
        return self.context.resolve(self.state, overrides)

    def usable_settings(self, overrides: Mapping[str, Any] | None = None) -> Settings:
        """Resolves the settings, and refuses if their server lacks a key."""
        settings = self.settings(overrides).settings
        self.service.keys.endpoint_for(settings)
        return settings

    def model_named(self, name: str) -> dict[str, Any]:
        """Returns the overrides for `[BACKEND:]MODEL`. A model's own name may also contain a colon."""
        settings = self.settings().settings
        first, _, rest = name.strip().partition(":")
        backend = settings.backend_named(first)
        if rest and backend in settings.backends and backend != settings.backend:
            return {"backend": backend, "modelOverride": rest}
        return {"modelOverride": rest if rest and backend == settings.backend else name.strip()}

    def last_prompt(self) -> str:
        prompts = [turn.task for turn in self.state.remembered_turns if turn.kind == "prompt" and turn.task]
        if not prompts:
            raise self.usage_error("There is no earlier prompt to use.")
        return prompts[-1]

    def file_to_read(self, name: str, *, or_folder: bool = False) -> Path:
        """Finds a file. A relative path is tried in the worktree, the client's folder and then the source."""
        folders = self.state.folder, (self.context.environment or {}).get("PWD"), self.state.origin.project
        places = [Path(folder, os.path.expanduser(name.strip("\"' "))) for folder in folders if folder]
        if self.context.is_remote and "\0" not in name:
            del places[1:]
            if not Path(os.path.realpath(places[0])).is_relative_to(self.state.folder):
                raise local_only("A file outside the worktree can be named")
        exists = os.path.exists if or_folder else os.path.isfile
        found = None if "\0" in name else next(filter(exists, places), None)
        if found is None:
            raise self.usage_error(f"There is no file {name[:200]!r}.")
        # The model can make links, and must not choose what is read with the user's rights.
        if found.is_relative_to(self.state.folder) and not found.resolve().is_relative_to(self.state.folder):
            raise Refusal(
                Code.BAD_REQUEST, f"{name} leads out of the worktree. Give the full path that you mean."
            )
        return found

    def file_to_write(self, name: str) -> tuple[Path, str | None]:
        """Returns the path, and the `destinations.occupant` that the user has agreed to replace.

        A relative path starts at the client's folder or, from the browser, at the project's state folder.
        """
        if self.context.is_remote:
            raise local_only("A file to write can be named")
        if "\0" in name:
            raise self.usage_error("A path cannot contain a NUL character.")
        path = Path(
            (self.context.environment or {}).get("PWD") or self.folder, os.path.expanduser(name.strip("\"' "))
        )
        if existing_stamp := destinations.existing_stamp(self.service.home, path):
            self.confirm_overwriting(str(path))
        return path, existing_stamp

    def export(self, content: bytes, name: str, default_path: Path | None = None) -> str:
        """Writes to the file that the user named, or else to `default_path`. Returns the path."""
        home = self.service.home
        if default_path and not name:
            return destinations.write(
                home, default_path, content, replacing=destinations.existing_stamp(home, default_path)
            )
        path, existing_stamp = self.file_to_write(name)
        return destinations.write(home, path, content, replacing=existing_stamp)

    def confirm_overwriting(self, what: str) -> None:
        if self._request.overwrite:
            return
        if not self.can_ask:
            raise Refusal(
                Code.BAD_REQUEST, f"This would overwrite {what}. To allow that, use `command --force`."
            )
        self.confirm(f"Overwrite {what}?")

    def flags(self, text: str, *names: str) -> Flags:
        try:
            return Flags(text, names)
        except ValueError as error:
            raise self.usage_error(str(error)) from None

    def usage_error(self, problem: str = "") -> Refusal:
        usage = f"Use {self._command.name} {self._command.arguments}".strip()
        return Refusal(Code.BAD_REQUEST, f"{problem} {usage}.".strip())

    def ask(self, text: str, options: Sequence[str] = (), *, secret: bool = False, diff: str = "") -> str:
        """Asks the user. An answer is keyed by all that was shown, so a changed query is asked again."""
        if secret and self.context.is_remote:
            raise local_only("A key can be entered")
        if self._request.answers is None:
            raise Refusal(Code.BAD_REQUEST, f"This would ask: {text} Run it in the browser or the terminal.")
        name = hashlib.sha256(repr((text, options, diff)).encode()).hexdigest()[:16]
        answer = self._request.answers.get(name)
        if answer is None or (options and answer not in options):
            query = Query(id=name, text=text, options=list(options), secret=secret)
            raise _Unanswered(CommandResult(text=diff, diff=diff or None, query=query))
        return answer

    def confirm(self, text: str, diff: str = "") -> None:
        if self.ask(text, ("yes", "no"), diff=diff) != "yes":
            raise _Unanswered(CommandResult(text="Nothing was done."))

    async def decide(self, rule: Callable[[Session], Sequence[r.Record]]) -> None:
        """Records what `rule` decides, provided that the client may change the session."""
        await self.context.change(self.session, self._request, rule)

    def between_turns(self) -> AbstractAsyncContextManager[Workspace]:
        return self.context.between_turns(self._request)

    async def change(self, *records: r.Record) -> None:
        completed = [
            replace(record, values=self.with_backend(record.values))
            if isinstance(record, r.SettingsChanged)
            else record
            for record in records
        ]
        await self.decide(lambda state: [*self.context.new_variables(state), *completed])

    def with_backend(self, values: dict[str, Any]) -> dict[str, Any]:
        """Adds the backend and address to a choice of model, so that a new default cannot redirect it."""
        if "modelOverride" not in values or "baseUrl" in values:
            return values
        state = self.state
        if "backend" in values:
            # Naming the backend takes its present address, and not the one that the session had.
            state = replace(
                state, overrides={key: value for key, value in state.overrides.items() if key != "baseUrl"}
            )
        try:
            # While routing is on, this is the tier's backend, which need not be the usual one.
            settings = self.context.resolve(state, values if "backend" in values else None).settings
        except Refusal:  # A backend may lack a model until this gives it one.
            settings = self.context.resolve(state, values).settings
        return values | {"backend": settings.backend, "baseUrl": settings.base_url}

    async def override(self, block: str, values: Mapping[str, Any]) -> None:
        """Overrides some keys of one block of the settings, for the rest of the session."""
        await self.change(r.SettingsChanged({block: self.state.overrides.get(block, {}) | dict(values)}))

    async def start_turn(self, new: NewTurn) -> None:
        await self.decide(lambda state: self.context.accept(state, new))

    async def start_workflow(
        self, flow: str, *, source: str = "", auto_approves: bool = False, **options: Any
    ) -> CommandResult:
        """Starts a workflow, and returns once it has a turn."""
        session = self.session
        given = msgspec.to_builtins(options)

        def rule(state: Session) -> list[r.Record]:
            if refusal := session.trouble or operations.obstacle(state):
                raise refusal
            session.environment = self.context.environment or session.environment
            is_new = not state.turns and not state.title
            title = [r.TitleSet(one_line(self.line, TITLE_CHARACTERS))] if is_new else []
            return [
                *self.context.new_variables(state),
                *title,
                start(session, self.context.client, flow, self.line, given, source or flow, auto_approves),
            ]

        await self.decide(rule)
        if flow != "trials":  # Its turns are in other sessions.
            await session.changed.until(
                lambda: (self.state.workflow and self.state.workflow.turns) or session.fault or session.damage
            )
        return text_result()

    async def call_tool(self, tool: str, **arguments: Any) -> None:
        """Starts a turn in which the user, and no model, calls a tool."""
        await self.start_turn(NewTurn(self.line, kind="command", calls=[ToolCall("own", tool, arguments)]))

    async def perform(self, request: Request[Result]) -> Result:
        return cast(Result, await HANDLERS[type(request)](self.context, request))

    async def request(self, kind: type[SessionChange[Result]], *arguments: Any) -> Result:
        return await self.perform(
            kind(*arguments, session=self.state.id, take_control=self._request.take_control)
        )


def text_result(*lines: str) -> CommandResult:
    return CommandResult(text="\n".join(filter(None, lines)))


def markdown_result(markdown: str) -> CommandResult:
    return CommandResult(text=markdown, markdown=True)


def diff_result(heading: str, diff: str) -> CommandResult:
    return CommandResult(text=f"{heading}\n{diff}".strip(), heading=heading, diff=diff)


def table(heading: str, columns: list[str], rows: list[list[str]]) -> CommandResult:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows
    ]
    return CommandResult(
        text="\n".join([heading, *lines]), heading=heading, table=Table(columns=columns, rows=rows)
    )
