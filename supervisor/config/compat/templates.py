"""Turning a custom slash command's template and arguments into a prompt."""

import re
import shlex
from typing import NamedTuple

from protocol.errors import Code, Refusal

FILLED_CHARACTERS = 16_000_000
_SHELL = re.compile(r"!`([^`]+)`")
_PLACEHOLDER = re.compile(r"\$(ARGUMENTS|[1-9]\d?)")
_WORD = re.compile(r""""((?:[^"\\]|\\.)*)"|'([^']*)'|(\S+)""")
_MENTION = re.compile(r"""(?<![\w`])@(?:"([^"\n]+)"|([^\s`,"]*[^\s`,".:;?!)]))""")


class Expansion(NamedTuple):
    prompt: str
    commands: list[str]
    mentions: list[str]
    """Whatever follows an `@`. It need not be a file."""


def commands_in(template: str) -> list[str]:
    return _SHELL.findall(template)


def expand(template: str, arguments: str) -> Expansion:
    """Fills the placeholders. The highest `$N` takes the rest. Without any, the arguments come last."""
    words = [
        double.replace('\\"', '"') or single or bare for double, single, bare in _WORD.findall(arguments)
    ]
    placeholders = _PLACEHOLDER.findall(template)
    if len(placeholders) * len(arguments) > FILLED_CHARACTERS:
        raise Refusal(
            Code.TOO_LARGE,
            f"Filled in, the command could be over the limit of {FILLED_CHARACTERS:,} characters. "
            "Put long text in a file, and name that.",
        )
    highest = max((int(name) for name in placeholders if name.isdigit()), default=0)
    numbered = [*words[: highest - 1], " ".join(words[highest - 1 :])] if highest else []
    numbered += [""] * (highest - len(numbered))

    def filled(text: str) -> str:
        return _PLACEHOLDER.sub(
            lambda found: numbered[int(found[1]) - 1] if found[1].isdigit() else arguments, text
        )

    def runnable(command: str) -> str:
        """The shell gets the arguments as values, so nothing that was typed is read as code."""
        used = _PLACEHOLDER.findall(command)
        setup = [f"ARGUMENTS={shlex.quote(arguments)}"] if "ARGUMENTS" in used else []
        if any(map(str.isdigit, used)):
            setup.append(f"set -- {shlex.join(numbered)}")
        return "; ".join([*setup, command])

    prompt = filled(_SHELL.sub(r"the output of `\1`", template)) + (
        "" if placeholders else f"\n\n{arguments}"
    )
    mentions = dict.fromkeys(quoted or bare for quoted, bare in _MENTION.findall(prompt))
    return Expansion(prompt.strip(), list(map(runnable, commands_in(template))), list(mentions))
