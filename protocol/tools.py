"""The tools that a model can call: their arguments, and what each may do to the world.

Docstrings and descriptions here are sent to the model.
"""

from enum import StrEnum, auto
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import Meta

from protocol.conversation import ToolCall

# Linux passes no argument of 128 KiB or more to a program.
COMMAND_BYTES = 128_000

Text = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=1)]


class Effect(StrEnum):
    READ = auto()
    """Changes nothing, so it is safe to repeat."""
    WRITE = auto()
    """Changes files that it names, so a hash can prove whether it happened."""
    COMMAND = auto()
    """May do anything that the sandbox allows, and leaves no proof."""


class Tool(
    msgspec.Struct,
    frozen=True,
    rename={"ignore_case": "ignoreCase", "dry_run": "dryRun", "include_tests": "includeTests"},
):
    name: ClassVar[str]
    effect: ClassVar[Effect] = Effect.READ


class FileRead(Tool, frozen=True):
    """Read a text file or an image. A long one comes in pages: pass nextOffset as offset."""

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


class RepoSearch(Tool, frozen=True):
    """Find the files and definitions most related to some keywords. Start here if you do not know where."""

    name = "repo_search"
    query: Text
    limit: Annotated[int, Meta(ge=1, le=20)] = 8


class Recall(Tool, frozen=True):
    """Search this project's earlier conversations, for what was done or decided and why."""

    name = "recall"
    query: Text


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


class ApplyPatch(Tool, frozen=True):
    """Apply a unified diff to one or more files, wholly or not at all."""

    name = "apply_patch"
    effect = Effect.WRITE
    patch: Text
    path: Annotated[str, Meta(description="The folder that its paths start from")] = "."


class Line(msgspec.Struct, frozen=True):
    line: Count


class NearLine(msgspec.Struct, frozen=True, rename="camel"):
    before_line: Line | None = None
    after_line: Line | None = None


class Change(msgspec.Struct, frozen=True):
    """replace takes old_string and new_string; delete, pattern (a literal); insert, position and content."""

    type: Literal["replace", "delete", "insert"]
    old_string: str | None = None
    new_string: str | None = None
    pattern: str | None = None
    position: Literal["atStart", "atEnd"] | NearLine | None = None
    content: str | None = None


class FileChange(msgspec.Struct, frozen=True, rename="camel"):
    file_path: Text
    operation: Change


class BatchEdit(Tool, frozen=True):
    """Change several existing files, wholly or not at all. It only checks unless dryRun is false."""

    name = "batch_edit"
    effect = Effect.WRITE
    operations: Annotated[tuple[FileChange, ...], Meta(min_length=1)]
    dry_run: bool = True


class Shell(Tool, frozen=True):
    """Run a command in the workspace."""

    name = "shell"
    effect = Effect.COMMAND
    command: Text
    timeout: Annotated[Count, Meta(description="Seconds")] = 120
    network: Annotated[bool, Meta(description="Ask the user for network access")] = False
    reads: Annotated[
        tuple[Text, ...], Meta(max_length=8, description="Ask to read these paths in the home folder")
    ] = ()


class RunTests(Tool, frozen=True):
    """Run the project's tests. The mode smart picks those related to what this session has changed."""

    name = "run_tests"
    effect = Effect.COMMAND
    mode: Literal["discover", "smart", "all", "pattern"] = "smart"
    pattern: str = ""


class Verify(Tool, frozen=True):
    """Run the project's tests."""

    name = "verify"
    effect = Effect.COMMAND
    pattern: str = ""


class ShipStatus(Tool, frozen=True):
    """Report the branch and its uncommitted changes, and whether it is ready to ship."""

    name = "ship_status"
    effect = Effect.COMMAND
    include_tests: bool = False


class WebFetch(Tool, frozen=True):
    """Fetch a web page as Markdown. The user is asked first."""

    name = "web_fetch"
    effect = Effect.COMMAND
    url: Text
    max_bytes: Annotated[int, Meta(ge=1024, le=524288)] = 65536
    private: Annotated[bool, Meta(description="It is on the local network")] = False


class Task(Tool, frozen=True):
    """Have a read-only helper explore a broad question. Only its findings enter your context."""

    name = "task"
    task: Annotated[str, Meta(pattern=r"\S")]
    context: str = ""
    agent: str = ""


class Skill(Tool, frozen=True):
    """Load one of the listed skills when the task calls for it, or a file that comes with it."""

    name = "skill"
    skill: Text
    file: str = "SKILL.md"


class Critique(Tool, frozen=True):
    """Have a separate critic score some work against the project's rubric."""

    name = "critique"
    target: Annotated[str, Meta(pattern=r"\S")]
    context: str = ""


class Question(Tool, frozen=True):
    """Ask the user, and wait. Only for a decision that is theirs and that you cannot go on without."""

    name = "question"
    question: Text
    options: Annotated[tuple[Text, ...], Meta(max_length=10)] = ()


class PlanStep(msgspec.Struct, frozen=True):
    step: Text
    status: Annotated[str, Meta(description="pending, in_progress or done")] = "pending"


class UpdatePlan(Tool, frozen=True):
    """Show the user your plan for a longer task. Send the whole plan each time."""

    name = "update_plan"
    steps: Annotated[tuple[PlanStep, ...], Meta(min_length=1)]


class ServerCall(Tool, frozen=True):
    name = "mcp"
    effect = Effect.COMMAND
    tool: str
    arguments: dict[str, Any]


NO_OUTPUT = "(no output)"
SERVED = "mcp__"
"""How the name of every MCP server's tool begins."""
PathTool = FileRead | Grep | ListDir | Glob | FileWrite | FileEdit
WritingTool = FileWrite | FileEdit | ApplyPatch | BatchEdit
TestingTool = RunTests | Verify | ShipStatus
_DEFAULT = (
    FileRead,
    Grep,
    ListDir,
    Glob,
    RepoSearch,
    FileWrite,
    FileEdit,
    Shell,
    WebFetch,
    UpdatePlan,
    Task,
    Question,
    Recall,
)
TOOLS: dict[str, type[Tool]] = {
    tool.name: tool
    for tool in (*_DEFAULT, ApplyPatch, BatchEdit, RunTests, ShipStatus, Critique, Verify, Skill)
}
DEFAULT_TOOLS = tuple(tool.name for tool in _DEFAULT)
SELECTABLE_TOOLS = tuple(name for name in TOOLS if name not in (Verify.name, Skill.name))
LOOKING_TOOLS = ("file_read", "grep", "list_dir", "glob", "repo_search")


class ToolError(Exception):
    """A call that cannot be carried out. The model is told, and the turn goes on."""


def parse_call(call: ToolCall, offered: tuple[str, ...]) -> Tool:
    if call.name not in offered or not (call.name in TOOLS or call.name.startswith(SERVED)):
        raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(offered)}.")
    if call.problem:
        raise ToolError(call.problem)
    if call.name.startswith(SERVED):
        return ServerCall(call.name, call.arguments)
    # Small models send null for "not given", and numbers as strings.
    given = {name: value for name, value in call.arguments.items() if value is not None}
    if any("\0" in str(given.get(name)) for name in ("path", "command", "pattern", "glob", "url", "file")):
        raise ToolError("A path, command or pattern cannot contain a NUL character.")
    if "\\x00" in str(given.get("reads")):
        raise ToolError("A path cannot contain a NUL character.")
    if call.name == Shell.name and len(str(given.get("command")).encode()) > COMMAND_BYTES:
        raise ToolError(
            f"The command is over the limit of {COMMAND_BYTES:,} bytes. Put it in a file, and run that."
        )
    try:
        return msgspec.convert(given, TOOLS[call.name], strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"Bad arguments for {call.name}: {error}") from None


def error_result(message: str) -> str:
    return msgspec.json.encode({"error": message}).decode()


def staging_name(operation: str, position: int) -> str:
    """The file that a write fills before it replaces its target. Recovery knows it by this name."""
    return f".tinyharness-{operation}-{position}.tmp"
