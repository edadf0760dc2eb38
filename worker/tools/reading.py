"""The tools that change nothing. Each is given the resolved path that the supervisor allowed."""

import itertools
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from wcmatch import glob as globs

from protocol.paths import printable
from protocol.tools import FileRead, Glob, Grep, ToolError, UpdatePlan
from worker.tools.opening import read_file

Result = dict[str, Any]

PAGE_CHARACTERS = 60_000
MATCH_LIMIT, MATCH_CHARACTERS, ENTRY_LIMIT, GLOB_LIMIT = 100, 400, 500, 1000
_GLOB_FLAGS = globs.GLOBSTAR | globs.BRACE | globs.DOTGLOB
_SKIPPED_FOLDERS = frozenset({"node_modules", ".git", "dist"})
_STATUSES = {
    **dict.fromkeys(("in_progress", "in-progress", "active", "doing"), "in_progress"),
    **dict.fromkeys(("done", "completed", "complete", "finished"), "done"),
}


def file_read(tool: FileRead, path: Path) -> Result:
    found = read_file(path)
    if found is None:
        raise ToolError(f"There is no file {tool.path}.")
    if b"\0" in found[0][:8192]:
        raise ToolError(f"{tool.path} is binary, or text in UTF-16. Only UTF-8 text can be read.")
    lines = found[0].decode("utf-8-sig", errors="replace").split("\n")
    if tool.offset > len(lines):
        raise ToolError(f"{tool.path} has only {len(lines)} lines.")
    wanted = lines[tool.offset - 1 :][: tool.limit]
    fitting = sum(size <= PAGE_CHARACTERS for size in itertools.accumulate(len(line) + 1 for line in wanted))
    page = wanted[:fitting] or [f"{wanted[0][:PAGE_CHARACTERS]} [the line goes on]"]
    result: Result = {"content": "\n".join(page), "totalLines": len(lines)}
    if (following := tool.offset + len(page)) <= len(lines):
        result |= {"truncated": True, "nextOffset": following}
    return result


def list_dir(path: Path) -> Result:
    with os.scandir(path) as found:
        names = sorted(printable(entry.name) + ("/" if entry.is_dir() else "") for entry in found)
    shown = names[:ENTRY_LIMIT]
    return {"entries": shown, "count": len(shown), "total": len(names), "truncated": len(names) > len(shown)}


def glob(tool: Glob, path: Path) -> Result:
    if not path.is_dir():
        raise ToolError(f"There is no folder {tool.path}.")
    wanted = globs.compile(tool.pattern.removeprefix("./"), flags=_GLOB_FLAGS)
    matches: list[str] = []
    for folder, folders, files in os.walk(path):
        folders[:] = sorted(set(folders) - _SKIPPED_FOLDERS)
        names = (
            os.path.relpath(os.path.join(folder, file), path) for file in sorted(files) if file != ".git"
        )
        matches += (printable(name) for name in names if wanted.match(name))
    return {"matches": matches[:GLOB_LIMIT], "count": len(matches), "truncated": len(matches) > GLOB_LIMIT}


def grep(tool: Grep, path: Path, worktree: Path) -> Result:
    if not path.exists():
        raise ToolError(f"There is no file or folder {tool.path}.")
    # From the top, so that the ignore files above the path apply.
    root = worktree if path.is_relative_to(worktree) else path if path.is_dir() else path.parent
    wanted = globs.compile(
        tool.glob or "*", flags=_GLOB_FLAGS | globs.MATCHBASE | globs.NEGATE | globs.NEGATEALL
    )
    command = ["git", "--literal-pathspecs", "grep", "--no-index", "-nIzP", "--no-color"]
    command += ["--exclude-standard"] * path.is_dir() + ["-i"] * tool.ignore_case
    command += ["-e", tool.pattern, "--", str(path.relative_to(root))]
    environment = {"PATH": os.environ["PATH"], "GIT_DIR": os.devnull, "LC_ALL": "C.UTF-8"}
    matches: list[Result] = []
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE, stderr=errors) as search,
    ):
        for line in search.stdout or ():
            fields = line.rstrip(b"\r\n").decode(errors="replace").split("\0", 2)
            if len(fields) == 3 and wanted.match(fields[0]):
                if len(matches) == MATCH_LIMIT:
                    search.kill()
                    return {"matches": matches, "count": MATCH_LIMIT, "truncated": True}
                file = fields[0] if root == worktree else str(root / fields[0])
                matches.append(
                    {"file": file, "line": int(fields[1]), "content": fields[2][:MATCH_CHARACTERS]}
                )
        if search.wait() > 1:
            errors.seek(0)
            raise ToolError(errors.read(MATCH_CHARACTERS).decode(errors="replace").strip())
    return {"matches": matches, "count": len(matches)}


def update_plan(tool: UpdatePlan) -> Result:
    steps = [{"step": s.step, "status": _STATUSES.get(s.status.lower(), "pending")} for s in tool.steps]
    done = sum(step["status"] == "done" for step in steps)
    return {"plan_updated": True, "total": len(steps), "done": done, "steps": steps}
