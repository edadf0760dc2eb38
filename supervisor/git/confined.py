"""The Git calls that can run a project's own code, through hooks or filters. They run in a sandbox."""

import os
import re
import shutil
from typing import Self

from protocol.sandbox import Policy, Run
from supervisor.git.program import DURABLE, INERT, GitFailed, options
from supervisor.git.worktree import Worktree, restore_file
from supervisor.processes.children import Children
from supervisor.processes.runner import Runner, RunnerLost
from supervisor.rules import denials
from supervisor.storage import writing_to

TIMEOUT_SECONDS = 600
# The folder of packs is read-only here, so even a huge file must become a loose object.
_SETTINGS = (*DURABLE, "core.fsmonitor=false", "core.bigFileThreshold=1024g", "core.splitIndex=false")
_QUOTED = re.compile(r'"((?:[^"\\]|\\["\\abtnvfr]|\\[0-3][0-7]{2})*)"')


class ConfinedGit:
    """It stages in an index of its own, so that what the user has staged is neither committed nor lost."""

    def __init__(
        self, children: Children, worktree: Worktree, policy: Policy, environment: dict[str, str]
    ) -> None:
        self._worktree = worktree
        self._index = worktree.git_dir / "tinyharness-index"
        self._runner = Runner(children, policy)
        # Not by the sandbox's PATH, on which the worktree's own programs come first.
        self._program = shutil.which("git") or "git"
        self._is_offline = not policy.network
        self._home = policy.home
        self._is_confined = policy.level != "none"
        self.cannot_write = policy.level == "full" and str(worktree.path) in policy.read_only
        """To the worktree's files."""
        self._begun_from: str | None = None
        self._environment = environment | {
            "GIT_DIR": str(worktree.git_dir),
            "GIT_WORK_TREE": str(worktree.path),
        }
        self._config = worktree.git_dir / "config.worktree"
        self._config_before = self._config.read_bytes() if self._config.is_file() else None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.end()

    async def begin_staging(self, parent: str) -> None:
        self._copy_index()
        await self._run("read-tree", "--reset", parent)
        self._begun_from = parent

    async def stage(self, parent: str, paths: list[bytes]) -> str:
        """Returns the tree of the parent with these paths as they are on disk."""
        if self._begun_from != parent:
            await self.begin_staging(parent)
        self._begun_from = None
        root = bytes(self._worktree.path)
        present = [path for path in paths if is_plain_file(root, path)]
        if absent := sorted(set(paths).difference(present)):
            await self._run("update-index", "--force-remove", "-z", "--stdin", names=absent)
        if present:
            await self._run("update-index", "--add", "--replace", "-z", "--stdin", names=present)
        return (await self._run("write-tree")).split()[-1]

    async def stage_everything(self) -> str:
        """Returns the tree of all that is not ignored."""
        self._copy_index()
        await self._run("add", "--all", "--sparse", "--ignore-errors", tolerate=True)
        return (await self._run("write-tree")).split()[-1]

    async def uncommitted(self) -> tuple[list[str], list[str]]:
        """The names of what is staged and of what is not. A byte that is not UTF-8 is replaced."""
        # Without -z, since warnings come in the same stream and only lines keep them apart.
        output = await self._run("status", "--porcelain", "--no-renames", "-unormal", own_index=False)
        rows = [line for line in output.split("\n") if line[2:3] == " " and not line[:2].strip(" MTADU?")]
        staged = [_unquoted(row[3:]) for row in rows if row[0] not in " ?"]
        return staged, [_unquoted(row[3:]) for row in rows if row[1] != " "]

    async def blob_of(self, path: str, content: bytes) -> str:
        """The id that this content would have, after any filter."""
        return (await self._run("hash-object", "--stdin", f"--path={path}", stdin=content)).split()[-1]

    async def switch_files(self, old: str, new: str) -> None:
        """From one tree to another, keeping uncommitted changes. It changes nothing if any is in the way."""
        await self._run("update-index", "-q", "--refresh", own_index=False, tolerate=True)
        await self._run("read-tree", "-m", "-u", "--no-recurse-submodules", old, new, own_index=False)

    async def commit(self, message: str) -> str:
        """Returns what the hooks printed."""
        return await self._run(
            "commit", "-q", "--cleanup=whitespace", "-F", "-", stdin=message.encode(), hooks=True
        )

    async def end(self) -> None:
        await self._runner.end()
        self._worktree.repair_pointers()
        restore_file(self._config, self._config_before)
        self._remove_index()

    def _copy_index(self) -> None:
        self._remove_index()
        with writing_to(self._index):
            # A copy has the stat data, which saves Git from reading every file again.
            shutil.copy2(self._worktree.git_dir / "index", self._index)

    def _remove_index(self) -> None:
        self._begun_from = None
        for file in (self._index, self._index.with_suffix(".lock")):
            file.unlink(missing_ok=True)

    async def _run(
        self,
        *arguments: str,
        names: list[bytes] | None = None,
        stdin: bytes = b"",
        hooks: bool = False,
        own_index: bool = True,
        tolerate: bool = False,
    ) -> str:
        argv = (self._program, *options(*_SETTINGS, *(() if hooks else INERT)), *arguments)
        environment = self._environment | ({"GIT_INDEX_FILE": str(self._index)} if own_index else {})
        stdin = b"".join(name + b"\0" for name in names) if names else stdin
        try:
            done = await self._runner.run(
                Run(argv, str(self._worktree.path), environment, TIMEOUT_SECONDS, stdin)
            )
        except RunnerLost as lost:
            raise GitFailed(f"git {arguments[0]} failed. {lost}") from None
        output = done.output.rstrip()
        if done.timed_out:
            raise GitFailed(
                f"git {arguments[0]} did not finish in {TIMEOUT_SECONDS} seconds. {output}".strip()
            )
        if done.exit_code != 0 and not (tolerate and done.exit_code == 1):
            session = self._worktree.origin.session
            hint = (
                denials.explain_commit(output, session, self._home, offline=self._is_offline)
                if self._is_confined
                else ""
            )
            raise GitFailed(f"git {arguments[0]} failed: {output or f'exit code {done.exit_code}'}{hint}")
        return output


def _unquoted(name: str) -> str:
    """Git writes a name with a space, a quote or a control character as a string of C."""
    if (quoted := _QUOTED.fullmatch(name)) is None:
        return name
    return quoted[1].encode().decode("unicode_escape").encode("latin-1").decode(errors="replace")


def is_plain_file(root: bytes, path: bytes) -> bool:
    """A file or link that is really at this path, and not reached through a link to a folder."""
    full = os.path.join(root, path)
    reached_directly = os.path.realpath(os.path.dirname(full)) == os.path.dirname(full)
    return reached_directly and (os.path.islink(full) or os.path.isfile(full))
