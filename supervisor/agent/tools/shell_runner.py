"""A turn's shell commands. Those that are allowed the same things share a sandbox."""

import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import trio
from msgspec.structs import replace

from protocol.sandbox import Policy, Run
from protocol.tools.shell import NO_OUTPUT, Shell
from supervisor.agent.commit.git_takeover import Takeover
from supervisor.agent.commit.git_takeover_rules import OTHER_REFS
from supervisor.agent.turn.context import TurnContext
from supervisor.git.program import GitFailed
from supervisor.policy import sandbox_denials
from supervisor.processes.runner import LONGEST_TIMEOUT_SECONDS, Runner, RunnerLost, Runners, shell_command
from supervisor.sandbox.confinement import Confinement, Sandbox

LEFT_RUNNING = (
    "What it left running ends with this turn. To keep a server up, start it with background: true."
)
_KILLED = (-signal.SIGKILL, 128 + signal.SIGKILL)


class ShellRunner(Runners):
    def __init__(self, context: TurnContext, confinement: Confinement) -> None:
        super().__init__()
        self._context = context
        self.confinement = confinement
        self._is_confined = confinement.bounds.level != "none"
        self._takeover = Takeover(context, confinement)

    async def run(self, tool: Shell, folder: Path, show: Callable[[str], None]) -> dict[str, Any]:
        earlier = await self._takeover.take()
        result = await self._run(tool, folder, show)
        if self._mentions_git(tool) and self.confinement.view.has_other_refs_changed():
            earlier.notes.append(OTHER_REFS)
        outcome = await self._takeover.take(by_user=self._is_the_users_git(tool))
        if notes := [*earlier.notes, *outcome.notes]:
            result["output"] += "\n[TinyHarness] " + "\n".join(notes)
        # A refused takeover fails the command, as `git commit` fails when a hook refuses.
        return result | {"exitCode": result["exitCode"] or 1} if outcome.refused else result

    def _mentions_git(self, tool: Shell) -> bool:
        """Listing the refs takes a process, so other commands make do with the turn's first list."""
        return "git" in tool.command

    def _is_the_users_git(self, tool: Shell) -> bool:
        turn = self._context.turn
        is_typed = turn.kind == "command" and turn.prompt.startswith("!")
        return is_typed and tool.command.split()[:1] == ["git"]

    async def sandbox_for(self, tool: Shell, folder: Path) -> Sandbox:
        """Returns a command's sandbox, in which Git can only read. Raises `RunnerLost`."""
        reads = [folder / os.path.expanduser(name) for name in tool.reads]
        return await self.sandbox_with(network=tool.network, reads=reads)

    async def sandbox_with(
        self,
        *,
        network: bool,
        writing: bool = True,
        reads: Sequence[Path] = (),
        programs: Sequence[Path] = (),
    ) -> Sandbox:
        session = self._context.session
        workspace = self._context.workspace
        reads = [*workspace.readable(), *reads]
        skills = [Path(name) for name in session.state.skill_folders]
        policy, environment = await self.confinement.for_command(
            network=network, reads=reads, writing=writing, programs=programs
        )
        loopback = await workspace.open_loopback()
        await trio.to_thread.run_sync(session.secret_files.search_too, [*reads, *skills])
        return Sandbox(replace(self.confinement.with_skills(policy, skills), loopback=loopback), environment)

    async def _run(self, tool: Shell, folder: Path, show: Callable[[str], None]) -> dict[str, Any]:
        sandbox = await self.sandbox_for(tool, folder)
        try:
            sandbox = await self.confinement.with_session_view(sandbox, with_refs=self._mentions_git(tool))
        except GitFailed as error:
            raise RunnerLost(f"Git's state could not be read, so nothing ran. {error.message}") from None
        policy, environment = sandbox
        runner = self._runners.setdefault(policy, Runner(self._context.service.children, policy))
        seconds = min(tool.timeout, LONGEST_TIMEOUT_SECONDS)
        done = await runner.run(Run(shell_command(tool.command), str(folder), environment, seconds), show)
        flags = {"timedOut": done.timed_out, "truncated": done.truncated}
        result: dict[str, Any] = {"output": done.output or NO_OUTPUT, "exitCode": done.exit_code}
        result |= {name: True for name, is_set in flags.items() if is_set}
        if done.left_its_own:
            result["note"] = LEFT_RUNNING
        if self._context.workspace.worktree.repair_pointers():
            return result | {
                "sandbox": "The command changed .git, which was put back. Leave Git's metadata alone."
            }
        if done.exit_code in _KILLED:
            return result | {"note": "It was killed. The system does that when memory runs out."}
        return result | await self.hints(tool, policy, done.output, has_failed=bool(done.exit_code))

    async def hints(self, tool: Shell, policy: Policy, output: str, *, has_failed: bool) -> dict[str, Any]:
        """Says where the sandbox may be why a command did not work."""
        if not self._is_confined:
            return {}
        if not has_failed:
            hint = {} if tool.network else sandbox_denials.explain_no_network(output)
            return hint if hint and sandbox_denials.may_hide_a_failure(tool.command) else {}
        if hidden := await trio.to_thread.run_sync(_hidden_path_in, output, policy):
            return {"sandbox": sandbox_denials.HIDDEN_AT_HOME.format(hidden)}
        return sandbox_denials.explain(output, offline=not tool.network)

    async def end(self) -> None:
        await super().end()
        self._context.workspace.worktree.repair_pointers()


def _hidden_path_in(output: str, policy: Policy) -> str | None:
    """A path that the output says cannot be found, and that the user could open."""
    settled = (*policy.writable, *policy.read_only, *policy.hidden)
    for path in sandbox_denials.unreadable_paths(output, policy.home) if policy.home else ():
        real = Path(os.path.realpath(path))
        if os.path.exists(real) and str(real) != policy.home and not any(map(real.is_relative_to, settled)):
            return path
    return None
