"""The subcommands that go on from an earlier turn."""

import click

from protocol import requests as q
from protocol.views import SessionView
from ui.cli.common import client, command, report, say, session_argument, take_control_option


@command("fork")
@session_argument
@click.option("--turn", metavar="ID", help="From after this turn, and not from now.")
def fork(session: str, turn: str | None) -> None:
    """Start a session with this one's conversation and files, and print its id."""

    def print_text(made: SessionView) -> None:
        say(f"Branch {made.branch}, in {made.worktree}", stderr=True, dim=True)
        for note in made.notes:
            say(note, stderr=True)
        say(made.id)

    report(client().ask(q.Fork(turn, session=session)), print_text)


@command("rewind")
@session_argument
@click.option("--turn", metavar="ID", help="To before this turn, and not to before the latest prompt.")
@click.option("--skip-conflicts", is_flag=True, help="Leave what someone else has changed, and do the rest.")
@click.option("--undo", is_flag=True, help="Take the latest rewind back.")
@take_control_option
def rewind(session: str, turn: str | None, skip_conflicts: bool, undo: bool, take_control: bool) -> None:
    """Take the files and the conversation back to before a turn, and print its prompt."""

    def print_text(view: SessionView) -> None:
        say("\n".join(view.notes), stderr=True)
        if view.draft:
            say(view.draft)

    request = q.Rewind(turn, skip_conflicts, undo, session=session, take_control=take_control)
    report(client().ask(request), print_text)
