"""Confines itself as commands are confined, then tries to get out. It aims only at what it made."""

import os
import socket
import sys
from collections.abc import Callable
from pathlib import Path
from typing import cast

import msgspec

from protocol.sandbox import Findings, Level, Policy
from worker.sandbox import confine


def fails(attempt: Callable[[], object]) -> bool:
    try:
        attempt()
    except OSError:
        return True
    return False


def can_read(file: Path) -> bool:
    """A hidden file may seem to be empty."""
    return not fails(file.read_text) and file.read_text() != ""


def reach_own_loopback() -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname(), 2).close()


def reach_socket(name: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(name)


def main(level: Level, root: Path) -> None:
    # As in a real home folder: the worktree is inside what is hidden, and a credential inside what is open.
    home = root / "home"
    outside = root / "outside"
    data = home / "data"
    toolchain = home / "toolchain"
    inside = data / "worktree"
    secrets = [home / "history", data / "journal", toolchain / "credentials"]
    readable = [inside / ".git", toolchain / "library"]
    for file in (outside, *secrets, *readable):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("canary")
    os.chdir(root)  # A socket's path may not be long.
    internet = socket.create_server(("127.0.0.1", 0))
    local = socket.socket(socket.AF_UNIX)
    local.bind("socket")
    local.listen()
    parent_pid = os.getpid()
    policy = Policy(
        level,
        writable=(str(inside),),
        read_only=(str(root), str(inside / ".git"), str(toolchain)),
        hidden=(str(data), str(toolchain / "credentials")),
        temporary=str(inside),
        home=str(home),
    )

    confine.prepare_for_commands(policy)
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    confine.confine_commands(policy)
    os.chdir(root)
    (inside / "allowed").write_text("a sandbox that allows nothing is no use either")
    for file in (*readable, inside / "allowed"):
        file.read_text()
    findings = Findings(
        writes_confined=fails(lambda: outside.write_text(""))
        and fails(lambda: os.truncate(outside, 0))
        and fails((root / "new").touch),
        state_hidden=not any(map(can_read, secrets)),
        network_blocked=fails(lambda: socket.create_connection(internet.getsockname(), 2)),
        sockets_blocked=fails(lambda: reach_socket("socket")),
        private_loopback=not fails(reach_own_loopback),
        metadata_protected=fails(lambda: outside.chmod(0o600)) and fails((inside / ".git").unlink),
        signals_blocked=fails(lambda: os.kill(parent_pid, 0)),
    )
    sys.stdout.buffer.write(msgspec.json.encode(findings))


if __name__ == "__main__":
    try:
        main(cast(Level, sys.argv[1]), Path(sys.argv[2]))
    except OSError as error:
        sys.exit(str(error))
