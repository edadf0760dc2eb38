"""A server's prompts as slash commands: `/SERVER:PROMPT`, then the arguments in order."""

import re
import shlex

from protocol.added_tools import ServerPrompt


def command_name(server: str, prompt: str) -> str:
    return "/" + ":".join(re.sub(r"[^\w-]", "_", part.lower()) for part in (server, prompt))


def usage(prompt: ServerPrompt) -> str:
    return " ".join(
        name.upper() if name in prompt.required else f"[{name.upper()}]" for name in prompt.arguments
    )


def arguments_in(text: str, prompt: ServerPrompt) -> dict[str, str]:
    """The last argument takes all that is left. Raises `ValueError` if they do not fit."""
    try:
        words = shlex.split(text)
    except ValueError:  # An apostrophe in a sentence is no quote.
        words = text.split()
    last = len(prompt.arguments) - 1
    values = [*words[:last], " ".join(words[last:])] if words[last:] else words
    given = dict(zip(prompt.arguments, values, strict=False))
    if (words and not prompt.arguments) or any(name not in given for name in prompt.required):
        raise ValueError(f"Use {command_name(prompt.server, prompt.own_name)} {usage(prompt)}".strip() + ".")
    return given
