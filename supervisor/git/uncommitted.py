"""A checkout's uncommitted work: which paths it is in, and its index and files as trees.

The checkout's own index is never written.
"""

import collections
import contextlib
import dataclasses
import hashlib
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import trio

from protocol.checkout import CheckoutTrees
from protocol.frames import MIB
from protocol.paths import folders_around
from supervisor.base.concurrency import both
from supervisor.base.storage import writing_to
from supervisor.git import commits, entries, tree_edits
from supervisor.git.confined import is_plain_file, joined
from supervisor.git.index_answers import remembered
from supervisor.git.program import Git
from supervisor.git.source import Source

LARGEST_UNTRACKED_FILE = 100 * MIB
MOST_FILES_IN_AN_UNTRACKED_FOLDER = 10_000
SETTINGS_FILES = (
    b"agent.config.json",
    b".small-harness/",
    b".sessions/",
    b"opencode.json",
    b"opencode.jsonc",
    b".opencode/",
    b".tinyharness/",
)
"""These are read from the checkout and may hold keys, so they are not copied while untracked."""
_UNMERGED = (b"DD", b"AU", b"UD", b"UA", b"DU", b"AA", b"UU")


@dataclasses.dataclass
class Status:
    head: str | None = None
    branch: str | None = None
    changed: set[bytes] = dataclasses.field(default_factory=set)
    """The paths whose file or index entry may differ from HEAD."""
    unmerged: set[bytes] = dataclasses.field(default_factory=set)
    unwatched: set[bytes] = dataclasses.field(default_factory=set)
    """The files that are there, and that Git was told not to look at."""
    absent: set[bytes] = dataclasses.field(default_factory=set)
    """The tracked files that a sparse checkout leaves out."""
    left_out: set[bytes] = dataclasses.field(default_factory=set)
    """Untracked paths that are too large, cannot be read, or are repositories of their own."""
    fingerprint: bytes = b""
    """It changes whenever the checkout's files do."""


def is_among(path: bytes, places: Sequence[bytes]) -> bool:
    """A place that ends in a slash stands for all that is in that folder."""
    return any(path.startswith(place) if place.endswith(b"/") else path == place for place in places)


def inside(root: Path, paths: Collection[Path]) -> list[bytes]:
    """Returns the paths that lie in the checkout, as places for `is_among`."""
    names = [bytes(path.relative_to(root)) for path in paths if root in path.parents]
    return [*names, *(name + b"/" for name in names)]


async def status(source: Source, private: Collection[Path]) -> Status:
    """Lists the uncommitted work. Nothing untracked counts below a `private` path or in a home folder."""
    found = Status()
    depth = "-uno" if Path.home().resolve().is_relative_to(source.root) else "-uall"
    listing = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all", depth)

    async def ask_for_the_flagged() -> list[bytes]:
        # The tag is S for skip-worktree, and in lower case for assume-unchanged.
        return [row[2:] for row in await source.git.names("ls-files", "-z", "-v") if row[:1] not in b"HM"]

    async def read_the_flagged() -> list[bytes]:
        found.head, found.branch = await source.position()
        return await remembered(source.own_git_dir, "flagged", ask_for_the_flagged)

    rows, flagged = await both(lambda: source.git.names(*listing), read_the_flagged)
    skipped = (*SETTINGS_FILES, *inside(source.root, private))
    untracked = {row[3:] for row in rows if row[:2] == b"??" and not is_among(row[3:], skipped)}
    found.changed = {row[3:] for row in rows if row[:2] != b"??"}
    found.unmerged = {row[3:] for row in rows if row[:2] in _UNMERGED}
    if len(untracked) > MOST_FILES_IN_AN_UNTRACKED_FOLDER:
        found.left_out = await _crowded_folders(source.git, untracked)
        untracked = {path for path in untracked if not is_among(path, list(found.left_out))}
    await trio.to_thread.run_sync(_look_at_files, found, bytes(source.root), untracked, flagged)
    return found


async def _crowded_folders(git: Git, untracked: set[bytes]) -> set[bytes]:
    """Finds folders such as a `node_modules` that nothing ignores yet."""
    folders = set(await git.names("ls-files", "-z", "--others", "--exclude-standard", "--directory"))
    sizes = collections.Counter(folder + b"/" for path in untracked for folder in folders_around(path))
    return {folder for folder in folders if sizes[folder] > MOST_FILES_IN_AN_UNTRACKED_FOLDER}


def _look_at_files(found: Status, root: bytes, untracked: set[bytes], flagged: list[bytes]) -> None:
    found.unwatched = {path for path in flagged if os.path.lexists(os.path.join(root, path))}
    found.absent = set(flagged) - found.unwatched
    found.changed |= found.unwatched
    fingerprint = hashlib.sha256(f"{found.head}".encode())
    for path in sorted(found.changed | untracked):
        full = os.path.join(root, path)
        fingerprint.update(path + b"\0")
        with contextlib.suppress(OSError):
            facts = os.lstat(full)
            fingerprint.update(b"%d %d\0" % (facts.st_ctime_ns, facts.st_size))
            is_readable = os.path.islink(full) or os.access(full, os.R_OK)
            fits = is_readable and facts.st_size <= LARGEST_UNTRACKED_FILE and not path.endswith(b"/")
            (found.changed if fits or path in found.changed else found.left_out).add(path)
    found.fingerprint = fingerprint.digest()


async def trees(source: Source, found: Status, scratch: Path, known: str | None = None) -> CheckoutTrees:
    """Returns the index and the files as trees. A path of `known` counts even if it is ignored now."""
    root = bytes(source.root)
    with _own_index(source.git, scratch, source.own_git_dir / "index") as git:
        if found.unmerged:
            head = found.head or await commits.empty_tree(git)
            committed = await entries.tree_entries(git, head, found.unmerged)
            await entries.set_entries(git, {path: committed.get(path) for path in found.unmerged}, head)
        staged = await git.text("write-tree")
        for flag in ("--no-assume-unchanged", "--no-skip-worktree") if found.unwatched else ():
            await git.output("update-index", flag, "-z", "--stdin", stdin=joined(list(found.unwatched)))
        await _add_files(git, root, found.changed)
        files = await git.text("write-tree") if found.changed else staged
        if known and (overlooked := await overlooked_files(git, root, known, files)):
            await _add_files(git, root, overlooked)
            files = await git.text("write-tree")
    return CheckoutTrees(staged, files)


async def with_files(git: Git, root: Path, tree: str, paths: Collection[bytes], scratch: Path) -> str:
    """Returns the tree with these paths as they are on disk. The index holds only them, to stay small."""
    in_tree = await entries.tree_entries(git, tree, paths)
    with _own_index(git, scratch) as apart:
        # Git needs the old entry to keep a mode or line endings that it is told not to look at.
        await entries.set_entries(apart, {path: in_tree[path] for path in paths if path in in_tree}, tree)
        await _add_files(apart, bytes(root), paths)
        on_disk = await entries.index_entries(apart)
    return await tree_edits.edited_tree(git, tree, {path: on_disk.get(path) for path in paths})


@contextlib.contextmanager
def _own_index(git: Git, scratch: Path, copy_of: Path | None = None) -> Iterator[Git]:
    with writing_to(scratch), tempfile.TemporaryDirectory(dir=scratch) as folder:
        if copy_of:
            with contextlib.suppress(FileNotFoundError):  # A new repository has no index.
                shutil.copy2(copy_of, f"{folder}/index")
        git = git.given({"GIT_INDEX_FILE": f"{folder}/index"})
        yield git.configured("core.safecrlf=false", "core.splitIndex=false")


async def overlooked_files(git: Git, root: bytes, known: str, tree: str) -> list[bytes]:
    """Returns the files of `known` that `tree` lacks although they are there. They were not deleted."""
    moves = await entries.tree_moves(git, known, tree)
    return [path for path, move in moves.items() if move.after is None and is_plain_file(root, path)]


async def _add_files(git: Git, root: bytes, paths: Collection[bytes]) -> None:
    present = sorted(path for path in paths if is_plain_file(root, path))
    if absent := sorted(set(paths).difference(present)):
        await git.output("update-index", "--force-remove", "-z", "--stdin", stdin=joined(absent))
    if present:
        adding = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
        await git.output(*adding, stdin=joined(present))
