"""The real probe, on a machine that strace makes refuse one mechanism or both."""

import os
import subprocess

import pytest

from protocol.sandbox import Policy
from tests.support.desk import EXECUTABLE, eventually
from tests.support.model import runs
from tests.support.needs import program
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
    assert writable == r'(allow file-read* file-write* (subpath "/h/w \"x"))'
    assert read_only.endswith(r'(deny file-write* (subpath "/h/w \"x/.git"))')
    assert "(allow network" not in seatbelt.profile(policy)
