"""Starting a background process, and telling the model how one stands."""

import contextlib
import logging
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import trio

from protocol import records as r
from protocol.errors import Failure
from protocol.session import Operation
from protocol.tools.outcome import Outcome, ToolError
from protocol.tools.shell import Shell
from supervisor.agent.tools.handler import Toolbox
from supervisor.base.concurrency import first_of
from supervisor.policy.sandbox_denials import NO_LOOPBACK
from supervisor.processes.background import BackgroundProcess, Exit, Launch
from supervisor.processes.log import end_of
from supervisor.sessions.live import LiveSession
from supervisor.sessions.processes import MOST_RUNNING

FIRST_OUTPUT_SECONDS = 1
READ_CHARACTERS = 24_000
NO_TIMEOUT = "`timeout` does not apply in the background. End it with the process tool."
_SHOW_EVERY_SECONDS = 0.25
# Python holds back what it prints to a pipe, such as a server's address.
_UNBUFFERED = {"PYTHONUNBUFFERED": "1"}
log = logging.getLogger(__name__)


def require_room(session: LiveSession) -> None:
    if len(session.processes.running) >= MOST_RUNNING:
        names = ", ".join(session.processes.running)
        raise ToolError(f"A session can have {MOST_RUNNING} background processes. Stop one of {names} first.")


async def start(toolbox: Toolbox, operation: Operation, tool: Shell, folder: Path) -> Outcome:
    """Returns once the process has a port, has ended, or has had a moment to print. Raises `RunnerLost`."""
    context = toolbox.context
    session = context.session
    service = context.service
    policy, environment = await toolbox.shell.sandbox_for(tool, folder)
    launch = Launch(tool.command, str(folder), policy, environment | _UNBUFFERED)
    name = f"p{len(session.state.processes) + 1}"
    process = BackgroundProcess(
        service.children, session.processes.network, lambda: dict(session.state.ports.numbers)
    )
    session.processes.add(name, process)
    try:
        await context.advance(r.ProcessStarted(name, context.id, operation.id))
    except BaseException:
        session.processes.remove(name, session.state)
        raise
    service.nursery.start_soon(_keep, toolbox, name, process, launch)
    try:
        with trio.move_on_after(FIRST_OUTPUT_SECONDS):
            await session.changed.until(lambda: process.links or name not in session.processes.running)
    except trio.Cancelled:  # Its call did not end, so it ends as any command would.
        with trio.CancelScope(shield=True):
            await session.processes.stop(name)
        raise
    result = await standing(session, name)
    has_failed = name not in session.processes.running and result.get("exitCode") != 0
    if has_failed:
        result |= await toolbox.shell.hints(tool, policy, result["output"], has_failed=True)
    if "timeout" in (operation.call.arguments if operation.call else {}):
        result.setdefault("note", NO_TIMEOUT)
    if policy.level in ("reduced", "seatbelt") and not tool.network:
        result["sandbox"] = NO_LOOPBACK
    return Outcome(result, failed=has_failed)


async def standing(session: LiveSession, name: str) -> dict[str, Any]:
    """Returns a call's result: the process's state and links, and the output that the model has not read."""
    processes = session.processes
    await processes.look_for_ports()
    await session.learn_secrets()
    view = processes.view(session.state, name)
    unread = processes.log_of(name).unread
    processes.log_of(name).mark_as_read()
    output = processes.redacted(name, end_of(unread, READ_CHARACTERS))
    result: dict[str, Any] = {
        "process": name,
        "state": view.state,
        "standing": view.standing,
        "output": output if len(unread) <= READ_CHARACTERS else f"[Earlier output is left out.]\n{output}",
    }
    optional = {
        "exitCode": view.exit_code,
        "note": view.reason,
        "ports": msgspec.to_builtins(view.ports) or None,
    }
    return result | {field: value for field, value in optional.items() if value is not None}


async def _keep(toolbox: Toolbox, name: str, process: BackgroundProcess, launch: Launch) -> None:
    """Runs in the service's nursery, and keeps the session in memory for as long as the process runs."""
    session = toolbox.context.session

    async def show_output() -> NoReturn:
        while True:
            news = process.changed.next
            await session.learn_secrets()
            await session.processes.show_output(name)
            await trio.sleep(_SHOW_EVERY_SECONDS if process.log.text else 0)
            await news.wait()

    try:
        async with toolbox.context.service.sessions.use(session.files.id):
            try:
                ended = await first_of(lambda: process.run(launch), show_output)
            except Exception:
                log.exception("A background process hit a defect.")
                ended = Exit("killed", reason="TinyHarness hit an internal error.")
            if ended.ending == "exited":
                await toolbox.spans.note_the_exit_of_a_job()
            await session.learn_secrets()
            await session.processes.show_output(name, is_final=True)
            with contextlib.suppress(Failure):  # It is then shown as one that ended with the service.
                await session.record(r.ProcessEnded(name, *ended))
    finally:
        session.processes.remove(name, session.state)
