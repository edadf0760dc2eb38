"""The slash commands about the chat itself. All others are passed on to the supervisor."""

import re
from collections.abc import Awaitable, Callable
from pathlib import PurePath
from typing import NamedTuple

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.telegram import Button, Document, OutgoingMessage
from protocol.views import SessionView
from ui import words
from ui.telegram import text
from ui.telegram.update_handler import UpdateHandler

LISTED = 10


class ChatCommand(NamedTuple):
    arguments: str
    summary: str
    run: Callable[[UpdateHandler, str], Awaitable[None]]


def normalize_slash_command(line: str) -> str:
    """Drops the bot's name that Telegram adds to a slash command, and turns a phone's dash into `--`."""
    named = re.fullmatch(r"(?s)(/[\w:-]+)(?:@\w+)?(\s.*)?", line)
    if not named:
        return line
    return named[1] + re.sub(r"(?<=\s)—(?=[a-z])", "--", named[2] or "")


async def run(handler: UpdateHandler, line: str) -> None:
    name, *rest = line.split(None, 1)
    name = name.lower()
    if name == "/start":
        await CHAT_COMMANDS["/help"].run(handler, "")
    elif name in CHAT_COMMANDS:
        await CHAT_COMMANDS[name].run(handler, "".join(rest))
    else:
        await _pass_on(handler, line)


async def _pass_on(handler: UpdateHandler, line: str) -> None:
    await handler.perform(q.RunCommand(line, {}, session=handler.session))


def _project(session: SessionView) -> str:
    return PurePath(session.project).name


async def sessions(handler: UpdateHandler, argument: str) -> None:
    if argument:
        return await _pass_on(handler, f"/sessions {argument}")
    known = [
        view for view in await handler.state.ask(q.ListSessions()) if not (view.subagent or view.archived)
    ][:LISTED]
    lines = [f"{view.id} · {_project(view)} · {words.session_status(view)} · {view.title}" for view in known]
    handler.say(
        "\n".join(lines) or "There are no sessions. Make the first with `tinyharness new` on the machine.",
        [Button(words.shortened(f"{view.id[:4]} {view.title}", 40), f"attach {view.id}") for view in known],
    )


async def recent_projects(handler: UpdateHandler) -> list[SessionView]:
    """The latest session of each project. A phone may open only a project that the user has opened before."""
    latest: dict[str, SessionView] = {}
    for session in await handler.state.ask(q.ListSessions()):
        if session.branch and session.state != "read_only":
            latest.setdefault(session.project, session)
    return list(latest.values())


async def new(handler: UpdateHandler, argument: str) -> None:
    known = await recent_projects(handler)
    if not known:
        raise Refusal(
            Code.NOT_A_REPOSITORY, "There is no recent project. Run `tinyharness new` in one first."
        )
    named = [
        session
        for session in known
        if argument.lower() in (_project(session).lower(), session.project.lower())
    ]
    if argument and len(named) == 1:
        return await begin_in(handler, named[0].project)
    offered = ((argument and named) or known)[:LISTED]
    missing = (
        f"No recent project is called {words.shortened(argument, 60)}. " if argument and not named else ""
    )
    handler.say(
        "\n".join([f"{missing}A new session in which project?", *(session.project for session in offered)]),
        [Button(words.shortened(_project(session), 40) or "/", f"new {session.id}") for session in offered],
    )


async def begin_in(handler: UpdateHandler, project: str) -> None:
    await handler.begin()
    await handler.attach((await handler.state.ask(q.NewSession(project))).id)


async def attach(handler: UpdateHandler, argument: str) -> None:
    await (handler.attach(argument) if argument else sessions(handler, ""))


async def detach(handler: UpdateHandler, _: str) -> None:
    handler.detach()


async def stop(handler: UpdateHandler, _: str) -> None:
    session, _turns = await handler.read_session()
    kind = q.Cancel if session.installing is None else q.StopInstall
    await handler.perform(kind(session=session.id))


async def diff(handler: UpdateHandler, argument: str) -> None:
    await _pass_on(handler, f"/diff {argument}")


async def file(handler: UpdateHandler, argument: str) -> None:
    if not argument:
        raise Refusal(Code.BAD_REQUEST, "Use /file PATH, with a path in the worktree.")
    wanted = Document(argument.strip("\"'“”"), session=handler.session)
    handler.state.post([OutgoingMessage(handler.chat.place, document=wanted)])


async def help_(handler: UpdateHandler, argument: str) -> None:
    name = f"/{argument.lower().removeprefix('/')}"
    if argument and name not in CHAT_COMMANDS:
        return await _pass_on(handler, "/help" if name == "/all" else f"/help {argument}")
    lines = (
        f"{slash} {entry.arguments}".strip() + f": {entry.summary}" for slash, entry in CHAT_COMMANDS.items()
    )
    handler.say(
        text.paragraphs(
            "Send text, a voice note, a photo or a document. During a turn, a message steers it.",
            "\n".join(lines),
        )
    )


CHAT_COMMANDS = {
    "/sessions": ChatCommand("", "List the latest sessions", sessions),
    "/new": ChatCommand("[PROJECT]", "Begin a session in a recent project", new),
    "/attach": ChatCommand("ID", "Bind this chat or topic to a session", attach),
    "/detach": ChatCommand("", "Leave the session as it is", detach),
    "/stop": ChatCommand("", "Stop the turn, and keep its files", stop),
    "/diff": ChatCommand("[all]", "Get the changes as a file", diff),
    "/file": ChatCommand("PATH", "Get a file from the worktree", file),
    "/help": ChatCommand("[all|NAME]", "List these commands, or all the others", help_),
}
