"""What every subcommand shares: `--json`, refusals, exit codes, and a client of the service."""

import contextlib
import functools
import os
import re
import sys
import termios
from collections.abc import Callable
from typing import Any

import click
import msgspec

from protocol import __version__
from protocol.client import Client, ConnectionLost, NotRunning
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.paths import printable
from protocol.records import ClientKind
from protocol.requests import ListSessions, Ping
from protocol.settings import client_variables
from ui import words

_ADVICE: dict[str, str] = {
    Code.NO_SUCH_SESSION: "List them with `tinyharness sessions`.",
    Code.NOT_IN_CONTROL: "To do so, add --take-control.",
}
FAILED = 1
USAGE = 2
WAITS_FOR_A_PERSON = 3
INTERRUPTED = 130


def _session_ids(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    try:
        return [
            session.id for session in client(start=False).ask(ListSessions()) if session.id.startswith(typed)
        ]
    except Refusal:
        return []


session_argument = click.argument("session", shell_complete=_session_ids)
take_control_option = click.option(
    "--take-control", is_flag=True, help="Take the turn over from another client."
)


def client(*, start: bool = True, kind: ClientKind = "terminal") -> Client:
    sendable = {name: value for name, value in os.environ.items() if printable(name + value) == name + value}
    connected = Client(Home.from_environment(), kind, client_variables(os.environ), sendable)
    if start:
        connected.start_service()
        with contextlib.suppress(ConnectionLost, NotRunning):
            _keep_up_to_date(connected)
    return connected


def is_idle(connected: Client) -> bool:
    """Whether no turn is running, so that a restart would cut nothing off."""
    return not any(
        session.state == "active" and not session.waits_for_person
        for session in connected.ask(ListSessions())
    )


def _keep_up_to_date(connected: Client) -> None:
    def number(version: str) -> list[int]:
        return list(map(int, re.findall(r"\d+", version)))

    running = connected.ask(Ping())
    if number(running) >= number(__version__):
        return
    say(words.other_version(running), stderr=True, fg="yellow")
    if is_idle(connected) and can_prompt() and confirm("It is idle. Restart it"):
        connected.stop_service()
        connected.start_service()
    else:
        say(words.RESTART, stderr=True)


def say(text: str = "", *, stderr: bool = False, newline: bool = True, **style: Any) -> None:
    """Prints text with its control characters escaped. All text for the terminal must go through here."""
    coloured = any(style.values()) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    text = words.escape_controls(text)
    click.echo(click.style(text, **style) if coloured else text, err=stderr, nl=newline)


def print_json(value: object) -> None:
    # JSON leaves the C1 controls unescaped, and some terminals obey them.
    escapes = {code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)}
    click.echo(msgspec.json.encode(value).decode().translate(escapes).encode())


def report(value: Any, print_text: Callable[[Any], object], exit_code: int = 0) -> None:
    """Prints the value, as JSON if `--json` was given, and exits."""
    if wants_json():
        print_json(value)
    else:
        print_text(value)
    sys.exit(exit_code)


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def absolute(path: str) -> str:
    """Makes a path absolute, because the service has another working folder."""
    return os.path.abspath(os.path.expanduser(path))


def has_display() -> bool:
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def can_prompt() -> bool:
    return sys.stdin.isatty() and not wants_json()


def confirm(question: str) -> bool:
    """Takes only a y or an n that is typed after the question. A bare Enter asks again."""
    termios.tcflush(sys.stdin, termios.TCIFLUSH)
    return click.confirm(words.reveal(question), default=None, err=True)


def confirm_or_abort(question: str) -> None:
    if not confirm(question):
        raise click.Abort


def refuse(code: str, message: str, as_json: bool, exit_code: int = FAILED) -> None:
    if as_json:
        print_json({"error": {"code": code, "message": message}})
    else:
        say(message, stderr=True, fg="red")
    sys.exit(exit_code)


def command(name: str, *, hidden: bool = False) -> Callable[[Callable[..., None]], click.Command]:
    def decorate(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def run(as_json: bool, **arguments: Any) -> None:
            click.get_current_context().meta["json"] = as_json
            try:
                function(**arguments)
            except Refusal as refusal:
                refuse(refusal.code, words.with_advice(refusal, _ADVICE), as_json)
            except (KeyboardInterrupt, click.Abort):
                refuse("interrupted", "Interrupted.", as_json, INTERRUPTED)

        with_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
        return click.command(name, hidden=hidden)(with_json(run))

    return decorate
