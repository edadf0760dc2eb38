"""`/batch` and `/test`. Whatever can change a file runs as a turn, so it can be undone."""

import json

from protocol.conversation import ToolCall
from protocol.errors import Code, Refusal
from protocol.jobs import Planned, PlanWrite
from protocol.tools import parse_call
from protocol.tools.batch_edit import BatchEdit
from protocol.tools.outcome import ToolError
from protocol.views import CommandResult
from supervisor.agent.tools import test_frameworks
from supervisor.agent.tools.handlers.testing import known_paths
from supervisor.base.wording import name_some
from supervisor.commands.invocation import Invocation, SlashCommand, diff_result, text_result
from supervisor.config.files import mistake, read_text
from supervisor.worktrees.external_changes import make_ready

_BATCH = {"preview": "Show its diff", "apply": "All of it, or none"}
_TEST = {
    "discover": "The framework and its files",
    "run": "All, or those that match",
    "smart": "Those that the changes concern",
}


async def batch(invocation: Invocation) -> CommandResult:
    if invocation.verb not in _BATCH or not invocation.rest:
        raise invocation.usage_error()
    file = invocation.file_to_read(invocation.rest)
    try:
        arguments = {"operations": json.loads(read_text(file)), "dryRun": False}
        edit = ToolCall("preview", BatchEdit.name, arguments)
        parse_call(edit, (BatchEdit.name,))
    except (ValueError, RecursionError, ToolError) as error:
        raise mistake(file, str(error)) from None
    async with invocation.between_turns() as workspace:
        await make_ready(workspace)
        job = (await workspace.confinement()).job(invocation.settings().settings)
        planned = await invocation.service.workers.run_job(job, PlanWrite(edit))
    if not isinstance(planned, Planned) or planned.instead:
        why = (
            planned.instead.data.get("error")
            if isinstance(planned, Planned) and planned.instead
            else "Try again."
        )
        raise Refusal(Code.CONFLICT, f"It cannot be applied, so nothing was changed. {why}")
    if invocation.verb == "preview":
        return diff_result(
            f"It would change {name_some([changed.path for changed in planned.files])}.",
            invocation.session.redactor.text(planned.diff),
        )
    await invocation.call_tool(BatchEdit.name, **arguments)
    return text_result()


async def test(invocation: Invocation) -> CommandResult:
    if invocation.verb in ("run", "smart"):
        if invocation.rest:
            await invocation.call_tool("run_tests", mode="pattern", pattern=invocation.rest)
        else:
            await invocation.call_tool("run_tests", mode="all" if invocation.verb == "run" else "smart")
        return text_result()
    if invocation.verb not in ("", "discover"):
        raise invocation.usage_error()
    async with invocation.between_turns() as workspace:
        await make_ready(workspace)
        paths = await known_paths(workspace.worktree)
    if (framework := test_frameworks.detect(paths)) is None:
        return text_result("No test framework was found.")
    files = test_frameworks.test_files(framework, paths)
    return text_result(
        f"{framework.name}, run as `{framework.command}`. Test files: {name_some(files) or 'none'}."
    )


COMMANDS = (
    SlashCommand(
        "/batch",
        "Apply a JSON array of batch_edit operations",
        batch,
        "preview|apply FILE",
        _BATCH,
        remote=True,
    ),
    SlashCommand(
        "/test", "Find or run the project's tests", test, "discover|run [PATTERN]|smart", _TEST, remote=True
    ),
)
