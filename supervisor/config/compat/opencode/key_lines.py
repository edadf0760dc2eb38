"""Finding the line of each key in a file. Parsers forget it, and silently drop a repeated key."""

import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

KeyPath = tuple[str | int, ...]
_TOKEN = re.compile(
    r"//[^\n\r\u2028\u2029]*|"  # JSON5 ends a comment at each of these.
    r"""/\*.*?\*/|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[{}\[\],:\n]|[^\s{}\[\],:"'/]+""",
    re.DOTALL,
)


class Position(NamedTuple):
    path: KeyPath
    line: int


@functools.lru_cache(256)
def in_json(text: str) -> tuple[Position, ...]:
    """Lists the position of every key. The text must be valid JSON, with or without comments."""
    found = []
    path: list[str | int] = []
    line = 1
    name = ""
    for token in _TOKEN.findall(text):
        if token in ("{", "["):
            path.append("" if token == "{" else 0)
        elif token in ("}", "]"):
            path.pop()
        elif token == "," and isinstance(path[-1], int):
            path[-1] += 1
        elif token == ":":
            path[-1] = name
            found.append(Position(tuple(path), line))
        elif not token.startswith(("/", "\n")):
            name = token[1:-1] if token.startswith(('"', "'")) else token
        line += token.count("\n")
    return tuple(found)


def in_yaml(text: str, first_line: int) -> tuple[Position, ...]:
    """Lists the position of every key. The text must be valid YAML without aliases."""
    import yaml

    def below(node: Any, path: KeyPath) -> Iterator[Position]:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                yield Position((*path, str(key.value)), first_line + key.start_mark.line)
                yield from below(value, (*path, str(key.value)))
        elif isinstance(node, yaml.SequenceNode):
            for number, value in enumerate(node.value):
                yield from below(value, (*path, number))

    return tuple(below(yaml.compose(text, yaml.SafeLoader), ()))


def line_of(positions: tuple[Position, ...], path: KeyPath) -> int:
    """The line of the key, or else of the nearest key around it."""
    for length in range(len(path), 0, -1):
        wanted = spelled(path[:length]).lower()
        for position in positions:
            if spelled(position.path[:length]).lower() == wanted:
                return position.line
    return 1


def spelled(path: KeyPath) -> str:
    """Writes a key's path as text, such as `permissions[2].effect`."""
    return "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).removeprefix(".")
