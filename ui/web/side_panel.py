"""The parts of the side panel: the changes, the files and the preview."""

import asyncio
import contextlib
import hashlib
import itertools
import re
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec
from aiohttp import web
from markupsafe import Markup

from protocol import requests as q
from protocol.conversation import Image
from protocol.errors import Code, Refusal
from protocol.images import as_image
from protocol.page_views import FileView
from ui import words
from ui.decisions import open_conflict
from ui.link import Supervisor
from ui.web import diffs, highlighting, paired_lines
from ui.web.diffs import File, Line
from ui.web.paired_lines import Drawn
from ui.web.parts import Pieces, part
from ui.web.rendering import macro

CONTEXT_LINES = 100
MOST_IMAGES = 20
MOST_ENTRIES = 2000
_GIT_CONTEXT_LINES = 3
_COLOURED_CHARACTERS = 300_000
_IMAGE = re.compile(r"(?i)\.(png|jpe?g|gif|webp)$")


class Gap(msgspec.Struct, frozen=True):
    """Unchanged lines that a diff leaves out, by their numbers in the new text."""

    path: str
    side: str
    first: int
    last: int
    """0 for the end of the file."""
    shift: int
    """What to add for a line's number in the old text."""
    split: bool

    def address(self, session: str) -> str:
        return f"/parts/sessions/{session}/context?{urlencode(msgspec.structs.asdict(self))}"


class Review(NamedTuple):
    session: str
    sides: tuple[str, str] | None
    split: bool
    can_revert: bool


@part
async def changes(supervisor: Supervisor, request: web.Request) -> Pieces:
    session = await supervisor.ask(q.Show(request.match_info["session"]))
    turn = request.query.get("turn") or None
    split = request.query.get("split") == "true"
    yield macro("changes", "toolbar", session, turn, split, open_conflict(session))
    try:
        found = await supervisor.ask(q.GetDiff(session.id, turn, whole=turn is None))
    except Refusal as refusal:
        yield macro("changes", "refusal", refusal.message)
        return
    files = await asyncio.to_thread(diffs.parse, found.diff, diffs.REVIEW_LINES)
    can_revert = bool(found.sides) and session.has_worktree and not session.subagent
    review = Review(session.id, found.sides, split, can_revert)
    yield macro("changes", "overview", files, _by_folder(files), found.notes, session.target, turn)
    pictures = [file for file in files if _IMAGE.search(file.name)][:MOST_IMAGES]
    for changed in files:
        yield macro("changes", "head", review, changed, _fingerprint(changed))
        if found.sides and changed in pictures:
            names = (changed.former_name or changed.name, changed.name)
            sides = zip(names, found.sides, strict=True)
            yield macro("changes", "images", [await _image(supervisor, session.id, *side) for side in sides])
        else:
            for html in _hunks(review, changed):
                yield html


def _by_folder(files: list[File]) -> dict[str, list[File]]:
    folders: dict[str, list[File]] = {}
    for changed in files:
        if changed.name:
            folders.setdefault(changed.name.rpartition("/")[0], []).append(changed)
    return dict(sorted(folders.items()))


def _fingerprint(changed: File) -> str:
    """A file stays marked as viewed only while this stays the same."""
    content = (changed.name, changed.label, changed.blobs or changed.lines)
    return hashlib.sha256(repr(content).encode()).hexdigest()[:16]


async def _image(supervisor: Supervisor, session: str, path: str, side: str) -> Image | None:
    with contextlib.suppress(Refusal):  # It is too large.
        return as_image((await supervisor.ask(q.ViewFile(session, path, side))).content or b"")
    return None


def _hunks(review: Review, changed: File) -> Iterator[str]:
    def gap(last: int, shift: int) -> Gap | None:
        has_lines = not last or shown < last
        if not (review.sides and has_lines):
            return None
        return Gap(changed.name, review.sides[1], shown + 1, last, shift, review.split)

    shown = 0
    kept: list[Line] = []
    drawn = (pair for pair in paired_lines.drawn(changed) if pair[0].text != diffs.GAP or pair[0].number)
    by_hunk = {n: list(lines) for n, lines in itertools.groupby(changed.lines, lambda line: line.hunk)}
    for hunk, lines in itertools.groupby(drawn, lambda pair: pair[0].hunk):
        kept = [line for line in by_hunk[hunk] if line.number and line.kind != "removed"]
        first = next((line for line in by_hunk[hunk] if line.number), None)
        if kept and first:
            start = kept[0].number or 1
            above = gap(start - 1, (first.old or 1) - start) if start > 1 else None
            yield macro("changes", "between", review, above, changed, hunk)
            shown = kept[-1].number or 0
        for chunk in paired_lines.chunks(lines):
            yield _lines(chunk, split=review.split)
    ending = changed.lines[-_GIT_CONTEXT_LINES:]
    if kept and all(line.kind == "same" for line in ending):
        yield macro("changes", "between", review, gap(0, (ending[-1].old or 0) - shown))


def _lines(chunk: list[Drawn], *, split: bool) -> str:
    return macro("diff", "split", chunk) if split else macro("diff", "lines", chunk, True)


def _numbered(path: str, content: bytes, shift: int = 0) -> list[Drawn]:
    text = words.reveal(content.decode("utf-8-sig", "replace").replace("\r\n", "\n")).removesuffix("\n")
    html = highlighting.coloured(f"{text}\n", highlighting.for_path(path), _COLOURED_CHARACTERS)
    lines = enumerate(zip(text.split("\n"), html.split("\n"), strict=False), 1)
    return [(Line("same", plain, n, n + shift), Markup(coloured)) for n, (plain, coloured) in lines]


@part
async def context(supervisor: Supervisor, request: web.Request) -> Pieces:
    try:
        gap = msgspec.convert(dict(request.query), Gap, strict=False)
    except msgspec.ValidationError as error:
        raise Refusal(Code.BAD_REQUEST, f"The request is malformed: {error}.") from None
    session = request.match_info["session"]
    found = await supervisor.ask(q.ViewFile(session, gap.path, gap.side))
    lines = await asyncio.to_thread(_numbered, gap.path, found.content or b"", gap.shift)
    hidden = lines[gap.first - 1 : gap.last or None]
    yield _lines(hidden[:CONTEXT_LINES], split=gap.split)
    if len(hidden) > CONTEXT_LINES:
        rest = msgspec.structs.replace(gap, first=gap.first + CONTEXT_LINES)
        yield macro("changes", "between", Review(session, None, gap.split, can_revert=False), rest)


def _listing(session: str, found: FileView) -> str:
    entries = sorted(found.entries or [], key=lambda entry: (entry.kind != "folder", entry.name.casefold()))
    return macro("files", "folder", session, found.path, entries[:MOST_ENTRIES], len(entries))


@part
async def folder(supervisor: Supervisor, request: web.Request) -> Pieces:
    session = request.match_info["session"]
    yield _listing(session, await supervisor.ask(q.ViewFile(session, request.query.get("path", ""))))


async def _mentioned(supervisor: Supervisor, session: str, path: str) -> FileView:
    """A model often names a file without its folder. That is enough if only one file has the name."""
    try:
        return await supervisor.ask(q.ViewFile(session, path, as_mentioned=True))
    except Refusal:
        completions = await supervisor.ask(q.Complete(f"@{path}", session))
        named = [found.text[1:] for found in completions if found.text.endswith(f"/{path}")]
        if len(named) != 1:
            raise
        return await supervisor.ask(q.ViewFile(session, named[0], as_mentioned=True))


@part
async def file(supervisor: Supervisor, request: web.Request) -> Pieces:
    session = request.match_info["session"]
    path = request.query.get("path", "")
    if request.query.get("mentioned") == "true":
        found = await _mentioned(supervisor, session, path)
    else:
        found = await supervisor.ask(q.ViewFile(session, path))
    content = found.content or b""
    is_markdown = PurePosixPath(found.path).suffix.lower() in (".md", ".markdown") and not found.is_link
    is_source = request.query.get("source") == "true"
    yield macro("files", "head", found, is_markdown, is_source)
    if found.entries is not None:
        yield _listing(session, found)
    elif image := as_image(content):
        yield macro("diff", "image", image, found.path)
    elif b"\0" in content:
        yield macro("changes", "refusal", f"It is not text. It has {len(content):,} bytes.")
    elif is_markdown and not is_source:
        yield macro("files", "rendered", content.decode("utf-8-sig", "replace"))
    else:
        lines = await asyncio.to_thread(_numbered, found.path, content)
        yield macro("files", "source", found.path)
        for chunk in paired_lines.chunks(lines[: diffs.REVIEW_LINES]):
            yield _lines(chunk, split=False)
        if (left_out := len(lines) - diffs.REVIEW_LINES) > 0:
            yield macro("changes", "refusal", f"{words.count(left_out, 'more line')} not shown here.")


@part
async def preview(supervisor: Supervisor, request: web.Request) -> Pieces:
    yield macro("processes", "preview", await supervisor.ask(q.ListProcesses(request.match_info["session"])))
