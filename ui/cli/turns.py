"""The subcommands that start, answer, stop or wait for a turn."""

import contextlib
import sys
import uuid
from collections.abc import Callable
from typing import BinaryIO

import click

from protocol import requests as q
from protocol.client import Client
from protocol.conversation import Image
from protocol.errors import Code, Refusal
from protocol.images import IMAGE_LIMIT, as_image
from protocol.records import RecoveryChoice, Scope
from protocol.states import OPEN_TURN_STATES, TurnState
from protocol.text import decode
from protocol.views import Action, TurnView
from ui import words
from ui.cli import common, display
from ui.cli.common import command, report, say, session_argument, take_control_option
from ui.cli.progress import Progress, retry_after_crash, wait_quietly

_EXIT_CODES = {TurnState.FAILED: common.FAILED, TurnState.INTERRUPTED: common.INTERRUPTED}
_turn_option = click.option("--turn", help="A queued turn's id.")
_id_option = click.option("--id", "approval", help="Answer only this approval.")


def await_turn(
    client: Client,
    session: str,
    turn: TurnView,
    *,
    is_new: bool,
    quietly: bool = False,
    to_stdout: bool = False,
    shown_by: Callable[..., Progress] = Progress,
) -> tuple[TurnView, str]:
    """Returns the turn and the model's last printed text. Ctrl-C stops the turn only if `is_new`."""
    progress = shown_by(client, session, turn, from_start=is_new, to_stdout=to_stdout)
    try:
        turn = wait_quietly(client, session, turn.id) if common.wants_json() or quietly else progress.wait()
    except KeyboardInterrupt:
        if not is_new:
            raise
        with contextlib.suppress(Refusal):  # It may have ended, or another client may have taken it over.
            client.ask(q.Cancel(session=session, turn=turn.id))
        turn = wait_quietly(client, session, turn.id)
    return turn, progress.last_reply


def follow_to_end(
    client: Client, session: str, turn: TurnView, *, is_new: bool = False, stopping: bool = False
) -> None:
    turn, last_reply = await_turn(client, session, turn, is_new=is_new, quietly=stopping)
    streamed = sys.stdout.isatty() and sys.stderr.isatty() and last_reply == turn.answer
    _report_turn(turn, session, answer=not streamed, stopping=stopping)


def _report_turn(turn: TurnView, session: str, *, answer: bool = True, stopping: bool = False) -> None:
    def print_text(turn: TurnView) -> None:
        if answer and turn.answer:
            say(turn.answer)
        reports = [note.text for note in turn.asides if note.voice == "report"]
        if turn.kind == "command" and not reports:
            steps = common.client().ask(q.ShowTurn(session, turn.id)).steps
            actions = [step for step in steps if isinstance(step, Action) and not step.within]
            say("\n".join(map(words.output, actions)))
        display.outcome(turn, session)
        for text in reports:
            say(text)
        if turn.state not in OPEN_TURN_STATES:
            with contextlib.suppress(Refusal):
                display.conflict(common.client().ask(q.Show(session, turns=False)), stderr=True)

    report(turn, print_text, 0 if stopping and not turn.waits_for_person else exit_code_of(turn))


def exit_code_of(turn: TurnView) -> int:
    return common.WAITS_FOR_A_PERSON if turn.waits_for_person else _EXIT_CODES.get(turn.state, 0)


def warn(client: Client, session: str) -> None:
    with contextlib.suppress(Refusal):  # Sending reports it.
        settings = client.ask(q.GetSettings(session))
        for warning in settings.warnings:
            say(warning, stderr=True, fg="yellow")
        sandbox = client.ask(q.GetStatus()).sandbox
        if sandbox and sandbox.level != "full":
            say(sandbox.summary, stderr=True, fg="yellow")
        if settings.untrusted:
            project = settings.untrusted.project
            say(
                f"Some settings in {project} are ignored until you run `tinyharness trust` there.",
                stderr=True,
                fg="yellow",
            )
        if carried := words.carried_changes_note(client.ask(q.Show(session, turns=False))):
            say(f"{carried} To be rid of them, stop this turn and undo.", stderr=True)


@command("send")
@session_argument
@click.argument("prompt")
@click.option("--key", help="Sending the same key again returns the same turn and starts nothing.")
@click.option("--no-wait", is_flag=True, help="Return as soon as the prompt is recorded.")
@click.option("--steer", is_flag=True, help="Put it into the turn that is under way, before its next step.")
@click.option(
    "--image", "images", multiple=True, type=click.File("rb"), help="A PNG, JPEG, GIF or WebP file."
)
@take_control_option
def send(
    session: str,
    prompt: str,
    key: str | None,
    no_wait: bool,
    steer: bool,
    images: tuple[BinaryIO, ...],
    take_control: bool,
) -> None:
    """Start a turn. A PROMPT of - is read from standard input."""
    prompt = read_prompt() if prompt == "-" else prompt
    client = common.client()
    warn(client, session)
    request = q.Send(
        prompt,
        key or uuid.uuid4().hex,
        steer,
        tuple(map(_image, images)),
        session=session,
        take_control=take_control,
    )
    turn = retry_after_crash(client, lambda: client.ask(request))
    if no_wait:
        report(turn, lambda turn: say(turn.id))
    follow_to_end(client, session, turn, is_new=not steer)


def read_prompt() -> str:
    given = sys.stdin.buffer.read(q.PROMPT_LIMIT + 1)
    if len(given) > q.PROMPT_LIMIT:
        limit = q.PROMPT_LIMIT >> 20
        raise Refusal(Code.TOO_LARGE, f"A prompt may have {limit} MiB. Put it in a file, and name that.")
    return decode(given).stored


def _image(file: BinaryIO) -> Image:
    content = file.read(IMAGE_LIMIT + 1)
    if len(content) > IMAGE_LIMIT:
        raise Refusal(
            Code.TOO_LARGE, f"{file.name} is over the limit of {IMAGE_LIMIT >> 20} MiB. Make it smaller."
        )
    image = as_image(content)
    if image is None:
        raise Refusal(Code.BAD_REQUEST, f"{file.name} is not a PNG, JPEG, GIF or WebP image.")
    return image


@command("wait")
@session_argument
def wait(session: str) -> None:
    """Wait until the session's turn has ended or needs you."""
    _report_turn(wait_quietly(common.client(), session, None), session)


def _change(request: q.SessionChange[TurnView], *, stopping: bool = False) -> None:
    client = common.client()
    follow_to_end(client, request.session, client.ask(request), stopping=stopping)


_all_option = click.option(
    "--all", "together", is_flag=True, help="Also the later edits that are shown with it."
)


@command("approve")
@session_argument
@_id_option
@click.option(
    "--scope",
    type=click.Choice(["once", "call", "similar", "project", "unasked"]),
    default="once",
    help="This exact call or similar ones for the session, the same for the project, or stop asking there.",
)
@_all_option
@take_control_option
def approve(session: str, approval: str | None, scope: Scope, together: bool, take_control: bool) -> None:
    """Allow the pending call, then wait."""
    _change(
        q.AnswerApproval(
            True, approval, scope=scope, together=together, session=session, take_control=take_control
        )
    )


@command("deny")
@session_argument
@_id_option
@click.option("--note", default="", help="Tell the model why, or what to do instead.")
@_all_option
@take_control_option
def deny(session: str, approval: str | None, note: str, together: bool, take_control: bool) -> None:
    """Deny the pending call, then wait."""
    _change(
        q.AnswerApproval(False, approval, note, together=together, session=session, take_control=take_control)
    )


@command("answer")
@session_argument
@click.argument("text")
@click.option("--id", "question", help="Answer only this question.")
@take_control_option
def answer(session: str, text: str, question: str | None, take_control: bool) -> None:
    """Answer the model's question, then wait."""
    _change(q.AnswerQuestion(text, question, session=session, take_control=take_control))


@command("cancel")
@session_argument
@_turn_option
@take_control_option
def cancel(session: str, turn: str | None, take_control: bool) -> None:
    """Stop the turn and keep its files, or withdraw a queued one."""
    _change(q.Cancel(turn, session=session, take_control=take_control), stopping=True)


@command("release")
@session_argument
@_turn_option
@take_control_option
def release(session: str, turn: str | None, take_control: bool) -> None:
    """Let a held prompt run, then wait."""
    _change(q.Release(turn, session=session, take_control=take_control))


@command("recover")
@session_argument
@click.argument("choice", type=click.Choice(["continue", "retry", "stop"], case_sensitive=False))
@take_control_option
def recover(session: str, choice: RecoveryChoice, take_control: bool) -> None:
    """Decide how a turn that was cut off goes on, then wait."""
    _change(q.Recover(choice, session=session, take_control=take_control), stopping=choice == "stop")


@command("rerun")
@session_argument
@click.option("--id", "operation", help="The operation, if not the last one that lacked the network.")
@take_control_option
def rerun(session: str, operation: str | None, take_control: bool) -> None:
    """Run a command that failed for lack of the network again, with it."""
    _change(q.RerunWithNetwork(operation, session=session, take_control=take_control))


@command("commit")
@session_argument
@click.option("--unconfined", is_flag=True, help="Run Git and its hooks outside the sandbox, this once.")
@click.option(
    "--reviewed", metavar="DIGEST", help="With --unconfined and no terminal: what an earlier try showed."
)
@take_control_option
def commit(session: str, unconfined: bool, reviewed: str | None, take_control: bool) -> None:
    """Try the latest turn's commit again."""
    client = common.client()
    digest = (reviewed or _review_hooks(client, session)) if unconfined else None
    _report_turn(
        client.ask(q.RetryCommit(digest, session=session, take_control=take_control)), session, answer=False
    )


def _review_hooks(client: Client, session: str) -> str:
    review = client.ask(q.ReviewHooks(session))
    display.diff(words.reveal(review.diff), stderr=True)
    say(words.hook_warning(review), stderr=True, fg="yellow")
    if not common.can_prompt():
        raise Refusal(Code.BAD_REQUEST, f"To go ahead, repeat this with --reviewed {review.digest}")
    common.confirm_or_abort("Commit unconfined")
    return review.digest
