"""The service as systemd or launchd knows it."""

import dataclasses
import os
import plistlib
import sys
from collections.abc import Callable
from pathlib import Path
from xml.parsers.expat import ExpatError

from protocol.client import SUPERVISOR_COMMAND
from protocol.errors import Code, Refusal
from protocol.home import Home
from protocol.text import decode

NAME = "tinyharness.service"
LABEL = "dev.tinyharness.service"
# systemd and launchd give a service almost no environment, so the unit records these. It never holds a key.
_RECORDED = ("PATH", "LANG", "TINYHARNESS_PORT", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_DATA_HOME")
_VARIABLES = (*_RECORDED, "TINYHARNESS_HOME")


@dataclasses.dataclass(frozen=True)
class Unit:
    path: Path
    content: bytes
    start: list[list[str]]
    stop: list[list[str]]
    fixed_part: Callable[[bytes], object]
    """Extracts the part of a unit file that is the same whenever `install` writes it."""

    def is_unmodified(self, content: bytes) -> bool:
        """Whether `install` wrote this, and nobody has added to it since."""
        return self.fixed_part(content) == self.fixed_part(self.content)


def for_this_machine(home: Home) -> Unit:
    environment = {name: os.environ[name] for name in _RECORDED if os.environ.get(name)}
    if os.environ.get("TINYHARNESS_HOME"):
        environment["TINYHARNESS_HOME"] = str(home.state)
    if not "".join([*environment.values(), str(home.log_file), sys.executable]).isprintable():
        raise Refusal(Code.BAD_CONFIG, "PATH or one of our folders has a control character in its name.")
    return (launchd if sys.platform == "darwin" else systemd)(home, environment)


def systemd(home: Home, environment: dict[str, str]) -> Unit:
    def quoted(word: str) -> str:
        return '"{}"'.format(word.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))

    lines = [
        "[Unit]",
        "Description=TinyHarness, a coding agent",
        "",
        "[Service]",
        f"ExecStart={' '.join(map(quoted, SUPERVISOR_COMMAND))}",
        *(f"Environment={quoted(f'{name}={value}')}" for name, value in environment.items()),
        f"StandardOutput=append:{str(home.log_file).replace('%', '%%')}",
        "Restart=on-failure",
        "# The supervisor ends its own children, in order.",
        "KillMode=mixed",
        "",
        "[Install]",
        "WantedBy=default.target",
        "",
    ]
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    control = ["systemctl", "--user"]
    return Unit(
        folder / "systemd/user" / NAME,
        "\n".join(lines).encode(),
        [[*control, "daemon-reload"], [*control, "enable", NAME], [*control, "restart", NAME]],
        [[*control, "disable", "--now", NAME]],
        _fixed_lines,
    )


def _fixed_lines(content: bytes) -> list[str]:
    varying = ("ExecStart=", "StandardOutput=", *(f'Environment="{name}=' for name in _VARIABLES))
    return [line for line in decode(content).text.splitlines() if not line.startswith(varying)]


def launchd(home: Home, environment: dict[str, str]) -> Unit:
    path = Path.home() / f"Library/LaunchAgents/{LABEL}.plist"
    domain = f"gui/{os.getuid()}"
    job = {
        "Label": LABEL,
        "ProgramArguments": list(SUPERVISOR_COMMAND),
        "EnvironmentVariables": environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
        "StandardOutPath": str(home.log_file),
        "StandardErrorPath": str(home.log_file),
    }
    start = ["launchctl", "bootstrap", domain, str(path)]
    stop = ["launchctl", "bootout", f"{domain}/{LABEL}"]
    return Unit(path, plistlib.dumps(job), [start], [stop], _fixed_keys)


def _fixed_keys(content: bytes) -> object:
    try:
        job = plistlib.loads(content)
        added = set(job["EnvironmentVariables"]).difference(_VARIABLES)
        return sorted(job), added, job["Label"], job["RunAtLoad"], job["KeepAlive"]
    except (ValueError, LookupError, TypeError, ExpatError):
        return None
