"""The `*** Begin Patch` format, which OpenAI's models are trained on. Its hunks need no line numbers.

A hunk goes to the first place that fits, after the hunk before it and after each of its `@@` lines.
"""

import dataclasses
import re
from collections.abc import Callable

from protocol.text import with_lf
from protocol.tools.outcome import ToolError
from worker.tools import editing, near_misses
from worker.tools.patching import File

_HEADER = re.compile(r"(?m)^\*\*\* (Add|Update|Delete) File:(.*)\n?")
_ENVELOPE = re.compile(
    r"(?ms)\A\s*+(?:(?=[^\n]*<<)[^\n]*+\n)?\*\*\* Begin Patch *\n(.*)^\*\*\* End Patch\s*+\w*+\s*+\Z"
)
_HUNK_HEADER = re.compile(r"@@(?: -(?P<line>\d{1,9})(?:,\d+)? \+[\d,]+ @@.*| ?(?P<anchor>.*))")
_MOVE = "*** Move to:"
_END_OF_FILE = "*** End of File"
_NEW_FILE_MODE = 0o644


@dataclasses.dataclass
class _Hunk:
    after: list[str] = dataclasses.field(default_factory=list)
    """The lines that come somewhere above it, such as a class and a function."""
    old: list[str] = dataclasses.field(default_factory=list)
    new: list[str] = dataclasses.field(default_factory=list)
    ends_the_file: bool = False
    line: int | None = None
    """Where it begins, if the model wrote a unified diff's numbers. They choose between equal places."""


def is_one(patch: str) -> bool:
    return "*** Begin Patch" in "".join(patch.lstrip().split("\n", 2)[:2])


def patched(patch: str, read: Callable[[str], File | None]) -> dict[str, File | None]:
    """Returns the new state of each file that the patch names, or None for one that it deletes."""
    envelope = _ENVELOPE.match(with_lf(patch))
    if envelope is None:
        raise ToolError("The patch must begin with `*** Begin Patch` and end with `*** End Patch`.")
    stray, *sections = _HEADER.split(envelope[1])
    if stray.strip() or not sections:
        raise ToolError("Each part of the patch must begin with `*** Add File:`, `Update` or `Delete`.")
    files: dict[str, File | None] = {}

    def present(name: str) -> File | None:
        return files[name] if name in files else read(name)

    def create(name: str, file: File) -> None:
        if present(name):
            raise ToolError(f"{name} exists. Update it, or delete it first in the same patch.")
        files[name] = file

    names = (name.strip(" ") for name in sections[1::3])
    for action, name, body in zip(sections[::3], names, sections[2::3], strict=True):
        lines = body.rstrip("\n").split("\n") if body.strip("\n") else []
        if action == "Add":
            create(name, File(_added_text(name, lines), (read(name) or File("", _NEW_FILE_MODE)).mode))
            continue
        if (file := present(name)) is None:
            raise ToolError(f"There is no file {name}.")
        files[name] = None
        if action == "Update":
            target = (
                lines.pop(0).removeprefix(_MOVE).strip() if lines and lines[0].startswith(_MOVE) else name
            )
            source = file.source or (name if target != name else None)
            create(target, File(_updated(name, file.text, _hunks(name, lines)), file.mode, source))
    return files


def _added_text(name: str, lines: list[str]) -> str:
    if stray := next((line for line in lines if line[:1] not in ("+", "")), None):
        raise ToolError(f"Each line of the new file {name} must begin with +, unlike {stray[:80]!r}.")
    return "".join(f"{line[1:]}\n" for line in lines)


def _hunks(name: str, lines: list[str]) -> list[_Hunk]:
    hunks = [_Hunk()]
    for line in lines:
        hunk = hunks[-1]
        if header := _HUNK_HEADER.fullmatch(line):
            if hunk.old or hunk.new:
                hunks.append(_Hunk())
            if header["line"]:
                hunks[-1].line = int(header["line"])
            elif header["anchor"].strip():
                hunks[-1].after.append(header["anchor"].rstrip())
        elif line.strip() == _END_OF_FILE:
            hunk.ends_the_file = True
        elif line[:1] in ("", " ", "-", "+"):
            hunk.old += [] if line.startswith("+") else [line[1:]]
            hunk.new += [] if line.startswith("-") else [line[1:]]
        else:
            raise ToolError(
                f"In {name}, a hunk's line must begin with a space, - or +, unlike {line[:80]!r}."
            )
    # A blank line before the first `@@` is no hunk.
    return [hunk for hunk in hunks if hunk.old != hunk.new or any(hunk.old)]


def _updated(name: str, text: str, hunks: list[_Hunk]) -> str:
    lines = text.removesuffix("\n").split("\n") if text else []
    done: list[str] = []
    position = 0
    anchors_passed: set[str] = set()
    for number, hunk in enumerate(hunks, 1):
        try:
            start = _place_of(hunk, lines, _below_its_anchors(hunk, lines, position, anchors_passed))
            end = start + len(hunk.old)
            done += [*lines[position:start], *_rewritten(hunk, lines[start:end])]
        except ToolError as error:
            raise ToolError(f"Nothing was written. Hunk {number} of {name}: {error}") from None
        position = end
        anchors_passed = set(hunk.after) or anchors_passed
    whole = "".join(f"{line}\n" for line in (*done, *lines[position:]))
    return whole if text.endswith("\n") or not text else whole.removesuffix("\n")


def _below_its_anchors(hunk: _Hunk, lines: list[str], position: int, passed: set[str]) -> int:
    """Two hunks in one class or function both name it, so an anchor in `passed` may be further up."""
    for anchor in hunk.after:
        found = _find_anchor(anchor, lines, position)
        if found is not None:
            position = found
        elif _find_anchor(anchor, lines, 0) is None:
            raise ToolError(f"The file has no line {anchor.strip()[:200]!r}.")
        elif anchor not in passed:
            raise ToolError(f"{anchor.strip()[:200]!r} is above the hunk before. Put the hunks in order.")
    return position


def _find_anchor(anchor: str, lines: list[str], position: int) -> int | None:
    found = _find([anchor], lines, position)
    beginning_with_it = (
        at for at in range(position, len(lines)) if lines[at].strip().startswith(anchor.strip())
    )
    return next(beginning_with_it, None) if found is None else found


def _place_of(hunk: _Hunk, lines: list[str], position: int) -> int:
    if not hunk.old and hunk.line is not None:
        if not position <= hunk.line <= len(lines):
            raise ToolError(f"Nothing can be added after line {hunk.line}. Give some lines around it.")
        return hunk.line
    if not hunk.old:
        return min(position + 1, len(lines)) if hunk.after and not hunk.ends_the_file else len(lines)
    if hunk.ends_the_file:
        position = max(position, len(lines) - len(hunk.old))
    start = _find(hunk.old, lines, position)
    if start is None and not hunk.old[-1] and hunk.new[-1:] == [""]:  # A blank line between two hunks.
        del hunk.old[-1], hunk.new[-1]
        return _place_of(dataclasses.replace(hunk, after=[]), lines, position)
    if start is None:
        why = near_misses.explain("\n".join(lines), "\n".join(hunk.old)) or "Read the file again."
        raise ToolError(f"Its lines are not in the file from line {position + 1} on. {why}")
    if hunk.line is None or _find(hunk.old, lines, start + 1) is None:
        return start
    if hunk.line > position and _find(hunk.old, lines, hunk.line - 1) == hunk.line - 1:
        return hunk.line - 1
    raise ToolError(f"Its lines are in several places, and not at line {hunk.line}. Give more lines.")


def _find(wanted: list[str], lines: list[str], position: int) -> int | None:
    """An exact match goes before one that differs in its blanks."""
    for simplify in (str, str.rstrip, str.strip):
        whole = "\n".join(["", *map(simplify, lines[position:]), ""])
        at = whole.find("\n".join(["", *map(simplify, wanted), ""]))
        if at >= 0:
            return position + whole.count("\n", 0, at)
    return None


def _rewritten(hunk: _Hunk, matched: list[str]) -> list[str]:
    if matched == hunk.old:
        return hunk.new
    found, old, new = ("".join(f"{line}\n" for line in part) for part in (matched, hunk.old, hunk.new))
    return editing.in_the_files_indentation(found, old, new).split("\n")[:-1]
