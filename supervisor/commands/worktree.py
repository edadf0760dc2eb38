"""The slash commands for the session's files and branch. Each wraps an ordinary request."""

import os
import re
import shutil
from collections.abc import Awaitable, Callable

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.views import CommandResult
from supervisor.base.wording import one_line
from supervisor.commands.branch import session_result
from supervisor.commands.invocation import Invocation, SlashCommand, diff_result, table, text_result
from supervisor.sandbox.environments import search_path_in
from supervisor.worktrees.workspace import Workspace

_SHELL_WORDS = frozenset(
    [
        "alias",
        "builtin",
        "case",
        "cd",
        "command",
        "declare",
        "dirs",
        "echo",
        "eval",
        "exec",
        "exit",
        "export",
        "for",
        "function",
        "hash",
        "help",
        "if",
        "jobs",
        "let",
        "popd",
        "printf",
        "pushd",
        "pwd",
        "read",
        "readonly",
        "set",
        "shopt",
        "source",
        "test",
        "time",
        "trap",
        "type",
        "ulimit",
        "umask",
        "unset",
        "until",
        "wait",
        "while",
    ]
)
_SKIP = {"--skip-conflicts": "Leave what someone else has changed"}


def _flag(invocation: Invocation, name: str) -> bool:
    if invocation.argument.lower() not in ("", name):
        raise invocation.usage_error()
    return bool(invocation.argument)


def _is_prose(invocation: Invocation) -> bool:
    """Tells "!important: read this" from a command. With a space after the `!`, it is always one."""
    word = invocation.argument.split()[0]
    if (
        invocation.line.startswith("! ")
        or word in _SHELL_WORDS
        or not re.fullmatch(r"[^\W\d_]+[:,.!?…]*", word)
    ):
        return False
    worktree = Workspace(invocation.service, invocation.session).worktree
    search_path = search_path_in(
        worktree, invocation.session.search_path or os.environ.get("PATH", os.defpath)
    )
    return shutil.which(word, path=search_path) is None


async def shell(invocation: Invocation) -> CommandResult:
    if not invocation.argument:
        raise invocation.usage_error()
    if invocation.can_ask and _is_prose(invocation):
        word = invocation.argument.split()[0]
        raise Refusal(
            Code.UNKNOWN_COMMAND,
            f"There is no program {word[:40]!r}. To send this as a prompt, begin it with a space.",
        )
    await invocation.call_tool("shell", command=invocation.argument, timeout=3600)
    return text_result()


async def diff(invocation: Invocation) -> CommandResult:
    found = await invocation.perform(q.GetDiff(invocation.state.id, whole=_flag(invocation, "all")))
    if not found.diff:
        return text_result("Nothing has changed.", *found.notes)
    return diff_result("\n".join(found.notes), found.diff)


async def undo(invocation: Invocation) -> CommandResult:
    if invocation.argument.lower() != "list":
        return text_result(*(await invocation.request(q.Undo, _flag(invocation, "--skip-conflicts"))).notes)
    rows = [
        [turn.id, str(turn.changes.total), one_line(turn.prompt, 60)]
        for turn in invocation.state.undoable
        if not (turn.expired or turn.is_open)
    ]
    return table(
        "Next to undo, first:" if rows else "There is nothing to undo.", ["Turn", "Files", "Prompt"], rows
    )


async def redo(invocation: Invocation) -> CommandResult:
    return text_result(*(await invocation.request(q.Redo, _flag(invocation, "--skip-conflicts"))).notes)


async def commit(invocation: Invocation) -> CommandResult:
    turn = await invocation.request(q.RetryCommit)
    return text_result(
        f"Committed {turn.commit[:10]}." if turn.commit else turn.reason or " ".join(turn.notes)
    )


async def continue_turn(invocation: Invocation) -> CommandResult:
    await invocation.request(q.Recover, "continue")
    return text_result()


async def rerun(invocation: Invocation) -> CommandResult:
    await invocation.request(q.RerunWithNetwork)
    return text_result()


async def withdraw(invocation: Invocation) -> CommandResult:
    waiting = [turn for turn in invocation.state.open_turns if turn.started is None]
    if not waiting:
        return text_result("No prompt is queued.")
    await invocation.request(q.Cancel, waiting[-1].id)
    return text_result()


async def relocate(invocation: Invocation) -> CommandResult:
    view = await invocation.request(q.Relocate, invocation.argument)
    return text_result(view.reason or f"The session goes on with {view.project}.")


async def prepare(invocation: Invocation) -> CommandResult:
    known = await invocation.perform(q.GetPreparation(invocation.state.id))
    if not (install := invocation.argument or known.install):
        raise invocation.usage_error("No install command is known for this project.")
    await invocation.request(q.Prepare, install, known.copy_env and not known.offered)
    return text_result()


def _sending(kind: type[q.WorktreeChange]) -> Callable[[Invocation], Awaitable[CommandResult]]:
    async def run(invocation: Invocation) -> CommandResult:
        if invocation.argument:
            raise invocation.usage_error()
        return session_result(await invocation.request(kind))

    return run


COMMANDS = (
    SlashCommand(
        "!",
        "Run a command, confined and offline. The model is shown its output",
        shell,
        "COMMAND",
        remote=True,
    ),
    SlashCommand(
        "/diff",
        "Show the latest turn's changes, or the session's",
        diff,
        "[all]",
        {"all": "All that a merge would bring"},
        remote=True,
    ),
    SlashCommand(
        "/undo",
        "Take back the latest turn that changed files",
        undo,
        "[list|--skip-conflicts]",
        {"list": "What can be undone", **_SKIP},
        remote=True,
    ),
    SlashCommand("/redo", "Take back the latest undo", redo, "[--skip-conflicts]", _SKIP, remote=True),
    SlashCommand("/continue", "Go on with a turn that was stopped", continue_turn, remote=True),
    SlashCommand("/withdraw", "Take back the prompt that was queued last", withdraw, remote=True),
    SlashCommand("/rerun", "Run a command that lacked the network again, with it", rerun, remote=True),
    SlashCommand("/commit", "Try the latest turn's commit again", commit, overridable=True, remote=True),
    SlashCommand("/abandon", "Save everything, and close the session", _sending(q.Abandon), remote=True),
    SlashCommand(
        "/adopt",
        "Accept a moved branch or worktree, or take up an abandoned session",
        _sending(q.Adopt),
        remote=True,
    ),
    SlashCommand(
        "/prepare",
        "Install the dependencies again, or with another command",
        prepare,
        "[COMMAND]",
        overridable=True,
    ),
    SlashCommand("/relocate", "Say where the repository has moved to", relocate, "PATH"),
)
