"""What must hold after any crash. The matrix and the soak both check exactly this."""

import copy
import json
import re
from pathlib import Path

import psutil

from protocol import requests as q
from protocol.client import ConnectionLost, NotRunning
from protocol.errors import Refusal
from tests.support.desk import KEY, eventually, snapshot
from tests.support.model import assert_well_formed, call, says

FILES = {"tally": "marks: |\n", "secret": f"key = {KEY}\n"}
_LINES = (f"Reading, with {KEY} in mind.", "Editing now.", "Running it.", "All done.")
_WHOLE = {line.replace(KEY, "(redacted)") for line in _LINES}


def script(name):
    """Read, edit, run, commit. Each effect leaves one mark each time that it happens."""
    edit = {"old_text": "marks: ", "new_text": f"marks: {name} "}
    calls = (
        [call("file_read", path="secret")],
        [call("file_edit", path="tally", edits=[edit])],
        [call("shell", command=f"echo {name} >> runs")],
        [],
    )
    # The middle of the first line is the middle of the key.
    return [
        says(line[: len(line) // 2], line[len(line) // 2 :], *then)
        for line, then in zip(_LINES, calls, strict=True)
    ]


def answer_any_conversation(request):
    """For a model that several sessions ask at once. A prompt to delegate starts two subagents."""
    roles = [message["role"] for message in reversed(request["messages"])]
    step = roles[: roles.index("user")].count("assistant")
    verb, name = re.findall(r"(Mark|Delegate|Plant|Serve) ([\w-]+)\.", json.dumps(request["messages"]))[-1]
    tasks = (call("task", n, task=f"{task} {name}.", edits=True) for n, task in enumerate(("Mark", "Plant")))
    scripts = {
        "Mark": script(name),
        "Delegate": [says(_LINES[2], *tasks), says(_LINES[3])],
        "Plant": [says(_LINES[1], call("shell", command=f"echo {name} >> planted")), says(_LINES[3])],
        "Serve": [says(_LINES[2], call("shell", command=_server(name), background=True)), *script(name)[1:]],
    }
    return scripts[verb][min(step, len(scripts[verb]) - 1)]


def _server(name):
    return f"echo {name} >> $TMPDIR/started; echo Serving; exec sleep 9999"


def users_of_one_service(desk, count):
    """Each works in a folder of its own, so that all can bring their work home."""
    desk.model.choose = answer_any_conversation
    folders = [f"plot{number}" for number in range(count)]
    desk.commit_files({f"{folder}/{name}": text for folder in folders for name, text in FILES.items()})
    return [User(copy.copy(desk).attend(desk.ask(q.NewSession(str(desk.repo / name))))) for name in folders]


class User:
    """Sees a turn through whatever happens, as a careful person would: never asking for a repeat."""

    def __init__(self, desk):
        self.desk = desk
        self.accepted = {}
        self.allowed = set()
        self.folder = desk.work / desk.session.subfolder
        self.base = desk.git("merge-base", "trunk", desk.branch)

    def ask(self, request):
        while True:
            try:
                return self.desk.ask(request)
            except (ConnectionLost, NotRunning, EOFError, ConnectionError):
                if not isinstance(request, q.Send | q.Wait | q.Show | q.ShowTurn | q.Verify):
                    return None
            except Refusal as refusal:
                # A turn that is cut off once too often fails, and its subagent's question goes with it.
                if refusal.code != "nothing_pending" or self.ask(q.Wait(self.desk.id)).state != "failed":
                    raise
                return None

    def send(self, name, verb="Mark"):
        self.desk.model.plays(*script(name))
        self.accepted[name] = self.ask(
            q.Send(f"{verb} {name}. My key is {KEY}.", name, session=self.desk.id)
        ).id

    def see_through(self, name, verb="Mark"):
        self.send(name, verb)
        return self.finish()

    def finish(self):
        session, commits_tried = self.desk.id, 0
        while (turn := self.ask(q.Wait(session))).waits_for_person:
            if turn.pending:
                assert turn.pending.id not in self.allowed, "lost: an answered approval came back"
                if self.ask(q.AnswerApproval(True, turn.pending.id, session=session)):
                    self.allowed.add(turn.pending.id)
            elif turn.state == "needs_attention":
                self.ask(q.Recover("continue", session=session))
            else:
                assert (commits_tried := commits_tried + 1) < 20, turn.reason
                self.ask(q.RetryCommit(session=session))
        return turn

    def bring_home(self, kind):
        """Applies or merges. After a crash it looks at the session, and asks again for what is missing."""
        session = self.desk.id
        while self.ask(kind(session=session)) is None:
            view = eventually(lambda: (view := self.ask(q.Show(session, False))).state != "active" and view)
            while view.half_applied and self.ask(q.Apply(session=session)) is None:
                view = eventually(
                    lambda: (view := self.ask(q.Show(session, False))).state != "active" and view
                )
        subfolder = self.desk.session.subfolder
        assert snapshot(self.desk.repo / subfolder) == snapshot(self.folder), (
            "lost: work that was brought home"
        )
        if kind is q.Merge:
            assert not self.desk.git("diff", "trunk", self.desk.branch, "--", subfolder), "lost: a merge"


def check(*users):
    for user in users:
        check_a_session(user)
    _check_the_service(users)


def _words_in(path):
    return path.read_text().split() if path.exists() else []


def _check_subagents(user, name, turn):
    """What a subagent's command did is in the parent once, if its call says that it was merged."""
    steps = user.ask(q.ShowTurn(user.desk.id, turn.id)).steps
    calls = [step for step in steps if getattr(step, "subagent", None)]
    assert len(calls) <= 2, "repeated: a subagent"
    for step, file in zip(calls, ("runs", "planted"), strict=False):
        found = _words_in(user.folder / file).count(name)
        assert found <= 1, "repeated: a subagent's command"
        subagent = user.ask(q.Show(step.subagent))
        if step.state == "succeeded":
            [own] = subagent.turns
            has_run = any((op.tool, op.state) == ("shell", "succeeded") for op in own.operations)
            assert found >= has_run, "lost: a subagent's change"


def check_a_session(user):
    desk = user.desk
    turns = user.ask(q.Show(desk.id)).turns
    assert len(turns) <= len(user.accepted), "repeated: a prompt became two turns"
    assert [turn.id for turn in turns] == list(user.accepted.values()), "lost: an accepted prompt"
    marks = {
        "file_edit": _words_in(user.folder / "tally"),
        "shell": _words_in(user.folder / "runs"),
    }
    commits = desk.git("rev-list", desk.branch, f"^{user.base}").split()
    started = _words_in(desk.home.data / "tmp" / desk.id / "started")
    assert len(started) == len(set(started)), "repeated: a background process"
    for name, turn in zip(user.accepted, turns, strict=True):
        for tool, found in marks.items():
            assert found.count(name) <= 1, f"repeated: {tool}"
            succeeded = any(
                (operation.tool, operation.state) == (tool, "succeeded")
                and "Serving" not in operation.summary
                for operation in turn.operations
            )
            assert found.count(name) >= succeeded, f"lost: the effect of {tool}"
        _check_subagents(user, name, turn)
        assert turn.state == "completed" or turn.resumes == 3, turn.reason
        assert all(op.state in ("succeeded", "unknown", "cancelled", "failed") for op in turn.operations)
    assert {turn.commit for turn in turns if turn.commit} <= set(commits), "lost: a commit"
    assert set(commits) <= {turn.commit for turn in turns}, "repeated: a commit"
    if turns[-1].state == "completed":
        assert desk.git("status", "--porcelain", cwd=desk.work) == ""
    assert user.ask(q.Verify(desk.id)).problems == []


def _processes_in(folder):
    found = psutil.process_iter(["cwd", "name"])
    return [one for one in found if one.info["name"] == "sleep" and str(folder) in (one.info["cwd"] or "")]


def _check_the_service(users):
    desk = users[0].desk
    for request in desk.model.requests:
        assert_well_formed(request)
        assert {m["content"] for m in request["messages"] if m["role"] == "assistant"} <= _WHOLE
    for user in users:
        for process in user.ask(q.ListProcesses(user.desk.id)):
            if process.state == "running":
                user.desk.do(q.StopProcess, process.id)
    assert not _processes_in(desk.home.data), "a process outlived its supervisor"
    journals = [user.desk.entries() for user in users]
    for user, entries in zip(users, journals, strict=True):
        trace = Path(user.desk.session.trace).read_text().splitlines()
        assert [json.loads(line)["number"] for line in trace] == [entry.number for entry in entries]
    assert KEY[:12] not in desk.model.heard()
    worktrees = {user.desk.work for user in users}
    eventually(lambda: set((desk.home.data / "worktrees").iterdir()) == worktrees)
    eventually(
        lambda: not any(view.subagent and view.state == "active" for view in desk.ask(q.ListSessions()))
    )

    desk.stop()
    assert {path.split("/")[0] for path in desk.files_holding(KEY[:12])} <= {"worktrees", "checkpoints"}
    for user, entries in zip(users, journals, strict=True):
        user.ask(q.Show(user.desk.id))
        assert user.desk.entries() == entries, "a second restart added records"
    assert list((desk.home.state / "open").iterdir()) == []
