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
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec


def _load(file: Path, name: str) -> Callable[..., Any]:
    sys.path.append(str(file.parent))  # At the end, so that a tool named `json` hides no library.
    module = sys.modules["tool"] = types.ModuleType("tool")
    module.__file__ = str(file)
    importlib.machinery.SourceFileLoader("tool", str(file)).exec_module(module)
    function: Callable[..., Any] = getattr(module, name)
    return function


def _checked(function: Callable[..., Any], given: dict[str, Any]) -> dict[str, Any]:
    kinds = typing.get_type_hints(function)
    checked = {}
    for name, value in given.items():
        if name not in inspect.signature(function).parameters:
            sys.exit(f"There is no argument {name}.")
        try:
            checked[name] = msgspec.convert(value, kinds[name], strict=False, dec_hook=_as_a_path)
        except msgspec.ValidationError as error:
            sys.exit(f"Bad argument {name}: {error}")
    return checked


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
