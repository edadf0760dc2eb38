"""Saved prompts. Each is a Markdown file in the project's state folder."""

import re
import shlex
from pathlib import Path

import msgspec
from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.views import CommandResult
from supervisor.commands.invocation import Command, Invocation, said, table
from supervisor.config.files import read_json, read_text, save
from supervisor.config.notes import project_name
from supervisor.rules.messages import one_line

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


def _file(call: Invocation, name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,99}", name) or ".." in name:
        raise call.misuse("A prompt's name has letters, digits, `.`, `_` and `-`, and no dot at its start.")
    return call.folder / "prompts" / f"{name}.md"


def _file_to_save(call: Invocation, name: str) -> Path:
    if (file := _file(call, name)).is_symlink():
        raise Refusal(Code.CONFLICT, f"{file} is a link. Edit what it leads to, or delete the prompt first.")
    return file


def _saved(call: Invocation) -> dict[str, str]:
    portable = call.service.home.profile() / "prompts"
    folders = (portable, portable / project_name(call.state.origin.project_key), call.folder / "prompts")
    own = {file.stem: read_text(file).strip() for folder in folders for file in sorted(folder.glob("*.md"))}
    return call.settings().smallharness.prompts() | own


def _text_of(call: Invocation, name: str) -> str:
    known = BUILT_IN if name.lower().startswith("builtin:") else _saved(call)
    if (text := known.get(name.rpartition(":")[2])) is None:
        raise Refusal(
            Code.BAD_REQUEST,
            f"There is no prompt {name[:100]!r}. Those that there are: {', '.join(known) or 'none'}.",
        )
    return text


async def prompt(call: Invocation) -> CommandResult:
    name, *rest = call.rest.split(None, 1) or [""]
    match call.verb:
        case "" | "list":
            rows = [[each, one_line(text, 70)] for each, text in _saved(call).items()]
            return table("Saved prompts" if rows else "No prompt is saved.", ["Name", "Text"], rows)
        case "builtin" if name:
            return said(_text_of(call, f"builtin:{name}"))
        case "builtin":
            return table(
                "Run one as builtin:NAME.",
                ["Name", "Needs"],
                [[n, " ".join(_BLANK.findall(t))] for n, t in BUILT_IN.items()],
            )
        case "save":
            text = call.session.redactor.text("".join(rest) or call.last_prompt())
            file = _file_to_save(call, name)
            if file.exists() and read_text(file).strip() != text.strip():
                call.confirm_overwriting(f"the prompt {name}")
            return said(f"Saved as {save(file, text)}.")
        case "template":
            if (file := _file_to_save(call, name)).exists():
                raise Refusal(Code.CONFLICT, f"{file} exists. Edit it, or delete it first.")
            return said(f"Edit {save(file, _STUB)}.")
        case "delete":
            _text_of(call, name)
            if not (file := _file(call, name)).exists():
                raise Refusal(
                    Code.BAD_REQUEST, f"{name} is a file of your profile or of SmallHarness. Delete it there."
                )
            file.unlink()
            return said(f"Deleted {name}.")
        case "export" if name:
            whole = msgspec.json.format(msgspec.json.encode(_saved(call)))
            return said(f"Exported to {call.export(whole, call.rest)}.")
        case "import" if name:
            given = read_json(call.file_to_read(call.rest)).convert(dict[str, str])
            files, known = {_file_to_save(call, each): text for each, text in given.items()}, _saved(call)
            if clashing := [
                each for each in given if known.get(each, given[each].strip()) != given[each].strip()
            ]:
                call.confirm_overwriting(", ".join(clashing))
            return said(f"Imported {len([save(*each) for each in files.items()])}.")
        case "run" if name:
            await call.start(_filled(call, name, "".join(rest)), settings=replace(call.usable(), tools=()))
            return said()
    raise call.misuse()


def _filled(call: Invocation, name: str, pairs: str) -> str:
    try:
        values = dict(word.split("=", 1) for word in shlex.split(pairs))
    except ValueError:
        raise call.misuse('Give each value as name=value or name="some words".') from None
    text = _text_of(call, name)
    missing = [each for each in _BLANK.findall(text) if each not in values]
    if (missing and name.lower().startswith("builtin:")) or not text:
        raise call.misuse(f"It needs {', '.join(missing) or 'some text'}.")
    return _BLANK.sub(lambda blank: values.get(blank[1], blank[0]), text)


COMMANDS = (
    Command(
        "/prompt",
        "Save prompts, and run one for a reply without tools",
        prompt,
        "list|builtin|save NAME [TEXT]|run NAME [KEY=VALUE…]|template|delete NAME|export|import FILE",
        dict.fromkeys(_VERBS, ""),
        remote=True,
    ),
)
