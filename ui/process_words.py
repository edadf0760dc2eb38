"""How clients speak of background processes."""

from collections.abc import Sequence

from protocol.views import ProcessView
from ui import words

_COMMAND_CHARACTERS = 120


def command(process: ProcessView) -> str:
    whole = " ".join(words.reveal(process.command).split())
    return whole if len(whole) <= _COMMAND_CHARACTERS else f"{whole[:_COMMAND_CHARACTERS]}…"


def line(process: ProcessView) -> str:
    links = "".join(f"\n  Port {port.port} opens at {port.url}" for port in process.ports)
    reason = f"\n  {process.reason}" if process.reason else ""
    return f"{process.id} {process.standing}: {command(process)}{links}{reason}"


def news(before: Sequence[ProcessView], now: Sequence[ProcessView]) -> list[str]:
    """Returns a line for each process that has begun, has ended, or has other links than before."""
    known = {process.id: (process.state, process.ports) for process in before}
    return [line(process) for process in now if known.get(process.id) != (process.state, process.ports)]


def of_interest(processes: Sequence[ProcessView]) -> list[ProcessView]:
    """What a client shows on opening a session: all that run, and the latest if it ended badly."""
    latest = processes[-1] if processes else None
    has_failed = latest and latest.state != "stopped" and latest.exit_code != 0
    return [
        process for process in processes if process.state == "running" or (has_failed and process is latest)
    ]


def tally(processes: Sequence[ProcessView]) -> str:
    shown = of_interest(processes)
    running = sum(process.state == "running" for process in shown)
    parts = [f"{running} running"] if running else []
    return ", ".join(parts + [f"{one.id} {one.standing}" for one in shown if one.state != "running"])
