"""The tools that a model can call: their arguments, and what each may do to the world.

Docstrings and descriptions here are sent to the model.
"""

from enum import StrEnum, auto
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta

from protocol.conversation import ToolCall

Text = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]


class Effect(StrEnum):
    READ = auto()
    """Changes nothing, so it is safe to repeat."""
    WRITE = auto()
    """Changes one file, so a hash can prove whether it happened."""
    COMMAND = auto()
    """May do anything that the sandbox allows, and leaves no proof."""


class Tool(msgspec.Struct, frozen=True, rename={"ignore_case": "ignoreCase"}):
    name: ClassVar[str]
    effect: ClassVar[Effect] = Effect.READ


class FileRead(Tool, frozen=True):
    """Read a text file. A long one comes in pages: pass nextOffset as offset."""

    name = "file_read"
    path: Text
    offset: Annotated[Count, Meta(description="First line, from 1")] = 1
    limit: Annotated[Count, Meta(description="Number of lines")] = 2000


class Grep(Tool, frozen=True):
    """Search file contents with a regular expression, skipping ignored files."""

    name = "grep"
    pattern: Text
    path: str = "."
    glob: Annotated[str, Meta(description="Only matching files, such as *.py")] = ""
    ignore_case: bool = False


class ListDir(Tool, frozen=True):
    """List a folder."""

    name = "list_dir"
    path: str = "."


class Glob(Tool, frozen=True):
    """Find files by a pattern such as src/**/*.py."""

    name = "glob"
    pattern: Text
    path: str = "."


class FileWrite(Tool, frozen=True):
    """Create or overwrite a file."""

    name = "file_write"
    effect = Effect.WRITE
    path: Text
    content: str


class Edit(msgspec.Struct, frozen=True):
    old_text: str
    new_text: str


class FileEdit(Tool, frozen=True):
    """Replace text in a file. Each old_text must occur exactly once."""

    name = "file_edit"
    effect = Effect.WRITE
    path: Text
    edits: Annotated[tuple[Edit, ...], Meta(min_length=1)]


class Shell(Tool, frozen=True):
    """Run a command in the workspace."""

    name = "shell"
    effect = Effect.COMMAND
    command: Text
    timeout: Annotated[Count, Meta(description="Seconds")] = 120
    network: Annotated[bool, Meta(description="Ask the user for network access")] = False


class PlanStep(msgspec.Struct, frozen=True):
    step: Text
    status: Annotated[str, Meta(description="pending, in_progress or done")] = "pending"


class UpdatePlan(Tool, frozen=True):
    """Show the user your plan for a longer task. Send the whole plan each time."""

    name = "update_plan"
    steps: Annotated[tuple[PlanStep, ...], Meta(min_length=1)]


PathTool = FileRead | Grep | ListDir | Glob | FileWrite | FileEdit
TOOLS: dict[str, type[Tool]] = {
    tool.name: tool for tool in (FileRead, Grep, ListDir, Glob, FileWrite, FileEdit, Shell, UpdatePlan)
}


class ToolError(Exception):
    """A call that cannot be carried out. The model is told, and the turn goes on."""


def parse_call(call: ToolCall, offered: tuple[str, ...]) -> Tool:
    if call.name not in offered or call.name not in TOOLS:
        raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(offered)}.")
    if call.problem:
        raise ToolError(call.problem)
    # Small models send null for "not given", and numbers as strings.
    given = {name: value for name, value in call.arguments.items() if value is not None}
    if any("\0" in str(given.get(name)) for name in ("path", "command", "pattern", "glob")):
        raise ToolError("A path, command or pattern cannot contain a NUL character.")
    try:
        return msgspec.convert(given, TOOLS[call.name], strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"Bad arguments for {call.name}: {error}") from None


def error_result(message: str) -> str:
    return msgspec.json.encode({"error": message}).decode()


def staging_name(operation: str) -> str:
    """The file that a write fills before it replaces its target. Recovery knows it by this name."""
    return f".tinyharness-{operation}.tmp"
