"""The commands that are about the chat itself. All others are the supervisor's."""

import re
from collections.abc import Awaitable, Callable
from pathlib import PurePath
from typing import NamedTuple

from protocol import requests as q
from protocol.errors import Code, Refusal
from protocol.telegram import Button, Document, Letter
from protocol.views import SessionView
from ui import words
from ui.telegram import text
from ui.telegram.update_handler import Exchange

LISTED = 10


class Own(NamedTuple):
    arguments: str
    summary: str
    run: Callable[[Exchange, str], Awaitable[None]]


def as_typed_elsewhere(line: str) -> str:
    """Telegram adds the bot's name to a command that is picked, and a phone makes a dash of `--`."""
    if not (named := re.fullmatch(r"(?s)(/[\w:-]+)(?:@\w+)?(\s.*)?", line)):
        return line
    return named[1] + re.sub(r"(?<=\s)—(?=[a-z])", "--", named[2] or "")


async def run(exchange: Exchange, line: str) -> None:
    name, *rest = line.split(None, 1)
    if own := OWN.get("/help" if name.lower() == "/start" else name.lower()):
        await own.run(exchange, "".join(rest) if name.lower() != "/start" else "")
    else:
        await _pass_on(exchange, line)


async def _pass_on(exchange: Exchange, line: str) -> None:
    await exchange.perform(q.RunCommand(line, {}, session=exchange.session))


def _project(session: SessionView) -> str:
    return PurePath(session.project).name


async def sessions(exchange: Exchange, argument: str) -> None:
    if argument:
        return await _pass_on(exchange, f"/sessions {argument}")
    known = (await exchange.station.ask(q.ListSessions()))[:LISTED]
    lines = [f"{view.id} · {_project(view)} · {words.standing(view)} · {view.title}" for view in known]
    exchange.say(
        "\n".join(lines) or "There are no sessions. Make the first with `tinyharness new` on the machine.",
        [Button(words.shortened(f"{each.id[:4]} {each.title}", 40), f"attach {each.id}") for each in known],
    )


async def recent_projects(exchange: Exchange) -> list[SessionView]:
    """The latest session of each. A phone cannot open a folder that the user has not opened before."""
    latest: dict[str, SessionView] = {}
    for each in await exchange.station.ask(q.ListSessions()):
        if not each.in_place and each.state != "read_only":
            latest.setdefault(each.project, each)
    return list(latest.values())


async def new(exchange: Exchange, argument: str) -> None:
    known = await recent_projects(exchange)
    if not known:
        raise Refusal(
            Code.NOT_A_REPOSITORY, "There is no recent project. Run `tinyharness new` in one first."
        )
    named = [each for each in known if argument.lower() in (_project(each).lower(), each.project.lower())]
    if argument and len(named) == 1:
        return await begin_in(exchange, named[0].project)
    offered = ((argument and named) or known)[:LISTED]
    missing = (
        f"No recent project is called {words.shortened(argument, 60)}. " if argument and not named else ""
    )
    exchange.say(
        "\n".join([f"{missing}A new session in which project?", *(each.project for each in offered)]),
        [Button(words.shortened(_project(each), 40) or "/", f"new {each.id}") for each in offered],
    )


async def begin_in(exchange: Exchange, project: str) -> None:
    await exchange.begin()
    await exchange.attach((await exchange.station.ask(q.NewSession(project))).id)


async def attach(exchange: Exchange, argument: str) -> None:
    await (exchange.attach(argument) if argument else sessions(exchange, ""))


async def detach(exchange: Exchange, _: str) -> None:
    exchange.detach()


async def stop(exchange: Exchange, _: str) -> None:
    session, _turns = await exchange.look()
    kind = q.Cancel if session.installing is None else q.StopInstall
    await exchange.perform(kind(session=session.id))


async def file(exchange: Exchange, argument: str) -> None:
    if not argument:
        raise Refusal(Code.BAD_REQUEST, "Use /file PATH, with a path in the worktree.")
    wanted = Document(argument.strip("\"'“”"), session=exchange.session)
    exchange.station.post([Letter(exchange.chat.place, document=wanted)])


async def help_(exchange: Exchange, argument: str) -> None:
    name = f"/{argument.lower().removeprefix('/')}"
    if argument and name not in OWN:
        return await _pass_on(exchange, "/help" if name == "/all" else f"/help {argument}")
    lines = (f"{each} {own.arguments}".strip() + f": {own.summary}" for each, own in OWN.items())
    exchange.say(
        text.paragraphs(
            "Send text, a voice note, a photo or a document. During a turn, a message steers it.",
            "\n".join(lines),
        )
    )


OWN = {
    "/sessions": Own("", "List the latest sessions", sessions),
    "/new": Own("[PROJECT]", "Begin a session in a recent project", new),
    "/attach": Own("ID", "Bind this chat or topic to a session", attach),
    "/detach": Own("", "Leave the session as it is", detach),
    "/stop": Own("", "Stop the turn, and keep its files", stop),
    "/diff": Own("[all]", "Get the changes as a file", lambda it, rest: _pass_on(it, f"/diff {rest}")),
    "/file": Own("PATH", "Get a file from the worktree", file),
    "/help": Own("[all|NAME]", "List these commands, or all the others", help_),
}
