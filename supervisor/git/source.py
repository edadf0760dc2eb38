"""The user's own checkout. This module only reads it."""

import dataclasses
import os
from pathlib import Path

from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.paths import printable
from supervisor.base.wording import name_some
from supervisor.git.program import Git
from supervisor.processes.children import Children

_HARNESS_FILES = (
    b"agent.config.json",
    b".small-harness/",
    b".sessions/",
    b"opencode.json",
    b"opencode.jsonc",
    b".opencode/",
)


@dataclasses.dataclass(frozen=True)
class Source:
    root: Path
    git_dir: Path
    git: Git

    async def head(self) -> tuple[str, str | None]:
        """Returns HEAD's commit, and its branch unless HEAD is detached."""
        found = await self.git.attempt("rev-parse", "HEAD^{commit}", "--symbolic-full-name", "HEAD")
        if found.code != 0:
            raise Refusal(Code.NOT_A_REPOSITORY, f"{self.root} has no commit yet. Make a first commit there.")
        commit, name = (line.decode(errors="replace") for line in found.output.splitlines())
        return commit, None if name == "HEAD" else name.removeprefix("refs/heads/")

    async def require_clean(self, home: Home) -> None:
        folders = [path for path in (home.config, home.state, home.data) if self.root in path.parents]
        exempt = (*_HARNESS_FILES, *(bytes(path.relative_to(self.root)) + b"/" for path in folders))
        lines = await self.git.names("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
        dirty = [
            printable(line[3:]) for line in lines if not (line[:2] == b"??" and _is_among(line[3:], exempt))
        ]
        if dirty:
            raise Refusal(
                Code.DIRTY_SOURCE,
                f"{self.root} has uncommitted changes in {name_some(dirty)}. Commit or stash them first.",
            )


def _is_among(name: bytes, paths: tuple[bytes, ...]) -> bool:
    return any(name.startswith(path) if path.endswith(b"/") else name == path for path in paths)


def existing_folder(folder: str) -> Path:
    """A relative path is refused, since the service's working folder is not the client's."""
    path = None if "\0" in folder else Path(os.path.expanduser(folder))
    if not (path and path.is_absolute() and os.path.isdir(path)):
        raise Refusal(
            Code.NOT_A_REPOSITORY, f"There is no folder {folder}. Give the full path of a Git checkout."
        )
    return path


async def find_source(children: Children, folder: str) -> Source:
    path = existing_folder(folder)
    arguments = ("rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir")
    found = await Git(children, "-C", str(path)).attempt(*arguments)
    if found.code != 0:
        cause = f" ({found.errors.splitlines()[0]})" if "ownership" in found.errors else ""
        raise Refusal(
            Code.NOT_A_REPOSITORY,
            f"{path} is not a Git checkout{cause}. Choose one, or run `git init` and make a first commit.",
        )
    lines = found.output.splitlines()
    if len(lines) != 2 or any(printable(line).encode() != line for line in lines):
        raise Refusal(Code.NOT_A_REPOSITORY, "The path has a line break or is not UTF-8. Rename the folder.")
    root, git_dir = (Path(line.decode()) for line in lines)
    return Source(root, git_dir, Git(children, "-C", str(root)))
