"""The real probe, on a machine that strace makes refuse one mechanism or both."""

import os
import re
import subprocess
import sys
import urllib.request

import httpx
import pytest

from protocol.sandbox import Policy
from tests.support.desk import EXECUTABLE, eventually
from tests.support.model import runs
from tests.support.needs import program
from worker.network import is_proxied
from worker.sandbox import seatbelt

NO_NAMESPACES = "inject=unshare:error=EPERM"
NO_LANDLOCK = "inject=landlock_create_ruleset:error=ENOSYS"


@pytest.mark.parametrize(
    ("refusal", "level", "says", "state"),
    [
        (NO_NAMESPACES, "reduced", "user namespaces", "completed"),
        (NO_LANDLOCK, "none", "Unconfined", "awaiting_approval"),
    ],
)
def test_status_doctor_and_send_report_what_is_really_enforced(plain_desk, refusal, level, says, state):
    desk = plain_desk
    tracing = ["-fqq", "--seccomp-bpf", "-e", "trace=unshare,landlock_create_ruleset", "-o", os.devnull]
    command = [program("strace"), *tracing, "-e", refusal, EXECUTABLE, "serve"]
    with subprocess.Popen(command, env=desk.env, stderr=subprocess.DEVNULL):
        try:
            eventually(desk.client().is_running)
            sandbox = desk.json("status")["sandbox"]
            assert (sandbox["level"], sandbox["enforced"]["writes_confined"]) == (level, level != "none")
            assert says in desk.cli("doctor").stdout
            desk.open().model.plays(runs("ls"))
            assert sandbox["summary"] in desk.cli("send", desk.id, "Look.").stderr
            desk.wait(state)
        finally:
            desk.stop()


def test_the_seatbelt_profile_lets_longer_paths_win_and_keeps_paths_text():
    policy = Policy("seatbelt", ('/h/w "x',), ('/h/w "x/.git',), ("/h",))
    *_, hidden, writable, read_only = seatbelt.profile(policy).splitlines()
    assert hidden == '(deny file-read-data file-write* (subpath "/h"))'
    assert writable == r'(allow file-read-data file-write* (subpath "/h/w \"x"))'
    assert read_only.endswith(r'(deny file-write* (subpath "/h/w \"x/.git"))')
    assert "(allow network" not in seatbelt.profile(policy)


def test_the_seatbelt_profile_names_one_read_operation_and_allows_a_terminal():
    policy = Policy("seatbelt", ("/h/data/w",), ("/h/.pyenv",), ("/h/data",), home="/h")
    profile = seatbelt.profile(policy)
    assert set(re.findall(r"file-read\S*", profile)) == {"file-read-data"}
    assert '(deny file-read-data file-write* (subpath "/h"))' in profile
    assert '(allow file-write* (literal "/dev/ptmx"))' in profile


def test_the_probe_fails_where_a_folder_inside_a_hidden_one_cannot_be_read(tmp_path):
    script = (
        "import sys; from pathlib import Path; from worker.sandbox import landlock, probe\n"
        "restrict = landlock.restrict\n"
        "landlock.restrict = lambda writable, readable, *rest: restrict(writable, (), *rest)\n"
        "probe.main('reduced', Path(sys.argv[1]))"
    )
    done = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True, text=True)
    assert "toolchain/library" in done.stderr


def test_a_worker_never_asks_the_system_for_its_proxies(monkeypatch):
    monkeypatch.delattr(urllib.request, "getproxies")
    monkeypatch.delattr(urllib.request, "proxy_bypass")
    monkeypatch.setenv("https_proxy", "http://127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "inside.invalid")
    hosts = ("outside.invalid", "inside.invalid", "localhost")
    assert [is_proxied(httpx.URL(f"https://{host}")) for host in hosts] == [True, False, False]
