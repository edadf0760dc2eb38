"""A turn's use of the tools that the user wrote. They are listed as it begins, and run from a copy."""

import os
import sys
import tempfile
from pathlib import Path

import trio
from msgspec.structs import replace

from protocol import records as r
from protocol.errors import Refusal
from protocol.sandbox import Level
from protocol.states import Effect
from protocol.tools import TOOLS
from protocol.tools.outcome import ToolError
from supervisor.agent.turn.context import TurnContext
from supervisor.base.storage import make_folder, writing_to
from supervisor.config.own_tools.definitions import Definition
from supervisor.config.own_tools.folders import Folder
from supervisor.config.resolve import own_tools
from supervisor.mcp import tool_schemas

_NO_SANDBOX = "Your own tools run only in a sandbox, and there is none here."


class OwnTools:
    def __init__(self, context: TurnContext, level: Level) -> None:
        self._context = context
        self._level = level
        self._by_name: dict[str, Definition] = {}

    async def begin(self) -> None:
        """Records the list if it has changed. A broken tool is named then, and not again in each turn."""
        context = self._context
        if context.turn.options.source == "eval":
            return
        found, problems = own_tools(context.service.home, context.resolved)
        if found and self._level == "none":
            found, problems = {}, [_NO_SANDBOX]
        may_write = any(TOOLS[name].effect is Effect.WRITE for name in context.turn.settings.tools)
        self._by_name = {
            name: own for name, own in found.items() if may_write or "write" not in own.tool.access
        }
        tools = tuple(
            replace(own.tool, parameters=tool_schemas.repaired(own.tool.parameters))
            for _, own in sorted(self._by_name.items())
        )
        listed = context.service.redactor.struct(r.OwnToolsListed(tools, tuple(problems)))
        before = context.session.state.own_tools
        if listed != before:
            new = (problem for problem in listed.problems if problem not in before.problems)
            notices = (
                r.Interjected(context.id, "notice", f"A tool is left out. {problem}") for problem in new
            )
            await context.advance(listed, *notices)

    def named(self, name: str) -> Definition:
        if name not in self._by_name:
            raise ToolError(f"The tool {name} is gone, or can no longer be used.")
        return self._by_name[name]

    async def copy_of(self, folder: Folder) -> Path:
        """Returns a copy that no sandbox can write, so that a later edit cannot change what was trusted."""
        copy = self._context.service.scratch / f"tools-{folder.digest}"
        try:
            await trio.to_thread.run_sync(_copy, folder, copy)
        except Refusal as refusal:
            raise ToolError(refusal.message) from None
        return copy


def command_of(own: Definition, copy: Path) -> tuple[str, ...]:
    """A word of the command that names one of the folder's files means that file."""
    if not own.command:
        return sys.executable, "-I", "-B", "-m", "worker.own_tool", str(copy / own.file), own.tool.own_name
    return tuple(
        str(copy / word) if word.removeprefix("./") in own.folder.hashes else word for word in own.command
    )


def _copy(folder: Folder, copy: Path) -> None:
    if copy.exists():
        return
    with writing_to(copy):
        make_folder(copy.parent)
        with tempfile.TemporaryDirectory(dir=copy.parent) as staging:
            for name in folder.hashes:
                file = Path(staging, "tools", name)
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(folder.content(name))
                file.chmod(0o700)
            try:
                os.rename(Path(staging, "tools"), copy)
            except OSError:
                if not copy.exists():  # Another session may have made the same copy meanwhile.
                    raise
