"""Calls a user's Python tool: `python -m worker.own_tool FILE FUNCTION`. It is only ever run in a sandbox.

The arguments come as JSON on standard input, and the result goes to standard output.
"""

import asyncio
import importlib.machinery
import inspect
import os
import sys
import traceback
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

_NAMES_OF_TYPES: dict[str, Any] = {name: getattr(typing, name) for name in typing.__all__} | {"Path": Path}
"""These stand in for an argument's type that the tool imports only under `TYPE_CHECKING`."""


def _load(file: Path, name: str) -> Callable[..., Any]:
    sys.path.append(str(file.parent))  # At the end, so that a tool named `json` hides no library.
    module = sys.modules["tool"] = types.ModuleType("tool")
    module.__file__ = str(file)
    importlib.machinery.SourceFileLoader("tool", str(file)).exec_module(module)
    function: Callable[..., Any] = getattr(module, name)
    return function


def _checked(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    kinds = _types_of_arguments(function)
    checked: dict[str, Any] = {
        name: None
        for name, parameter in parameters.items()
        if parameter.default is parameter.empty and types.NoneType in _members(kinds.get(name))
    }
    for name, value in given.items():
        if name not in parameters:
            sys.exit(f"There is no argument {name}.")
        try:
            checked[name] = _converted(value, kinds[name], strict=False)
        except msgspec.ValidationError as error:
            sys.exit(f"Bad argument {name}: {error}")
    return checked


def _types_of_arguments(function: Callable[..., Any]) -> dict[str, Any]:
    """A name may be imported only for a type checker, so the return type is left alone."""
    written = {name: kind for name, kind in function.__annotations__.items() if name != "return"}
    names = _NAMES_OF_TYPES | vars(sys.modules["tool"])
    return typing.get_type_hints(types.SimpleNamespace(__annotations__=written), names)


def _members(kind: Any) -> tuple[Any, ...]:
    """The members of a union. Any other type has none."""
    return typing.get_args(kind) if typing.get_origin(kind) in (typing.Union, types.UnionType) else ()


def _converted(value: Any, kind: Any, *, strict: bool) -> Any:
    """msgspec refuses a union of similar types, such as `str | Path`, so each member is tried alone."""
    if _members(kind):
        return _as_one_of(value, _members(kind), strict=strict)
    origin = typing.get_origin(kind)
    inner = typing.get_args(kind)
    if inner and origin in (list, Sequence) and isinstance(value, list):
        return [_converted(item, inner[0], strict=strict) for item in value]
    if inner and origin in (dict, Mapping) and isinstance(value, dict):
        return {
            _converted(key, inner[0], strict=False): _converted(item, inner[1], strict=strict)
            for key, item in value.items()
        }
    # The value is no list or dict here, so the outer type is enough to refuse it.
    outer = origin if origin in (list, Sequence, dict, Mapping) else kind
    return msgspec.convert(value, outer, strict=strict, dec_hook=_as_a_path)


def _as_one_of(value: Any, members: tuple[Any, ...], *, strict: bool) -> Any:
    """An exact fit comes first, so that "5" stays text for `int | str`."""
    problems = []
    for is_exact in (True,) if strict else (True, False):
        for member in members:
            try:
                return _converted(value, member, strict=is_exact)
            except msgspec.ValidationError as error:
                problems.append(str(error))
    raise msgspec.ValidationError(". ".join(dict.fromkeys(problems)))


def _as_a_path(_: type, value: Any) -> Path:
    return Path(value)


def main() -> None:
    with open(os.dup(1), "wb") as results:
        os.dup2(2, 1)  # What the tool prints is no part of what it returns.
        given = msgspec.json.decode(sys.stdin.buffer.read())
        try:
            function = _load(Path(sys.argv[1]), sys.argv[2])
            # Small models send null for "not given".
            result = function(
                **_checked(function, {name: value for name, value in given.items() if value is not None})
            )
            if inspect.iscoroutine(result):
                result = asyncio.run(result)
        except Exception:
            sys.exit(traceback.format_exc(limit=-2))
        if isinstance(result, str):
            results.write(result.encode(errors="replace"))
        elif result is not None:
            results.write(msgspec.json.encode(result, enc_hook=str))


if __name__ == "__main__":
    main()
