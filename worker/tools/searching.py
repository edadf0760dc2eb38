"""Finding files by name and by content."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

from wcmatch import glob as globs

from protocol.paths import printable
from protocol.tools import Glob, Grep, ToolError

Result = dict[str, Any]

MATCH_LIMIT, MATCH_CHARACTERS, GLOB_LIMIT = 100, 400, 1000
_LINE_BYTES = 16 * 1024
_GLOB_FLAGS = globs.GLOBSTAR | globs.BRACE | globs.DOTGLOB
_SKIPPED_FOLDERS = frozenset({"node_modules", ".git", "dist"})


def _matcher(pattern: str, flags: int = 0) -> Callable[[str], bool]:
    try:
        return globs.compile(pattern, flags=_GLOB_FLAGS | flags).match
    except Exception as error:  # wcmatch has no one class for a pattern that it cannot take.
        raise ToolError(f"That glob cannot be used ({error}). Give a simpler one.") from None


def listed_by_git(worktree: Path, *options: str) -> list[str]:
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", *options]
    done = subprocess.run(command, cwd=worktree, capture_output=True)
    if done.returncode:
        raise ToolError(f"git ls-files failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout.decode(errors="replace").split("\0")[:-1]


def glob(tool: Glob, path: Path, worktree: Path) -> Result:
    """Ignored files count only where nothing else matches, or a .venv would crowd out the project."""
    if not path.is_dir():
        raise ToolError(f"There is no folder {tool.path}.")
    wanted, ignored = _matcher(tool.pattern.removeprefix("./")), _ignored(worktree)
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


def grep(tool: Grep, path: Path, worktree: Path) -> Result:
    if not path.exists():
        raise ToolError(f"There is no file or folder {tool.path}.")
    # From the top, so that the ignore files above the path apply.
    root = worktree if path.is_relative_to(worktree) else path if path.is_dir() else path.parent
    wanted = _matcher(tool.glob or "*", globs.MATCHBASE | globs.NEGATE | globs.NEGATEALL)
    command = _search_command(tool, path, root)
    environment = {"PATH": os.environ["PATH"], "GIT_DIR": os.devnull, "LC_ALL": "C.UTF-8"}
    matches: list[Result] = []
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, stderr=errors) as search,
    ):
        assert search.stdout
        for line in _starts_of_lines(search.stdout):
            fields = line.rstrip(b"\r\n").decode(errors="replace").removeprefix("./").split("\0", 2)
            if len(fields) == 3 and wanted(fields[0]):
                if len(matches) == MATCH_LIMIT:
                    search.kill()
                    return {"matches": matches, "count": MATCH_LIMIT, "truncated": True}
                file = fields[0] if root == worktree else str(root / fields[0])
                matches.append(
                    {"file": file, "line": int(fields[1]), "content": fields[2][:MATCH_CHARACTERS]}
                )
        if search.wait() > 1 and errors.tell():
            errors.seek(0)
            raise ToolError(errors.read(4000).decode(errors="replace").replace("~", "").strip())
    matches.sort(key=lambda match: (match["file"], match["line"]))
    return {"matches": matches, "count": len(matches)}


def _starts_of_lines(output: IO[bytes]) -> Iterator[bytes]:
    """A line can be as long as its file."""
    is_a_start = True
    while part := output.readline(_LINE_BYTES):
        if is_a_start:
            yield part
        is_a_start = part.endswith(b"\n")


def _search_command(tool: Grep, path: Path, root: Path) -> list[str]:
    """Both print a path, a line number and the line, with NUL between them."""
    if shutil.which("rg"):
        command = [
            "rg",
            "--no-config",
            "--hidden",
            "--glob=!.git",
            "--no-require-git",
            "--engine=auto",
            "--crlf",
        ]
        command += ["-nH", "--no-heading", "--no-messages", "--color=never", r"--field-match-separator=\x00"]
    else:
        command = ["git", "--literal-pathspecs", "grep", "--no-index", "-nIzP", "--no-color"]
        if path.is_dir():
            command.append("--exclude-standard")
    if tool.ignore_case:
        command.append("-i")
    return [*command, "-e", tool.pattern, "--", str(path.relative_to(root))]
