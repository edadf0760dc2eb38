"""Describing a Python tool from its source: its function's docstring and types, and its constants."""

import ast
import contextlib
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from protocol.bounded_json import TooDeep, decode_shallow
from protocol.errors import Refusal
from supervisor.config.files import mistake

Schema = dict[str, Any]
Function = ast.FunctionDef | ast.AsyncFunctionDef

_PLAIN_TYPES: dict[str, Schema] = {
    "str": {"type": "string"},
    "Path": {"type": "string"},
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "dict": {"type": "object"},
    "list": {"type": "array", "items": {}},
    "Any": {},
}
_CONSTANTS = {"ACCESS": "access", "TIMEOUT_SEC": "timeoutSec"}
_KNOWN_TYPES = "str, int, float, bool, Path, list, dict, Literal or Annotated"


class Described(NamedTuple):
    function: str
    manifest: dict[str, Any]
    """What an executable's manifest would say."""


def describe(path: Path, source: bytes) -> Described:
    module = _parsed(path, source)
    function = _the_function(path, module)
    if not (description := ast.get_docstring(function)):
        raise _mistake(path, function, f"{function.name} needs a docstring, which the model reads")
    manifest = {"description": description, "parameters": _parameters(path, function)}
    try:
        manifest = decode_shallow(msgspec.json.encode(manifest), dict[str, Any])
    except UnicodeEncodeError:
        raise _mistake(path, function, "a description has a `\\u` escape that is no character") from None
    except TooDeep:
        raise _mistake(path, function, "a type or a default is nested too deeply") from None
    return Described(function.name, manifest | _constants(path, module))


def _mistake(path: Path, node: ast.stmt | ast.expr | ast.arg, problem: str) -> Refusal:
    return mistake(f"{path}, line {node.lineno}", problem)


def _parsed(path: Path, source: bytes) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(source)
    except SyntaxError as error:
        raise mistake(
            f"{path}, line {error.lineno or 1}", f"this is not Python in UTF-8 ({error.msg})"
        ) from None
    except (ValueError, RecursionError, MemoryError):
        raise mistake(path, "this is not Python in UTF-8, or it is nested too deeply") from None


def _the_function(path: Path, module: ast.Module) -> Function:
    public = [node for node in module.body if isinstance(node, Function) and not node.name.startswith("_")]
    named = [function for function in public if function.name.lower() == path.stem.lower().replace("-", "_")]
    if named or len(public) == 1:
        return (named or public)[-1]
    raise mistake(
        path, "it needs a function with the file's name. If it is no tool, begin the file's name with `_`"
    )


def _constants(path: Path, module: ast.Module) -> dict[str, Any]:
    found = {}
    for statement in module.body:
        match statement:
            case (
                ast.Assign(targets=[ast.Name(name)], value=ast.expr() as value)
                | ast.AnnAssign(target=ast.Name(name), value=ast.expr() as value)
            ) if name in _CONSTANTS:
                found[_CONSTANTS[name]] = _literal(path, value)
    return found


def _literal(path: Path, node: ast.expr) -> Any:
    try:
        return msgspec.json.decode(msgspec.json.encode(ast.literal_eval(node)))
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError):
        raise _mistake(
            path, node, "write this value out, since it is read without running the file"
        ) from None


def _parameters(path: Path, function: Function) -> Schema:
    given = function.args
    if given.posonlyargs or given.vararg or given.kwarg:
        raise _mistake(
            path, function, "a tool's arguments are given by name, so it takes no `/`, `*a` or `**k`"
        )
    without_default: list[ast.expr | None] = [None] * (len(given.args) - len(given.defaults))
    defaults = [*without_default, *given.defaults, *given.kw_defaults]
    properties: dict[str, Schema] = {}
    required = []
    for argument, default in zip((*given.args, *given.kwonlyargs), defaults, strict=True):
        if argument.annotation is None:
            raise _mistake(path, argument, f"the argument {argument.arg} needs a type")
        properties[argument.arg] = _schema(path, argument.annotation) | _default(path, default)
        if default is None and not _allows_none(argument.annotation):
            required.append(argument.arg)
    return {"type": "object", "properties": properties, "required": required}


def _allows_none(node: ast.expr) -> bool:
    match node:
        case ast.BinOp(left, ast.BitOr(), right):
            return _allows_none(left) or _allows_none(right)
        case ast.Subscript(outer, ast.Tuple(members)) if _name_of(outer) in ("Union", "Annotated"):
            return any(map(_allows_none, members))
        case ast.Subscript(outer):
            return _name_of(outer) == "Optional"
    return ast.unparse(node) == "None"


def _default(path: Path, node: ast.expr | None) -> Schema:
    with contextlib.suppress(Refusal):  # One that is computed is simply not shown.
        if node and (value := _literal(path, node)) is not None:
            return {"default": value}
    return {}


def _name_of(node: ast.expr) -> str:
    """Gives `list` for `list` and `typing.List`, and nothing for what is no name."""
    name = node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""
    return {"List": "list", "Sequence": "list", "Dict": "dict", "Mapping": "dict"}.get(name, name)


def _schema(path: Path, node: ast.expr) -> Schema:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitOr):
        return _union(path, [node.left, node.right])
    if _name_of(node) in _PLAIN_TYPES:
        return _PLAIN_TYPES[_name_of(node)]
    if isinstance(node, ast.Subscript):
        inner = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        match _name_of(node.value), inner:
            case "list", [item]:
                return {"type": "array", "items": _schema(path, item)}
            case "dict", [_, value]:
                return {"type": "object", "additionalProperties": _schema(path, value)}
            case "Optional" | "Union", _:
                return _union(path, inner)
            case "Literal", _:
                values = [_literal(path, value) for value in inner]
                is_text = all(isinstance(value, str) for value in values)
                return {"enum": values} | ({"type": "string"} if is_text else {})
            case "Annotated", [kind, ast.Constant(str() as description)]:
                return _schema(path, kind) | {"description": description}
    raise _mistake(path, node, f"an argument's type must be made of {_KNOWN_TYPES}")


def _union(path: Path, members: list[ast.expr]) -> Schema:
    """Leaves out `None`: a model says that by not giving the argument."""
    given = (member for member in members if not (isinstance(member, ast.Constant) and member.value is None))
    schemas = [_schema(path, member) for member in given]
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}
