"""The conversation as a whole, and the project's other sessions."""

from pathlib import Path

import trio

from protocol import records as r
from protocol import requests as q
from protocol.errors import Code, Failure, Refusal
from protocol.images import IMAGE_LIMIT, IMAGES_IN_A_PROMPT, as_image
from protocol.views import CommandResult, SessionView
from supervisor.base import wording
from supervisor.commands import transcripts
from supervisor.commands.invocation import Invocation, SlashCommand, table, text_result
from supervisor.sessions.views import session_view

MAX_LISTED = 20


async def new(invocation: Invocation) -> CommandResult:
    if invocation.state.has_open_turn_or_workflow:
        raise Refusal(Code.SESSION_BUSY, "The session has an open turn. Wait for it, or stop it.")
    await invocation.change(r.ConversationCleared(), r.ImagesQueued(None))
    return text_result("The model now knows nothing of what went before. The files are as they were.")


async def session(invocation: Invocation) -> CommandResult:
    if invocation.verb == "title" and invocation.rest:
        await invocation.change(r.TitleSet(wording.one_line(invocation.rest, 200)))
    elif invocation.verb:
        raise invocation.usage_error()
    view = session_view(invocation.session)
    settings = invocation.settings().settings
    rows = {
        "Id": view.id,
        "Model": f"{settings.model_label} on {settings.backend}, {settings.effort} effort",
        "Mode": f"{settings.mode}, approval {settings.approval_policy}",
        "Turns": str(len(invocation.state.remembered_turns)),
        "Tokens": f"{view.usage.input_tokens:,} in, {view.usage.output_tokens:,} out",
        "Cost": wording.cost(view.known_usd, is_whole=view.usage.cost_usd is not None),
        "Branch": view.branch,
        "Worktree": view.worktree,
        "Transcript": view.transcript,
    }
    return table(view.title, ["", ""], list(map(list, rows.items())))


async def _project_sessions(invocation: Invocation) -> list[SessionView]:
    views = await invocation.perform(q.ListSessions())
    return [view for view in views if view.project == invocation.state.origin.project and not view.subagent]


async def _named(invocation: Invocation, name: str) -> SessionView:
    return await invocation.perform(
        q.Show(invocation.state.id if name.lower() in ("", "current") else name, turns=False)
    )


async def sessions(invocation: Invocation) -> CommandResult:
    known = await _project_sessions(invocation)
    if invocation.verb == "search" and invocation.rest:
        hits = await invocation.perform(q.Recall(invocation.rest, invocation.state.origin.project, limit=200))
        words = invocation.rest.casefold().split()
        views = {view.id: view for view in known}
        titled = [view.id for view in known if any(word in view.title.casefold() for word in words)]
        known = [
            views[name] for name in dict.fromkeys([*(hit.session for hit in hits), *titled]) if name in views
        ]
    elif invocation.verb in ("delete", "prune"):
        flags = invocation.flags(invocation.rest, "--yes")
        if (invocation.verb == "delete") != bool(flags.prose):
            raise invocation.usage_error()
        to_delete = [await _named(invocation, flags.prose)] if flags.prose else _old(known)
        if to_delete and not flags.has("--yes"):
            invocation.confirm(f"Delete {wording.name_some([view.title for view in to_delete])} for good?")
        outcomes = [await _delete(invocation, view, strict=bool(flags.prose)) for view in to_delete]
        return text_result(*outcomes or ["There is nothing to prune."])
    elif invocation.verb:
        raise invocation.usage_error()
    rows = [
        [view.id, view.last_activity[:16].replace("T", " "), view.attention, view.title]
        for view in known[:MAX_LISTED]
    ]
    return table(
        "This project's sessions" if rows else "No session matches.",
        ["Id", "Last active (UTC)", "Needs", "Title"],
        rows,
    )


def _old(known: list[SessionView]) -> list[SessionView]:
    return [view for view in known[MAX_LISTED:] if not view.pinned]


async def _delete(invocation: Invocation, view: SessionView, *, strict: bool) -> str:
    """Deletes a session, unless its cleanup would lose work. Only with `strict` is a refusal raised."""
    try:
        if view.id == invocation.state.id:
            raise Refusal(Code.BAD_REQUEST, "A session cannot delete itself. Do it from another.")
        await invocation.perform(q.Delete((view.id,)))
    except Failure as failure:
        if strict:
            raise
        return f"Kept {view.id}. {failure.message}"
    return f"Deleted {view.id}."


async def resume(invocation: Invocation) -> CommandResult:
    if invocation.verb in ("", "latest"):
        known = await _project_sessions(invocation)
        others = [other for other in known if other.id != invocation.state.id]
        if not others:
            raise Refusal(Code.NO_SUCH_SESSION, "This project has no other session.")
        view = others[0]
    else:
        view = await _named(invocation, invocation.argument.partition("-")[0])
    if "-" not in invocation.argument:
        return CommandResult(text=f"Resuming {view.title} ({view.id}).", session=view.id)
    number = invocation.argument.partition("-")[2]
    turn = (await invocation.perform(q.ShowTurn(view.id, f"{view.id}-{number}"))).turn
    text = (
        f"Resuming {view.title}. In turn {turn.id}:\n\n> {turn.prompt}\n\n{turn.answer or turn.reason or ''}"
    )
    return CommandResult(text=text, session=view.id, turn=turn.id)


async def export(invocation: Invocation) -> CommandResult:
    words = invocation.argument.split(None, 2)
    is_a_session = bool(words) and (words[0].lower() == "current" or not words[0].strip("0123456789abcdef"))
    view = await _named(invocation, words[0] if is_a_session else "")
    rest = " ".join(words[1:] if is_a_session else words).split(None, 1)
    kind = rest.pop(0).lower() if rest and rest[0].lower() in transcripts.SUFFIXES else "markdown"
    default_path = invocation.folder / f"{view.id}{transcripts.SUFFIXES[kind]}"
    content = await trio.to_thread.run_sync(transcripts.render, view, kind)
    return text_result(f"Exported to {invocation.export(content, ' '.join(rest), default_path)}.")


async def checkpoints(invocation: Invocation) -> CommandResult:
    if invocation.verb not in ("", "on", "off", "status", "true", "false", "1", "0"):
        raise invocation.usage_error()
    if invocation.verb in ("off", "false", "0"):
        raise Refusal(
            Code.BAD_REQUEST, "Checkpoints cannot be switched off: recovery and commits depend on them."
        )
    kept = [turn for turn in invocation.state.undoable if not turn.expired]
    size = invocation.service.sessions.store(invocation.state.origin.project_key).bytes_on_disk() >> 20
    return text_result(
        f"Checkpoints are on. Turns that can be undone: {len(kept)}. The project's take {size} MiB."
    )


async def image(invocation: Invocation) -> CommandResult:
    if invocation.verb == "clear" and not invocation.rest:
        await invocation.change(r.ImagesQueued(None))
    elif invocation.argument.lower() not in ("", "list"):
        file = invocation.file_to_read(invocation.argument)
        if len(invocation.state.images) >= IMAGES_IN_A_PROMPT or file.stat().st_size > IMAGE_LIMIT:
            raise Refusal(
                Code.TOO_LARGE,
                f"A prompt may have {IMAGES_IN_A_PROMPT} images of {IMAGE_LIMIT >> 20} MiB each.",
            )
        if (picture := as_image(_read_bytes(file))) is None:
            raise Refusal(Code.BAD_REQUEST, f"{file} is not a PNG, JPEG, GIF or WebP image.")
        await invocation.change(r.ImagesQueued(picture))
    queued = [f"{entry.mime_type}, {len(entry.data) * 3 // 4096} KiB" for entry in invocation.state.images]
    return text_result(f"With the next prompt: {'; '.join(queued)}." if queued else "No image is queued.")


def _read_bytes(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError as error:
        raise Refusal(Code.BAD_REQUEST, f"Cannot read {file} ({error.strerror}).") from None


COMMANDS = (
    SlashCommand("/new", "Begin a new conversation, with the files as they are", new, remote=True),
    SlashCommand(
        "/session",
        "Show this session, or give it a title",
        session,
        "[title TEXT]",
        {"title": "Give it a title"},
        remote=True,
    ),
    SlashCommand(
        "/sessions",
        "List, search or delete the project's sessions",
        sessions,
        "[search WORDS|delete ID [--yes]|prune [--yes]]",
        {
            "search": "By any of some words",
            "delete": "One, for good",
            "prune": f"All but the latest {MAX_LISTED}",
        },
        remote=True,
    ),
    SlashCommand(
        "/resume",
        "Go to another session",
        resume,
        "[latest|ID|TURN]",
        {"latest": "The project's latest other one"},
        remote=True,
    ),
    SlashCommand(
        "/export",
        "Save the conversation or its trace as a file",
        export,
        "[current|ID] [markdown|json|events] [FILE]",
        dict.fromkeys(transcripts.SUFFIXES, ""),
    ),
    SlashCommand("/checkpoints", "Show how much can be undone", checkpoints, remote=True),
    SlashCommand(
        "/image", "Add an image to the next prompt", image, "FILE|list|clear", {"list": "", "clear": ""}
    ),
)
