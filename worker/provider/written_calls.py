"""Calls that a model wrote as text, because its server has no parser for that model's syntax.

A call counts only if it ends the reply and is outside any quoted code, so an explanation never runs.
"""

import ast
import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from protocol.nesting import decode_shallow
from worker.provider import fields
from worker.provider.fields import Json

_LONGEST_PYTHON = 200_000
_MOST_CALLS = 50
_ARGUMENTS = ("arguments", "parameters", "args", "input")
# How each family of models begins a call.
_MARKERS = (
    "<tool_call>",
    "<tool_calls>",
    "<toolcall>",
    "<tools>",
    "<function_call>",
    "<function_calls>",
    "<function=",
    "<invoke name=",
    "<minimax:tool_call>",
    "<seed:tool_call>",
    "<start_function_call>",
    "[TOOL_CALLS]",
    "[TOOL_REQUEST]",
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
_MARKER_OR_CODE = re.compile("|".join(map(re.escape, _MARKERS)) + r"|(?P<fence>```)|`[^`\n]{1,500}`")
# What may stand between two calls, and after the last.
_MARKUP = re.compile(r"<[^<>\n]{1,60}>|\[/?[A-Z_]{4,20}\]|```\w{0,12}|functools(?=\[)|[\s;,]+")
_NAME = r"(?P<name>[\w.-]{1,80}?)"
_NAME_THEN_JSON = re.compile(
    "|".join(
        pattern.replace("?P<name>", "")
        for pattern in (
            rf"<function={_NAME}>",  # Llama
            rf"{_NAME}(?:\[CALL_ID\]\w+)?\[ARGS\]",  # Mistral
            rf"(?:functions\.)?{_NAME}:\d+<\|tool_call_argument_begin\|>",  # Kimi
            rf"function<｜tool▁sep｜>{_NAME}\s+```json",  # DeepSeek V3
            rf"{_NAME}<｜tool▁sep｜>",  # DeepSeek V3.1
            rf"(?:assistant<\|channel\|>)?\w+ to=(?:functions\.)?{_NAME}(?=[ <])[^{{]{{0,60}}",  # gpt-oss
            rf"{_NAME}(?=\{{)",
        )
    )
)


class _TagSyntax(NamedTuple):
    opening: re.Pattern[str]
    argument: re.Pattern[str]


_TAG_SYNTAXES = (
    _TagSyntax(  # Qwen
        re.compile(rf"<function={_NAME}>(?!\s*\{{)"),
        re.compile(r"(?s)\s*<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>"),
    ),
    _TagSyntax(  # MiniMax, DeepSeek V3.2, Claude
        re.compile(rf'<(?:｜DSML｜)?invoke name="{_NAME}">'),
        re.compile(r'(?s)\s*<(?:｜DSML｜)?parameter name="([\w.-]+)"[^>]*>(.*?)</(?:｜DSML｜)?parameter>'),
    ),
    _TagSyntax(  # GLM
        re.compile(rf"{_NAME}(?=\s*(?:<arg_key>|</tool_call>))"),
        re.compile(r"(?s)\s*<arg_key>([\w.-]+)</arg_key>\s*<arg_value>(.*?)</arg_value>"),
    ),
)

Schemas = Mapping[str, Json]
"""The parameters of each tool that was offered."""


class WrittenCall(NamedTuple):
    name: str
    arguments: Json


class Written(NamedTuple):
    before: str
    calls: list[WrittenCall]
    """Empty if the model tried to make a call, and it cannot be read."""


_Read = tuple[list[WrittenCall], int] | None
"""The calls at a position, and the position after them."""


def may_begin_a_call(start: str) -> bool | None:
    """For the start of a reply, without its blanks. None while it is too short to tell."""
    openings = [opening.replace(" ", "") for opening in (*_MARKERS, *_BARE_OPENINGS)]
    if start.startswith(tuple(openings)):
        return True
    return None if any(opening.startswith(start) for opening in openings) else False


def find(text: str, schemas: Schemas) -> Written | None:
    """None if the text is an ordinary answer."""
    if (start := _first_marker(text)) is not None:
        calls = _calls_to_the_end(text[start:], schemas)
        names_a_tool = any(name in text[start : start + 400] for name in schemas)
        is_an_attempt = names_a_tool or not text[:start].strip()
        return Written(text[:start].rstrip(), calls) if calls or is_an_attempt else None
    # With no marker it may be mere data, so it must be the whole reply and name our tools.
    calls = _calls_to_the_end(text, schemas)
    if calls and all(call.name in schemas for call in calls):
        return Written("", calls)
    return Written(text, []) if _ends_in_a_call(text, schemas) else None


def _first_marker(text: str) -> int | None:
    is_quoted = False
    for found in _MARKER_OR_CODE.finditer(text):
        if found["fence"]:
            is_quoted = not is_quoted
        elif not is_quoted and found[0] in _MARKERS:
            return found.start()
    return None


def _ends_in_a_call(text: str, schemas: Schemas) -> bool:
    """As in "I will write it now:", followed by the call's JSON. It may be an example, so it is not run."""
    starts = [found.start() for found in re.finditer(r'(?m)(?<!>\n)^\{\s*"name"', text)]
    calls = _calls_to_the_end(text[starts[-1] :], schemas) if starts else []
    return bool(calls) and all(call.name in schemas and call.arguments for call in calls)


def _calls_to_the_end(text: str, schemas: Schemas) -> list[WrittenCall]:
    readers: tuple[Callable[[str, int, Schemas], _Read], ...] = (
        _in_tags,
        _after_its_name,
        _in_json,
        _in_python,
    )
    calls: list[WrittenCall] = []
    position = 0
    for _ in range(_MOST_CALLS * 10):
        if position == len(text):
            return calls
        if read := next(filter(None, (reader(text, position, schemas) for reader in readers)), None):
            calls += read[0]
            position = read[1]
        elif markup := _MARKUP.match(text, position):
            position = markup.end()
        else:
            break
    return []


def _in_tags(text: str, position: int, schemas: Schemas) -> _Read:
    for syntax in _TAG_SYNTAXES:
        if opening := syntax.opening.match(text, position):
            properties = fields.mapping(schemas.get(opening["name"]), "properties")
            arguments: Json = {}
            end = opening.end()
            while argument := syntax.argument.match(text, end):
                arguments[argument[1]] = _typed(argument[2], fields.mapping(properties, argument[1]))
                end = argument.end()
            is_closed = text[end : end + 100].lstrip().startswith("</")
            return ([WrittenCall(opening["name"], arguments)], end) if is_closed else None
    return None


def _typed(value: str, schema: Json) -> object:
    """Between tags every value is text, so only the schema can say that it is JSON."""
    if schema.get("type", "string") != "string" or "anyOf" in schema:
        with contextlib.suppress(msgspec.DecodeError):
            return decode_shallow(value, object)
    return value


def _after_its_name(text: str, position: int, _: Schemas) -> _Read:
    named = _NAME_THEN_JSON.match(text, position)
    arguments, end = _json_at(text, named.end()) if named else (None, 0)
    if not (named and isinstance(arguments, dict)):
        return None
    return [WrittenCall(next(filter(None, named.groups())), arguments)], end


def _in_json(text: str, position: int, _: Schemas) -> _Read:
    value, end = _json_at(text, position)
    listed = fields.sequence(value, "tool_calls") or (value if isinstance(value, list) else [value])
    calls = [call for item in listed for call in _as_call(item)]
    return (calls, end) if calls and len(calls) == len(listed) else None


def _as_call(item: object) -> Iterator[WrittenCall]:
    said = fields.mapping(item, "function") or fields.mapping(item)
    arguments: object = next((said[key] for key in _ARGUMENTS if key in said), {})
    if isinstance(arguments, str):
        arguments = _json_at(arguments, 0)[0]
    if (name := fields.text(said, "name")) and isinstance(arguments, dict):
        yield WrittenCall(name, arguments)


def _json_at(text: str, position: int) -> tuple[Any, int]:
    start = re.compile(r"\s{0,100}(?=[\[{])").match(text, position)
    if start:
        with contextlib.suppress(ValueError, RecursionError):
            value, end = json.JSONDecoder(strict=False).raw_decode(text, start.end())
            return _plain(value), end
    return None, position


def _plain(value: object) -> Any:
    """Raises `ValueError` for what a journal could not hold: deep nesting, or half of a surrogate pair."""
    return decode_shallow(json.dumps(value, allow_nan=False), object)


def _in_python(text: str, position: int, schemas: Schemas) -> _Read:
    """Llama and Gemma write `[name(key="value")]`. It is parsed, and never run."""
    opening = re.compile(r"\[?(?:print\()?(?:default_api\.)?(\w{1,80})\(").match(text, position)
    if not (opening and opening[1] in schemas and len(text) < _LONGEST_PYTHON):
        return None
    end = max(text.rfind(")"), text.rfind("]")) + 1
    try:
        statements = ast.parse(text[position:end]).body
        values = [statement.value for statement in statements if isinstance(statement, ast.Expr)]
        nodes = [
            node for value in values for node in (value.elts if isinstance(value, ast.List) else [value])
        ]
        calls = [_python_call(node) for node in nodes]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return None
    return (calls, end) if calls and len(values) == len(statements) else None


def _python_call(node: ast.expr) -> WrittenCall:
    match node:
        case ast.Call(func=ast.Name(id="print"), args=[inner]):
            return _python_call(inner)
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[], keywords=keywords):
            return WrittenCall(name, _plain({word.arg: ast.literal_eval(word.value) for word in keywords}))
    raise ValueError("not a call")
