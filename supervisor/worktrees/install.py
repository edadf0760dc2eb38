"""Installing a project's dependencies: the user's own command, confined, with the network."""

import contextlib
import os
import shutil
from typing import NamedTuple

from msgspec.structs import replace

from protocol import records as r
from protocol.conversation import ToolCall
from protocol.errors import Failure
from protocol.paths import printable
from protocol.sandbox import Finished, Run
from protocol.session import Operation, Session
from protocol.states import OperationState
from protocol.views import Preparation
from supervisor.base.concurrency import first_of
from supervisor.checkpoints.store import CheckpointError
from supervisor.config.worktree_choices import remember, remembered
from supervisor.policy import sandbox_denials
from supervisor.processes.runner import Runner, RunnerLost, shell_command
from supervisor.sessions import operations
from supervisor.sessions.live import Live
from supervisor.worktrees.installers import install_command
from supervisor.worktrees.populate import env_files
from supervisor.worktrees.workspace import Workspace

TIMEOUT_SECONDS = 60 * 60
_LINES_KEPT = 30
_AGAIN = "To run it again, use /prepare or `tinyharness prepare`."


async def preparation(workspace: Workspace) -> Preparation:
    project = workspace.worktree.origin.project
    choice = remembered(workspace.service.home, project)
    names = list(map(printable, await env_files(workspace.worktree)))
    if choice:
        return Preparation(install=choice.install, env_files=names, copy_env=choice.copy_env, offered=False)
    command = install_command(
        os.listdir(project), lambda name: bool(shutil.which(name, path=workspace.session.search_path))
    )
    return Preparation(install=command, env_files=names, copy_env=bool(names), offered=bool(command or names))


class Installing(NamedTuple):
    notes: list[str]
    records: list[r.Record]


async def for_a_new_session(workspace: Workspace) -> Installing:
    """Proposes the install that the user chose for the project, or says why it does not run."""
    state = workspace.session.state
    choice = remembered(workspace.service.home, state.origin.project)
    if not (choice and choice.install):
        return Installing([], [])
    if choice.failed:
        return Installing([f"`{choice.install}` failed last time, so it was not run. {_AGAIN}"], [])
    if (await workspace.service.sandbox()).level == "none":
        return Installing(["With no sandbox, the install runs only if you ask: `tinyharness prepare`."], [])
    return Installing([], [propose(state.next_operation_id(), choice.install)])


def propose(operation: str, command: str) -> r.Record:
    """Returns the record that makes the driver run the install, ahead of any turn."""
    call = ToolCall("install", "shell", {"command": command, "network": True})
    return r.OperationProposed(None, operation, "install", call=call)


async def run(workspace: Workspace, operation: Operation) -> None:
    assert operation.call
    session = workspace.session
    command = operation.call.arguments["command"]
    confinement = await workspace.confinement()
    policy, environment = await confinement.for_command(network=True, reads=workspace.readable())
    runner = Runner(workspace.service.children, policy)
    order = Run(shell_command(command), str(workspace.worktree.path), environment, TIMEOUT_SECONDS)

    def is_stopped(state: Session) -> bool:
        return not state.operations[operation.id].is_open

    def show(output: str) -> None:
        session.show(Live(operation.id, session.redactor.so_far(output)))

    async def install() -> Finished:
        await workspace.break_hard_links(await workspace.capture())
        async with session.processes.resumed():
            return await runner.run(order, show)

    async def stopped() -> Finished:
        await session.changed.until(lambda: is_stopped(session.state))
        return Finished("", -1)

    if not await session.decide(
        lambda state: [] if is_stopped(state) else [r.IntentCommitted(None, operation.id)]
    ):
        return
    try:
        done = await first_of(install, stopped)
    except (RunnerLost, CheckpointError) as lost:
        done = Finished(str(lost), -1)
    finally:
        await runner.end()
        session.show(None)
    with contextlib.suppress(OSError):
        workspace.worktree.repair_pointers()
    await workspace.remove_leftovers()
    if not is_stopped(session.state):
        _remember_the_outcome(workspace, command, failed=done.exit_code != 0)
    await session.decide(lambda state: [] if is_stopped(state) else [_result(operation, command, done)])


def _remember_the_outcome(workspace: Workspace, command: str, *, failed: bool) -> None:
    home = workspace.service.home
    project = workspace.worktree.origin.project
    with contextlib.suppress(Failure):  # The install's own outcome must still be recorded.
        choice = remembered(home, project)
        if choice and choice.install == command and choice.failed != failed:
            remember(home, project, replace(choice, failed=failed))


def _result(operation: Operation, command: str, done: Finished) -> r.Record:
    if done.exit_code == 0:
        return operations.succeeded(operation, f"Installed with `{command}`.")
    ending = "did not finish in time" if done.timed_out else f"failed with exit code {done.exit_code}"
    hint = sandbox_denials.explain(done.output, offline=False).get("sandbox", "")
    tail = "\n".join(done.output.splitlines()[-_LINES_KEPT:])
    return operations.failed(operation, f"`{command}` {ending}. {_AGAIN} {hint}".rstrip() + f"\n{tail}")


async def settle(workspace: Workspace, operation: Operation, cause: str) -> None:
    """Ends a cut-off install as unknown. It leaves no proof, so it is not run again.

    Nothing depends on it, so nothing waits.
    """
    workspace.worktree.repair_pointers()
    note = f"{cause} The install may be incomplete. {_AGAIN}"
    await workspace.session.record(
        r.OperationUncertain(None, operation.id, cause),
        r.OperationEnded(None, operation.id, OperationState.UNKNOWN, notes=(note,)),
    )
