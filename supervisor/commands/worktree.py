"""The session's files and branch. Each is one of the ordinary requests, under a name that can be typed."""

from collections.abc import Awaitable, Callable

from protocol import requests as q
from protocol.views import CommandResult
from supervisor.commands.invocation import Command, Invocation, said, table, with_diff
from supervisor.rules.messages import one_line

_SKIP = {"--skip-conflicts": "Leave what someone else has changed"}


def _flag(call: Invocation, name: str) -> bool:
    if call.argument.lower() not in ("", name):
        raise call.misuse()
    return bool(call.argument)


async def shell(call: Invocation) -> CommandResult:
    if not call.argument:
        raise call.misuse()
    await call.use("shell", command=call.argument, timeout=3600)
    return said()


async def diff(call: Invocation) -> CommandResult:
    found = await call.perform(q.GetDiff(call.state.id, whole=_flag(call, "all")))
    if not found.diff:
        return said("Nothing has changed.", *found.notes)
    return with_diff("\n".join(found.notes), found.diff)


async def undo(call: Invocation) -> CommandResult:
    if call.argument.lower() != "list":
        return said(*(await call.request(q.Undo, _flag(call, "--skip-conflicts"))).notes)
    rows = [
        [turn.id, str(turn.changes.total), one_line(turn.prompt, 60)]
        for turn in call.state.undoable
        if not (turn.expired or turn.is_open)
    ]
    return table(
        "Next to undo, first:" if rows else "There is nothing to undo.", ["Turn", "Files", "Prompt"], rows
    )


async def redo(call: Invocation) -> CommandResult:
    return said(*(await call.request(q.Redo, _flag(call, "--skip-conflicts"))).notes)


async def commit(call: Invocation) -> CommandResult:
    turn = await call.request(q.RetryCommit)
    return said(f"Committed {turn.commit[:10]}." if turn.commit else turn.reason or " ".join(turn.notes))


async def carry_on(call: Invocation) -> CommandResult:
    await call.request(q.Recover, "continue")
    return said()


async def rerun(call: Invocation) -> CommandResult:
    await call.request(q.RerunWithNetwork)
    return said()


async def withdraw(call: Invocation) -> CommandResult:
    waiting = [turn for turn in call.state.open_turns if turn.started is None]
    if not waiting:
        return said("No prompt is queued.")
    await call.request(q.Cancel, waiting[-1].id)
    return said()


async def relocate(call: Invocation) -> CommandResult:
    view = await call.request(q.Relocate, call.argument)
    return said(view.reason or f"The session goes on with {view.project}.")


async def prepare(call: Invocation) -> CommandResult:
    known = await call.perform(q.GetPreparation(call.state.id))
    if not (install := call.argument or known.install):
        raise call.misuse("No install command is known for this project.")
    await call.request(q.Prepare, install, known.copy_env and not known.offered)
    return said()


def _changing(kind: type[q.WorktreeChange]) -> Callable[[Invocation], Awaitable[CommandResult]]:
    async def run(call: Invocation) -> CommandResult:
        if call.argument:
            raise call.misuse()
        view = await call.request(kind)
        return said(*view.notes or [view.reason or f"The session goes on in {view.worktree}."])

    return run


COMMANDS = (
    Command(
        "!",
        "Run a command, confined and offline. The model is shown its output",
        shell,
        "COMMAND",
        remote=True,
    ),
    Command(
        "/diff",
        "Show the latest turn's changes, or the session's",
        diff,
        "[all]",
        {"all": "All that a merge would bring"},
        remote=True,
    ),
    Command(
        "/undo",
        "Take back the latest turn that changed files",
        undo,
        "[list|--skip-conflicts]",
        {"list": "What can be undone", **_SKIP},
        remote=True,
    ),
    Command("/redo", "Take back the latest undo", redo, "[--skip-conflicts]", _SKIP, remote=True),
    Command("/continue", "Go on with a turn that was stopped", carry_on, remote=True),
    Command("/withdraw", "Take back the prompt that was queued last", withdraw, remote=True),
    Command("/rerun", "Run a command that lacked the network again, with it", rerun, remote=True),
    Command("/commit", "Try the latest turn's commit again", commit, yields=True, remote=True),
    Command("/abandon", "Save everything, and close the session", _changing(q.Abandon), remote=True),
    Command(
        "/adopt",
        "Accept a moved branch or worktree, or take up an abandoned session",
        _changing(q.Adopt),
        remote=True,
    ),
    Command(
        "/prepare",
        "Install the dependencies again, or with another command",
        prepare,
        "[COMMAND]",
        yields=True,
    ),
    Command("/relocate", "Say where the repository has moved to", relocate, "PATH"),
)
