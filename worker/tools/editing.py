"""Replacing part of a file's text, in which each line ends in LF. Nothing outside the match changes.

A match is exact, or differs only in line ends, trailing blanks and indentation. It is never a guess.
"""

import difflib
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from protocol.frames import MIB
from protocol.text import with_lf
from protocol.tools.batch_edit import Change, NearLine
from protocol.tools.outcome import ToolError
from worker.files import FILE_LIMIT
from worker.tools import near_misses

NEAREST_LINES = 12
_BLANKS = " \t"


class _Line(NamedTuple):
    indent: str
    text: str
    whole: str


def _split(content: str) -> list[_Line]:
    lines = re.findall(r"[^\n]*\n|[^\n]+", content)
    return [
        _Line(line[: len(line) - len(line.lstrip(_BLANKS))], line.strip(" \t\r\n"), line) for line in lines
    ]


def replace(content: str, old: str, new: str, *, everywhere: bool = False) -> str:
    if not old and content:
        raise ToolError("old_text is empty. Quote the text to replace.")
    if not content and not old:
        return new
    old = with_lf(old)
    new = with_lf(new)
    first = content.find(old)
    if first < 0:
        return _replace_lines(_split(content), old, new, everywhere)
    if everywhere:
        _require_room(content.count(old) * len(new))
        return content.replace(old, new)
    second = content.find(old, first + 1)
    if second >= 0:
        raise _ambiguous(content.count("\n", 0, first), content.count("\n", 0, second))
    return content[:first] + new + content[first + len(old) :]


def _ambiguous(first: int, second: int) -> ToolError:
    return ToolError(
        f"old_text occurs more than once, at lines {first + 1} and {second + 1}. "
        "Add lines around it, or set replace_all."
    )


def _require_room(characters: int) -> None:
    if characters > FILE_LIMIT:
        raise ToolError(f"The file would be over the limit of {FILE_LIMIT // MIB} MiB.")


def _replace_lines(lines: list[_Line], old: str, new: str, everywhere: bool) -> str:
    wanted = [line.text for line in _split(old)]
    found = _places(wanted, [line.text for line in lines])
    places = list(found if everywhere else itertools.islice(found, 2))
    if not (places and any(wanted)):
        content = "".join(line.whole for line in lines)
        why = near_misses.explain(content, old) or _nearest(lines, wanted)
        raise ToolError(f"old_text is not in the file. {why}")
    if len(places) > 1 and not everywhere:
        raise _ambiguous(*places)
    _require_room(len(places) * len(new))
    pieces = []
    position = 0
    for start in places:
        if start >= position:
            pieces += [line.whole for line in lines[position:start]]
            position = start + len(wanted)
            pieces.append(_replacement(lines[start:position], old, new))
    return "".join([*pieces, *(line.whole for line in lines[position:])])


def in_the_files_indentation(found: str, old: str, new: str) -> str:
    """Returns what replaces the lines `found`, which differ from `old` only in their blanks."""
    return _replacement(_split(found), old, new)


def _replacement(matched: list[_Line], old: str, new: str) -> str:
    # A quotation that stops short of its last line end leaves that line end alone.
    kept_ending = "\n" if matched[-1].whole.endswith("\n") and not old.endswith("\n") else ""
    body = "".join(_rewritten(_split(old), matched, _split(new)))
    had_no_ending = old.endswith("\n") and not matched[-1].whole.endswith("\n")
    if had_no_ending or not new.endswith("\n"):
        body = body.removesuffix("\n")
    return body + kept_ending


def _places(wanted: list[str], texts: list[str]) -> Iterator[int]:
    """Searches for the lines as one string, which takes linear time even where lines repeat."""
    needle = "\n".join(["", *wanted, ""])
    whole = "\n".join(["", *texts, ""])
    line = 0
    counted_to = 0
    at = whole.find(needle)
    while at >= 0:
        line += whole.count("\n", counted_to, at)
        yield line
        counted_to = at
        at = whole.find(needle, at + 1)


def _rewritten(quoted: list[_Line], matched: list[_Line], new: list[_Line]) -> list[str]:
    """The new lines in the file's own indentation. Those that do not change stay as they are."""
    levels = {
        (quote.indent, found.indent) for quote, found in zip(quoted, matched, strict=True) if quote.text
    }
    indents = dict(levels)
    in_order = [len(indents[level]) for level in sorted(indents, key=lambda level: (len(level), level))]
    if len(indents) < len(levels) or in_order != sorted(set(in_order)):
        raise _unclear_indentation(matched)
    old_keys = [line.indent + line.text for line in quoted]
    new_keys = [line.indent + line.text for line in new]
    blocks = difflib.SequenceMatcher(None, old_keys, new_keys).get_matching_blocks()
    same = {there + n: matched[here + n].whole for here, there, size in blocks for n in range(size)}
    written = []
    for position, line in enumerate(new):
        if position in same:
            written.append(same[position].removesuffix("\n") + "\n")
            continue
        indent = _translated(line.indent, indents) if line.text else ""
        if indent is None:
            raise _unclear_indentation(matched)
        written.append(indent + line.whole[len(line.indent) :].rstrip("\r\n") + "\n")
    return written


def _translated(indent: str, indents: dict[str, str]) -> str | None:
    """Maps a quoted indent to the file's. An unseen level is extrapolated, or None if that is unclear."""
    if indent in indents:
        return indents[indent]
    first_quoted, first_actual = min(indents.items())
    last_quoted, last_actual = max(indents.items())
    quoted_characters = set(indent + last_quoted)
    actual_characters = set(first_actual + last_actual) or set(indent)
    if len(quoted_characters) > 1 or len(actual_characters) > 1:
        return None
    if len(indents) > 1:
        scale = (len(last_actual) - len(first_actual)) / (len(last_quoted) - len(first_quoted))
    elif len(quoted_characters | actual_characters) <= 1:
        scale = 1
    elif first_quoted and first_actual:
        scale = len(first_actual) / len(first_quoted)
    else:
        return None
    width = len(first_actual) + (len(indent) - len(first_quoted)) * scale
    return "".join(actual_characters) * int(width) if width >= 0 and width == int(width) else None


def _unclear_indentation(matched: list[_Line]) -> ToolError:
    shown = "".join(line.whole for line in matched[:NEAREST_LINES])
    return ToolError(f"old_text is indented differently from the file, which has:\n{shown}")


def _nearest(lines: list[_Line], wanted: list[str]) -> str:
    """Shows the file around the line that has the most in common with the quotation's longest line."""
    offset, longest = max(enumerate(wanted), key=lambda pair: len(pair[1]))
    words = set(re.findall(r"\w+", longest))
    quoted = set(wanted) - {""}
    quoted_before = [0, *itertools.accumulate(line.text in quoted for line in lines)]

    def likeness(at: int) -> tuple[float, int]:
        own = set(re.findall(r"\w+", lines[at].text))
        shared = len(own & words)
        if not shared:
            return 0, -at
        start = max(at - offset, 0)
        around = quoted_before[min(start + len(wanted), len(lines))] - quoted_before[start]
        return shared / (len(own) + len(words) - shared) + around / len(wanted), -at

    best = max(range(len(lines)), key=likeness, default=None)
    if best is None or not likeness(best)[0]:
        return "Read it again."
    first = max(best - offset - 1, best - NEAREST_LINES + 1, 0)
    shown = lines[first : first + min(len(wanted) + 2, NEAREST_LINES)]
    numbered = (f"{n}: {line.whole.rstrip()[:300]}" for n, line in enumerate(shown, first + 1))
    return "The nearest lines are:\n" + "\n".join(numbered)


def apply_change(content: str, change: Change) -> str:
    match change:
        case Change(type="replace", old_string=str(old), new_string=str(new)):
            return replace(content, old, new)
        case Change(type="delete", pattern=str(pattern)):
            return replace(content, pattern, "")
        case Change(type="insert", content=str(text)) if change.position:
            return _insert(content, change.position, with_lf(text))
    raise ToolError(Change.__doc__)


def _insert(content: str, position: str | NearLine, text: str) -> str:
    lines = [line.whole for line in _split(content)]
    if isinstance(position, str):
        at = 0 if position == "atStart" else len(lines)
    else:
        near = position.before_line or position.after_line
        if near is None or near.line > len(lines) or (position.before_line and position.after_line):
            raise ToolError(
                f"Give either beforeLine or afterLine, with one of the file's {len(lines)} lines."
            )
        at = near.line - bool(position.before_line)
    if at == len(lines) and lines and not lines[-1].endswith("\n"):
        text = "\n" + text
    elif not text.endswith("\n"):
        text += "\n"
    return "".join([*lines[:at], text, *lines[at:]])
