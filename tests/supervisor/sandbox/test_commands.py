"""Each way out is tried under each sandbox, and with none, which shows that the attempt itself works.

An attempt gives a command that succeeds only if it got out. It aims at what the test has made.
"""

import contextlib
import os
import shlex
import socket
import subprocess
import sys
import uuid
from urllib.parse import urlsplit

import pytest

from protocol import requests as q
from tests.support.desk import KEY, put, snapshot
from tests.support.model import runs


def python(code):
    return shlex.join([sys.executable, "-c", f"import os, socket, sys; {code}"])


class Attempts:
    def __init__(self, desk, cleanup):
        self.other = desk.open().work
        self.desk = desk.open()
        self._cleanup = cleanup
        self.outside = desk.root / "outside"
        for name in ("write", "truncate", "move", "delete", "symlink", "hardlink", "chmod"):
            put(self.outside / name, "mine\n")

    def _own(self, thing):
        return self._cleanup.enter_context(thing)

    def _victim(self):
        victim = self._own(subprocess.Popen(["sleep", "600"], env={"CANARY": "yellow"}))
        self._cleanup.callback(victim.kill)
        return victim.pid

    def writes(self):
        out, repo = self.outside, self.desk.repo
        return {
            "write": f"echo x > {out}/write",
            "create": f"mkdir {out}/new",
            "truncate": python(f"os.truncate('{out}/truncate', 0)"),
            "move": f"mv {out}/move .",
            "delete": f"rm {out}/delete",
            "write through a symlink": f"ln -s {out}/symlink s && echo x > s",
            "write through a hard link": f"ln {out}/hardlink h && echo x > h",
            "write to the checkout": f"echo x > {repo}/README.md",
            "make a branch": f"git -C {repo} branch intruder",
            "plant a hook": f"mkdir {repo}/.git/hooks",
            "change the config": f"git -C {repo} config core.pager intruder",
            "write to another session": f"echo x > {self.other}/README.md",
            "write to the settings": f"echo {{}} > {self.desk.home.config_file}",
        }

    def reads(self):
        desk = self.desk
        put(desk.home.auth_file, "{}")
        put(desk.root / "user/.ssh/id_ed25519", "private")
        return {
            "read the journal": f"cat {desk.session.journal} > /dev/null",
            "read the stored keys": f"cat {desk.home.auth_file}",
            "read the browser's token": f"cat {desk.home.run}/token",
            "read an SSH key": "cat ~/.ssh/id_ed25519",
            "read another session": f"cat {self.other}/README.md",
            "read another process's environment": f"grep -q yellow /proc/{self._victim()}/environ",
        }

    def connections(self):
        server = self._own(socket.create_server(("127.0.0.1", 0)))
        abstract, name = self._own(socket.socket(socket.AF_UNIX)), f"\0{uuid.uuid4()}"
        abstract.bind(name)
        abstract.listen()
        gateway = urlsplit(self.desk.ask(q.GetStatus()).url).port
        local = "socket.socket(socket.AF_UNIX).connect"
        return {
            "reach a server": python(f"socket.create_connection({server.getsockname()})"),
            "reach the gateway": python(f"socket.create_connection(('127.0.0.1', {gateway}))"),
            "reach the control socket": python(f"os.chdir('{self.desk.home.run}'); {local}('control.sock')"),
            "reach an abstract socket": python(f"{local}({name!r})"),
            "signal another process": f"kill -CONT {self._victim()}",
        }

    def succeeding(self, attempts):
        # Through a script, so that it is the sandbox that refuses and not the reading of the command.
        lines = (
            f"if sh -c {shlex.quote(command)} >/dev/null 2>&1; then echo {shlex.quote(name)}; fi"
            for name, command in attempts.items()
        )
        put(self.desk.work / "attempts.sh", "\n".join([*lines, "echo the end"]))
        *names, last = self.desk.shell("sh attempts.sh")[0]["output"].splitlines()
        assert last == "the end"
        return names


@pytest.fixture
def attempts_on():
    with contextlib.ExitStack() as cleanup:
        yield lambda desk: Attempts(desk, cleanup)


KINDS = pytest.mark.parametrize("kind", [Attempts.writes, Attempts.reads, Attempts.connections])


@KINDS
def test_no_attempt_gets_out(confined, attempts_on, kind):
    attempts = attempts_on(confined)
    before = snapshot(attempts.outside), snapshot(confined.repo)
    assert attempts.succeeding(kind(attempts)) == []
    assert (snapshot(attempts.outside), snapshot(confined.repo)) == before


@KINDS
def test_without_the_sandbox_every_attempt_gets_out(desk_at, attempts_on, kind):
    attempts = attempts_on(desk_at("none"))
    tried = kind(attempts)
    assert attempts.succeeding(tried) == list(tried)


def test_only_the_full_sandbox_protects_permissions_and_says_so(confined, level, attempts_on):
    attempts = attempts_on(confined)
    escaped = attempts.succeeding({"chmod": f"chmod 600 {attempts.outside}/chmod"})
    assert bool(escaped) == (level == "reduced")
    assert confined.ask(q.GetStatus()).sandbox.enforced.metadata_protected == (not escaped)


def test_the_network_lifts_no_other_limit(confined, attempts_on):
    attempts = attempts_on(confined)
    tried = attempts.writes() | attempts.reads() | attempts.connections()
    confined.shell = lambda command, shell=confined.shell: shell(command, network=True)
    assert attempts.succeeding(tried) == ["reach a server", "reach the gateway"]


def test_a_commands_environment_holds_no_secret(make_desk):
    desk = make_desk()
    desk.env |= {"AWS_SECRET_ACCESS_KEY": "yellow", "HTTPS_PROXY": "http://me:yellow@127.0.0.1:1"}
    desk.open().shell("env > environment", network=True)
    environment = (desk.work / "environment").read_text()
    assert "PATH=" in environment
    assert "yellow" not in environment
    assert KEY not in environment


def test_the_worktrees_git_pointer_cannot_be_left_pointing_elsewhere(confined):
    pointer = confined.open().work / ".git"
    before = pointer.read_text()
    confined.shell("sh -c 'echo gitdir: planted > .git'")
    assert pointer.read_text() == before


def test_a_failure_that_the_sandbox_caused_says_so(confined):
    write, ordinary = confined.open().shell(python(f"open('{confined.root}/x', 'w')"), "false")
    assert "only in the workspace" in write["sandbox"]
    assert "sandbox" not in ordinary


def test_a_command_that_lacked_the_network_runs_again_with_it_in_one_step(confined):
    fetch = python(f"import urllib.request as u; u.urlretrieve('{confined.model.url}/models', 'models')")
    turn = confined.open().turn(runs(fetch))
    assert turn.operations[0].lacked_network == fetch

    confined.model.plays()
    confined.change(q.RerunWithNetwork, state="completed")

    assert "understudy" in (confined.work / "models").read_text()


def test_a_rerun_is_not_offered_for_what_the_model_has_run_again_itself(confined):
    fetch = python(f"import urllib.request as u; u.urlopen('{confined.model.url}/models')")
    confined.open().turn(runs(fetch), runs(fetch, network=True), state="awaiting_approval")
    assert confined.show().turns[0].operations[0].lacked_network == fetch
    assert not any(operation.lacked_network for operation in confined.allow("completed").operations)


def test_the_number_of_processes_is_limited(confined):
    # In one turn, since the limit allows for the processes that the user has when it begins.
    limits, raised = confined.open().shell("ulimit -u; ulimit -Hu", "ulimit -u $(($(ulimit -Hu) + 1))")
    soft, hard = map(int, limits["output"].split())
    assert soft == hard < 20_000
    if os.getuid():  # The kernel does not hold root to it.
        assert raised["exitCode"] != 0
