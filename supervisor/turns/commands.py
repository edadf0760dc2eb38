"""A turn's shell commands. Those that are allowed the same things share a sandbox."""

import os
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Any

import trio

from protocol.sandbox import Policy, Run
from protocol.tools import Shell
from supervisor.processes.confinement import Confinement
from supervisor.processes.runner import LONGEST_TIMEOUT_SECONDS, Runner, Runners, shell_command
from supervisor.rules import denials
from supervisor.turns.context import TurnContext

_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


class Commands(Runners):
    def __init__(self, context: TurnContext, confinement: Confinement) -> None:
        super().__init__()
        self._context = context
        self._confinement = confinement
        self._is_confined = confinement.bounds.level != "none"

    async def run(self, tool: Shell, show: Callable[[str], None]) -> dict[str, Any]:
        worktree = self._confinement.bounds.worktree
        reads = [*self._context.workspace.readable(), *(worktree / os.path.expanduser(n) for n in tool.reads)]
        policy, environment = await self._confinement.for_command(network=tool.network, reads=reads)
        await trio.to_thread.run_sync(self._context.session.secret_files.search_too, reads)
        runner = self._runners.setdefault(policy, Runner(self._context.service.children, policy))
        seconds = min(tool.timeout, LONGEST_TIMEOUT_SECONDS)
        done = await runner.run(Run(shell_command(tool.command), str(worktree), environment, seconds), show)
        flags = {"timedOut": done.timed_out, "truncated": done.truncated}
        result: dict[str, Any] = {"output": done.output or "(no output)", "exitCode": done.exit_code}
        result |= {name: True for name, is_set in flags.items() if is_set}
        if self._context.workspace.worktree.repair_pointers():
            return result | {
                "sandbox": "The command changed .git, which was put back. Leave Git's metadata alone."
            }
        if done.exit_code in _KILLED:
            return result | {"note": "It was killed. The system does that when memory runs out."}
        if not (done.exit_code and self._is_confined):
            return result
        if hidden := await trio.to_thread.run_sync(_hidden_path_in, done.output, policy):
            return result | {"sandbox": denials.HIDDEN_AT_HOME.format(hidden)}
        return result | denials.explain(done.output, offline=not tool.network)

    async def end(self) -> None:
        await super().end()
        self._context.workspace.worktree.repair_pointers()


def _hidden_path_in(output: str, policy: Policy) -> str | None:
    """A path that the output says cannot be found, and that the user could open."""
    settled = (*policy.writable, *policy.read_only, *policy.hidden)
    for path in denials.unreadable_paths(output, policy.home) if policy.home else ():
        real = Path(os.path.realpath(path))
        if os.path.exists(real) and str(real) != policy.home and not any(map(real.is_relative_to, settled)):
            return path
    return None
