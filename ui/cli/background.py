"""The subcommands for a service that starts with the user's login."""

import collections
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click

from protocol import requests as q
from protocol.client import START_SECONDS, Client
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.views import Check
from ui.cli import common, units
from ui.cli.common import command, report, say


def _run(commands: list[list[str]]) -> None:
    for words in commands:
        try:
            done = subprocess.run(
                words, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
            )
        except FileNotFoundError:
            raise Refusal(Code.SERVICE_UNAVAILABLE, f"There is no {words[0]} here.") from None
        if done.returncode:
            raise Refusal(Code.SERVICE_UNAVAILABLE, f"`{' '.join(words)}` failed: {done.stderr.strip()}")


def _offer_to_store_keys(client: Client, store: bool) -> None:
    for key in client.ask(q.ListKeys()):
        if key.kept != "in_memory":
            continue
        question = f"Keep the key for {key.base_url} in auth.json, so that the service has it"
        if store or (common.can_prompt() and common.confirm(question)):
            client.ask(q.StoreKey(key.base_url))
        else:
            say(
                f"After a restart, the service lacks the key for {key.base_url} until a command brings it.",
                stderr=True,
            )


def _installed(unit: units.Unit, *, may_be_a_link: bool) -> bytes | None:
    """The content of the installed unit file, if any. A link has none, since removing it loses nothing."""
    if unit.path.is_symlink():
        if may_be_a_link:
            return None
        raise Refusal(Code.CONFLICT, f"{unit.path} is a link. Remove it, or edit the file that it leads to.")
    try:
        return unit.path.read_bytes() if unit.path.exists() else None
    except OSError as error:
        raise Refusal(Code.STORAGE_FAILED, f"Cannot read {unit.path} ({error.strerror}).") from None


def _confirm_overwrite(unit: units.Unit) -> None:
    problem = f"{unit.path} has settings that `service install` did not write."
    if not common.can_prompt():
        raise Refusal(Code.CONFLICT, f"{problem} To lose them, add --force.")
    common.confirm_or_abort(f"{problem} Lose them")


def _write(path: Path, content: bytes) -> None:
    """Writes the file atomically."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as folder:
            staged = Path(folder, path.name)
            staged.write_bytes(content)
            staged.replace(path)
    except OSError as error:
        raise Refusal(Code.STORAGE_FAILED, f"Cannot write {path} ({error.strerror}).") from None


@command("service")
@click.argument("action", type=click.Choice(["install", "uninstall"], case_sensitive=False))
@click.option("--store-keys", is_flag=True, help="Keep the environment's keys in auth.json, without asking.")
@click.option("--force", is_flag=True, help="Replace or remove a unit that you changed, without asking.")
def service(action: str, store_keys: bool, force: bool) -> None:
    """Have systemd or launchd start the service at login, with your present PATH. Or no longer."""
    client = common.client(start=action == "install")
    unit = units.for_this_machine(client.home)
    earlier = _installed(unit, may_be_a_link=action == "uninstall")
    if earlier is not None and not (force or unit.is_unmodified(earlier)):
        _confirm_overwrite(unit)
    if action == "uninstall":
        if was_installed := unit.path.exists():
            _run(unit.stop)
            unit.path.unlink()
        report(
            {"unit": str(unit.path), "installed": False},
            lambda _: say("Removed." if was_installed else "It was not installed."),
        )
    if not common.is_idle(client):
        raise Refusal(
            Code.SESSION_BUSY, "Installing restarts the service, and a turn is running. Wait for it."
        )
    _offer_to_store_keys(client, store_keys)
    if unit.path.exists():
        with contextlib.suppress(Refusal):
            _run(unit.stop)
    client.stop_service()
    _write(unit.path, unit.content)
    try:
        _run(unit.start)
    except Refusal as refusal:
        if earlier is None:
            unit.path.unlink()
        else:
            _write(unit.path, earlier)
            with contextlib.suppress(Refusal):
                _run(unit.start)
        raise Refusal(
            refusal.code, f"{refusal.message} Nothing was installed. Any command still starts the service."
        ) from None
    deadline = time.monotonic() + START_SECONDS
    while not client.is_running():
        if time.monotonic() > deadline:
            raise Refusal(
                Code.SERVICE_UNAVAILABLE, "It is installed, but does not answer. See `tinyharness logs`."
            )
        time.sleep(0.05)
    report({"unit": str(unit.path), "installed": True}, lambda _: say(f"Installed {unit.path}, and running."))


def examine(client: Client) -> Check:
    unit = units.for_this_machine(client.home)
    running = f"{client.ask(q.Ping())} is running"
    if not unit.path.exists():
        advice = "To have it start at login, run `tinyharness service install`."
        return Check(name="Service", outcome="ok", detail=f"{running}, started on demand.", advice=advice)
    if unit.path.read_bytes() == unit.content:
        return Check(name="Service", outcome="ok", detail=f"{running}, and starts at login.")
    detail = f"{running}, but {unit.path} has another PATH or Python than this shell."
    return Check(
        name="Service", outcome="warning", detail=detail, advice="Run `tinyharness service install` again."
    )


@command("logs")
@click.option("-n", "--lines", type=click.IntRange(0), default=100, show_default=True)
@click.option("-f", "--follow", is_flag=True, help="Go on printing, until Ctrl-C.")
def logs(lines: int, follow: bool) -> None:
    """Print the end of the service's log."""
    path = Home.from_environment().log_file
    if not path.is_file():
        report({"path": str(path), "lines": []}, lambda _: say("There is no log yet.", stderr=True))
    with path.open(errors="replace") as log:
        last = [line.rstrip("\n") for line in collections.deque(log, lines)]
        if not follow or common.wants_json():
            report({"path": str(path), "lines": last}, lambda _: say("\n".join(last)))
        say("\n".join(last))
        while True:
            was_rotated = os.fstat(log.fileno()).st_size < os.lseek(log.fileno(), 0, os.SEEK_CUR)
            if was_rotated:
                log.seek(0)
            say(log.read(), newline=False)
            sys.stdout.flush()
            time.sleep(0.3)
