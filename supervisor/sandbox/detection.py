"""Which sandbox this machine can give, found by trying, and what is hidden in every one."""

import sys
import tempfile
from pathlib import Path

import msgspec
import trio

from protocol.sandbox import Findings, Level
from protocol.views import SandboxView
from supervisor.processes.children import Children, inherit, python_module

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
    """Finds the strongest level whose probe could not write outside, read a secret or reach a server."""
    levels: tuple[Level, ...] = ("seatbelt",) if sys.platform == "darwin" else ("full", "reduced")
    for level in levels:
        with tempfile.TemporaryDirectory(dir=scratch) as folder, trio.move_on_after(PROBE_SECONDS):
            done = await children.run(python_module("worker.sandbox.probe", level, folder), inherit())
            found = describe(level, done.output) if done.code == 0 else None
            if found:
                return found
    return SandboxView(level="none", summary=_SUMMARIES["none"], enforced=Findings(), advice=_ADVICE["none"])


def describe(level: Level, probe_output: bytes) -> SandboxView | None:
    found = msgspec.json.decode(probe_output, type=Findings)
    if not (found.writes_confined and found.state_hidden and found.network_blocked):
        return None
    return SandboxView(level=level, summary=_SUMMARIES[level], enforced=found, advice=_ADVICE.get(level))
