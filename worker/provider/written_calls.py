"""Calls that a model wrote as text, because its server has no parser for that model's syntax.

A call runs only if it ends the reply and is outside any quoted code, so an example never runs.
Any other call to an offered tool makes the reply no answer, unless the reply presents it as an example.
"""

import itertools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from worker.provider.call_syntaxes import Schemas, WrittenCall, calls_to_the_end

# How each family of models begins a call.
_MARKERS = (
    "<tool_call>",
    "<tool_calls>",
    "<toolcall>",
    "<tools>",
    "<function_call>",
    "<function_calls>",
    "<function=",
    "<function name=",
    "<invoke name=",
    "<longcat_tool_call>",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<start_function_call>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
    "<|START_ACTION|>",
    "<|python_tag|>",
    "<|tool_call",
    "<|channel|>",
    "<|start|>",
    "<｜tool▁call",
    "<｜DSML｜",
    "functools[",
    "```tool_code",
    "```tool_call",
)
_BARE_OPENINGS = tuple(f'{fence}{start}"name"' for fence in ("", "```", "```json") for start in ("{", "[{"))
_MARKER = "|".join(map(re.escape, _MARKERS))
_QUOTATION = r"`[^`\n]{1,500}`|(?m:^>.*)"
_MARKER_OR_CODE = re.compile(rf"{_MARKER}|(?P<fence>```)|{_QUOTATION}")
_CODE = re.compile(rf"```[\w-]*(?P<block>(?s:.*?))(?:```|\Z)|{_QUOTATION}")
# As in "a <tool_call> tag", where the sentence goes on after the marker.
_MENTION = re.compile(rf"(?:{_MARKER})(?:[.,;)]| [a-z]+[ .,])")
# How a call begins when no marker comes before it. The groups are the tool's name.
_UNMARKED = re.compile(
    r'"(?:tool_)?name"\s*:\s*"([\w.-]{1,80})"\s*,\s*"(?:arguments|parameters|args|input)"\s*:'
    r'(?!\s*\{\s*"type"\s*:\s*"object")'  # That is a tool's definition.
    r'|\}\s*,\s*"name"\s*:\s*"([\w.-]{1,80})"\s*\}'
    r"|(?:(?m:^)|\[)(\w{1,80})\(\s*\w+="
    r"|\bcall:([\w.-]{1,80})\{"
)
_ANNOUNCEMENT = re.compile(r"(?i)\b(I will|I['’]ll|I( a|['’])m going to|I need to|let me|let['’]s)\b")
_EXPLANATION = re.compile(
    r"(?i)\b(examples?(?![./]\w)|for instance|e\.g|such as|looks? like|like (this|so)|syntax|(?<!to )format"
    r"|would|(writes|emits|sends|produces|expects|accepts|parses) (this|these|it|them|an?|the))\b"
)
_NEARBY_CHARACTERS = 400
_MOST_EXAMINED = 200


class Written(NamedTuple):
    before: str
    calls: list[WrittenCall]
    """Empty if the model tried to make a call, and it cannot be run."""


def may_begin_a_call(start: str) -> bool | None:
    """Whether a reply's start, with blanks removed, opens a call. None while it is too short to tell."""
    openings = [opening.replace(" ", "") for opening in (*_MARKERS, *_BARE_OPENINGS)]
    if start.startswith(tuple(openings)):
        return True
    return None if any(opening.startswith(start) for opening in openings) else False


def find(text: str, schemas: Schemas) -> Written | None:
    """Finds the calls that are written in a text. None if the text is an ordinary answer."""
    start = _first_marker(text)
    if start is not None:
        before = text[:start].rstrip()
        calls = calls_to_the_end(text[start:], schemas)
        if calls or not before:
            return Written(before, calls)
    # With no marker it may be mere data, so it must be the whole reply and name our tools.
    calls = calls_to_the_end(text, schemas)
    if calls and all(call.name in schemas for call in calls):
        return Written("", calls)
    named = [name for name in schemas if name in text]
    places = itertools.islice(_places_of_calls(text, named) if named else (), _MOST_EXAMINED)
    return None if all(_is_an_example(text, *place) for place in places) else Written(text, [])


def _first_marker(text: str) -> int | None:
    is_quoted = False
    for found in _MARKER_OR_CODE.finditer(text):
        if found["fence"]:
            is_quoted = not is_quoted
        elif not is_quoted and found[0] in _MARKERS and not _MENTION.match(text, found.start()):
            return found.start()
    return None


def _places_of_calls(text: str, tools: Collection[str]) -> Iterator[tuple[int, int]]:
    """Where the prose before each call ends, and where the prose after it begins, if that is known."""
    position = 0
    for code in (*_CODE.finditer(text), None):
        prose = text[position : code.start() if code else None]
        start = _start_of_a_call(prose, tools)
        if start is not None:
            yield position + start, len(text)
        if code:
            block = (code["block"] or "").strip()
            start = _start_of_a_call(block, tools)
            # A call further down in a block is part of some program or document.
            if start == 0 or (start and block.startswith(("{", "["))):
                yield code.span()
            position = code.end()


def _start_of_a_call(text: str, tools: Collection[str]) -> int | None:
    """Finds where a call begins. It need not be whole or readable, but must name an offered tool."""
    marked = (
        found.start()
        for found in itertools.islice(re.finditer(_MARKER, text), _MOST_EXAMINED)
        if not _MENTION.match(text, found.start())
        and any(name in text[found.start() : found.start() + _NEARBY_CHARACTERS] for name in tools)
    )
    unmarked = (found.start() for found in _UNMARKED.finditer(text) if found[found.lastindex or 0] in tools)
    starts = (next(marked, None), next(unmarked, None))
    return min((start for start in starts if start is not None), default=None)


def _is_an_example(text: str, start: int, end: int) -> bool:
    """Only English is recognised. A model that is wrongly asked again is told how to quote an example."""
    before = text[max(start - _NEARBY_CHARACTERS, 0) : start]
    after = text[end : end + _NEARBY_CHARACTERS]
    last_sentence = re.split(r"[.!?]\s", before.rstrip(' \n{["'))[-1]
    return not _ANNOUNCEMENT.search(last_sentence) and bool(_EXPLANATION.search(f"{before} {after}"))
