"""A server's prompts as slash commands: `/SERVER:PROMPT`, then the arguments in order."""

import re
from collections.abc import Iterable

from protocol.added_tools import ServerPrompt

_QUOTED = re.compile("\"[^\"]*\"|'[^']*'")
_WORD = re.compile(rf"(?:{_QUOTED.pattern})(?!\S)|\S+")


def command_name(server: str, prompt: str) -> str:
    return "/" + ":".join(re.sub(r"[^\w-]", "_", part.lower()) for part in (server, prompt))


def names_a_server(command: str, servers: Iterable[str]) -> bool:
    return any(command.lower().startswith(command_name(server, "")) for server in servers)


def usage(prompt: ServerPrompt) -> str:
    return " ".join(
        name.upper() if name in prompt.required else f"[{name.upper()}]" for name in prompt.arguments
    )


def arguments_in(text: str, prompt: ServerPrompt) -> dict[str, str]:
    """The last argument takes all that is left, as it was typed. Raises `ValueError` if they do not fit."""
    given = {}
    rest = text.strip()
    for name in prompt.arguments:
        word = _WORD.match(rest)
        if word is None:
            break
        value = rest if name == prompt.arguments[-1] else word[0]
        given[name] = value[1:-1] if _QUOTED.fullmatch(value) else value
        rest = rest.removeprefix(value).lstrip()
    if rest or any(name not in given for name in prompt.required):
        raise ValueError(f"Use {command_name(prompt.server, prompt.own_name)} {usage(prompt)}".strip() + ".")
    return given
