"""What a server asks of the user, put as plain questions: one for each field of its form."""

import contextlib
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from supervisor.base.wording import one_line

Json = dict[str, Any]
Ask = Callable[[str, Sequence[str]], Awaitable[str | None]]
"""Puts a question with some options. It returns None if nobody is there to answer."""

DECLINED: Json = {"action": "decline"}
CANCELLED: Json = {"action": "cancel"}
_DECLINE = "Decline"
_SKIP = "Skip"
_MOST_FIELDS = 30
_MOST_OPTIONS = 8
_TRIES = 3


class _Ended(Exception):
    def __init__(self, answer: Json) -> None:
        self.answer = answer


async def fill_in(server: str, request: Json, ask: Ask) -> Json:
    opening = f"The MCP server {server} asks: {str(request.get('message', ''))[:2000]}"
    schema = request.get("requestedSchema") or {}
    fields = schema.get("properties") or {}
    if not isinstance(fields, dict) or len(fields) > _MOST_FIELDS:
        return DECLINED
    try:
        if not fields:
            return await _confirm(opening, request.get("url"), ask)
        content = {}
        for name, field in fields.items():
            is_required = name in (schema.get("required") or ())
            content[name] = await _value(opening, name, field, ask, is_required=is_required)
    except _Ended as ended:
        return ended.answer
    except (AttributeError, KeyError, TypeError, OverflowError):  # The specification allows no such form.
        return DECLINED
    if not all(map(_can_be_sent, content.values())):
        return DECLINED
    return {
        "action": "accept",
        "content": {name: value for name, value in content.items() if value is not None},
    }


def _can_be_sent(value: Any) -> bool:
    """A default or a choice comes from the server, and may be of a type that no answer can hold."""
    if isinstance(value, list):
        return all(isinstance(item, str) for item in value)
    return not isinstance(value, dict)


async def _answer(ask: Ask, text: str, options: Sequence[str]) -> str:
    answer = await ask(text, [*options, _DECLINE])
    if answer is None:
        raise _Ended(CANCELLED)
    if answer.strip().lower() == _DECLINE.lower():
        raise _Ended(DECLINED)
    return answer.strip()


async def _confirm(opening: str, url: str | None, ask: Ask) -> Json:
    """An address is shown whole and is not opened, so that the user can check it first."""
    text = f"{opening}\n\nIf you trust it, open {url[:2000]} and then accept." if url else opening
    if (await _answer(ask, text, ["Accept"])).lower() not in ("accept", "yes", "y"):
        return DECLINED
    return {"action": "accept"} | ({} if url else {"content": {}})


async def _value(opening: str, name: str, field: Json, ask: Ask, *, is_required: bool) -> Any:
    choices = _choices(field)
    about = [field.get("title") or name, field.get("description")]
    lines = [opening, one_line(": ".join(filter(None, about)), 500)]
    if field.get("type") == "array":
        lines.append(f"Name any of these, with commas between: {', '.join(choices)}.")
    elif len(choices) > _MOST_OPTIONS:
        lines.append(f"Name one of: {', '.join(choices)}.")
    if "default" in field:
        lines.append(f"The default is {field['default']}.")
    can_skip = "default" in field or not is_required
    options = [*list(choices)[:_MOST_OPTIONS], *([_SKIP] if can_skip else [])]
    problem: list[str] = []
    for _ in range(_TRIES):
        answer = await _answer(ask, "\n\n".join([*lines, *problem]), options)
        if can_skip and answer.lower() == _SKIP.lower():
            return field.get("default")
        try:
            return _parsed(answer, field, choices)
        except ValueError as error:
            problem = [f"That answer does not fit: {error}."]
    raise _Ended(CANCELLED)


def _choices(field: Json) -> dict[str, Any]:
    """Maps each label to its value."""
    if field.get("type") == "boolean":
        return {"Yes": True, "No": False}
    listing = field.get("items") or field
    if titled := listing.get("oneOf") or listing.get("anyOf"):
        return {str(option.get("title") or option["const"]): option["const"] for option in titled}
    values = listing.get("enum") or ()
    return dict(zip(map(str, listing.get("enumNames") or values), values, strict=False))


def _parsed(answer: str, field: Json, choices: dict[str, Any]) -> Any:
    if field.get("type") == "array":
        chosen = [_chosen(part.strip(), choices) for part in answer.split(",")]
        _require_within(len(chosen), field.get("minItems"), field.get("maxItems"), "the number of choices")
        return chosen
    if choices:
        return _chosen(answer, choices)
    if field.get("type") in ("integer", "number"):
        number = _number(answer, is_whole=field["type"] == "integer")
        _require_within(number, field.get("minimum"), field.get("maximum"), "it")
        return number
    _require_within(len(answer), field.get("minLength"), field.get("maxLength"), "its length")
    return answer


def _chosen(answer: str, choices: dict[str, Any]) -> Any:
    for label, value in choices.items():
        if answer.lower() in (label.lower(), str(value).lower()):
            return value
    raise ValueError("it is none of the choices")


def _number(answer: str, *, is_whole: bool) -> float:
    with contextlib.suppress(ValueError):
        return int(answer)
    with contextlib.suppress(ValueError):
        if not is_whole and math.isfinite(float(answer)):
            return float(answer)
    raise ValueError("it must be a whole number" if is_whole else "it must be a number")


def _require_within(amount: float, least: float | None, most: float | None, what: str) -> None:
    if least is not None and amount < least:
        raise ValueError(f"{what} must be at least {least:g}")
    if most is not None and amount > most:
        raise ValueError(f"{what} must be at most {most:g}")
