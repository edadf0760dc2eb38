"""The subcommands that make or look at sessions."""

import click
from msgspec.structs import replace

from protocol import requests as q
from protocol.views import CommandResult, DiffView, SessionView, Verification
from ui.cli import common, display
from ui.cli.common import client, command, report, say, session_argument, take_control_option
from ui.cli.starting import live_option, new_session
from ui.cli.worktrees import offer_preparation


@command("new")
@click.argument("repository", default=".")
@click.option("--clean", is_flag=True, help="Start from HEAD, without your uncommitted work.")
@click.option("--from", "start", metavar="REF", help="Start from this branch, tag or commit.")
@live_option
@click.option("--init", is_flag=True, help="Run `git init` first, if the folder is no repository.")
def new(repository: str, clean: bool, start: str | None, live: bool | None, init: bool) -> None:
    """Start a session on a checkout as it stands, and print its id."""

    def print_text(session: SessionView) -> None:
        say(f"Branch {session.branch}, in {session.worktree}", stderr=True, dim=True)
        for note in session.notes:
            say(note, stderr=True)
        say(session.id)
        offer_preparation(connected, session)

    connected = client()
    request = q.NewSession(common.absolute(repository), clean=clean, start=start, live=live, init=init)
    report(new_session(connected, request), print_text)


@command("sessions")
@click.option("--all", "everything", is_flag=True, help="Also print archived ones and subagents.")
def sessions(everything: bool) -> None:
    """List the sessions, latest activity first."""

    def print_text(found: list[SessionView]) -> None:
        if not found:
            return say("No sessions yet. Start one with `tinyharness new`.", stderr=True)
        shown = [view for view in found if everything or not (view.archived or view.subagent)]
        return display.table(list(map(display.session_row, shown)), display.SESSION_HEADINGS)

    report(client().ask(q.ListSessions()), print_text)


@command("show")
@session_argument
def show(session: str) -> None:
    """Show a session and its turns or, given a turn's id, only that turn."""
    view = client().ask(q.Show(session.partition("-")[0]))
    number = session.partition("-")[2]
    if number:
        view = replace(view, turns=[client().ask(q.ShowTurn(view.id, f"{view.id}-{number}")).turn])
    report(view, display.session)


@command("path")
@session_argument
def path(session: str) -> None:
    """Print the worktree's path, for cd or an editor."""
    report(client().ask(q.Show(session, turns=False)), lambda view: say(view.worktree))


@command("diff")
@session_argument
@click.option("--turn", help="An earlier turn's id.")
@click.option("--all", "whole", is_flag=True, help="All that a merge would bring.")
def diff(session: str, turn: str | None, whole: bool) -> None:
    """Show what the latest turn changed."""

    def print_text(view: DiffView) -> None:
        display.diff(view.diff)
        for note in view.notes:
            say(note, stderr=True, fg="yellow")

    report(client().ask(q.GetDiff(session, turn, whole)), print_text)


@command("verify")
@session_argument
def verify(session: str) -> None:
    """Check the journal, projections, checkpoints and branch."""

    def print_text(found: Verification) -> None:
        say("\n".join(found.problems) or "The journal, projections, checkpoints and branch agree.")

    found = client().ask(q.Verify(session))
    report(found, print_text, 0 if found.ok else common.FAILED)


@command("command")
@session_argument
@click.argument("line")
@take_control_option
@click.option("--force", is_flag=True, help="Let it overwrite a file.")
def slash_command(session: str, line: str, take_control: bool, force: bool) -> None:
    """Run a slash command, such as /help."""

    def print_text(done: CommandResult) -> None:
        if done.text:
            say("\n\n".join(filter(None, (done.text, done.draft))))
        elif not done.gesture:
            say(f"Done, or under way: `tinyharness wait {session}` shows how it ends.", stderr=True)

    request = q.RunCommand(line, overwrite=force, session=session, take_control=take_control)
    report(client().ask(request), print_text)
