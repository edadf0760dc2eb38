"""What `new`, `attach` and `run` share when they start a session."""

import click
from msgspec.structs import replace

from protocol import requests as q
from protocol.client import Client
from protocol.errors import Refusal
from protocol.views import SessionView
from ui.cli import common

live_option = click.option(
    "--live/--no-live",
    default=None,
    help="Start each turn from your checkout's files, and write its changes into them.",
)


def new_session(client: Client, request: q.NewSession) -> SessionView:
    """Starts a session. For a plain folder, it offers `git init` if someone is there to answer."""
    try:
        return client.ask(request)
    except Refusal as refusal:
        question = f"{request.repository} is not a Git repository. Run `git init` there"
        if not (refusal.remedy == "init" and common.can_prompt() and click.confirm(question, err=True)):
            raise
    return client.ask(replace(request, init=True))


def with_live(client: Client, session: SessionView, live: bool | None) -> SessionView:
    """Switches a session that is already there, if the user gave the flag."""
    return session if live in (None, session.live) else client.ask(q.SetLive(bool(live), session=session.id))
