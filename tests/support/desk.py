"""One user's machine in a scratch folder: a home, a repository, a scripted model, and TinyHarness."""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from pathlib import Path

import psutil
import pytest

from protocol import requests as q
from protocol.backends import URL_VARIABLES
from protocol.client import Client, unwrap
from protocol.errors import Failure
from protocol.frames import BlockingChannel
from protocol.home import Home
from protocol.settings import client_variables
from protocol.tools.result_text import result_text
from supervisor.journal.store import read_journal
from tests.support import measuring
from tests.support.forkserver import Forked
from tests.support.model import Model, runs
from tests.support.needs import need

KEY = "sk-planted-0123456789abcdefghijklmnopqrstuv"
EXECUTABLE = Path(os.environ.get("TINYHARNESS_UNDER_TEST") or Path(sys.executable).with_name("tinyharness"))
PATIENCE_SECONDS = 60


def eventually(probe):
    """For what announces itself by no event, such as a file that a command writes."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


def put(path, content, mode=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    if mode:
        path.chmod(mode)
    return path


def snapshot(root):
    """Every path but the top `.git`, with its type, permissions and content."""
    found = {}
    for folder, folders, files in os.walk(root):
        if folder == str(root):
            folders[:], files = [f for f in folders if f != ".git"], [f for f in files if f != ".git"]
        for path in (Path(folder, name) for name in folders + files):
            content = (
                os.readlink(path) if path.is_symlink() else path.read_bytes() if path.is_file() else None
            )
            found[str(path.relative_to(root))] = (oct(path.lstat().st_mode), content)
    return found


def is_gone(process):
    try:
        return not process.is_running() or (process.status(), process.num_threads()) == (
            psutil.STATUS_ZOMBIE,
            1,
        )
    except psutil.NoSuchProcess:
        return True


def kill(process):
    """psutil refuses if the id has meanwhile gone to another process."""
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()
    eventually(lambda: is_gone(process))


@contextlib.contextmanager
def refused(code):
    with pytest.raises(Failure) as caught:
        yield caught
    assert caught.value.code == code, caught.value.message


class Desk:
    def __init__(self, root, forks=None, state="state"):
        self.root = self.cwd = root
        self.forks = forks
        self._instruments = []
        self.home = Home.at(root / state)
        self.repo = root / "orchard"
        self.model = Model()
        self.session = None
        # Bound and not listening: a server that is down, on a port that no one else can take.
        self._dead_port = socket.socket()
        self._dead_port.bind(("127.0.0.1", 0))
        self.dead_url = f"http://127.0.0.1:{self._dead_port.getsockname()[1]}/v1"
        (root / "user").mkdir(parents=True)
        self.env = {
            **dict.fromkeys(URL_VARIABLES, self.dead_url),
            "OPENAI_CODEX_AUTH_URL": self.dead_url,
            "AWS_EC2_METADATA_DISABLED": "true",
            "PATH": f"{EXECUTABLE.parent}:{os.environ['PATH']}",
            "HOME": str(root / "user"),
            "LANG": "C.UTF-8",
            "TINYHARNESS_HOME": str(self.home.state),
            "TINYHARNESS_PORT": "0",
            "BACKEND": "openai",
            "OPENAI_BASE_URL": self.model.url,
            "OPENAI_API_KEY": KEY,
            "AGENT_MODEL": "scripted",
            "APPROVAL_POLICY": "never",
            **measuring.VARIABLES,
        }
        put(root / "user/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")

    @property
    def instruments(self):
        return self._instruments

    @instruments.setter
    def instruments(self, wanted):
        # Some keep a test away from real hosts, so it must not run without them.
        need(self.forks, "Linux, to fork instrumented processes")
        self._instruments = wanted

    def close(self):
        if self.client().is_running():
            supervisor = self.process("supervisor")
            self.stop()
            eventually(lambda: is_gone(supervisor))
        self.model.close()
        self._dead_port.close()
        log = self.home.log_file.read_text() if self.home.log_file.is_file() else ""
        shutil.rmtree(self.root, ignore_errors=True)
        assert "Traceback" not in log, log

    # The user's side

    def git(self, *arguments, cwd=None):
        done = subprocess.run(
            ["git", *arguments], cwd=cwd or self.repo, env=self.env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit_files(self, files, *init_options):
        if not self.repo.exists():
            self.repo.mkdir(parents=True)
            self.git("init", "-q", "--template=", "-b", "trunk", *init_options)
        for name, content in files.items():
            put(self.repo / name, content)
        self.git("add", "-A")
        self.git("commit", "-qm", "Plant the orchard")

    def hook(self, name, script):
        return put(self.repo / ".git/hooks" / name, f"#!/bin/sh\n{script}\n", 0o755)

    def configure(self, **settings):
        put(self.home.config_file, json.dumps(settings))

    def forget_settings(self):
        for name in ("BACKEND", "AGENT_MODEL", "APPROVAL_POLICY", "OPENAI_API_KEY", "OPENAI_BASE_URL"):
            self.env.pop(name, None)

    def cli(self, *arguments, stdin="", **options):
        command = [EXECUTABLE, *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.cwd, env=self.env, input=stdin, capture_output=True, text=True, **options
        )

    def json(self, *arguments, exit_code=0):
        done = self.cli(*arguments, "--json")
        assert done.returncode == exit_code, done.stdout + done.stderr
        return json.loads(done.stdout)

    @contextlib.contextmanager
    def in_background(self, *arguments):
        self.start()
        streams = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.PIPE,
            "text": True,
        }
        with subprocess.Popen(
            [EXECUTABLE, *map(str, arguments)], cwd=self.cwd, env=self.env, **streams
        ) as process:
            try:
                yield process
            finally:
                process.kill()

    # The service

    def client(self, kind="terminal"):
        return Client(self.home, kind, *(client_variables(self.env), self.env) if kind == "terminal" else ())

    def start(self):
        if self.client().is_running():
            return
        if self.forks is None:
            self.json("sessions")
            return
        self.home.create()
        ours, theirs = socket.socketpair()
        with ours:
            with theirs, self.home.log_file.open("ab") as log:
                descriptors = {1: log.fileno(), 2: log.fileno(), 3: theirs.fileno()}
                instruments = [*self.instruments, *measuring.instruments()]
                Forked(self.forks.address, "supervisor", self.env, descriptors, instruments)
            started = BlockingChannel(ours).receive(q.Response[None])
        if started.error and started.error.code == "already_running":  # An attached terminal was quicker.
            eventually(self.client().is_running)
        else:
            unwrap(started)

    def stop(self):
        self.client().stop_service()

    def ask(self, request, kind="terminal"):
        self.start()
        return self.client(kind).ask(request)

    def process(self, role):
        def named():
            with contextlib.suppress(psutil.NoSuchProcess):  # It may end between the answer and our look.
                return (pid := getattr(self.ask(q.GetStatus()), f"{role}_pid")) and psutil.Process(pid)

        return eventually(named)

    def kill(self, *roles):
        processes = [self.process(role) for role in roles]
        for process in processes:  # So that none reacts to the death of another.
            process.suspend()
        for process in processes:
            kill(process)

    # One session

    def open(self, files=None):
        if files or not self.repo.exists():
            self.commit_files(files or {"README.md": "Apples.\n"})
        return self.attend(self.ask(q.NewSession(str(self.repo))))

    def attend(self, session):
        self.session = session
        self.id, self.branch, self.work = session.id, session.branch, Path(session.worktree)
        return self

    def begin(self, *answers, prompt="Tend the orchard.", key=None, **fields):
        if answers:
            self.model.plays(*answers)
        return self.ask(q.Send(prompt, key or uuid.uuid4().hex, session=self.id, **fields))

    def wait(self, state=None, turn=None):
        found = self.ask(q.Wait(self.id, turn))
        assert state in (None, found.state), f"{found.state}: {found.reason}"
        return found

    def turn(self, *answers, state="completed", **options):
        return self.wait(state, self.begin(*answers, **options).id)

    def results(self):
        """The stored data behind each tool result in the model's latest request."""
        stored = []
        for journal in self.home.state.glob("sessions/*/journal.db"):
            for turn in read_journal(journal).session.turns.values():
                ended = (op for op in turn.operations.values() if op.call and op.result)
                stored += [(op.ended_at, op.call, json.loads(op.result)) for op in ended]
        stored.sort(key=lambda row: row[0])
        found = []
        for text in reversed(self.model.results()):
            place = max(n for n, (_, call, data) in enumerate(stored) if result_text(call, data) == text)
            found.insert(0, stored.pop(place)[2])
        return found

    def shell(self, *commands, **options):
        """The results of one turn that runs these commands, with whatever asks allowed."""
        turn = self.turn(*(runs(command, **options) for command in commands), state=None)
        while turn.pending:
            turn = self.allow()
        assert turn.state == "completed", turn.reason
        return self.results()[-len(commands) :]

    def change(self, request, *arguments, state=None, **fields):
        return self.wait(state, self.ask(request(*arguments, session=self.id, **fields)).id)

    def allow(self, state=None, **fields):
        return self.change(q.AnswerApproval, True, state=state, **fields)

    def deny(self, state=None, **fields):
        return self.change(q.AnswerApproval, False, state=state, **fields)

    def recover(self, choice, state=None):
        return self.change(q.Recover, choice, state=state)

    def do(self, request, *arguments, **fields):
        return self.ask(request(*arguments, session=self.id, **fields))

    def everything(self):
        """What undo must get exactly right: the files, the index, and the branch's tree."""
        index = subprocess.run(["git", "ls-files", "-s"], cwd=self.work, env=self.env, capture_output=True)
        return snapshot(self.work), index.stdout, self.git("rev-parse", f"{self.branch}^{{tree}}")

    def status(self):
        return self.git("status", "--porcelain", cwd=self.work).split()

    def command(self, line):
        return self.ask(q.RunCommand(line, session=self.id)).text

    def answering(self, line, *answers):
        """A command as an interactive client runs it. Returns its last result, and what it asked."""
        given, asked = {}, []
        while (done := self.do(q.RunCommand, line, given)).query and len(asked) < len(answers):
            given[done.query.id] = answers[len(asked)]
            asked.append(done)
        return done, asked

    def flow(self, line, state="succeeded"):
        """The report of the workflow that this command starts."""
        self.command(line)
        return self.report(state)

    def report(self, state="succeeded"):
        self.wait()
        workflow = self.show().workflow
        assert workflow.state == state, workflow
        return workflow.report

    def show(self):
        return self.ask(q.Show(self.id))

    def watch(self, holds):
        """The first update of which this holds."""
        self.start()
        with contextlib.closing(self.client().stream(q.Follow(self.id))) as updates:
            return next(update for update in updates if holds(update))

    def await_text(self, text):
        self.watch(lambda update: any(text in getattr(step, "text", "") for step in update.steps))

    def entries(self):
        reading = read_journal(Path(self.session.journal))
        assert reading.damage is None
        return reading.entries

    def committed(self):
        """The paths of the branch's latest commit."""
        return self.git(
            "-c", "core.quotePath=false", "show", "--format=", "--name-only", "--no-renames", self.branch
        ).splitlines()

    def assert_sound(self):
        assert self.ask(q.Verify(self.id)).problems == []

    def commands(self, text):
        """The live processes in this session's worktree whose command line holds the text."""
        found = (
            process
            for process in psutil.process_iter(["cwd", "cmdline"])
            if process.info["cwd"] == str(self.work)
        )
        return [process for process in found if text in " ".join(process.info["cmdline"] or ())]

    def files_holding(self, secret):
        found = []
        for folder, _, names in os.walk(self.home.state):
            for path in (Path(folder, name) for name in names):
                # A turn's temporary folder is removed after the turn is reported as ended.
                with contextlib.suppress(FileNotFoundError):
                    if path.is_file() and secret.encode() in path.read_bytes():
                        found.append(str(path.relative_to(self.home.state)))
        return found
