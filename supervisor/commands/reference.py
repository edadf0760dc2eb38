"""Generates the reference pages in docs/ from the program's own tables."""

import sys
import typing
from pathlib import Path

import msgspec

from protocol.preferences import Config
from protocol.settings import SETTING_VARIABLES
from supervisor.commands import SUBJECTS
from supervisor.config.descriptions import DESCRIPTIONS, WITHOUT_EFFECT
from supervisor.config.flatten import flatten
from supervisor.workflows.documents import markdown_table

_GENERATED_NOTICE = "`scripts/reference` makes this page from the code."


def commands() -> str:
    parts = [
        "# Slash commands",
        "They work in the browser, in the terminal and through `tinyharness command`. "
        f"[Telegram](telegram.md) refuses those with a †.\n{_GENERATED_NOTICE}",
    ]
    for subject, modules in SUBJECTS.items():
        rows = []
        for command in (command for module in modules for command in module.COMMANDS if not command.hidden):
            usage = f"{command.name} {command.arguments}".strip()
            rows.append([f"`{usage}`" if command.remote else f"`{usage}` †", command.summary])
        parts += [f"## {subject}", markdown_table(["Command", "Does"], rows)]
    return "\n\n".join(parts) + "\n"


def settings() -> str:
    variables = {key: f"`{name}`" for name, key in SETTING_VARIABLES.items()}
    rows = []
    meanings = dict(DESCRIPTIONS)
    for key, kind, value in flatten(Config()):
        block = key.partition(".")[0]
        choices = typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()
        default = "" if value in (None, (), {}) else f"`{msgspec.json.encode(value).decode()}`"
        meaning = meanings.pop(block, "") if block in DESCRIPTIONS else DESCRIPTIONS[key]
        notes = ". ".join(filter(None, [meaning, ", ".join(f"`{choice}`" for choice in choices)]))
        rows.append([f"`{key}`", variables.get(key, ""), default.replace('","', '", "'), notes])
    parts = [
        "# Settings reference",
        f"[Settings](settings.md) has the layers, and [Providers](providers.md) each server's variables."
        f"\n{_GENERATED_NOTICE}",
        markdown_table(["Key", "Variable", "Default", "Meaning"], rows),
        "## SmallHarness's settings that have no effect",
        markdown_table(
            ["Key or variable", "Why"], [[f"`{key}`", why] for key, why in WITHOUT_EFFECT.items()]
        ),
    ]
    return "\n\n".join(parts) + "\n"


PAGES = {"commands.md": commands, "settings-reference.md": settings}

if __name__ == "__main__":
    for name, make in PAGES.items():
        Path(sys.argv[1], name).write_text(make())
