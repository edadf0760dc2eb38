"""What must hold after any crash. The matrix and the soak both check exactly this."""

import json
from pathlib import Path

from protocol import requests as q
from protocol.client import ConnectionLost, NotRunning
from tests.support.desk import KEY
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


class User:
    """Sees a turn through whatever happens, as a careful person would: never asking for a repeat."""

    def __init__(self, desk):
        self.desk = desk
        self.accepted = {}
        self.allowed = set()

    def ask(self, request):
        while True:
            try:
                return self.desk.ask(request)
            except (ConnectionLost, NotRunning, EOFError, ConnectionError):
                if not isinstance(request, q.Send | q.Wait | q.Show | q.Verify):
                    return None

    def see_through(self, name):
        self.desk.model.plays(*script(name))
        self.accepted[name] = self.ask(
            q.Send(f"Mark {name}. My key is {KEY}.", name, session=self.desk.id)
        ).id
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


def check(user):
    desk = user.desk
    turns = user.ask(q.Show(desk.id)).turns
    assert len(turns) <= len(user.accepted), "repeated: a prompt became two turns"
    assert [turn.id for turn in turns] == list(user.accepted.values()), "lost: an accepted prompt"
    marks = {
        "file_edit": (desk.work / "tally").read_text().split(),
        "shell": (desk.work / "runs").read_text().split() if (desk.work / "runs").exists() else [],
    }
    commits = desk.git("rev-list", desk.branch, "^trunk").split()
    for name, turn in zip(user.accepted, turns, strict=True):
        for tool, found in marks.items():
            assert found.count(name) <= 1, f"repeated: {tool}"
            succeeded = any(
                (operation.tool, operation.state) == (tool, "succeeded") for operation in turn.operations
            )
            assert found.count(name) >= succeeded, f"lost: the effect of {tool}"
        assert turn.state == "completed" or turn.resumes == 3, turn.reason
        assert all(op.state in ("succeeded", "unknown", "cancelled", "failed") for op in turn.operations)
    assert {turn.commit for turn in turns if turn.commit} <= set(commits), "lost: a commit"
    assert set(commits) <= {turn.commit for turn in turns}, "repeated: a commit"
    if turns[-1].state == "completed":
        assert desk.git("status", "--porcelain", cwd=desk.work) == ""

    for request in desk.model.requests:
        assert_well_formed(request)
        assert {m["content"] for m in request["messages"] if m["role"] == "assistant"} <= _WHOLE
    assert user.ask(q.Verify(desk.id)).problems == []
    entries = desk.entries()
    trace = Path(desk.session.trace).read_text().splitlines()
    assert [json.loads(line)["number"] for line in trace] == [entry.number for entry in entries]
    assert KEY[:12] not in desk.model.heard()

    desk.stop()
    assert {path.split("/")[0] for path in desk.files_holding(KEY[:12])} <= {"worktrees", "checkpoints"}
    user.ask(q.Show(desk.id))
    assert desk.entries() == entries, "a second restart added records"
    assert list((desk.home.state / "open").iterdir()) == []
