"""Saved prompts. Each is a Markdown file in the project's state folder."""

import re
import shlex
from pathlib import Path

import msgspec
from msgspec.structs import replace

from protocol.errors import Code, Refusal
from protocol.views import CommandResult
from supervisor.base.wording import one_line
from supervisor.commands.invocation import Invocation, SlashCommand, table, text_result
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
_PLACEHOLDER = re.compile(r"\{\{(\w+)\}\}")
_VERBS = ("save", "list", "run", "template", "builtin", "delete", "export", "import")


def _file(invocation: Invocation, name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9_-][A-Za-z0-9._-]{0,99}", name) or ".." in name:
        raise invocation.usage_error(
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
            rows = [[title, one_line(text, 70)] for title, text in _saved(invocation).items()]
            return table("Saved prompts" if rows else "No prompt is saved.", ["Name", "Text"], rows)
        case "builtin" if name:
            return text_result(_text_of(invocation, f"builtin:{name}"))
        case "builtin":
            return table(
                "Run one as builtin:NAME.",
                ["Name", "Needs"],
                [[title, " ".join(_PLACEHOLDER.findall(text))] for title, text in BUILT_IN.items()],
            )
        case "save":
            text = invocation.session.redactor.text("".join(rest) or invocation.last_prompt())
            file = _file_to_save(invocation, name)
            if file.exists() and read_text(file).strip() != text.strip():
                invocation.confirm_overwriting(f"the prompt {name}")
            return text_result(f"Saved as {save(file, text)}.")
        case "template":
            if (file := _file_to_save(invocation, name)).exists():
                raise Refusal(Code.CONFLICT, f"{file} exists. Edit it, or delete it first.")
            return text_result(f"Edit {save(file, _STUB)}.")
        case "delete":
            _text_of(invocation, name)
            if not (file := _file(invocation, name)).exists():
                raise Refusal(
                    Code.BAD_REQUEST, f"{name} is a file of your profile or of SmallHarness. Delete it there."
                )
            file.unlink()
            return text_result(f"Deleted {name}.")
        case "export" if name:
            content = msgspec.json.format(msgspec.json.encode(_saved(invocation)))
            return text_result(f"Exported to {invocation.export(content, invocation.rest)}.")
        case "import" if name:
            return _import(invocation)
        case "run" if name:
            await invocation.start_turn(
                NewTurn(
                    _filled(invocation, name, "".join(rest)),
                    settings=replace(invocation.usable_settings(), tools=()),
                )
            )
            return text_result()
    raise invocation.usage_error()


def _import(invocation: Invocation) -> CommandResult:
    given = read_json(invocation.file_to_read(invocation.rest)).convert(dict[str, str])
    files = {_file_to_save(invocation, name): text for name, text in given.items()}
    known = _saved(invocation)
    clashing = [name for name, text in given.items() if name in known and known[name] != text.strip()]
    if clashing:
        invocation.confirm_overwriting(", ".join(clashing))
    for file, text in files.items():
        save(file, text)
    return text_result(f"Imported {len(files)}.")


def _filled(invocation: Invocation, name: str, pairs: str) -> str:
    try:
        values = dict(word.split("=", 1) for word in shlex.split(pairs))
    except ValueError:
        raise invocation.usage_error('Give each value as name=value or name="some words".') from None
    text = _text_of(invocation, name)
    missing = [key for key in _PLACEHOLDER.findall(text) if key not in values]
    if (missing and name.lower().startswith("builtin:")) or not text:
        raise invocation.usage_error(f"It needs {', '.join(missing) or 'some text'}.")
    return _PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), text)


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
