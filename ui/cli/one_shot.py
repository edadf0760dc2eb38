"""`--print` and `--eval`: one turn, with nobody to ask."""

import contextlib
import os
import uuid
from collections.abc import Callable

import click

from protocol import requests as q
from protocol.client import Client
from protocol.errors import Code, Refusal
from protocol.states import TurnState
from protocol.views import EvalResult, SessionView, TurnView
from ui import words
from ui.cli import common, display
from ui.cli.attach import sessions_here
from ui.cli.common import command, report, say
from ui.cli.progress import Progress, retry_after_crash
from ui.cli.turns import await_turn, exit_code_of, read_prompt, warn


@command("print", hidden=True)
@click.option("-p", "--print", "prompt", metavar="TEXT", help="The prompt. Without it, standard input is.")
@click.option("--allow-tools", "--yes", is_flag=True, help="Run edits and offline commands without asking.")
@click.option("-c", "--continue", "latest", is_flag=True, help="In this project's latest session.")
@click.option("--model")
def print_answer(prompt: str | None, allow_tools: bool, latest: bool, model: str | None) -> None:
    """Run one turn, and print its answer."""
    prompt = read_prompt() if prompt is None else prompt
    if not prompt.strip():
        raise Refusal(Code.BAD_REQUEST, "The prompt is empty. Say what you want done.")
    if model:
        os.environ["AGENT_MODEL"] = model
    client = common.client()
    known = sessions_here(client.ask(q.ListSessions())) if latest else []
    session = known[0] if known else client.ask(q.NewSession(os.getcwd(), or_in_place=True, defer=True))
    request = q.Send(prompt, uuid.uuid4().hex, one_shot=True, allow_tools=allow_tools, session=session.id)
    turn = run_once(client, session, request, is_new=not known)
    report(turn, lambda _: None, 0 if turn.limit == "steps" else exit_code_of(turn))


def run_once(
    client: Client,
    session: SessionView,
    request: q.Send,
    *,
    is_new: bool,
    shown_by: Callable[..., Progress] = Progress,
    merge: bool = False,
) -> TurnView:
    """Runs one turn. A new worktree that it left unchanged is removed, and is recreated when needed."""
    if is_new:
        for note in session.notes:
            say(note, stderr=True, fg="yellow")
    warn(client, session.id)
    turn = None
    try:
        turn, _ = await_turn(
            client,
            session.id,
            retry_after_crash(client, lambda: client.ask(request)),
            is_new=True,
            to_stdout=True,
            shown_by=shown_by,
        )
    finally:
        if is_new and not session.in_place and not (turn and turn.change_count):
            with contextlib.suppress(Refusal):
                client.ask(q.Cleanup(session=session.id))
    if not common.wants_json() and (turn.commit or turn.state is not TurnState.COMPLETED):
        display.outcome(turn, session.id)
    if merge and turn.commit:
        for note in client.ask(q.Merge(session=session.id)).notes:
            say(note, stderr=True)
    elif turn.change_count and not session.live:
        where = f"on the branch {session.branch}" if turn.commit else f"uncommitted, in {session.worktree}"
        how = f" To merge: tinyharness merge {session.id}" if turn.commit else ""
        say(f"{words.count(turn.change_count, 'file')} changed, {where}.{how}", stderr=True)
        say(f"To try it in your checkout, uncommitted: tinyharness apply {session.id}", stderr=True)
    return turn


@command("eval", hidden=True)
@click.option("--eval", "fixture", required=True, metavar="ID|FILE")
@click.option("--model")
def evaluate(fixture: str, model: str | None) -> None:
    """Run one fixture in a copy, and say whether its checks pass."""

    def print_text(result: EvalResult) -> None:
        say(f"{'PASS' if result.passed else 'FAIL'} {result.fixture_id} on {result.model}.")
        for check in result.checks:
            say(f"  {'ok    ' if check.passed else 'FAILED'} {check.detail}")
        if result.error:
            say(result.error)

    if model:
        os.environ["AGENT_MODEL"] = model
    result = common.client().ask(q.Evaluate(os.path.abspath(fixture) if os.path.isfile(fixture) else fixture))
    report(result, print_text, 0 if result.passed else common.FAILED)
