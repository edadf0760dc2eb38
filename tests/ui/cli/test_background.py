"""The service under a manager. systemd itself is scripted, but its own checker reads the unit."""

import plistlib
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.desk import KEY, eventually, is_gone, put
from tests.support.model import hangs
from tests.support.needs import program
from ui.cli import units

# It starts what the unit says, with the unit's environment and no other.
SYSTEMCTL = f"""#!{sys.executable}
import os, shlex, subprocess, sys
with open(os.environ["HOME"] + "/calls", "a") as calls:
    print(*sys.argv[1:], file=calls)
if sys.argv[2] == "restart":
    with open(os.environ["HOME"] + "/.config/systemd/user/" + sys.argv[3]) as unit:
        lines = [line.strip().replace("%%", "%").partition("=") for line in unit]
    given = lambda key: [value for name, _, value in lines if name == key]
    env = dict(shlex.split(pair)[0].split("=", 1) for pair in given("Environment"))
    log = open(given("StandardOutput")[0].removeprefix("append:"), "a")
    env["HOME"] = os.environ["HOME"]
    subprocess.Popen(shlex.split(given("ExecStart")[0]), env=env, stdout=log, stderr=log)
"""


def checks(desk):
    return {check["name"]: check for check in desk.json("doctor")}


def test_the_installed_unit_is_valid_starts_the_service_and_holds_the_path_but_no_key(desk):
    folder = put(desk.root / 'my "tools" 100%/systemctl', SYSTEMCTL, 0o755).parent
    desk.env["PATH"] = f"{folder}:{desk.env['PATH']}"
    first = desk.open().process("supervisor")
    assert "service install" in checks(desk)["Service"]["advice"]
    unit = desk.json("service", "install", "--store-keys")["unit"]
    assert desk.process("supervisor") != first
    assert desk.process("supervisor").environ()["PATH"] == desk.env["PATH"]
    assert desk.files_holding(KEY) == ["auth.json"]
    assert KEY not in Path(unit).read_text()
    verify = [program("systemd-analyze"), "--user", "verify", "--man=no", unit]
    verified = subprocess.run(
        verify, env=desk.env | {"XDG_RUNTIME_DIR": str(desk.root)}, capture_output=True, text=True
    )
    assert verified.returncode == 0, verified.stderr
    assert "tinyharness.service" not in verified.stderr, verified.stderr

    assert checks(desk)["Service"]["outcome"] == "ok"
    desk.env["PATH"] += ":/opt/new"
    assert checks(desk)["Service"]["outcome"] == "warning"
    desk.json("service", "uninstall")
    calls = (desk.root / "user/calls").read_text()
    assert "--user enable tinyharness" in calls
    assert "--user disable --now" in calls
    assert not Path(unit).exists()


def test_a_manager_that_refuses_leaves_nothing_installed(desk):
    folder = put(desk.root / "bin/systemctl", "#!/bin/sh\necho No bus >&2; exit 1", 0o755).parent
    desk.env["PATH"] = f"{folder}:{desk.env['PATH']}"
    desk.start()
    assert "No bus" in desk.json("service", "install", exit_code=1)["error"]["message"]
    assert list((desk.root / "user").rglob("*.service")) == []


def test_a_unit_that_the_user_changed_is_replaced_only_by_force_and_survives_a_failure(desk):
    folder = put(desk.root / "bin/systemctl", "#!/bin/sh\necho No bus >&2; exit 1", 0o755).parent
    desk.env["PATH"] = f"{folder}:{desk.env['PATH']}"
    own = units.systemd(desk.home, {"PATH": "/old"}).content + b"MemoryMax=1G\n"
    unit = put(desk.root / "user/.config/systemd/user" / units.NAME, own)
    desk.start()
    for action in ("install", "uninstall"):
        assert "--force" in desk.json("service", action, exit_code=1)["error"]["message"]
    assert "No bus" in desk.json("service", "install", "--force", exit_code=1)["error"]["message"]
    assert unit.read_bytes() == own

    unit.symlink_to(unit.rename(desk.root / "dotfile"))
    assert "is a link" in desk.json("service", "install", "--force", exit_code=1)["error"]["message"]
    assert unit.read_bytes() == own


@pytest.mark.parametrize("kind", [units.systemd, units.launchd])
def test_a_unit_is_ours_with_any_path_but_not_with_an_added_variable(desk, kind):
    unit = kind(desk.home, {"PATH": "/new"})
    assert unit.is_unmodified(kind(desk.home, {"PATH": "/old", "LANG": "C"}).content)
    assert not unit.is_unmodified(kind(desk.home, {"PATH": "/new", "HTTPS_PROXY": "x"}).content)
    assert not unit.is_unmodified(b"<?xml broken")


def test_the_launchd_agent_has_the_path_and_restarts_only_after_a_crash(desk):
    job = plistlib.loads(units.launchd(desk.home, {"PATH": "/a & b"}).content)
    assert (job["EnvironmentVariables"], job["KeepAlive"]) == ({"PATH": "/a & b"}, {"SuccessfulExit": False})


def test_sigterm_ends_every_process_and_the_turn_goes_on_at_the_next_start(desk):
    desk.open().model.first(hangs())
    desk.begin()
    desk.await_text("Thinking")
    supervisor, worker = desk.process("supervisor"), desk.process("worker")
    supervisor.send_signal(signal.SIGTERM)
    eventually(lambda: is_gone(supervisor))
    assert is_gone(worker)
    assert desk.json("logs", "-n", 1)["lines"][0].endswith("Generation 1 stopped.")
    desk.wait("completed")


def test_a_long_log_is_rotated_and_only_the_latest_are_kept(desk):
    log = desk.home.log_file
    for number in (1, 2, 3):
        put(log.with_name(f"service.log.{number}"), str(number))
    put(log, "old\n" * 2_000_000)
    desk.start()
    eventually(lambda: log.stat().st_size < 1000)
    assert [file.read_text()[:3] for file in sorted(log.parent.glob("service.log.*"))] == ["old", "1", "2"]


def test_a_newer_client_says_so_and_offers_a_restart_only_when_idle(desk, terminal):
    desk.instruments = [["tests.support.disguises:grow_old"]]
    desk.open().begin(hangs())
    busy = terminal("sessions")
    assert busy.exits() == 0
    assert "is 0.0.9" in busy.text
    assert "It is idle" not in busy.text
    desk.change(q.Cancel)
    idle = terminal("sessions")
    idle.sees("It is idle. Restart it")
    idle.enters("y")
    assert idle.exits() == 0
    assert desk.ask(q.Ping()) != "0.0.9"
