"""Finding files by name and by content."""

import contextlib
import itertools
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from wcmatch import glob as globs

from protocol.paths import printable, seen_from
from protocol.text import BOM
from protocol.tools.glob import Glob
from protocol.tools.grep import MATCH_LIMIT, Grep
from protocol.tools.outcome import ToolError
from worker.files import listed_by_git, read_file
from worker.tools import transcoding
from worker.tools.attributes import attributes_of
from worker.tools.registry import runs

Result = dict[str, Any]

MATCH_CHARACTERS = 400
CONTEXT_CHARACTERS = 60_000
GLOB_LIMIT = 1000
_LINE_BYTES = 16 * 1024
_GLOB_FLAGS = globs.GLOBSTAR | globs.BRACE | globs.DOTGLOB
_SKIPPED_FOLDERS = frozenset({"node_modules", ".git", "dist"})
_BEYOND_ASCII = re.compile(r"[^\x00-\x7f]|\\[pux]")
_MISREAD = re.compile("[\ufffd\r]")


class _Match(NamedTuple):
    file: str
    line: int
    content: str


def _matcher(pattern: str, flags: int = 0) -> Callable[[str], bool]:
    try:
        return globs.compile(pattern, flags=_GLOB_FLAGS | flags).match
    except Exception as error:  # wcmatch has no one class for a pattern that it cannot take.
        raise ToolError(f"That glob cannot be used ({error}). Give a simpler one.") from None


def glob(tool: Glob, path: Path, worktree: Path) -> Result:
    """Ignored files count only where nothing else matches, or a .venv would crowd out the project."""
    if not path.is_dir():
        raise ToolError(f"There is no folder {tool.path}.")
    wanted = _matcher(tool.pattern.removeprefix("./"))
    ignored = _ignored(worktree)
    matches = list(filter(wanted, _files(path, ignored)))
    if ignored and not matches:
        matches = list(filter(wanted, _files(path, set())))
    shown = list(map(printable, matches[:GLOB_LIMIT]))
    return {"matches": shown, "count": len(matches), "truncated": len(matches) > GLOB_LIMIT}


def _ignored(worktree: Path) -> set[str]:
    try:
        names = listed_by_git(worktree, "--others", "--ignored", "--exclude-standard", "--directory")
    except ToolError:  # A one-shot run may be outside any repository.
        return set()
    return {str(worktree / name) for name in names}


def _files(root: Path, left_out: set[str]) -> Iterator[str]:
    for folder, folders, files in os.walk(root):
        folders[:] = sorted(
            name for name in folders if name not in _SKIPPED_FOLDERS and f"{folder}/{name}" not in left_out
        )
        kept = (name for name in sorted(files) if name != ".git" and f"{folder}/{name}" not in left_out)
        yield from (os.path.relpath(f"{folder}/{name}", root) for name in kept)


def grep(tool: Grep, path: Path, worktree: Path, subfolder: str = "") -> Result:
    if not path.exists():
        raise ToolError(f"There is no file or folder {tool.path}.")
    # From the top, so that the ignore files above the path apply.
    folder = path if path.is_dir() else path.parent
    root = worktree if path.is_relative_to(worktree) else folder
    matches_the_glob = _matcher(tool.glob or "*", globs.MATCHBASE | globs.NEGATE | globs.NEGATEALL)

    def wanted(name: str) -> bool:
        return matches_the_glob(name.removeprefix(f"{subfolder}/"))

    place = str(path.relative_to(root))
    searcher = _searcher(obeys_ignore_files=path.is_dir())
    only_wide = path.is_dir() and not _BEYOND_ASCII.search(tool.pattern)
    listed = transcoding.misread_files(searcher, place, root, _environment(), only_wide=only_wide)
    misread = set(filter(wanted, listed))
    found = _first_matches(tool, searcher, place, root, wanted)
    misread |= {match.file for match in found if _MISREAD.search(match.content)}
    if misread:
        found = _searched_again(tool, found, sorted(misread), root, worktree)
    limit = min(tool.limit, MATCH_LIMIT)
    shown = sorted(found)[:limit]
    around = _lines_around(shown, tool.context, root, worktree) if tool.context else {}
    if around:
        shown = shown[: len(around)]
    matches = [
        {
            "file": seen_from(subfolder, match.file) if root == worktree else str(root / match.file),
            "line": match.line,
            "content": match.content,
            **around.get(match, {}),
        }
        for match in shown
    ]
    is_cut = len(found) > len(shown)
    return {"matches": matches, "count": len(matches)} | ({"truncated": True} if is_cut else {})


def _lines_around(matches: list[_Match], count: int, root: Path, worktree: Path) -> dict[_Match, Result]:
    """Reads the context of as many matches as fit in a result. The files are decoded as for a read."""
    around: dict[_Match, Result] = {}
    room = CONTEXT_CHARACTERS
    for name, in_this_file in itertools.groupby(matches, key=lambda match: match.file):
        text = ""
        with contextlib.suppress(ToolError, OSError):  # Its matches are shown without context.
            [attributes] = attributes_of(worktree, [root / name])
            text = attributes.decode(name, (read_file(root / name) or (b"",))[0]).text
        for match in in_this_file:
            first = max(match.line - count, 1)
            lines = itertools.islice(re.finditer(r"(?m)^(?!\Z).*", text), first - 1, match.line + count)
            shown = [line[0][:MATCH_CHARACTERS] for line in lines]
            around[match] = {"aroundFrom": first, "around": shown}
            room -= sum(len(name) + len(line) for line in shown)
            if room < 0:
                return around
    return around


def _searched_again(
    tool: Grep, found: list[_Match], misread: list[str], root: Path, worktree: Path
) -> list[_Match]:
    """The matches, with those of the misread files taken from copies in UTF-8."""
    with tempfile.TemporaryDirectory() as folder:
        copies = transcoding.copy_as_utf8(misread, root, worktree, Path(folder))
        if not copies:
            return found
        searcher = _searcher(obeys_ignore_files=False)
        in_copies = _first_matches(tool, searcher, ".", Path(folder), copies.__contains__)
    copied = set(copies.values())
    kept = [match for match in found if match.file not in copied]
    return kept + [match._replace(file=copies[match.file]) for match in in_copies]


def _first_matches(
    tool: Grep, searcher: list[str], place: str, root: Path, wanted: Callable[[str], bool]
) -> list[_Match]:
    """Returns up to one match more than the limit, which shows that there are more."""
    command = [*searcher, *_line_options(tool)]
    matches: list[_Match] = []
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(
            [*command, "--", place], cwd=root, env=_environment(), stdout=subprocess.PIPE, stderr=errors
        ) as search,
    ):
        assert search.stdout
        for line in _starts_of_lines(search.stdout):
            fields = line.rstrip(b"\r\n").decode(errors="replace").removeprefix("./").split("\0", 2)
            if len(fields) == 3 and wanted(fields[0]):
                content = fields[2].removeprefix(BOM)[:MATCH_CHARACTERS]
                matches.append(_Match(fields[0], int(fields[1]), content))
            if len(matches) > MATCH_LIMIT:
                search.kill()
                return matches
        if search.wait() > 1 and errors.tell():
            errors.seek(0)
            raise ToolError(errors.read(4000).decode(errors="replace").replace("~", "").strip())
    return matches


def _starts_of_lines(output: IO[bytes]) -> Iterator[bytes]:
    """Yields only the start of each line, since a line can be as long as its file."""
    is_a_start = True
    while part := output.readline(_LINE_BYTES):
        if is_a_start:
            yield part
        is_a_start = part.endswith(b"\n")


def _environment() -> dict[str, str]:
    return {"PATH": os.environ["PATH"], "GIT_DIR": os.devnull, "LC_ALL": "C.UTF-8"}


def _searcher(*, obeys_ignore_files: bool) -> list[str]:
    """The program, with the options that choose which files it searches."""
    if shutil.which("rg"):
        ignoring = "--no-require-git" if obeys_ignore_files else "--no-ignore"
        return ["rg", "--no-config", "--hidden", "--glob=!.git", ignoring, "--no-messages", "--color=never"]
    command = ["git", "--literal-pathspecs", "grep", "--no-index", "-P", "--no-color"]
    return [*command, "--exclude-standard"] if obeys_ignore_files else command


def _line_options(tool: Grep) -> list[str]:
    """Makes rg or git grep print path, line number and line, NUL-separated, with `$` matching at CRLF."""
    chosen = ["-i"] * tool.ignore_case + ["--max-count=1"] * tool.files_only
    if shutil.which("rg"):
        options = ["--engine=auto", "--crlf", "-nH", "--no-heading", r"--field-match-separator=\x00"]
        return [*options, *chosen, "-e", tool.pattern]
    return ["-nIz", *chosen, "-e", f"(*ANYCRLF){tool.pattern}"]


runs(Glob)(lambda tool, context: glob(tool, context.path, context.worktree))
runs(Grep)(lambda tool, context: grep(tool, context.path, context.worktree, context.subfolder))
