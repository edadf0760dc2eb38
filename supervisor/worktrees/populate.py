"""What a fresh checkout lacks that the source has: submodules, hooks, and the ignored files asked for."""

import functools
import os
import shutil
from pathlib import Path

import trio

from protocol.paths import printable
from supervisor.base.storage import writing_to
from supervisor.base.wording import name_paths
from supervisor.config.projects import remembered
from supervisor.git import entries
from supervisor.git.confined import is_plain_file
from supervisor.git.program import Git, GitFailed
from supervisor.git.worktree import Worktree
from supervisor.service import Service

_IGNORED = ("ls-files", "-z", "--others", "--ignored")
_MARKS_OF_AN_ENVIRONMENT = (b"pyvenv.cfg", b"conda-meta")


async def populate(service: Service, worktree: Worktree) -> list[str]:
    """For a checkout in which nothing of a model's has run. Returns what to tell the user."""
    source = Path(worktree.origin.project)
    return await _submodules(service, source, worktree.path) + await copy_ignored(service, worktree)


async def _submodules(service: Service, source: Path, target: Path) -> list[str]:
    """From the source's own copies, so no network is needed. Each is a repository of one commit."""
    if not (target / ".gitmodules").is_file():
        return []
    notes = []
    for name, entry in (await entries.index_entries(Git(service.children, "-C", str(target)))).items():
        theirs = source / os.fsdecode(name)
        ours = target / os.fsdecode(name)
        if not (entry.startswith(entries.GITLINK) and ours.is_dir()):
            continue
        if not (theirs / ".git").exists():
            notes.append(f"The submodule {printable(name)} is empty, as it is in {source}.")
            continue
        git = Git(service.children, "-C", str(ours))
        commit = entry.split()[1].decode()
        try:
            await git.output("init", "-q", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
            await git.output("fetch", "-q", "--depth=1", "--no-recurse-submodules", str(theirs), commit)
            await git.output("checkout", "-q", "--detach", commit)
        except GitFailed as error:
            raise GitFailed(f"The submodule {printable(name)} cannot be filled: {error.message}") from None
        notes += await _submodules(service, theirs, ours)
    return notes


async def env_files(worktree: Worktree) -> list[bytes]:
    """The source's `.env` files that Git ignores."""
    names = [path.name for path in Path(worktree.origin.project).glob(".env*") if path.is_file()]
    return await worktree.source.names(*_IGNORED, "--exclude-standard", "--", *names) if names else []


async def ignored_hooks(worktree: Worktree) -> list[bytes]:
    """Husky keeps its hooks in an ignored folder. Without them, Git silently commits unchecked."""
    folder = os.path.normpath(os.fsdecode(await worktree.source.configured_hooks_path()))
    if folder.startswith(("/", "~", "../")) or folder in (".", ".."):
        return []
    return await worktree.source.names(*_IGNORED, "--exclude-standard", "--", folder)


async def require_hooks(worktree: Worktree) -> None:
    root = bytes(worktree.path)
    if missing := [path for path in await ignored_hooks(worktree) if not is_plain_file(root, path)]:
        raise GitFailed(
            f"The worktree lacks the project's Git hooks: {name_paths(missing)}. "
            "Copy them again with `tinyharness prepare`, then retry the commit."
        )


async def copy_ignored(service: Service, worktree: Worktree) -> list[str]:
    """Only what Git ignores is copied, so no copy is ever committed. Nothing is overwritten."""
    source = Path(worktree.origin.project)
    wanted = set(await ignored_hooks(worktree))
    if (source / ".worktreeinclude").is_file():
        listed = await worktree.source.names(*_IGNORED, "--exclude-from=.worktreeinclude")
        wanted |= set(listed).intersection(await worktree.source.names(*_IGNORED, "--exclude-standard"))
    if (choice := remembered(service.home, str(source))) and choice.copy_env:
        wanted |= set(await env_files(worktree))
    ours = [bytes(each) + b"/" for each in (service.home.config, service.home.state, service.home.data)]
    paths = sorted(path for path in wanted if not os.path.join(bytes(source), path).startswith(tuple(ours)))
    with writing_to(worktree.path):
        return await trio.to_thread.run_sync(_copy, bytes(source), bytes(worktree.path), paths)


def _copy(source: bytes, target: bytes, paths: list[bytes]) -> list[str]:
    @functools.cache
    def environment_around(folder: bytes) -> bytes | None:
        if not folder:
            return None
        is_one = any(os.path.exists(os.path.join(source, folder, mark)) for mark in _MARKS_OF_AN_ENVIRONMENT)
        return folder if is_one else environment_around(os.path.dirname(folder))

    copied = set()
    environments = set()
    repositories = set()
    for path in paths:
        old = os.path.join(source, path)
        new = os.path.join(target, path)
        if environment := environment_around(os.path.dirname(path)):
            environments.add(environment)
        elif path.endswith(b"/"):
            repositories.add(path)
        elif not os.path.lexists(new) and os.path.realpath(new) == new:
            os.makedirs(os.path.dirname(new), exist_ok=True)
            if os.path.islink(old):  # One that leads into the source must lead into the worktree.
                link = os.readlink(old)
                os.symlink(target + link[len(source) :] if link.startswith(source + b"/") else link, new)
            else:
                shutil.copy2(old, new)
            copied.add(path.partition(b"/")[0])
    said = {
        "Copied from the source: {}.": copied,
        "Not copied, since a virtual environment would test the source's files: {}.": environments,
        "Not copied, since they are repositories of their own: {}.": repositories,
    }
    return [sentence.format(name_paths(names)) for sentence, names in said.items() if names]
