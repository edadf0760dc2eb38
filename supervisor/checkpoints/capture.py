"""Taking a checkpoint. A walk of the worktree is the truth; an unchanged file costs one stat.

Other programs may write meanwhile. A path that vanishes is absent, and one that keeps changing is `BUSY`.
Both are allowed only for paths that Git ignores.
"""

import contextlib
import dataclasses
import errno
import hashlib
import marshal
import operator
import os
import stat
import time
from collections.abc import Callable, Collection
from pathlib import Path

import msgspec

from protocol.paths import folders_around, printable
from protocol.settings import CheckpointSettings
from supervisor.base.folder_search import is_settled
from supervisor.checkpoints.compare import Tree
from supervisor.checkpoints.limits import Tally, require_room, survey
from supervisor.checkpoints.store import (
    LARGE_BYTES,
    CheckpointError,
    Folder,
    Kind,
    Manifest,
    Node,
    Store,
    cut_into_pieces,
)

DEPTH_LIMIT = 200
_TRIES = 3
_BLOCK_BYTES = 512
_SESSIONS_WITH_LISTINGS = 16
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# Later versions of marshal write equal values differently, by what else refers to them.
_WITHOUT_SHARING = 2
# What the system says when a name has become another kind of thing since it was listed.
_REPLACED = (errno.ENOTDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)
_BUSY = Node(Kind.BUSY, 0, b"")

Signature = tuple[int, int, int, int, int]
Known = tuple[Signature, bytes]
Seen = dict[bytes, Known]
decode_seen = msgspec.msgpack.Decoder(Seen).decode
_signature: Callable[[os.stat_result], Signature] = operator.attrgetter(
    "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino", "st_mode"
)
_SIZE = 0
_CHANGED_AT = 2
_INODE = 3
_MODE = 4


@dataclasses.dataclass
class Walk:
    """What a capture noticed beside the content. A folder's path ends in a slash."""

    began: float
    folders: dict[bytes, int] = dataclasses.field(default_factory=dict)
    """The inode of each folder."""
    busy: set[bytes] = dataclasses.field(default_factory=set)
    vanished: set[bytes] = dataclasses.field(default_factory=set)
    _links: dict[tuple[int, int], list[bytes]] = dataclasses.field(default_factory=dict)

    @property
    def unread(self) -> int:
        return len(self.busy) + len(self.vanished)

    def note_link(self, path: bytes, facts: os.stat_result) -> None:
        self._links.setdefault((facts.st_ino, facts.st_nlink), []).append(path)

    def take_linked_outside(self) -> list[bytes]:
        """Returns the files that have a hard link outside the worktree, and forgets the noted links."""
        links = self._links
        self._links = {}
        return [path for (_, count), paths in links.items() if len(paths) < count for path in paths]


class _Changing(Exception):
    pass


class Capture:
    def __init__(
        self,
        store: Store,
        session: str,
        limits: CheckpointSettings,
        check_cancelled: Callable[[], None],
        ignored_among: Callable[[set[bytes]], Collection[bytes]] = lambda _: (),
    ) -> None:
        self._ignored_among = ignored_among
        self._store = store
        self._session = session
        self._check_cancelled = check_cancelled
        self._earlier_listings: dict[bytes, bytes] = {}
        self._began = time.time_ns()
        self._unvisited: set[bytes] = set()
        self._listings: dict[bytes, bytes] = {}
        self._written: list[bytes] = []
        self._limits = limits
        self._elsewhere: Tree | None = None
        """If set, this earlier checkpoint stands for every folder outside `_to_read`."""
        self._to_read: set[int] = set()
        """Inodes, since a path can be spelled in several ways where letter case does not count."""
        self.walk = Walk(self._began / 10**9)
        self.done = Tally(limits)
        self.expected: Tally | None = None
        self.reading = ""

    def take(self, files: Path | str, head: str, staged: bytes, stopped: bytes = b"") -> str:
        """Takes a checkpoint of a worktree, or of another checkpoint's files.

        Returns the checkpoint's id once all of it is synced, and what was new has been read back.
        """
        store = self._store
        with store.writing():
            sweeps = store.sweeps
            self._earlier_listings = store.listings.get(self._session, {})
            if isinstance(files, Path):
                root = self._walk(bytes(files))
                busy = tuple(sorted(self.walk.busy))
            else:
                other = store.manifest(files)
                root = other.root
                busy = other.busy
            checkpoint = self._put(msgspec.msgpack.encode(Manifest(root, head, staged, stopped, busy)))
        with store.reading():
            store.verify_all(self._written)
            if self._listings and self._reads_every_folder and store.sweeps == sweeps:
                others = [item for item in store.listings.items() if item[0] != self._session]
                store.listings = dict([*others[-_SESSIONS_WITH_LISTINGS:], (self._session, self._listings)])
        return checkpoint.hex()

    def only_around(self, worktree: Path, paths: Collection[bytes], earlier: str) -> None:
        """Has `take` read only the folders on the way to these paths, and copy the rest from `earlier`."""
        with self._store.reading():
            if not self._store.manifest(earlier).busy:
                self._elsewhere = Tree(self._store, earlier)
        for folder in {folder for path in paths for folder in folders_around(path)}:
            with contextlib.suppress(OSError):  # It is gone, as its parent's listing will show.
                self._to_read.add(os.stat(os.path.join(bytes(worktree), folder)).st_ino)

    @property
    def _reads_every_folder(self) -> bool:
        return self._elsewhere is None

    def _pause(self) -> None:
        self._check_cancelled()
        self._store.let_others_in()

    def _walk(self, worktree: bytes) -> bytes:
        database = self._store.database
        if self._reads_every_folder:
            query = "SELECT folder FROM seen WHERE session = ?"
            self._unvisited = {folder for (folder,) in database.execute(query, (self._session,))}
            if not self._unvisited:  # All of it will be read, so first find out whether that is too much.
                self.expected = survey(worktree, self._limits, self._pause)
        root = self._folder(None, worktree, b"")
        self._require_ignored()
        gone = [(self._session, folder) for folder in self._unvisited]
        database.executemany("DELETE FROM seen WHERE session = ? AND folder = ?", gone)
        return root

    def _require_ignored(self) -> None:
        unread = self.walk.busy | self.walk.vanished
        needed = unread.difference(self._ignored_among(unread)) if unread else set()
        if not needed:
            return
        path = min(needed)
        problem = "keeps changing" if path in self.walk.busy else "vanished while it was read"
        raise CheckpointError(
            f"Cannot take a checkpoint: {printable(path)} {problem}. "
            "Stop the program that writes to it, or have Git ignore it."
        )

    def _note_failure(self, path: bytes, error: OSError) -> None:
        """Raises unless the cause is that another program removed or replaced the path."""
        if error.errno == errno.ENOENT:
            self.walk.vanished.add(path)
        elif error.errno in _REPLACED:
            self.walk.busy.add(path)
        else:
            raise _unreadable(path, error) from None

    def _folder(self, parent: int | None, name: bytes, path: bytes) -> bytes:
        """Returns an empty digest for a folder that has vanished or been replaced."""
        self._pause()
        if path.count(b"/") > DEPTH_LIMIT:
            raise CheckpointError(
                f"{printable(path[:200])}… is nested deeper than the limit of {DEPTH_LIMIT}."
            )
        try:
            descriptor = os.open(name, _OPEN | os.O_DIRECTORY, dir_fd=parent)
            try:
                return self._contents(descriptor, path)
            finally:
                os.close(descriptor)
        except OSError as error:
            if not path:
                raise _unreadable(name, error) from None
            self._note_failure(path[:-1], error)
            return b""

    def _copied(self, path: bytes, name: bytes, signature: Signature) -> bytes | None:
        if self._elsewhere is None or signature[_INODE] in self._to_read:
            return None
        node = self._elsewhere.children(path.removesuffix(b"/")).get(name)
        return node.digest if node and node.kind is Kind.FOLDER else None

    def _entries(self, folder: int, path: bytes) -> tuple[list[str], list[os.stat_result]]:
        names = sorted(os.listdir(folder) if path else set(os.listdir(folder)) - {".git"})
        found = {}
        for name in names:
            try:
                found[name] = os.lstat(name, dir_fd=folder)
            except OSError as error:
                self._note_failure(path + os.fsencode(name), error)
        return list(found), list(found.values())

    def _contents(self, folder: int, path: bytes) -> bytes:
        """Stores a folder's listing. Most folders are unchanged, so it checks for that before other work."""
        names, facts = self._entries(folder, path)
        signatures = list(map(_signature, facts))
        self.walk.folders[path] = os.fstat(folder).st_ino
        for name, fact in zip(names, facts, strict=True):
            if fact.st_nlink > 1 and stat.S_ISREG(fact.st_mode):
                self.walk.note_link(path + os.fsencode(name), fact)
        inner = {}
        size = 0
        for name, signature in zip(names, signatures, strict=True):
            if stat.S_ISDIR(signature[_MODE]):
                raw = os.fsencode(name)
                copied = self._copied(path, raw, signature)
                inner[name] = copied or self._folder(folder, raw, path + raw + b"/")
            elif path:
                size += signature[_SIZE]
            else:
                self.done.add(os.fsencode(name), signature[_SIZE])
        self.done.add(path, size, len(names) - len(inner) if path else 0)
        self._unvisited.discard(path)
        stat_hash = hashlib.sha256(marshal.dumps((names, signatures, inner), _WITHOUT_SHARING)).digest()
        if digest := self._earlier_listings.get(stat_hash):
            self._listings[stat_hash] = digest
            return digest
        unread = self.walk.unread
        digest = self._listing(folder, path, dict(zip(names, signatures, strict=True)), inner)
        is_whole = self.walk.unread == unread and all(inner.values())
        if is_whole and all(map(self._is_settled, signatures)):
            self._listings[stat_hash] = digest
        return digest

    def _listing(
        self, folder: int, path: bytes, found: dict[str, Signature], inner: dict[str, bytes]
    ) -> bytes:
        database = self._store.database
        key = (self._session, path)
        stored = database.execute("SELECT files FROM seen WHERE session = ? AND folder = ?", key).fetchone()
        before: Seen = decode_seen(stored[0]) if stored else {}
        now: Seen = {}
        listing: Folder = {}
        for name, text in sorted((os.fsencode(text), text) for text in found):
            mode = found[text][_MODE]
            try:
                if text in inner:
                    listing[name] = Node(Kind.FOLDER, stat.S_IMODE(mode), inner[text])
                elif stat.S_ISLNK(mode):
                    listing[name] = Node(Kind.LINK, 0, self._put(os.readlink(name, dir_fd=folder)))
                elif stat.S_ISREG(mode):
                    known = before.get(name)
                    if not known or known[0] != found[text]:
                        known = self._file(folder, name, path)
                    listing[name] = Node(Kind.FILE, stat.S_IMODE(known[0][_MODE]), known[1])
                    if self._is_settled(known[0]):
                        now[name] = known
                else:
                    listing[name] = Node(Kind.SPECIAL, 0, b"")
            except _Changing:
                self.walk.busy.add(path + name)
            except OSError as error:
                self._note_failure(path + name, error)
            if path + name in self.walk.busy:
                listing[name] = _BUSY
            elif path + name in self.walk.vanished:
                listing.pop(name, None)
        if now != before:
            database.execute("REPLACE INTO seen VALUES (?, ?, ?)", (*key, msgspec.msgpack.encode(now)))
        return self._put(msgspec.msgpack.encode(listing))

    def _is_settled(self, signature: Signature) -> bool:
        return is_settled(signature[_CHANGED_AT], self._began)

    def _file(self, folder: int, name: bytes, path: bytes) -> Known:
        self._store.let_others_in()
        for _ in range(_TRIES):
            descriptor = os.open(name, _OPEN, dir_fd=folder)
            try:
                facts = os.fstat(descriptor)
                if not stat.S_ISREG(facts.st_mode):
                    raise _Changing
                if facts.st_size >= LARGE_BYTES:
                    return _signature(facts), self._put_large(descriptor, path + name, facts)
                content = os.read(descriptor, facts.st_size + 1)
                _require_as_before(descriptor, facts)
                return _signature(facts), self._put(content)
            except _Changing:
                pass
            finally:
                os.close(descriptor)
                self.reading = ""
        raise _Changing

    def _put(self, content: bytes) -> bytes:
        digest = hashlib.sha256(content).digest()
        if self._store.put(digest, content):
            self._written.append(digest)
        return digest

    def progress(self) -> str:
        """Safe to call from another thread."""
        total = f" of {self.expected.files:,}" if self.expected else ""
        detail = f" ({self.reading})" if self.reading else ""
        return f"Taking a checkpoint: {self.done.files:,}{total} files{detail}."

    def _put_large(self, descriptor: int, path: bytes, facts: os.stat_result) -> bytes:
        """Stores the pieces of a large file that are new, in bounded memory."""
        whole = hashlib.sha256()
        pieces = []
        done = 0
        has_room = False
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            for content in cut_into_pieces(file):
                self._pause()
                _require_as_before(descriptor, facts)
                whole.update(content)
                pieces.append(hashlib.sha256(content).digest())
                if not has_room and not self._store.has(pieces[-1]):
                    # The holes of a sparse file are all the same piece.
                    needed = min(facts.st_size - done, facts.st_blocks * _BLOCK_BYTES)
                    require_room(self._store.path.parent, path, needed)
                    has_room = True
                self._store.put(pieces[-1], content)
                done += len(content)
                self.reading = f"{printable(path)}, {done * 100 // (facts.st_size + 1)}%"
        _require_as_before(descriptor, facts)
        digest = whole.digest()
        if not self._store.has(digest):
            self._store.put_piece_list(digest, pieces)
            self._written.append(digest)
        return digest


def _require_as_before(descriptor: int, facts: os.stat_result) -> None:
    if _signature(os.fstat(descriptor)) != _signature(facts):
        raise _Changing


def _unreadable(path: bytes, error: OSError) -> CheckpointError:
    return CheckpointError(f"Cannot take a checkpoint of {printable(path)} ({error.strerror}).")
