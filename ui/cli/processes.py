"""The subcommands for a session's background processes."""

import click

from protocol import requests as q
from protocol.views import ProcessView
from ui import process_words
from ui.cli.common import client, command, report, say, session_argument, take_control_option

_LINES_IN_A_LISTING = 5


@command("processes")
@session_argument
@click.option("--log", "whole", is_flag=True, help="Print each one's whole log, not only its last lines.")
def processes(session: str, whole: bool) -> None:
    """List a session's background processes, with their links and logs."""
    report(client().ask(q.ListProcesses(session)), lambda found: _print(found, whole=whole))


@command("stop-process")
@session_argument
@click.argument("process", metavar="ID")
@take_control_option
def stop_process(session: str, process: str, take_control: bool) -> None:
    """Stop a background process, and all that it started."""
    report(client().ask(q.StopProcess(process, session=session, take_control=take_control)), _print)


def _print(found: list[ProcessView], *, whole: bool = False) -> None:
    if not found:
        say("This session has no background process.", stderr=True)
    for process in found:
        say(process_words.line(process))
        lines = process.log.strip("\n").splitlines()
        for line in lines if whole else lines[-_LINES_IN_A_LISTING:]:
            say(f"    {line}", dim=True)
