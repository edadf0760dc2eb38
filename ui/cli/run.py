"""`run`: one turn in the current repository, with the flags of `opencode run`."""

import functools
import os
import sys
import typing
import uuid
from typing import BinaryIO

import click

from protocol import requests as q
from protocol.conversation import Image
from protocol.errors import Code, Refusal
from protocol.images import IMAGE_LIMIT, as_image
from protocol.preferences import effort_named
from protocol.settings import Effort
from protocol.text import decode
from ui.cli import common
from ui.cli.attach import sessions_here
from ui.cli.common import command, report
from ui.cli.events import Events
from ui.cli.one_shot import run_once
from ui.cli.progress import Progress
from ui.cli.starting import live_option, with_live
from ui.cli.turns import exit_code_of, read_prompt


def _attached(file: BinaryIO) -> Image | str:
    content = file.read(max(IMAGE_LIMIT, q.PROMPT_LIMIT) + 1)
    if image := as_image(content):
        return image
    decoded = decode(content)
    if decoded.is_binary:
        raise Refusal(Code.BAD_REQUEST, f"{file.name} is neither text nor a PNG, JPEG, GIF or WebP image.")
    return f'<file name="{file.name}">\n{decoded.text}\n</file>'


@command("run")
@click.argument("message", nargs=-1)
@click.option("-m", "--model", metavar="PROVIDER/MODEL")
@click.option("-c", "--continue", "latest", is_flag=True, help="In this project's latest session.")
@click.option("-s", "--session", help="In this session.")
@click.option("--fork", is_flag=True, help="With -c or -s: in a fork of that session.")
@click.option(
    "-f", "--file", "files", multiple=True, type=click.File("rb"), help="Attach a text or an image."
)
@click.option("--agent")
@click.option("--title")
@click.option("--command", "own", metavar="NAME", help="One of your own, with the message as its arguments.")
@click.option("--variant", help="The effort, or one of the model's own variants.")
@click.option("--thinking", is_flag=True, help="Also print the model's reasoning.")
@click.option(
    "--format", "shape", type=click.Choice(["default", "json"]), help="json: OpenCode's event lines."
)
@click.option(
    "--dir", "folder", type=click.Path(exists=True, file_okay=False), default=".", help="Run there."
)
@click.option(
    "--auto",
    "--allow-tools",
    "--yes",
    "unasked",
    is_flag=True,
    help="Run edits and offline commands without asking.",
)
@click.option("--merge", is_flag=True, help="Bring the commit into your branch.")
@click.option("--standalone", "--pure", "--print-logs", is_flag=True, hidden=True, expose_value=False)
@click.option("--log-level", "--port", hidden=True, expose_value=False)
@click.option("--server", "--attach", "server", hidden=True)
@live_option
def run(
    message: tuple[str, ...],
    model: str | None,
    latest: bool,
    session: str | None,
    fork: bool,
    files: tuple[BinaryIO, ...],
    agent: str | None,
    title: str | None,
    own: str | None,
    variant: str | None,
    thinking: bool,
    shape: str | None,
    folder: str,
    unasked: bool,
    merge: bool,
    server: str | None,
    live: bool | None,
) -> None:
    """Run one turn here, and print its answer.

    What would ask is denied. Piped text is added to the message.
    """
    if fork and not (latest or session):
        raise click.UsageError("--fork needs --continue or --session.")
    if server:
        raise click.UsageError(
            "There is no remote server to attach to. Run this on that machine, as over SSH."
        )
    effort = effort_named(variant) if variant else None
    if variant and not effort:
        if not model:
            raise click.UsageError(f"{variant!r} is no effort level. Name its model too, with --model.")
        model = f"{model}#{variant}"
    attached = list(map(_attached, files))
    texts = [
        " ".join(message),
        "" if sys.stdin.isatty() else read_prompt(),
        *(attachment for attachment in attached if isinstance(attachment, str)),
    ]
    prompt = "\n\n".join(text for text in texts if text.strip())
    if not prompt and not own:
        raise Refusal(Code.BAD_REQUEST, "The message is empty. Say what you want done.")
    os.chdir(folder)
    os.environ["PWD"] = os.getcwd()
    client = common.client()
    known = []
    if session and session.startswith("ses"):  # OpenCode's ids begin so, and ours are hexadecimal.
        known = [client.ask(q.OpenByTheirId(os.getcwd(), session, must_exist=fork))]
    elif session:
        known = [client.ask(q.Show(session, turns=False))]
    elif latest:
        known = sessions_here(client.ask(q.ListSessions()))
    if fork and known:
        known = [client.ask(q.Fork(session=known[0].id))]
    view = (
        with_live(client, known[0], live)
        if known
        else client.ask(q.NewSession(os.getcwd(), or_in_place=True, defer=True, live=live))
    )
    if title:
        client.ask(q.RunCommand(f"/session title {title}", session=view.id))
    request = q.Send(
        prompt,
        uuid.uuid4().hex,
        images=tuple(attachment for attachment in attached if isinstance(attachment, Image)),
        one_shot=True,
        allow_tools=unasked,
        model=model,
        agent=agent,
        effort=typing.cast(Effort | None, effort),
        command=own,
        session=view.id,
    )
    turn = run_once(
        client,
        view,
        request,
        is_new=fork or not known,
        shown_by=functools.partial(Events if shape == "json" else Progress, thinking=thinking),
        merge=merge,
    )
    report(turn, lambda _: None, exit_code_of(turn))
