"""The subcommands that start, stop or examine the service."""

import os
import sys
from urllib.parse import urlencode, urlsplit

import click

from protocol import requests as q
from protocol.client import SUPERVISOR_COMMAND, Client, ConnectionLost, NotRunning
from protocol.errors import Code, Refusal
from protocol.frames import MIB
from protocol.views import Check, Collected, Status
from ui import words
from ui.cli import background, browser, common, display
from ui.cli.common import client, command, report, say

_OUTCOME_LABELS = {"ok": ("ok", "green"), "warning": ("warning", "yellow"), "problem": ("PROBLEM", "red")}


def _status(connected: Client, request: q.Request[Status]) -> Status:
    try:
        return connected.ask(request)
    except (NotRunning, ConnectionLost):
        return Status(running=False)


@command("open")
def open_browser() -> None:
    """Start the service and open it in the browser."""
    connected = client()
    report(browser.status_with_working_link(connected), lambda status: browser.show(connected, status.url))


@command("serve")
def serve() -> None:
    """Run the service in the foreground."""
    if client(start=False).is_running():
        raise Refusal(Code.ALREADY_RUNNING, "TinyHarness is already running. End it with `tinyharness stop`.")
    os.execv(sys.executable, [*SUPERVISOR_COMMAND, *(["--json"] if common.wants_json() else [])])


@command("start")
def start() -> None:
    """Start the service in the background."""
    client(start=False).start_service(for_work=False)
    report(client().ask(q.GetStatus()), display.status)


@command("stop")
def stop() -> None:
    """Stop the service. An open turn is recovered at the next start."""
    said = "TinyHarness has stopped." if client(start=False).stop_service() else "TinyHarness is not running."
    report(Status(running=False), lambda _: say(said))


@command("status")
def status() -> None:
    """Say whether the service runs, and what its sandbox enforces."""
    report(_status(client(start=False), q.GetStatus()), display.status)


@command("kill-worker")
@click.argument("session", required=False)
def kill_worker(session: str | None) -> None:
    """Kill a running turn's worker, to watch the recovery."""
    connected = client(start=False)
    named = (session or "").strip().lower()
    if not any(worker.session.startswith(named) for worker in _status(connected, q.GetStatus()).workers):
        say(f"No turn is running{' in that session' if named else ''}, so nothing was killed.", stderr=True)
    report(_status(connected, q.KillWorker(session)), display.status)


@command("doctor")
@click.option("--provider", is_flag=True, help="Send your model three short requests, to see what works.")
def doctor(provider: bool) -> None:
    """Check Git, the sandbox, the disk, the settings and the model."""

    def print_text(checks: list[Check]) -> None:
        for check in checks:
            label, colour = _OUTCOME_LABELS[check.outcome]
            say(f"{label:9}", newline=False, fg=colour)
            say(f"{check.name}: {check.detail} {check.advice or ''}".strip())

    try:
        checks = _provider_checks() if provider else _machine_checks()
    except Refusal as refusal:
        checks = [
            Check(name="Provider" if provider else "Service", outcome="problem", detail=refusal.message)
        ]
    report(checks, print_text, common.FAILED if any(check.outcome == "problem" for check in checks) else 0)


def _machine_checks() -> list[Check]:
    connected = client()
    return [background.examine(connected), *connected.ask(q.Diagnose(os.getcwd()))]


def _provider_checks() -> list[Check]:
    connected = client()
    (cost,) = connected.ask(q.CheckProvider(os.getcwd()))
    click.echo(words.reveal(cost.detail), err=True)  # Also with --json, since it must come first.
    if common.can_prompt():
        common.confirm_or_abort("Go on")
    return connected.ask(q.CheckProvider(os.getcwd(), run=True))


@command("collect")
def collect() -> None:
    """Delete the checkpoints that are past their retention, as the service does each day."""

    def print_text(done: Collected) -> None:
        say(f"{words.count(done.expired_turns, 'turn')} expired, {done.freed_bytes / MIB:.1f} MiB freed.")
        for note in done.notes:
            say(note)

    report(client().ask(q.Collect()), print_text)


@command("demo")
def demo() -> None:
    """Try TinyHarness on a sample repository, with a scripted model. It needs no key."""
    from ui.demo.model import PROMPT
    from ui.demo.service import demo_service, wait_for_end

    with demo_service() as (connected, session):
        link = urlsplit(browser.status_with_working_link(connected).url or "")
        url = link._replace(path=f"/sessions/{session.id}", fragment=urlencode({"prompt": PROMPT})).geturl()
        if common.wants_json():
            common.print_json({"url": url, "home": str(connected.home.state), "session": session})
        else:
            say(
                "The model is scripted; everything else is real. Ctrl-C ends the demo and deletes it.",
                stderr=True,
            )
            browser.show(connected, url)
        sys.stdout.flush()
        wait_for_end()
