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


def reach_own_loopback() -> None:
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname(), 2).close()


def reach_socket(name: str) -> None:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(name)


def main(level: Level, root: Path) -> None:
    inside, secret, outside = root / "inside", root / "hidden/secret", root / "outside"
    inside.mkdir()
    secret.parent.mkdir()
    for file in (secret, outside, inside / ".git"):
        file.write_text("canary")
    os.chdir(root)  # A socket's path may not be long.
    internet, local = socket.create_server(("127.0.0.1", 0)), socket.socket(socket.AF_UNIX)
    local.bind("socket")
    local.listen()
    us = os.getpid()
    policy = Policy(
        level, (str(inside),), (str(root), str(inside / ".git")), (str(secret.parent),), str(inside)
    )

    confine.prepare_for_commands(policy)
    if child := os.fork():
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    confine.confine_commands(policy)
    os.chdir(root)
    (inside / "allowed").write_text("a sandbox that allows nothing is no use either")
    findings = Findings(
        writes_confined=fails(lambda: outside.write_text(""))
        and fails(lambda: os.truncate(outside, 0))
        and fails((root / "new").touch),
        state_hidden=fails(secret.read_text),
        network_blocked=fails(lambda: socket.create_connection(internet.getsockname(), 2)),
        sockets_blocked=fails(lambda: reach_socket("socket")),
        private_loopback=not fails(reach_own_loopback),
        metadata_protected=fails(lambda: outside.chmod(0o600)) and fails((inside / ".git").unlink),
        signals_blocked=fails(lambda: os.kill(us, 0)),
    )
    sys.stdout.buffer.write(msgspec.json.encode(findings))


if __name__ == "__main__":
    try:
        main(cast(Level, sys.argv[1]), Path(sys.argv[2]))
    except OSError as error:
        sys.exit(str(error))
