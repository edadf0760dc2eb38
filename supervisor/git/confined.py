"""The Git commands that can run a project's own code, through hooks or filters.

They run in a sandbox, on a private view of the repository. New objects reach the user's repository
only through `hand_over`.
"""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Self

import trio

from protocol.sandbox import Finished, Policy, Run
from supervisor.base.storage import writing_to
from supervisor.git import filter_data
from supervisor.git.program import INERT, GitFailed, options
from supervisor.git.unfinished import OBJECT_ID
from supervisor.git.user_config import UserConfig
from supervisor.git.view import View
from supervisor.git.worktree import Worktree
from supervisor.policy import sandbox_denials
from supervisor.processes.children import Children
from supervisor.processes.runner import Runner, RunnerLost

TIMEOUT_SECONDS = 600
_OUTPUT = "tinyharness-output"
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\abtnvfr]|\\[0-3][0-7]{2})*)"')


class ConfinedGit:
    def __init__(
        self,
        children: Children,
        worktree: Worktree,
        policy: Policy,
        environment: dict[str, str],
        view: View,
        config: UserConfig,
        while_hooks_run: Callable[[], AbstractAsyncContextManager[None]] = nullcontext,
    ) -> None:
        self._while_hooks_run = while_hooks_run
        self.worktree = worktree
        self.view = view
        self.config = config
        self._runner = Runner(children, policy)
        # Not by the sandbox's PATH, on which the worktree's own programs come first.
        self._program = shutil.which("git") or "git"
        self._is_offline = not policy.network
        self._home = policy.home
        self.is_confined = policy.level != "none"
        self.cannot_write = policy.level == "full" and str(worktree.path) in policy.read_only
        """Whether the sandbox makes the worktree's files read-only."""
        self._environment = environment | {"GIT_DIR": str(view.git_dir), "GIT_WORK_TREE": str(worktree.path)}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def end_processes(self) -> None:
        await self._runner.end()
        self.worktree.repair_pointers()

    async def end(self) -> None:
        await self.end_processes()
        if not self.view.lasting:
            self.view.remove()

    async def run(
        self,
        *arguments: str,
        stdin: bytes = b"",
        hooks: bool = False,
        variables: Mapping[str, str] | None = None,
        tolerate: bool = False,
        seconds: float = TIMEOUT_SECONDS,
    ) -> str:
        """Runs Git and returns all that it printed. With `tolerate`, exit code 1 is no failure."""
        environment = self._environment | dict(variables or {})
        order = Run(
            self._command(arguments, hooks=hooks), str(self.worktree.path), environment, seconds, stdin
        )
        # A hook may wait for a lock that a paused background process holds.
        async with self._while_hooks_run() if hooks and not self.cannot_write else nullcontext():
            return (await self._finish(arguments[0], order, tolerate=tolerate)).output.rstrip()

    async def output(self, *arguments: str, stdin: bytes = b"", tolerate: bool = False) -> bytes:
        """Runs Git and returns its standard output alone, byte for byte."""
        await self._run_into_a_file(arguments, stdin, tolerate=tolerate)
        return self.view.files.read(_OUTPUT) or b""

    async def output_as_a_file(self, *arguments: str) -> str:
        """Runs Git and returns the path of a file with its output. The next command replaces the file."""
        await self._run_into_a_file(arguments, b"", tolerate=False)
        return str(self.view.git_dir / _OUTPUT)

    async def hand_over(self, wanted: Sequence[str], known: Sequence[str], *, staged: bool = False) -> None:
        """Copies the new objects that `wanted` needs into the user's repository, where Git checks each."""
        revisions = [*wanted, *(f"^{name}" for name in known)]
        packing = ["pack-objects", "-q", "--revs", "--local", "--stdout", "--window=0", "--compression=0"]
        packing += ["--missing=allow-any", *(["--indexed-objects"] if staged else [])]
        await self._run_into_a_file(
            packing, "".join(f"{name}\n" for name in revisions).encode(), tolerate=False
        )
        pack = self.view.files.open(_OUTPUT)
        if pack is None:
            raise GitFailed("The new objects could not be read.")
        # Being strict would download all that a partial clone has left out.
        strictness = [] if self.config.is_partial_clone else ["--strict"]
        with pack:
            await self.worktree.repository.output("unpack-objects", "-q", *strictness, stdin=pack)
        self.view.files.remove(_OUTPUT)

    async def keep_filter_data(self) -> None:
        """Copies what filters stored for the new blobs. Without it, nobody could check them out."""
        common_dir = self.worktree.common_dir
        with writing_to(common_dir):
            await trio.to_thread.run_sync(filter_data.keep_lfs_objects, self.view.files, common_dir)
            if self.config.has_other_filters and not self.view.lasting:
                await trio.to_thread.run_sync(filter_data.keep_other_data, self.view.files, common_dir)
                filter_data.link_into_worktree(common_dir, self.worktree.git_dir)

    async def uncommitted(self, variables: Mapping[str, str] | None = None) -> tuple[list[str], list[str]]:
        """Returns the staged paths and the unstaged paths. A byte that is not UTF-8 is replaced."""
        # Without -z, since warnings come in the same stream and only lines keep them apart.
        output = await self.run("status", "--porcelain", "--no-renames", "-unormal", variables=variables)
        rows = [line for line in output.split("\n") if line[2:3] == " " and not line[:2].strip(" MTADU?")]
        staged = [_unquoted(row[3:]) for row in rows if row[0] not in " ?"]
        return staged, [_unquoted(row[3:]) for row in rows if row[1] != " "]

    async def blob_of(self, path: str, content: bytes) -> str:
        """Returns the blob id that this content would have, after any filter."""
        return (await self.run("hash-object", "--stdin", f"--path={path}", stdin=content)).split()[-1]

    async def stage_everything(self) -> str:
        """Stages everything that is not ignored, and returns the tree."""
        await self.run("add", "--all", "--sparse", "--ignore-errors", tolerate=True)
        return await self.write_tree(await self.worktree.tip())

    async def write_tree(self, parent: str, variables: Mapping[str, str] | None = None) -> str:
        tree = (await self.run("write-tree", variables=variables)).split()[-1]
        await self.hand_over([tree], [f"{parent}^{{tree}}"])
        await self.keep_filter_data()
        return tree

    def advice_on(self, output: str) -> str:
        session = self.worktree.origin.session
        if advice := sandbox_denials.explain_git(output):
            return advice
        if self.is_confined:
            return sandbox_denials.explain_commit(output, session, self._home, offline=self._is_offline)
        return ""

    def _command(self, arguments: Sequence[str], *, hooks: bool) -> tuple[str, ...]:
        return (self._program, *options(*(() if hooks else INERT)), *arguments)

    async def _run_into_a_file(self, arguments: Sequence[str], stdin: bytes, *, tolerate: bool) -> None:
        with writing_to(self.view.git_dir):
            self.view.files.remove(_OUTPUT)
        order = Run(
            self._command(arguments, hooks=False),
            str(self.worktree.path),
            self._environment,
            TIMEOUT_SECONDS,
            stdin,
            output_file=str(self.view.git_dir / _OUTPUT),
        )
        await self._finish(arguments[0], order, tolerate=tolerate)

    async def _finish(self, subcommand: str, order: Run, *, tolerate: bool) -> Finished:
        try:
            done = await self._runner.run(order)
        except RunnerLost as lost:
            raise GitFailed(f"git {subcommand} failed. {lost}") from None
        output = done.output.rstrip()
        if done.timed_out:
            raise GitTimedOut(
                f"git {subcommand} did not finish in {order.timeout:g} seconds. {output}".strip()
            )
        if done.exit_code != 0 and not (tolerate and done.exit_code == 1):
            detail = output or f"exit code {done.exit_code}"
            raise GitFailed(f"git {subcommand} failed: {detail}{self.advice_on(output)}")
        return done


class GitTimedOut(GitFailed):
    pass


def joined(paths: Sequence[bytes]) -> bytes:
    """Joins paths for the input of a Git command with `-z --stdin`."""
    return b"".join(path + b"\0" for path in paths)


def _unquoted(name: str) -> str:
    """Git quotes a name with a space, a quote or a control character like a C string."""
    quoted = _QUOTED.fullmatch(name)
    if quoted is None:
        return name
    return quoted[1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def is_plain_file(root: bytes, path: bytes) -> bool:
    """Whether a file or link is really at this path, and not reached through a link to a folder."""
    full = os.path.join(root, path)
    reached_directly = os.path.realpath(os.path.dirname(full)) == os.path.dirname(full)
    return reached_directly and (os.path.islink(full) or os.path.isfile(full))


def checked_id(output: bytes) -> str:
    """Validates an object id that a confined Git printed, since its output is untrusted."""
    if not OBJECT_ID.fullmatch(output.strip()):
        raise GitFailed("Git did not name a commit.")
    return output.strip().decode()
