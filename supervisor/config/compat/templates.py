"""From one of the user's commands, and its arguments, to a prompt."""

import re
import shlex
from typing import NamedTuple

from protocol.errors import Code, Refusal

FILLED_CHARACTERS = 16_000_000
_SHELL = re.compile(r"!`([^`]+)`")
_BLANK = re.compile(r"\$(ARGUMENTS|[1-9]\d?)")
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
    """The highest number takes the rest of the words. With no blank at all, the arguments come last."""
    words = [
        double.replace('\\"', '"') or single or bare for double, single, bare in _WORD.findall(arguments)
    ]
    blanks = _BLANK.findall(template)
    if len(blanks) * len(arguments) > FILLED_CHARACTERS:
        raise Refusal(
            Code.TOO_LARGE,
            f"Filled in, the command could be over the limit of {FILLED_CHARACTERS:,} characters. "
            "Put long text in a file, and name that.",
        )
    highest = max((int(each) for each in blanks if each.isdigit()), default=0)
    numbered = [*words[: highest - 1], " ".join(words[highest - 1 :])] if highest else []
    numbered += [""] * (highest - len(numbered))

    def filled(text: str) -> str:
        return _BLANK.sub(
            lambda blank: numbered[int(blank[1]) - 1] if blank[1].isdigit() else arguments, text
        )

    def runnable(command: str) -> str:
        """The shell gets the arguments as values, so nothing that was typed is read as code."""
        used = _BLANK.findall(command)
        whole = [f"ARGUMENTS={shlex.quote(arguments)}"] if "ARGUMENTS" in used else []
        return "; ".join(
            [*whole, *([f"set -- {shlex.join(numbered)}"] if any(map(str.isdigit, used)) else []), command]
        )

    prompt = filled(_SHELL.sub(r"the output of `\1`", template)) + ("" if blanks else f"\n\n{arguments}")
    mentions = dict.fromkeys(quoted or bare for quoted, bare in _MENTION.findall(prompt))
    return Expansion(prompt.strip(), list(map(runnable, commands_in(template))), list(mentions))
