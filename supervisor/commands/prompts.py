"""Saved prompts. Each is a Markdown file in the project's state folder."""

import re
import shlex
from pathlib import Path

import msgspec
from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.views import CommandResult
from supervisor.base.wording import one_line
from supervisor.commands.invocation import Invocation, SlashCommand, said, table
from supervisor.config.files import read_json, read_text, save
from supervisor.config.notes import project_name
from supervisor.sessions.accepting import NewTurn

BUILT_IN = {
    "code_review": "Review the code that we have discussed. List its faults, with a remedy for each.",
    "debug": "Find the cause of this error, then the smallest fix.\n\n{{error_message}}\n\n{{code_context}}",
    "refactor": "Make this clearer without changing what it does.\n\n{{code}}",
    "document": "Write the documentation that a caller of this needs.\n\n{{code}}",
    "test": "Write tests for this, with the cases at its edges.\n\n{{code}}",
    "explain": "Explain this to someone who is new to it.\n\n{{content}}",
}
_STUB = "Say here what you want. Words such as {{name}} are filled in from name=value."
_BLANK = re.compile(r"\{\{(\w+)\}\}")
_VERBS = ("save", "list", "run", "template", "builtin", "delete", "export", "import")


def _file(invocation: Invocation, name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,99}", name) or ".." in name:
        raise invocation.misuse(
            "A prompt's name has letters, digits, `.`, `_` and `-`, and no dot at its start."
        )
    return invocation.folder / "prompts" / f"{name}.md"


def _file_to_save(invocation: Invocation, name: str) -> Path:
    if (file := _file(invocation, name)).is_symlink():
        raise Refusal(Code.CONFLICT, f"{file} is a link. Edit what it leads to, or delete the prompt first.")
    return file


def _saved(invocation: Invocation) -> dict[str, str]:
    portable = invocation.service.home.profile() / "prompts"
    folders = (
        portable,
        portable / project_name(invocation.state.origin.project_key),
        invocation.folder / "prompts",
    )
    own = {file.stem: read_text(file).strip() for folder in folders for file in sorted(folder.glob("*.md"))}
    return invocation.settings().smallharness.prompts() | own


def _text_of(invocation: Invocation, name: str) -> str:
    known = BUILT_IN if name.lower().startswith("builtin:") else _saved(invocation)
    if (text := known.get(name.rpartition(":")[2])) is None:
        raise Refusal(
            Code.BAD_REQUEST,
            f"There is no prompt {name[:100]!r}. Those that there are: {', '.join(known) or 'none'}.",
        )
    return text


async def prompt(invocation: Invocation) -> CommandResult:
    name, *rest = invocation.rest.split(None, 1) or [""]
    match invocation.verb:
        case "" | "list":
            rows = [[each, one_line(text, 70)] for each, text in _saved(invocation).items()]
            return table("Saved prompts" if rows else "No prompt is saved.", ["Name", "Text"], rows)
        case "builtin" if name:
            return said(_text_of(invocation, f"builtin:{name}"))
        case "builtin":
            return table(
                "Run one as builtin:NAME.",
                ["Name", "Needs"],
                [[n, " ".join(_BLANK.findall(t))] for n, t in BUILT_IN.items()],
            )
        case "save":
            text = invocation.session.redactor.text("".join(rest) or invocation.last_prompt())
            file = _file_to_save(invocation, name)
            if file.exists() and read_text(file).strip() != text.strip():
                invocation.confirm_overwriting(f"the prompt {name}")
            return said(f"Saved as {save(file, text)}.")
        case "template":
            if (file := _file_to_save(invocation, name)).exists():
                raise Refusal(Code.CONFLICT, f"{file} exists. Edit it, or delete it first.")
            return said(f"Edit {save(file, _STUB)}.")
        case "delete":
            _text_of(invocation, name)
            if not (file := _file(invocation, name)).exists():
                raise Refusal(
                    Code.BAD_REQUEST, f"{name} is a file of your profile or of SmallHarness. Delete it there."
                )
            file.unlink()
            return said(f"Deleted {name}.")
        case "export" if name:
            whole = msgspec.json.format(msgspec.json.encode(_saved(invocation)))
            return said(f"Exported to {invocation.export(whole, invocation.rest)}.")
        case "import" if name:
            given = read_json(invocation.file_to_read(invocation.rest)).convert(dict[str, str])
            files = {_file_to_save(invocation, each): text for each, text in given.items()}
            known = _saved(invocation)
            if clashing := [
                each for each in given if known.get(each, given[each].strip()) != given[each].strip()
            ]:
                invocation.confirm_overwriting(", ".join(clashing))
            return said(f"Imported {len([save(*each) for each in files.items()])}.")
        case "run" if name:
            await invocation.start(
                NewTurn(
                    _filled(invocation, name, "".join(rest)), settings=replace(invocation.usable(), tools=())
                )
            )
            return said()
    raise invocation.misuse()


def _filled(invocation: Invocation, name: str, pairs: str) -> str:
    try:
        values = dict(word.split("=", 1) for word in shlex.split(pairs))
    except ValueError:
        raise invocation.misuse('Give each value as name=value or name="some words".') from None
    text = _text_of(invocation, name)
    missing = [each for each in _BLANK.findall(text) if each not in values]
    if (missing and name.lower().startswith("builtin:")) or not text:
        raise invocation.misuse(f"It needs {', '.join(missing) or 'some text'}.")
    return _BLANK.sub(lambda blank: values.get(blank[1], blank[0]), text)


COMMANDS = (
    SlashCommand(
        "/prompt",
        "Save prompts, and run one for a reply without tools",
        prompt,
        "list|builtin|save NAME [TEXT]|run NAME [KEY=VALUE…]|template|delete NAME|export|import FILE",
        dict.fromkeys(_VERBS, ""),
        remote=True,
    ),
)
