"""A private view of the repository, which a confined Git may write.

It is a Git directory with its own index, refs, config and new objects. It borrows the user's objects.
The worktree's real Git directory stays the truth: the view is filled from it before each use, and what
a program did in the view counts only once the supervisor has checked it and taken it over.
"""

import hashlib
import os
import shlex
import shutil
from pathlib import Path

import msgspec
import trio

from supervisor.base.storage import remove_tree, writing_to
from supervisor.git import filter_data, unfinished
from supervisor.git.unfinished import Unfinished
from supervisor.git.untrusted_folder import Stamp, UntrustedFolder
from supervisor.git.user_config import UserConfig
from supervisor.git.worktree import Worktree, restore_file

FORMAT = 1
_COPIED = ("info/exclude", "info/attributes", "info/grafts", "shallow")
_LOCKS = ("index.lock", "HEAD.lock", "packed-refs.lock", "refs/stash.lock")
_NOT_SHOWN = (b"refs/stash", b"refs/tinyharness/")
# Only this worktree's Git is sent to the view. A repository that a test makes, or a submodule, is not.
_WRAPPER = """#!/bin/sh
is_in_the_worktree() {{
    while [ $# -gt 0 ]; do
        case $1 in
        -C) [ -z "$2" ] || cd -- "$2" || return; shift ;;
        -c | --config-env | --namespace | --work-tree) shift ;;
        --git-dir* | --bare | init | clone) return 1 ;;
        -*) ;;
        *) break ;;
        esac
        [ $# -eq 0 ] || shift
    done
    [ "$({git} rev-parse --absolute-git-dir)" = {real} ]
}}
if (is_in_the_worktree "$@") 2>/dev/null; then export GIT_DIR={view} GIT_WORK_TREE={worktree}; fi
exec {git} "$@"
"""


class Seed(msgspec.Struct, frozen=True):
    """The worktree's Git state when the view last agreed with it."""

    format: int
    tip: str
    unfinished: Unfinished
    index: Stamp | None
    view_digest: str


class View:
    def __init__(self, folder: Path, worktree: Worktree, *, lasting: bool) -> None:
        self.lasting = lasting
        self.folder = folder
        """The view's own folder. A sandbox can write only `git_dir` in it."""
        self.git_dir = folder / "git"
        self.files = UntrustedFolder(self.git_dir)
        self.pointer = folder / "pointer"
        """What the worktree's `.git` file would hold if it led here."""
        self.programs = folder / "bin"
        """A folder with a `git` that uses the view, for sandboxes that cannot replace `.git`."""
        self.seed_index = folder / "index"
        self._filling = folder / "filling"
        """It exists while the view is half filled, so that a crash then is not taken for a program's work."""
        self._worktree = worktree
        self._is_set_up = False

    def seed(self) -> Seed | None:
        try:
            seed = msgspec.msgpack.decode((self.folder / "seed").read_bytes(), type=Seed)
        except (OSError, msgspec.DecodeError):
            return None
        return seed if seed.format == FORMAT else None

    def has_changed(self) -> bool:
        seed = self.seed()
        return seed is not None and not self._filling.exists() and seed.view_digest != self._digest()

    def has_other_refs_changed(self) -> bool:
        """Whether a program moved or deleted one of the user's branches or tags, as the view shows them."""
        given = UntrustedFolder(self.folder).read("refs") or b""
        loose = [
            name for name in self.files.files_in("refs") if name.startswith(("refs/heads/", "refs/tags/"))
        ]
        is_moved = any(os.fsencode(f" {name}\n") in given for name in loose)
        return is_moved or self.files.read("packed-refs") != given

    def discard(self) -> None:
        with writing_to(self.folder):
            (self.folder / "seed").unlink(missing_ok=True)
            # Empty the folder but keep it, since a running sandbox has it mounted or open.
            self.git_dir.chmod(0o700)
            for name in self.files.names_in("."):
                self.files.remove(name)
        self._is_set_up = False

    def remove(self) -> None:
        with writing_to(self.folder):
            remove_tree(self.folder)

    async def fill(self, config: UserConfig, settings: bytes, *, with_refs: bool = True) -> None:
        """Brings in what has changed in the worktree's Git. The rest stays as the last program left it."""
        worktree = self._worktree
        if self.git_dir.is_dir() and self.seed() is None:
            self.discard()
        listing = ("for-each-ref", "--format=%(objectname) %(refname)")
        refs = await worktree.admin_git.output(*listing) if with_refs or not self._is_set_up else None
        tip = await worktree.tip()
        now = await worktree.unfinished()

        def write() -> None:
            if not self._is_set_up:
                self._set_up(config)
            self.write_settings(settings)
            if refs is not None:
                self._write_refs(refs)
            self._follow(tip, now)

        with writing_to(self.folder):
            await trio.to_thread.run_sync(write)

    async def agree(self, *, head: bool = False, index: bool = False) -> None:
        """Reseeds after a takeover. `head` and `index` reset the parts that were not taken as they were."""
        tip = await self._worktree.tip()
        now = await self._worktree.unfinished()
        with writing_to(self.folder):
            self._write_seed(tip, now, head=head, index=index)

    def _set_up(self, config: UserConfig) -> None:
        worktree = self._worktree
        self.programs.mkdir(parents=True, exist_ok=True, mode=0o700)
        self.git_dir.mkdir(exist_ok=True)
        restore_file(self.pointer, b"gitdir: %s\n" % bytes(self.git_dir))
        paths = {"real": worktree.git_dir, "view": self.git_dir, "worktree": worktree.path}
        quoted = {name: shlex.quote(str(path)) for name, path in paths.items()}
        wrapper = _WRAPPER.format(git=shlex.quote(shutil.which("git") or "git"), **quoted)
        if restore_file(self.programs / "git", wrapper.encode()):
            (self.programs / "git").chmod(0o700)

        self.files.write("objects/info/alternates", bytes(worktree.common_dir / "objects") + b"\n")
        copied = {name: worktree.common_dir / name for name in _COPIED}
        copied["info/sparse-checkout"] = worktree.git_dir / "info/sparse-checkout"
        for name, source in copied.items():
            if source.is_file():
                self.files.write(name, source.read_bytes())
            else:
                self.files.remove(name)
        if config.has_other_filters:
            filter_data.link_into_view(worktree.common_dir, self.files)
        # A killed program leaves its locks behind, and no program is running now.
        for lock in (*_LOCKS, f"{worktree.ref}.lock"):
            self.files.remove(lock)
        self._is_set_up = True

    def write_settings(self, settings: bytes) -> None:
        """Resets config and hooks before every use, so no command can plant a program for a later one."""
        with writing_to(self.folder):
            if self.files.read("config") != settings:
                self.files.write("config", settings)
            self.files.remove("commondir")
            self.files.link("hooks", self._worktree.common_dir / "hooks")

    def _write_refs(self, listing: bytes) -> None:
        """Branches and tags are always as the user has them. Other refs keep what a command fetched."""
        rows = [row for row in listing.splitlines() if not row.partition(b" ")[2].startswith(_NOT_SHOWN)]
        copy = self.folder / "refs"
        earlier = set(copy.read_bytes().splitlines()) if copy.is_file() else set()
        overriding = {
            row.partition(b" ")[2].decode(errors="surrogateescape")
            for row in rows
            if row not in earlier or b" refs/heads/" in row or b" refs/tags/" in row
        }
        for name in overriding.intersection(self.files.files_in("refs")) - {self._worktree.ref}:
            self.files.remove(name)
        content = b"".join(row + b"\n" for row in rows if not row.endswith(self._worktree.ref.encode()))
        self.files.write("packed-refs", content)
        restore_file(copy, content)

    def _follow(self, tip: str, now: Unfinished) -> None:
        seed = self.seed()
        head = seed is None or self._filling.exists() or (seed.tip, seed.unfinished) != (tip, now)
        if head or (seed and seed.index != self._worktree.index_stamp()):
            self._filling.touch()
            self._write_seed(tip, now, head=head, index=True)
            self._filling.unlink()

    def _write_seed(self, tip: str, now: Unfinished, *, head: bool, index: bool) -> None:
        worktree = self._worktree
        if head:
            self.files.write(worktree.ref, f"{tip}\n".encode())
            self.files.write("HEAD", f"{now.detached_at or f'ref: {worktree.ref}'}\n".encode())
            unfinished.write_files(self.git_dir, now.files)
        stamp = self._worktree.index_stamp()
        self.seed_index.unlink(missing_ok=True)
        if stamp:
            # The copy keeps the time, by which Git tells which entries it must read again.
            shutil.copy2(worktree.git_dir / "index", self.seed_index)
        if index:
            self.copy_seed_index("index")
        seed = Seed(FORMAT, tip, now, stamp, self._digest())
        UntrustedFolder(self.folder).write("seed", msgspec.msgpack.encode(seed))

    def copy_seed_index(self, name: str) -> None:
        if not self.seed_index.exists():
            return self.files.remove(name)
        for shared in self._worktree.git_dir.glob("sharedindex.*"):
            self.files.link(shared.name, shared)
        modified_ns = self.seed_index.stat().st_mtime_ns
        return self.files.write(name, self.seed_index.read_bytes(), modified_ns=modified_ns)

    def real_index_has_changed(self) -> bool:
        seed = self.seed()
        return seed is None or seed.index != self._worktree.index_stamp()

    def _digest(self) -> str:
        """Hashes everything in the view that a takeover would read."""
        contents = [self.files.read(name) for name in ("HEAD", self._worktree.ref)]
        stamps = [self.files.stamp(name) for name in ("index", "logs/HEAD", "logs/refs/stash")]
        state = (contents, stamps, unfinished.read_files(self.git_dir))
        return hashlib.sha256(msgspec.msgpack.encode(state)).hexdigest()
