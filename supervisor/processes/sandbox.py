"""Which sandbox this machine can give, found by trying, and what is hidden in every one."""

import os
import sys
import tempfile
from pathlib import Path

import msgspec
import trio

from protocol.home import Home
from protocol.sandbox import Findings, Level, Policy
from protocol.views import SandboxView
from supervisor.config.places import config_folder, data_folder
from supervisor.processes.children import Children, inherit, python_module
from supervisor.processes.toolchains import CREDENTIAL_VARIABLES, CREDENTIALS

PROBE_SECONDS = 20
_SUMMARIES: dict[Level, str] = {
    "full": "Confined by namespaces and Landlock.",
    "reduced": "Reduced confinement, by Landlock and seccomp: commands get no sockets at all, "
    "and can change the permissions of files outside.",
    "seatbelt": "Confined by Seatbelt, which is untested: commands get no sockets at all.",
    "none": "Unconfined: file tools still refuse outside paths, and every command asks.",
}
_ADVICE: dict[Level, str] = {
    "reduced": "Allow unprivileged user namespaces for full confinement; docs/security.md says how.",
    "none": "Confinement needs Linux 5.13 or later with Landlock enabled; docs/security.md says how.",
}


async def probe(children: Children, scratch: Path) -> SandboxView:
    """The strongest level whose probe could neither write outside, read a secret, nor reach a server."""
    levels: tuple[Level, ...] = ("seatbelt",) if sys.platform == "darwin" else ("full", "reduced")
    for level in levels:
        with tempfile.TemporaryDirectory(dir=scratch) as folder, trio.move_on_after(PROBE_SECONDS):
            done = await children.run(python_module("worker.sandbox.probe", level, folder), inherit())
            if done.code == 0 and (found := describe(level, done.output)):
                return found
    return SandboxView(level="none", summary=_SUMMARIES["none"], enforced=Findings(), advice=_ADVICE["none"])


def describe(level: Level, probe_output: bytes) -> SandboxView | None:
    found = msgspec.json.decode(probe_output, type=Findings)
    if not (found.writes_confined and found.state_hidden and found.network_blocked):
        return None
    return SandboxView(level=level, summary=_SUMMARIES[level], enforced=found, advice=_ADVICE.get(level))


def hidden_paths(home: Home) -> tuple[Path, ...]:
    moved = [
        config_folder(os.environ, "opencode"),
        config_folder(os.environ, "small-harness"),
        data_folder(os.environ, "opencode"),
        *_moved_credentials(),
    ]
    credentials = [*(Path.home() / name for name in CREDENTIALS.split()), *filter(None, moved)]
    ours = home.config, home.state, home.data, home.auth_file
    return tuple(map(Path, set(map(os.path.realpath, (*ours, *credentials)))))


def _moved_credentials() -> list[Path]:
    """A variable may also name `/dev/null`, or a folder around the home folder, and those stay."""
    values = (os.environ.get(name, "") for name in CREDENTIAL_VARIABLES.split())
    paths = [Path(name) for value in values for name in value.split(os.pathsep) if os.path.isabs(name)]
    existing = [path for path in paths if os.path.isfile(path) or os.path.isdir(path)]
    return [path for path in existing if not Path.home().is_relative_to(path)]


def errand_policy(home: Home, level: Level) -> Policy:
    return Policy(level, hidden=tuple(map(str, hidden_paths(home))), network=True)
