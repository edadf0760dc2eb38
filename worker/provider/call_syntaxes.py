"""Reading a tool call in the syntax of each family of models. Nothing here decides whether it should run."""

import ast
import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import msgspec

from protocol.bounded_json import decode_shallow
from worker.provider import fields
from worker.provider.fields import Json

_LONGEST_PYTHON = 200_000
_MOST_CALLS = 50
_ARGUMENTS = ("arguments", "parameters", "args", "input")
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
    _TagSyntax(  # MiniCPM
        re.compile(rf'<function name="{_NAME}">'),
        re.compile(r'(?s)\s*<param name="([\w.-]+)">(?:<!\[CDATA\[(.*?)\]\]>|(.*?))</param>'),
    ),
    _TagSyntax(  # GLM
        re.compile(rf"{_NAME}(?=\s*(?:<arg_key>|</tool_call>))"),
        re.compile(r"(?s)\s*<arg_key>([\w.-]+)</arg_key>\s*<arg_value>(.*?)</arg_value>"),
    ),
    _TagSyntax(  # LongCat
        re.compile(rf"{_NAME}(?=\s*(?:<longcat_arg_key>|</longcat_tool_call>))"),
        re.compile(
            r"(?s)\s*<longcat_arg_key>([\w.-]+)</longcat_arg_key>"
            r"\s*<longcat_arg_value>(.*?)</longcat_arg_value>"
        ),
    ),
)
_GEMMA_OPENING = re.compile(rf"call:{_NAME}(?=\{{)")
_GEMMA_TOKEN = re.compile(
    r'(?s)\s*(?:(?P<quote><\|"\|>|<escape>)(?P<text>.*?)(?P=quote)'
    r"|(?P<key>[\w.-]{1,80})(?=\s{0,9}:)|(?P<json>[\w.+-]+|[\[\]{},:]))"
)

Schemas = Mapping[str, Json]
"""The parameters of each tool that was offered."""


class WrittenCall(NamedTuple):
    name: str
    arguments: Json


_Read = tuple[list[WrittenCall], int] | None
"""The calls at a position, and the position after them."""


def calls_to_the_end(text: str, schemas: Schemas) -> list[WrittenCall]:
    """Parses the calls in a text. Empty unless it holds nothing but calls and their markup."""
    readers: tuple[Callable[[str, int, Schemas], _Read], ...] = (
        _in_tags,
        _in_gemmas_notation,
        _after_its_name,
        _in_json,
        _in_python,
    )
    calls: list[WrittenCall] = []
    position = 0
    for _ in range(_MOST_CALLS * 10):
        if position == len(text):
            return calls
        readings = (reader(text, position, schemas) for reader in readers)
        if reading := next(filter(None, readings), None):
            found, position = reading
            calls += found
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
                value = "".join(filter(None, argument.groups()[1:]))
                arguments[argument[1]] = _typed(value, fields.mapping(properties, argument[1]))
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


def _in_gemmas_notation(text: str, position: int, _: Schemas) -> _Read:
    """Gemma writes JSON with bare keys, and with a special token on each side of a string."""
    opening = _GEMMA_OPENING.match(text, position)
    if not opening:
        return None
    parts: list[str] = []
    depth = 0
    end = opening.end()
    while token := _GEMMA_TOKEN.match(text, end):
        parts.append(token["json"] or json.dumps(token["key"] or token["text"]))
        depth += {"{": 1, "}": -1}.get(token["json"], 0)
        end = token.end()
        if depth == 0:
            break
    arguments = _json_at(" ".join(parts), 0)[0]
    return ([WrittenCall(opening["name"], arguments)], end) if isinstance(arguments, dict) else None


def _after_its_name(text: str, position: int, _: Schemas) -> _Read:
    named = _NAME_THEN_JSON.match(text, position)
    if not named:
        return None
    arguments, end = _json_at(text, named.end())
    if not isinstance(arguments, dict):
        return None
    return [WrittenCall(next(filter(None, named.groups())), arguments)], end


def _in_json(text: str, position: int, _: Schemas) -> _Read:
    value, end = _json_at(text, position)
    listed = fields.sequence(value, "tool_calls") or (value if isinstance(value, list) else [value])
    calls = [call for item in listed for call in _as_call(item)]
    return (calls, end) if calls and len(calls) == len(listed) else None


def _as_call(item: object) -> Iterator[WrittenCall]:
    call = fields.mapping(item, "function") or fields.mapping(item)
    arguments: object = next((call[key] for key in _ARGUMENTS if key in call), {})
    if isinstance(arguments, str):
        arguments = _json_at(arguments, 0)[0]
    name = fields.text(call, "name") or fields.text(call, "tool_name")
    if name and isinstance(arguments, dict):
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
