"""What a fresh checkout lacks that the source has: submodules, hooks, and the ignored files asked for."""

import functools
import os
import shutil
from pathlib import Path

import trio

from protocol.home import Home
from protocol.paths import printable
from supervisor.base.storage import writing_to
from supervisor.base.wording import name_paths
from supervisor.config.worktree_choices import remembered
from supervisor.git import entries
from supervisor.git.confined import is_plain_file
from supervisor.git.program import Git, GitFailed
from supervisor.git.worktree import Worktree
from supervisor.processes.children import Children

_IGNORED = ("ls-files", "-z", "--others", "--ignored")
_ENVIRONMENT_FILES = (b"pyvenv.cfg", b"conda-meta")


async def populate(children: Children, home: Home, worktree: Worktree) -> list[str]:
    """Fills a checkout, and returns notes for the user. Nothing of a model's may have run in it yet."""
    source = Path(worktree.origin.project)
    return await _submodules(children, source, worktree.path) + await copy_ignored(home, worktree)


async def _submodules(children: Children, source: Path, target: Path) -> list[str]:
    """Fills each submodule with one commit from the source's copy, so no network is needed."""
    if not (target / ".gitmodules").is_file():
        return []
    notes = []
    for name, entry in (await entries.index_entries(Git(children, "-C", str(target)))).items():
        in_source = source / os.fsdecode(name)
        in_worktree = target / os.fsdecode(name)
        if not (entry.startswith(entries.GITLINK) and in_worktree.is_dir()):
            continue
        if not (in_source / ".git").exists():
            notes.append(f"The submodule {printable(name)} is empty, as it is in {source}.")
            continue
        git = Git(children, "-C", str(in_worktree))
        commit = entry.split()[1].decode()
        try:
            await git.output("init", "-q", f"--object-format={'sha1' if len(commit) == 40 else 'sha256'}")
            await git.output("fetch", "-q", "--depth=1", "--no-recurse-submodules", str(in_source), commit)
            await git.output("checkout", "-q", "--detach", commit)
        except GitFailed as error:
            raise GitFailed(f"The submodule {printable(name)} cannot be filled: {error.message}") from None
        notes += await _submodules(children, in_source, in_worktree)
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


async def ignored_to_copy(home: Home, worktree: Worktree) -> set[bytes]:
    source = Path(worktree.origin.project)
    wanted = set(await ignored_hooks(worktree))
    if (source / ".worktreeinclude").is_file():
        listed = await worktree.source.names(*_IGNORED, "--exclude-from=.worktreeinclude")
        wanted |= set(listed).intersection(await worktree.source.names(*_IGNORED, "--exclude-standard"))
    choice = remembered(home, str(source))
    if choice and choice.copy_env:
        wanted |= set(await env_files(worktree))
    private = tuple(bytes(folder) + b"/" for folder in (home.config, home.state, home.data))
    return {path for path in wanted if not os.path.join(bytes(source), path).startswith(private)}


async def copy_ignored(home: Home, worktree: Worktree) -> list[str]:
    """Only what Git ignores is copied, so that no turn commits a copy. Nothing is overwritten."""
    source = Path(worktree.origin.project)
    paths = sorted(await ignored_to_copy(home, worktree))
    with writing_to(worktree.path):
        return await trio.to_thread.run_sync(_copy, bytes(source), bytes(worktree.path), paths)


def _copy(source: bytes, target: bytes, paths: list[bytes]) -> list[str]:
    @functools.cache
    def environment_around(folder: bytes) -> bytes | None:
        if not folder:
            return None
        is_one = any(os.path.exists(os.path.join(source, folder, name)) for name in _ENVIRONMENT_FILES)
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
    templates = {
        "Copied from the source: {}.": copied,
        "Not copied, since a virtual environment would test the source's files: {}.": environments,
        "Not copied, since they are repositories of their own: {}.": repositories,
    }
    return [sentence.format(name_paths(names)) for sentence, names in templates.items() if names]
