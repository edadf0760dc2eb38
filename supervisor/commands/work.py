"""Edits and test runs that the user orders. Each that can change a file is a turn, and can be undone."""

import json

from protocol.conversation import ToolCall
from protocol.errors import Code, Refusal
from protocol.jobs import Planned, PlanWrite
from protocol.tools import BatchEdit, ToolError, parse_call
from protocol.views import CommandResult
from supervisor.commands.invocation import Command, Invocation, said, with_diff
from supervisor.config.files import mistake, read_text
from supervisor.rules import testing
from supervisor.rules.messages import name_some
from supervisor.turns.testing import known_paths
from supervisor.worktrees.whereabouts import make_ready

_BATCH = {"preview": "Show its diff", "apply": "All of it, or none"}
_TEST = {
    "discover": "The framework and its files",
    "run": "All, or those that match",
    "smart": "Those that the changes concern",
}


async def batch(call: Invocation) -> CommandResult:
    if call.verb not in _BATCH or not call.rest:
        raise call.misuse()
    file = call.file_to_read(call.rest)
    try:
        arguments = {"operations": json.loads(read_text(file)), "dryRun": False}
        parse_call(edit := ToolCall("preview", BatchEdit.name, arguments), (BatchEdit.name,))
    except (ValueError, RecursionError, ToolError) as error:
        raise mistake(file, str(error)) from None
    async with call.between_turns() as workspace:
        await make_ready(workspace)
        job = (await workspace.confinement()).job(call.settings().settings)
        planned = await call.service.workers.errand(job, PlanWrite(edit))
    if not isinstance(planned, Planned) or planned.instead:
        why = (
            planned.instead.get("error") if isinstance(planned, Planned) and planned.instead else "Try again."
        )
        raise Refusal(Code.CONFLICT, f"It cannot be applied, so nothing was changed. {why}")
    if call.verb == "preview":
        return with_diff(
            f"It would change {name_some([each.path for each in planned.files])}.",
            call.session.redactor.text(planned.diff),
        )
    await call.use(BatchEdit.name, **arguments)
    return said()


async def test(call: Invocation) -> CommandResult:
    if call.verb in ("run", "smart"):
        await call.use(
            "run_tests",
            **{"mode": "pattern", "pattern": call.rest}
            if call.rest
            else {"mode": "all" if call.verb == "run" else "smart"},
        )
        return said()
    if call.verb not in ("", "discover"):
        raise call.misuse()
    async with call.between_turns() as workspace:
        await make_ready(workspace)
        paths = await known_paths(workspace.worktree)
    if (framework := testing.detect(paths)) is None:
        return said("No test framework was found.")
    files = testing.test_files(framework, paths)
    return said(f"{framework.name}, run as `{framework.command}`. Test files: {name_some(files) or 'none'}.")


COMMANDS = (
    Command(
        "/batch",
        "Apply a JSON array of batch_edit operations",
        batch,
        "preview|apply FILE",
        _BATCH,
        remote=True,
    ),
    Command(
        "/test", "Find or run the project's tests", test, "discover|run [PATTERN]|smart", _TEST, remote=True
    ),
)
