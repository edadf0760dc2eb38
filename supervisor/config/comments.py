"""JSON with comments and trailing commas: reading it, and changing its values without losing a comment."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

_STRING = r'"(?:[^"\\\n]|\\.)*+"?'
_COMMENT = re.compile(rf"{_STRING}|(//[^\n]*|/\*(?:.*?\*/|.*))", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|[{{\[]\s*+,|(,)(?=\s*+[}}\]])", re.DOTALL)
_SEPARATORS = re.compile(r"[\s,:]*")
_INDENT = "  "
_decoder = json.JSONDecoder()


class _Member(NamedTuple):
    name: Any
    """Its key or, in a list, its value."""
    value: Any
    start: int
    value_start: int
    end: int


def _blank(found: re.Match[str]) -> str:
    is_unclosed = found[0].startswith("/*") and not found[0].endswith("*/", 2)
    return re.sub(r"[^\n]", " ", found[0]) if found[1] and not is_unclosed else found[0]


def as_plain_json(text: str) -> str:
    """Puts spaces for comments and trailing commas, so that all else keeps its line and position."""
    return _TRAILING_COMMA.sub(_blank, _COMMENT.sub(_blank, text))


def comments_in(text: str) -> list[str]:
    return list(filter(None, _COMMENT.findall(text)))


def with_values(text: str, values: dict[str, Any]) -> str:
    """Rewrites only what differs. A comment inside a value that is replaced moves to the end."""
    plain = _COMMENT.sub(_blank, text)
    start = len(plain) - len(plain.lstrip())
    edited = text
    edits = sorted(_edits(text, plain, as_plain_json(text), start, values, 1), key=lambda edit: edit[:2])
    for begin, end, replacement in reversed(edits):
        edited = edited[:begin] + replacement + edited[end:]
    displaced = Counter(comments_in(text)) - Counter(comments_in(edited))
    return "\n".join([edited.rstrip(), *displaced.elements(), ""])


def _members(plain: str, start: int) -> tuple[list[_Member], int]:
    """Returns the members of the object or list at `start`, and the position of its closing bracket."""

    def next_token(position: int) -> int:
        skipped = _SEPARATORS.match(plain, position)
        assert skipped
        return skipped.end()

    members = []
    position = next_token(start + 1)
    while plain[position] not in "}]":
        name, end = _decoder.raw_decode(plain, position)
        value_start = next_token(end) if plain[start] == "{" else position
        value, end = _decoder.raw_decode(plain, value_start)
        members.append(_Member(name, value, position, value_start, end))
        position = next_token(end)
    return members, position


def _is_same(first: Any, second: Any) -> bool:
    """To `==`, 1 is the same as true."""
    return json.dumps(first, sort_keys=True) == json.dumps(second, sort_keys=True)


def _edits(
    text: str, commas: str, plain: str, start: int, wanted: Any, depth: int
) -> Iterator[tuple[int, int, str]]:
    """`commas` is the text without its comments, and `plain` also lacks the trailing commas."""

    def written(value: Any) -> str:
        return json.dumps(value, indent=len(_INDENT), ensure_ascii=False).replace(
            "\n", f"\n{_INDENT * depth}"
        )

    members, closing = _members(plain, start)
    kept = [member for member in members if member.name in wanted]
    if isinstance(wanted, dict):
        names = {member.name for member in kept}
        added = [f"{written(name)}: {written(value)}" for name, value in wanted.items() if name not in names]
    else:
        kept = kept if _is_same([member.value for member in kept], wanted[: len(kept)]) else []
        added = list(map(written, wanted[len(kept) :]))
    for member in members:
        rest = commas[member.end : closing]
        comma = member.end + len(rest) - len(rest.lstrip()) if rest.lstrip().startswith(",") else None
        if member not in kept:
            yield member.start, member.end, ""
            yield from [] if comma is None else [(comma, comma + 1, "")]
            continue
        value = wanted[member.name] if isinstance(wanted, dict) else member.value
        if isinstance(value, dict | list) and type(value) is type(member.value):
            yield from _edits(text, commas, plain, member.value_start, value, depth + 1)
        elif written(value) != written(member.value):
            yield member.value_start, member.end, written(value)
        if added and comma is None:
            yield member.end, member.end, ","
    if added:
        lines = ",".join(f"\n{_INDENT * depth}{line}" for line in added)
        yield len(text[:closing].rstrip()), closing, f"{lines}\n{_INDENT * (depth - 1)}"
