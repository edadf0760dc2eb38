"""Making sure that a filter gives in the sandbox what it gives for the user."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from protocol.paths import printable
from supervisor.git.confined import ConfinedGit, joined
from supervisor.git.entries import parse_index
from supervisor.git.program import GitFailed
from supervisor.policy import sandbox_denials


async def of(git: ConfinedGit, paths: Collection[bytes]) -> dict[bytes, str]:
    """Returns the filter of each path that has one. Git ignores a filter that is not configured."""
    if not (git.config.filters and paths):
        return {}
    asking = ("check-attr", "-z", "--stdin", "filter")
    fields = (await git.worktree.git.output(*asking, stdin=joined(list(paths)))).split(b"\0")[:-1]
    named = zip(fields[::3], map(os.fsdecode, fields[2::3]), strict=True)
    return {path: name for path, name in named if name in git.config.filters}


async def require_working(git: ConfinedGit, used: Mapping[bytes, str], output: str) -> None:
    """Checks the filters and their `output`, since a script can fail to read its key and still exit 0."""
    names = sorted(set(used.values()) - {"lfs"})
    if not (names and git.is_confined):
        return
    if sandbox_denials.is_denied(output):
        raise GitFailed(f"The filter {names[0]} was denied something: {output}{_advice(git)}")
    for name in names:
        await _compare_with_user_checkout(git, name)


async def _compare_with_user_checkout(git: ConfinedGit, name: str) -> None:
    """Outside the sandbox, the filter runs only as `git status` runs it: on the user's own checkout."""
    source = git.worktree.source
    project = Path(git.worktree.origin.project)
    listing = await source.attempt("--no-literal-pathspecs", "ls-files", "-s", "-z", f":(attr:filter={name})")
    tracked = parse_index(listing.output.split(b"\0")[:-1])
    path = next((path for path in tracked if _has_content(project / os.fsdecode(path))), None)
    if path is None:
        return
    hashing = ("hash-object", f"--path={os.fsdecode(path)}", str(project / os.fsdecode(path)))
    confined = (await git.output(*hashing)).strip()
    if confined == tracked[path].split()[1]:
        return
    # A filter that gives another result each time cannot be compared.
    unconfined = {(await source.attempt(*hashing)).output.strip() for _ in range(2)}
    if len(unconfined) == 1 and confined not in unconfined:
        raise GitFailed(
            f"In the sandbox, the filter {name} does not give for {printable(path)} "
            f"what it gives in your checkout.{_advice(git)}"
        )


def _has_content(file: Path) -> bool:
    return file.is_file() and not file.is_symlink() and file.stat().st_size > 0


def _advice(git: ConfinedGit) -> str:
    return sandbox_denials.sandbox_advice(sandbox_denials.OPEN_FOR_A_FILTER, git.worktree.origin.session)
