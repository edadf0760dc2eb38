"""Runs `git` for the supervisor, with no hooks and nothing else that a worktree could supply."""

import copy
import os
import re
from collections.abc import Collection, Mapping

from protocol.errors import Code, Refusal
from protocol.text import decode
from supervisor.policy.sandbox_denials import explain_git
from supervisor.processes.children import Children, Completed, Input, inherit

# Git does not sync loose objects or refs unless asked, and must leave no process behind.
DURABLE = ("core.fsync=committed,index", "core.fsyncMethod=fsync", "gc.auto=0", "maintenance.auto=false")
INERT = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.quotePath=false",
    "worktree.useRelativePaths=false",
)
IDENTITY_VARIABLES = (
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "EMAIL",
)
AGENT_VARIABLES = ("SSH_AUTH_SOCK", "GNUPGHOME")
_FEW_PATHS = 30


def options(*settings: str) -> list[str]:
    return [word for setting in settings for word in ("-c", setting)]


def only(paths: Collection[bytes]) -> list[str]:
    """Returns a pathspec for these paths, or none if there are so many that listing all is cheaper."""
    return ["--", *map(os.fsdecode, paths)] if len(paths) <= _FEW_PATHS else []


class GitFailed(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(Code.GIT_FAILED, message)


def _whole_lines(text: str, is_cut: bool) -> str:
    text = text.removesuffix("\n")
    return text.rpartition("\n")[0] + "\n[The rest is not shown.]" if is_cut else text


class Git:
    def __init__(self, children: Children, *where: str, environment: Mapping[str, str] | None = None) -> None:
        self._children = children
        self._command = ["git", *where, "--literal-pathspecs", *options(*DURABLE, *INERT)]
        self._environment = inherit("GIT_CONFIG_GLOBAL", *IDENTITY_VARIABLES) | {
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_TERMINAL_PROMPT": "0",
        }
        self._environment |= environment or {}

    def given(self, environment: Mapping[str, str]) -> "Git":
        other = copy.copy(self)
        other._environment = self._environment | dict(environment)
        return other

    def configured(self, *settings: str) -> "Git":
        other = copy.copy(self)
        other._command = [*self._command, *options(*settings)]
        return other

    async def filter_names(self) -> set[str]:
        found = await self.attempt("config", "-z", "--name-only", "--get-regexp", r"^filter\..+\.")
        return {
            os.fsdecode(key).removeprefix("filter.").rpartition(".")[0]
            for key in found.output.split(b"\0")[:-1]
        }

    async def without_filters(self) -> "Git":
        """Git may run a filter whenever it writes an index, and a filter may be a script in the worktree."""
        off = {"clean": "", "smudge": "", "process": "", "required": "false"}
        settings = [(f"filter.{name}.{key}", off[key]) for name in await self.filter_names() for key in off]
        environment = {"GIT_CONFIG_COUNT": str(len(settings))}
        for number, (key, value) in enumerate(settings):
            environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        return self.given(environment)

    async def attempt(self, *arguments: str, stdin: Input = b"", limit: int | None = None) -> Completed:
        try:
            return await self._children.run([*self._command, *arguments], self._environment, stdin, limit)
        except FileNotFoundError:
            raise GitFailed("Git is not installed, or not on the service's PATH. Install it.") from None

    async def output(self, *arguments: str, stdin: Input = b"") -> bytes:
        return _checked(arguments[0], await self.attempt(*arguments, stdin=stdin)).output

    async def text(self, *arguments: str, stdin: bytes = b"", limit: int | None = None) -> str:
        done = _checked(arguments[0], await self.attempt(*arguments, stdin=stdin, limit=limit))
        return _whole_lines(done.output.decode(errors="replace"), done.truncated)

    async def patch(self, *arguments: str, limit: int) -> str:
        """Returns a diff as text, decoding each file's part by that file's own encoding."""
        done = _checked(arguments[0], await self.attempt(*arguments, limit=limit))
        parts = re.split(rb"(?m)^(?=diff --git )", done.output)
        return _whole_lines("".join(decode(part).stored for part in parts if part), done.truncated)

    async def configured_hooks_path(self) -> bytes:
        """The last value is our own override, so the user's is the one before it."""
        values = await self.names("config", "-z", "--get-all", "core.hooksPath")
        return values[-2].rstrip(b"/") if len(values) > 1 else b""

    async def names(self, *arguments: str) -> list[bytes]:
        """Runs a command that ends each item with NUL, and returns the items."""
        return (await self.output(*arguments)).split(b"\0")[:-1]


def _checked(subcommand: str, done: Completed) -> Completed:
    if done.code != 0:
        detail = done.errors or f"exit code {done.code}"
        raise GitFailed(f"git {subcommand} failed: {detail}{explain_git(done.errors)}")
    return done
