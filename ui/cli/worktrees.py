"""The subcommands that change a session's worktree or branch between turns."""

import contextlib
import sys

import click

from protocol import requests as q
from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.states import OperationState
from protocol.views import Preparation, Restored, SessionView
from ui import words
from ui.cli import common
from ui.cli.common import client, command, report, say, session_argument, take_control_option

_skip_option = click.option(
    "--skip-conflicts", is_flag=True, help="Leave what someone else has changed, and do the rest."
)


@command("undo")
@session_argument
@_skip_option
@take_control_option
def undo(session: str, skip_conflicts: bool, take_control: bool) -> None:
    """Take back the latest turn that changed files."""
    report(client().ask(q.Undo(skip_conflicts, session=session, take_control=take_control)), _say_notes)


@command("redo")
@session_argument
@_skip_option
@take_control_option
def redo(session: str, skip_conflicts: bool, take_control: bool) -> None:
    """Take back the latest undo."""
    report(client().ask(q.Redo(skip_conflicts, session=session, take_control=take_control)), _say_notes)


def _say_notes(view: SessionView | Restored) -> None:
    say("\n".join(view.notes))


def _say_place(view: SessionView) -> None:
    say(view.reason or f"The session goes on in {view.worktree}, a worktree of {view.project}.")


@command("abandon")
@session_argument
@take_control_option
def abandon(session: str, take_control: bool) -> None:
    """Save everything, and close the session."""
    report(client().ask(q.Abandon(session=session, take_control=take_control)), _say_notes)


@command("cleanup")
@session_argument
@click.option("--force", is_flag=True, help="Even if files exist only there. An unmerged branch stays.")
@take_control_option
def cleanup(session: str, force: bool, take_control: bool) -> None:
    """Remove the worktree of a session that is merged or abandoned."""
    report(client().ask(q.Cleanup(force, session=session, take_control=take_control)), _say_notes)


@command("adopt")
@session_argument
@take_control_option
def adopt(session: str, take_control: bool) -> None:
    """Accept a moved branch or worktree as it is, or take up an abandoned session."""
    report(client().ask(q.Adopt(session=session, take_control=take_control)), _say_place)


@command("relocate")
@session_argument
@click.argument("path")
@take_control_option
def relocate(session: str, path: str, take_control: bool) -> None:
    """Say where the session's repository has moved to."""
    folder = common.absolute(path)
    report(client().ask(q.Relocate(folder, session=session, take_control=take_control)), _say_place)


@command("prepare")
@session_argument
@click.option(
    "--install", metavar="COMMAND", help="Instead of the one detected or remembered. Empty for none."
)
@click.option(
    "--copy-env/--no-copy-env", default=None, help="Whether to copy the source's ignored .env files."
)
@click.option("--stop", is_flag=True, help="Stop an install that is running.")
@take_control_option
def prepare(session: str, install: str | None, copy_env: bool | None, stop: bool, take_control: bool) -> None:
    """Install the project's dependencies in the worktree, and remember how for its later sessions."""
    connected = client()
    if stop:
        report(connected.ask(q.StopInstall(session=session, take_control=take_control)), _say_notes)
    known = connected.ask(q.GetPreparation(session))
    if known.offered and install is None and copy_env is None and common.can_prompt():
        install, copy_env = _ask(known)
    if install is None:
        install = known.install
    if copy_env is None:
        copy_env = known.copy_env and not known.offered
    connected.ask(q.Prepare(install, copy_env, session=session, take_control=take_control))
    view = _await_install(connected, session)
    failed = bool(install) and view.outcome is not OperationState.SUCCEEDED
    report(view, _say_notes if install else lambda _: say("Remembered."), common.FAILED if failed else 0)


def offer_preparation(connected: Client, view: SessionView) -> None:
    """Offers to install a new session's dependencies, or says that an install is running."""
    if view.installing is not None:
        return say(
            "Its dependencies are being installed. A prompt will wait for that.", stderr=True, dim=True
        )
    known = connected.ask(q.GetPreparation(view.id))
    if known.offered and common.can_prompt():
        install, copy_env = _ask(known)
        connected.ask(q.Prepare(install, copy_env, session=view.id))
        if install:
            say("\n".join(_await_install(connected, view.id).notes), stderr=True)
    elif known.offered:
        steps = [f"run `{known.install}`"] if known.install else []
        if known.env_files:
            steps.append(f"with --copy-env, copy {', '.join(known.env_files)}")
        say(f"`tinyharness prepare {view.id}` would {' and, '.join(steps)}.", stderr=True)
    return None


def _ask(known: Preparation) -> tuple[str, bool]:
    say(words.PREPARATION, stderr=True)
    install = known.install and common.confirm(f"Run `{known.install}`")
    copy_env = known.env_files and common.confirm(words.copy_env(known))
    return (known.install or "") if install else "", bool(copy_env)


def _await_install(connected: Client, session: str) -> SessionView:
    shown = ""
    try:
        with contextlib.closing(connected.stream(q.Follow(session, last_turns=1))) as updates:
            for view in (update.session for update in updates):
                if view.installing is None or view.stalled:
                    return view
                if sys.stderr.isatty() and view.installing.startswith(shown):
                    say(view.installing[len(shown) :], stderr=True, newline=False, dim=True)
                    shown = view.installing
    except KeyboardInterrupt:
        with contextlib.suppress(Refusal):
            connected.ask(q.StopInstall(session=session))
        raise
    raise Refusal(Code.SERVICE_UNAVAILABLE, "The service ended during the install.")
