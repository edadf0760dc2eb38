"""What differs between checkpoints. Call these inside `Store.reading`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pygit2

from protocol.frames import MIB
from protocol.paths import printable
from protocol.session import Span
from protocol.text import SAMPLE_BYTES, decode
from supervisor.checkpoints.store import Folder, Kind, Node, Store

_LARGEST_DIFFED_FILE = 2 * MIB


class Difference(NamedTuple):
    before: Node | None
    after: Node | None


Delta = dict[bytes, Difference]


def is_content(node: Node | None) -> bool:
    """Whether the node is a file or a link, which is all that Git can hold."""
    return node is not None and node.kind in (Kind.FILE, Kind.LINK)


def is_folder(node: Node | None) -> bool:
    return node is not None and node.kind is Kind.FOLDER


def is_busy(node: Node | None) -> bool:
    return node is not None and node.kind is Kind.BUSY


def between(store: Store, before: str, after: str) -> Delta:
    return dict(_differences(store, store.manifest(before).root, store.manifest(after).root, b""))


def _differences(
    store: Store, old: bytes | None, new: bytes | None, prefix: bytes
) -> Iterator[tuple[bytes, Difference]]:
    if old == new:
        return
    olds, news = (store.folder(digest) if digest else {} for digest in (old, new))
    for name in sorted(olds.keys() | news.keys()):
        before = olds.get(name)
        after = news.get(name)
        if before == after:
            continue
        itself = Difference(without_children(before), without_children(after))
        if itself.before != itself.after:
            yield prefix + name, itself
        if is_folder(before) or is_folder(after):
            yield from _differences(store, _listing_of(before), _listing_of(after), prefix + name + b"/")


def _listing_of(node: Node | None) -> bytes | None:
    return node.digest if node and is_folder(node) else None


def without_children(node: Node | None) -> Node | None:
    """Drops a folder's digest, so that it compares only by its presence and permissions."""
    return Node(Kind.FOLDER, node.permissions, b"") if node and node.kind is Kind.FOLDER else node


def across(store: Store, spans: Iterable[Span]) -> Delta:
    """Returns what changed within the spans, and not what changed only between them."""
    delta: Delta = {}
    for span in spans:
        for path, (before, after) in between(store, span.before, span.after or span.before).items():
            delta[path] = Difference(delta[path].before if path in delta else before, after)
    return {path: delta[path] for path in sorted(delta) if delta[path].before != delta[path].after}


def interleaved(store: Store, spans: Sequence[Span]) -> set[bytes]:
    """Returns the paths that someone else also changed: within a span, or between two spans' changes."""
    if len(spans) == 1 and not spans[0].mixed:
        return set()
    left: dict[bytes, Node | None] = {}
    found = set()
    for span in spans:
        for path, (before, after) in between(store, span.before, span.after or span.before).items():
            if left.get(path, before) != before or printable(path) in span.mixed:
                found.add(path)
            left[path] = after
    return found


class Tree:
    """Looks up paths in one checkpoint, reading each folder once."""

    def __init__(self, store: Store, checkpoint: str) -> None:
        self._store = store
        self._folders = {b"": store.folder(store.manifest(checkpoint).root)}

    def children(self, path: bytes) -> Folder:
        if path not in self._folders:
            parent, _, name = path.rpartition(b"/")
            node = self.children(parent).get(name)
            self._folders[path] = self._store.folder(node.digest) if node and is_folder(node) else {}
        return self._folders[path]

    def node(self, path: bytes) -> Node | None:
        parent, _, name = path.rpartition(b"/")
        return without_children(self.children(parent).get(name))


class Reach:
    """Collects every object that some checkpoints need."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._walked: set[bytes] = set()
        self.objects: set[bytes] = set()

    def add(self, checkpoints: Iterable[str]) -> set[bytes]:
        """Returns the objects that no earlier checkpoint needed."""
        found = set()
        for checkpoint in checkpoints:
            found.add(bytes.fromhex(checkpoint))
            folders = [self._store.manifest(checkpoint).root]
            while folders:
                digest = folders.pop()
                if digest not in self._walked:
                    self._walked.add(digest)
                    nodes = self._store.folder(digest).values()
                    folders += (node.digest for node in nodes if is_folder(node))
                    found.add(digest)
                    found.update(node.digest for node in nodes if is_content(node))
        found -= self.objects
        self.objects |= found
        return found


def _in_utf8(sides: list[bytes | None]) -> list[bytes | None]:
    """Converts both sides to UTF-8, unless one is binary or the conversion would hide the change."""
    if any(decode(content[:SAMPLE_BYTES]).is_binary for content in sides if content):
        return sides
    texts = [decode(content or b"") for content in sides]
    if texts[0].stored == texts[1].stored:
        return sides
    return [content and text.stored.encode() for content, text in zip(sides, texts, strict=True)]


def _patch(store: Store, path: bytes, sides: Difference) -> pygit2.Patch | None:
    """Returns None for a file that is too large."""
    name = printable(path)
    digests = [node.digest if node and is_content(node) else None for node in sides]
    if any(digest and store.size(digest) > _LARGEST_DIFFED_FILE for digest in digests):
        return None
    old, new = _in_utf8([store.get(digest) if digest else None for digest in digests])
    return pygit2.Patch.create_from(old, new, old_as_path=name, new_as_path=name)


def line_counts(store: Store, delta: Delta) -> tuple[int, int]:
    """Returns how many lines were added, and how many removed."""
    counts = [patch.line_stats for item in delta.items() if (patch := _patch(store, *item))]
    return sum(added for _, added, _ in counts), sum(removed for _, _, removed in counts)


def as_diff(store: Store, delta: Delta, limit: int) -> str:
    patches = []
    size = 0
    for path, sides in delta.items():
        if size > limit:
            patches.append("[The rest is not shown.]\n")
            break
        heading = f"diff --git a/{printable(path)} b/{printable(path)}\n"
        patch = _patch(store, path, sides)
        if patch is None:
            patches.append(f"{heading}The file is too large to show.\n")
        else:
            patches.append(patch.data.decode(errors="replace") or f"{heading}Its mode changed.\n")
        size += len(patches[-1])
    return "".join(patches).removesuffix("\n")
