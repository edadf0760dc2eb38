"""What a command line does, as far as can be told without running it."""

import re

_PLAIN_WORDS = re.compile(r"[\w./=:,+ -]+")
_INSPECTING = (
    "cat",
    "ls",
    "pwd",
    "head",
    "tail",
    "wc",
    "grep",
    "git status",
    "git log",
    "git diff",
    "git show",
)


def only_inspects(command: str) -> bool:
    plain = _PLAIN_WORDS.fullmatch(command) and "--output" not in command
    return bool(plain) and any(f"{command} ".startswith(f"{prefix} ") for prefix in _INSPECTING)
