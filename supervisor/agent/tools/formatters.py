"""The user's formatters and linters. Each run after an edit is an operation of its own."""

import fnmatch
import shlex
from collections.abc import Iterable
from typing import Any

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.session import Operation, Turn
from protocol.settings import Settings
from supervisor.base import tool_calls

_OUTPUT_CHARACTERS = 4000


def propose(turn: Turn, edit: Operation, paths: Iterable[str]) -> list[r.Record]:
    """Proposes the checks to run after the reply's other calls, so none moves text that those quote."""
    wanted = {
        command.replace("{file}", shlex.quote(f"./{path}")): path
        for path in paths
        for command in _commands_for(path, turn.settings)
    }
    waiting = {
        op.call.arguments.get("command")
        for op in turn.operations.values()
        if op.kind == "check" and op.call and op.is_open
    }
    records: list[r.Record] = []
    for command, path in wanted.items():
        if command in waiting:
            continue
        name = turn.next_operation_id(len(records))
        call = ToolCall(name, "shell", {"command": command, "path": path})
        records.append(tool_calls.proposed(turn.id, name, "check", edit.attempt, call))
    return records


def _commands_for(path: str, settings: Settings) -> list[str]:
    def matching(commands: dict[str, str]) -> list[str]:
        return [command for pattern, command in commands.items() if fnmatch.fnmatchcase(path, pattern)]

    formatters = matching(settings.formatters) or matching(settings.found_formatters)
    return [*formatters, *matching(settings.linters)]


def checked_file(operation: Operation) -> str | None:
    """The file that a formatter or linter is run on."""
    return operation.call.arguments.get("path") if operation.kind == "check" and operation.call else None


def findings(operation: Operation, result: dict[str, Any], has_changed_the_file: bool) -> tuple[str, ...]:
    """What the model is told. A check that passes and changes nothing costs it no tokens."""
    check = operation.call
    if operation.kind != "check" or check is None:
        return ()
    if checked_file(operation) is None:
        if not (result.get("exitCode") and "outputExcerpt" in result):  # A stopped run has no report.
            return ()
        return (f"After that turn, tests failed:\n{result['outputExcerpt']}",)
    command = check.arguments["command"]
    path = check.arguments["path"]
    notes = [f"`{command}` changed {path}. Read it again before you edit it."] if has_changed_the_file else []
    if result.get("exitCode") != 0:
        notes.append(
            f"`{command}` failed:\n{(result.get('output') or result.get('error', ''))[:_OUTPUT_CHARACTERS]}"
        )
    return tuple(notes)
