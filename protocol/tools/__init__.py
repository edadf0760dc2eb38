"""The tools that a model can call. Each has a file here, which declares it to every process."""

import importlib

import msgspec

from protocol.conversation import ToolCall
from protocol.tools.added import ADDED_PREFIXES, MCP_PREFIX, OWN_PREFIX, McpCall, OwnCall
from protocol.tools.outcome import ToolError
from protocol.tools.shell import COMMAND_BYTES, Shell
from protocol.tools.tool import Tool

_MOST_NAMED = 60
# Each is the name of a tool and of its file. Models are told of them in this order.
_NAMES = (
    "file_read",
    "grep",
    "list_dir",
    "glob",
    "repo_search",
    "file_write",
    "file_edit",
    "shell",
    "process",
    "web_fetch",
    "web_search",
    "update_plan",
    "task",
    "question",
    "recall",
    "apply_patch",
    "batch_edit",
    "run_tests",
    "ship_status",
    "critique",
    "verify",
    "skill",
    "tool_search",
)


def _declared_in(name: str) -> type[Tool]:
    module = importlib.import_module(f"{__name__}.{name}")
    return next(tool for tool in Tool.__subclasses__() if tool.__module__ == module.__name__)


TOOLS = {name: _declared_in(name) for name in _NAMES}
DEFAULT_TOOLS = tuple(name for name, tool in TOOLS.items() if tool.availability == "default")
SELECTABLE_TOOLS = tuple(name for name, tool in TOOLS.items() if tool.availability != "internal")
READ_ONLY_TOOLS = tuple(name for name, tool in TOOLS.items() if tool.kind in ("read", "search"))


def declaration_of(name: str) -> type[Tool]:
    """An unknown tool is treated as an MCP server's: it may do anything, and is shown as it is."""
    return TOOLS.get(name, McpCall)


def verb_of(name: str) -> str:
    return declaration_of(name).verb or name


def parse_call(call: ToolCall, offered: tuple[str, ...]) -> Tool:
    if call.name not in offered or not (call.name in TOOLS or call.name.startswith(ADDED_PREFIXES)):
        raise ToolError(f"There is no tool {call.name!r}. The tools are: {', '.join(offered[:_MOST_NAMED])}.")
    if call.problem:
        raise ToolError(call.problem)
    if call.name.startswith(MCP_PREFIX):
        return McpCall(call.name, call.arguments)
    if call.name.startswith(OWN_PREFIX):
        return OwnCall(call.name, call.arguments)
    # Small models send null for "not given", and numbers as strings.
    given = {name: value for name, value in call.arguments.items() if value is not None}
    if any(
        "\0" in str(given.get(name))
        for name in ("path", "command", "pattern", "glob", "url", "file", "workdir")
    ):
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
