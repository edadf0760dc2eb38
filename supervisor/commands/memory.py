"""The slash commands for a project's repository map and the user's notes on it."""

import secrets

from protocol.errors import Code, Failure, Refusal
from protocol.jobs import AskMap, MapText
from protocol.views import CommandResult
from supervisor.commands.display import ON_OFF, switch
from supervisor.commands.invocation import Invocation, SlashCommand, table
from supervisor.config.notes import Notes
from supervisor.worktrees.workspace import Workspace

NOTES_CHARACTERS = 16 * 1024
WAIT_SECONDS = 20
_INDEX = {"status": "Count what is indexed", "refresh": "Index what has changed", "clear": "Remove the index"}
_REFACTOR = {"references": "The lines that use what a file defines", "related": "The files that do"}


async def _ask_map(invocation: Invocation, order: AskMap) -> CommandResult:
    settings = invocation.settings().settings
    session = invocation.session
    if not settings.project_memory.enabled:
        raise Refusal(Code.BAD_REQUEST, "The repository map is switched off by projectMemory.enabled.")
    workspace = Workspace(invocation.service, session)
    if session.trouble or not workspace.worktree.path.is_dir():
        raise session.trouble or Refusal(
            Code.BAD_REQUEST, "The session has no worktree now. A prompt brings it back."
        )
    answer = await invocation.service.workers.run_job((await workspace.confinement()).job(settings), order)
    if not isinstance(answer, MapText):
        raise Refusal(Code.INTERNAL_ERROR, "The worker gave no usable answer. Try again.")
    return CommandResult(text=session.redactor.text(answer.text) or "No file matches.")


async def index(invocation: Invocation) -> CommandResult:
    match invocation.argument.lower():
        case "status":
            return await _ask_map(invocation, AskMap("status", seconds=0))
        case "" | "refresh" | "changed":
            return await _ask_map(invocation, AskMap("status"))
        case "clear":
            return await _ask_map(invocation, AskMap("clear"))
    raise Refusal(Code.BAD_REQUEST, f"Choose from {', '.join(_INDEX)}.")


async def index_status(invocation: Invocation) -> str:
    try:
        return (await _ask_map(invocation, AskMap("status", seconds=0))).text
    except Failure as failure:
        return failure.message


async def show_map(invocation: Invocation) -> CommandResult:
    limit = invocation.settings().settings.project_memory.max_injected_bytes
    return await _ask_map(invocation, AskMap("map", invocation.argument, WAIT_SECONDS, limit))


async def refactor(invocation: Invocation) -> CommandResult:
    about, _, path = invocation.argument.partition(" ")
    if about.lower() not in _REFACTOR or not path.strip():
        raise Refusal(Code.BAD_REQUEST, "Give /refactor references FILE, or /refactor related FILE.")
    return await _ask_map(
        invocation, AskMap("related" if about.lower() == "related" else "references", path.strip())
    )


def _notes(invocation: Invocation) -> Notes:
    return Notes(
        invocation.service.home, invocation.state.origin.project_key, invocation.settings().smallharness
    )


async def remember(invocation: Invocation) -> CommandResult:
    notes = _notes(invocation)
    known = notes.by_id
    if not invocation.argument:
        return table(
            "Notes on this project" if known else "No notes yet.",
            ["Id", "Note"],
            list(map(list, known.items())),
        )
    if sum(map(len, known.values())) + len(invocation.argument) > NOTES_CHARACTERS:
        raise Refusal(
            Code.TOO_LARGE, f"Notes may have {NOTES_CHARACTERS} characters in all. /forget some first."
        )
    name = secrets.token_hex(4)
    notes.add(name, invocation.session.redactor.text(invocation.argument))
    return CommandResult(
        text=f"Remembered as {name}. Every session of this project is told, from its next prompt."
    )


async def forget(invocation: Invocation) -> CommandResult:
    notes = _notes(invocation)
    name = invocation.argument.lower()
    if name != "all" and name not in notes.by_id:
        raise Refusal(Code.BAD_REQUEST, "Give a note's id, or `all`. /remember lists them.")
    notes.forget(list(notes.by_id) if name == "all" else [name])
    return CommandResult(text="Forgotten.")


COMMANDS = (
    SlashCommand(
        "/memory",
        "Switch the repository map on or off",
        switch("The repository map", "projectMemory", "enabled"),
        "[on|off]",
        ON_OFF,
        remote=True,
    ),
    SlashCommand(
        "/index",
        "Build the repository map, or look after it",
        index,
        "[status|refresh|clear]",
        _INDEX,
        remote=True,
    ),
    SlashCommand(
        "/map", "Show the files that matter most, or most for some words", show_map, "[WORDS]", remote=True
    ),
    SlashCommand(
        "/refactor",
        "Show what uses a file",
        refactor,
        "references|related FILE",
        _REFACTOR,
        overridable=True,
        remote=True,
    ),
    SlashCommand(
        "/remember",
        "Add a note for every session of this project, or list them",
        remember,
        "[TEXT]",
        remote=True,
    ),
    SlashCommand("/forget", "Remove a note", forget, "ID|all", remote=True),
)
