"""The subcommands that move work between a session and your checkout or branch, and settle conflicts."""

from typing import get_args

import click

from protocol import requests as q
from protocol.conflicts import ConflictChoice
from protocol.preferences import MERGE_STYLES, MergeStyle
from protocol.states import SessionState
from protocol.views import SessionView
from ui.cli import common, display
from ui.cli.common import client, command, report, say, session_argument, take_control_option
from ui.cli.progress import wait_quietly
from ui.cli.turns import exit_code_of, follow_to_end


def _say_outcome(view: SessionView) -> None:
    say("\n".join(view.notes))
    display.conflict(view)


def _exit_code(view: SessionView) -> int:
    return common.WAITS_FOR_A_PERSON if view.conflict else 0


@command("apply")
@session_argument
@click.option("--undo", is_flag=True, help="Take the latest apply back.")
@take_control_option
def apply(session: str, undo: bool, take_control: bool) -> None:
    """Write the session's changes into your checkout, uncommitted."""
    applied = client().ask(q.Apply(undo, session=session, take_control=take_control))
    report(applied, lambda _: say("\n".join(applied.notes)))


@command("merge")
@session_argument
@click.option("--squash", is_flag=True, help="As one commit, this time.")
@click.option("--style", type=click.Choice(list(MERGE_STYLES)), help="It is remembered for the project.")
@click.option("--into", metavar="BRANCH", help="The session's branch from now on.")
@click.option("--include", multiple=True, metavar="PATH", help="Also commit your own uncommitted work there.")
@click.option("--keep-undone", is_flag=True, help="Also bring undone turns and their reverts.")
@click.option("--allow-markers", is_flag=True, help="Even if it adds lines that look like conflict markers.")
@take_control_option
def merge(
    session: str,
    squash: bool,
    style: MergeStyle | None,
    into: str | None,
    include: tuple[str, ...],
    keep_undone: bool,
    allow_markers: bool,
    take_control: bool,
) -> None:
    """Bring the session's own commits into its target, the branch that it began on."""
    request = q.Merge(
        squash, style, into, keep_undone, allow_markers, include, session=session, take_control=take_control
    )
    report(client().ask(request), _say_outcome)


@command("target")
@session_argument
@click.argument("branch", required=False)
@take_control_option
def target(session: str, branch: str | None, take_control: bool) -> None:
    """Show what a merge would bring and where, or choose the branch."""
    connected = client()
    if branch is not None:
        connected.ask(q.ChooseTarget(branch, session=session, take_control=take_control))
    report(connected.ask(q.PreviewMerge(session)), lambda preview: say(preview.account))


@command("update")
@session_argument
@click.option("--resolve", is_flag=True, help="Hand any conflict to the agent, and wait for its turn.")
@click.option("--by-hand", is_flag=True, help="Leave any conflict in the worktree, as `git merge` would.")
@click.option(
    "--uncommitted/--no-uncommitted",
    default=None,
    help="Whether to bring your uncommitted edits too. By default, if the session began with them.",
)
@take_control_option
def update(session: str, resolve: bool, by_hand: bool, uncommitted: bool | None, take_control: bool) -> None:
    """Bring your new commits and uncommitted edits into the session."""
    if resolve and by_hand:
        raise click.UsageError("Give either --resolve or --by-hand.")
    connected = client()
    view = connected.ask(
        q.UpdateFromSource(resolve, by_hand, uncommitted, session=session, take_control=take_control)
    )
    if view.state is not SessionState.ACTIVE:
        report(view, _say_outcome, _exit_code(view))
    if common.wants_json():
        code = exit_code_of(wait_quietly(connected, session, None))
        report(connected.ask(q.Show(session, turns=False)), _say_outcome, code)
    say("\n".join(view.notes), stderr=True)
    follow_to_end(connected, session, list(connected.ask(q.Show(session)).turns or ())[-1], is_new=True)


@command("resolve")
@session_argument
@click.argument("choice", type=click.Choice(get_args(ConflictChoice)), required=False)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@take_control_option
def resolve(session: str, choice: ConflictChoice | None, paths: tuple[str, ...], take_control: bool) -> None:
    """Show the session's conflict, or settle it.

    ours and theirs take a side, and done takes the files as you have edited them. They are for every file,
    or for each PATH, which is spelled as the conflict lists it.
    """
    if paths and choice in ("agent", "abort"):
        raise click.UsageError(f"{choice} is for the whole conflict, and takes no PATH.")
    connected = client()
    if choice is None:
        view = connected.ask(q.Show(session, turns=False))
        report(view, display.conflict if view.conflict else lambda _: say("The session has no conflict."))
    else:
        turn = connected.ask(q.ResolveConflict(choice, paths, session=session, take_control=take_control))
        follow_to_end(connected, session, turn, is_new=True)
