"""Where other tools keep instruction files, and which files their settings name."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from wcmatch import glob

from protocol.preferences import Inherit
from supervisor.config.compat.places import config_folder
from supervisor.git.source import is_ignored

FILES_OF_A_PATTERN = 50


class NamedFile(NamedTuple):
    name: str
    path: Path
    root: Path
    """The file may be read only if it lies inside this folder."""


def user_folders(inherit: Inherit, environment: Mapping[str, str]) -> list[Path]:
    """Lists the folders in which other tools look for the user's own instructions, in order."""
    opencode = config_folder(environment, "opencode") if inherit.opencode else None
    if opencode and opencode.is_dir():
        return [opencode, Path(environment["HOME"], ".claude")]
    return []


def matching(
    patterns: Iterable[tuple[str, str]], worktree: Path, project: Path, environment: Mapping[str, str]
) -> Iterator[NamedFile]:
    """Yields the files that inherited patterns name. Each pattern comes with its scope.

    A project's own patterns are looked for in the worktree, where the model could read the files anyway.
    Markdown files that Git ignores are only in the checkout, so those are taken from there.
    """
    user = glob.escape(str(Path(environment["HOME"])))
    for pattern, scope in patterns:
        base = worktree if scope == "project" else project
        root = Path("/") if pattern.startswith(("/", "~")) or ".." in pattern else base
        expanded = f"{user}{pattern[1:]}" if pattern.startswith("~/") else pattern
        names = glob.iglob(expanded, flags=glob.GLOBSTAR | glob.BRACE, root_dir=base)
        for name in sorted(itertools.islice(names, FILES_OF_A_PATTERN)):
            yield NamedFile(name, base / name, root)
        if root == worktree:
            names = glob.iglob(expanded, flags=glob.GLOBSTAR | glob.BRACE, root_dir=project)
            for name in sorted(itertools.islice(names, FILES_OF_A_PATTERN)):
                is_only_there = name.lower().endswith(".md") and not (worktree / name).exists()
                if (
                    is_only_there
                    and not (project / name).is_symlink()
                    and is_ignored(project, project / name)
                ):
                    yield NamedFile(name, project / name, project)
