"""The subcommands that sort out the list of sessions."""

import click

from protocol import requests as q
from protocol.errors import Code, Refusal
from ui import words
from ui.cli import common
from ui.cli.common import client, command, report, say, session_argument

_sessions_argument = click.argument("sessions", nargs=-1, required=True)


@command("rename")
@session_argument
@click.argument("title")
def rename(session: str, title: str) -> None:
    """Give a session a title."""
    report(client().ask(q.Rename(session, title)), lambda view: say(view.title))


@command("archive")
@_sessions_argument
@click.option("--undo", is_flag=True, help="Bring them back into the list.")
def archive(sessions: tuple[str, ...], undo: bool) -> None:
    """Put sessions out of sight. Nothing is removed."""
    done = "Brought back" if undo else "Archived"
    views = client().ask(q.Mark(sessions, archived=not undo))
    report(views, lambda _: say(f"{done} {words.count(len(views), 'session')}."))


@command("delete")
@_sessions_argument
@click.option("--yes", is_flag=True, help="Do not ask.")
def delete(sessions: tuple[str, ...], yes: bool) -> None:
    """Delete sessions for good, except those with work that could still be merged."""
    if not (yes or common.can_prompt()):
        raise Refusal(Code.BAD_REQUEST, "This cannot be undone. To go on, add --yes.")
    if not (yes or common.confirm(f"Delete {words.count(len(sessions), 'session')} for good")):
        raise click.Abort
    report(client().ask(q.Delete(sessions)), lambda ids: say(f"Deleted {words.count(len(ids), 'session')}."))
