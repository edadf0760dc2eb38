"""`attach`: choosing a session for the terminal client."""

import os
import sys
from pathlib import Path

import click

from protocol import requests as q
from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.views import SessionView
from ui.cli import common, display, settings
from ui.cli.common import command, say
from ui.cli.starting import live_option, new_session, with_live

_SESSIONS_OFFERED = 9


def sessions_here(everywhere: list[SessionView]) -> list[SessionView]:
    """The sessions of the repository or worktree that holds the current folder, except abandoned ones."""
    here = Path.cwd()
    root = str(next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here))
    return [
        session
        for session in everywhere
        if root in (session.project, session.worktree)
        and session.state != "abandoned"
        and not (session.subagent or session.archived)
    ]


def _choose(client: Client, latest: bool, live: bool | None) -> str:
    everywhere = client.ask(q.ListSessions())
    known = [session for session in sessions_here(everywhere) if session.branch]
    if latest and known:
        return known[0].id
    if latest:
        say("This project has no session yet, so here is a new one.", stderr=True)
    elif known and common.can_prompt():
        chosen = _pick(known, "Which session, or 0 for a new one", 0)
        if chosen:
            return chosen
    try:
        return new_session(client, q.NewSession(os.getcwd(), live=live)).id
    except Refusal as refusal:
        if refusal.code != Code.NOT_A_REPOSITORY or latest or not (everywhere and common.can_prompt()):
            raise
    return _pick(everywhere, "Which session", 1) or everywhere[0].id


def _pick(sessions: list[SessionView], question: str, first: int) -> str | None:
    offered = sessions[:_SESSIONS_OFFERED]
    display.table([[f"  {n}.", *display.session_row(session)[1:]] for n, session in enumerate(offered, 1)])
    number = click.prompt(question, first, type=click.IntRange(first, len(offered)))
    return offered[number - 1].id if number else None


@command("attach")
@click.argument("session", required=False)
@click.option("-c", "--continue", "latest", is_flag=True, help="Take this project's latest session.")
@live_option
def attach(session: str | None, latest: bool, live: bool | None) -> None:
    """Work in the terminal. With no SESSION, choose one or start one for this repository."""
    client = common.client()
    has_wizard = os.environ.get("SMALL_HARNESS_NO_WIZARD", "").lower() not in ("1", "true", "yes", "on")
    session = session or _choose(client, latest, live)
    if live is not None:
        with_live(client, client.ask(q.Show(session, turns=False)), live)
    if common.wants_json():
        common.report(client.ask(q.Show(session, turns=False)), print)
    if has_wizard and common.can_prompt() and _lacks_a_model(client, session):
        say(settings.choose_and_save(client)[1], stderr=True)
    from ui.terminal import main

    sys.exit(main.attach(client, session))


def _lacks_a_model(client: Client, session: str) -> bool:
    try:
        return not client.ask(q.GetSettings(session)).configured
    except Refusal as refusal:
        if refusal.code == Code.BAD_CONFIG:  # The client shows it, and the history can still be read.
            return False
        raise
