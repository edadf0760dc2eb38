"""The four gates that every client must pass before it may change a session."""

import sys

import pytest

from protocol import requests as q
from tests.support.desk import eventually, put, snapshot
from tests.support.model import COMMIT_SUBJECT, edits, hangs, runs, says, uses, writes
from tests.ui.drivers import DRIVERS

FILES = {
    ".gitignore": "*.log\n__pycache__\n",
    "crates.py": "def crates(apples, each):\n    return apples // each\n",
    "test_crates.py": (
        "import unittest, crates\n\n"
        "class Crates(unittest.TestCase):\n"
        "    def test_a_part_filled_crate_counts(self):\n"
        "        self.assertEqual(crates.crates(7, 3), 3)\n"
    ),
}


@pytest.fixture(params=DRIVERS)
def begin(request, desk):
    def begin(policy="never"):
        desk.env["APPROVAL_POLICY"] = policy
        desk.commit_files(FILES)
        desk.start()
        client = DRIVERS[request.param](desk, request)
        client.new_session()
        desk.attend(*desk.ask(q.ListSessions()))
        return client

    return begin


class TestTurnAndSafety:
    def test_only_what_is_allowed_runs_and_nothing_is_written_outside(self, desk, begin):
        client, source = begin("always"), snapshot(desk.repo)
        desk.model.plays(
            runs("rm crates.py"), writes(str(desk.repo / "out")), writes("pear"), says("Picked.")
        )
        client.send("Pick.")
        client.sees("rm crates.py")
        client.deny()
        client.sees("pear")
        assert not (desk.work / "pear").exists()
        client.allow()
        client.sees("Picked.")
        turn = desk.wait("completed")
        assert [operation.state for operation in turn.operations if operation.tool] == [
            "denied",
            "denied",
            "succeeded",
        ]
        assert desk.committed() == ["pear"]
        assert snapshot(desk.repo) == source

    def test_stopping_keeps_the_files_and_commits_nothing(self, desk, begin):
        client, tip = begin(), desk.git("rev-parse", "trunk")
        desk.model.plays(writes("pear"), hangs("Half a thought"))
        client.send("Pick.")
        desk.await_text("Half a thought")
        client.stop()
        client.sees("Stopped by you")
        assert desk.status() == ["??", "pear"]
        assert desk.git("rev-parse", desk.branch) == tip

    def test_another_clients_turn_is_answered_only_after_taking_control(self, desk, begin):
        client = begin("always")
        desk.model.plays(writes("pear"))
        desk.ask(q.Send("Pick.", "key", session=desk.id), client.another_kind)
        desk.wait("awaiting_approval")
        client.cannot_answer()
        client.allow(take_control=True)
        desk.wait("completed")


class TestSessionAndRestart:
    def test_the_conversation_and_a_pending_approval_outlive_the_service(self, desk, begin):
        client = begin("always")
        desk.model.plays(says("They are Bramleys."))
        client.send("Which apples?")
        desk.wait("completed")
        desk.model.plays(runs("echo once >> count"))
        client.send("Count.")
        desk.wait("awaiting_approval")
        desk.kill("supervisor", "worker")

        client.come_back()
        client.sees("They are Bramleys.")
        client.allow()
        desk.wait("completed")
        assert (desk.work / "count").read_text() == "once\n"

    def test_a_command_that_was_cut_off_is_put_to_the_user(self, desk, begin):
        client = begin()
        desk.model.plays(runs("echo once >> count; sleep 611"), says("Carried on."))
        client.send("Count.")
        eventually(lambda: desk.commands("sleep 611") and (desk.work / "count").exists())
        desk.kill("supervisor")

        client.come_back()
        client.sees("sleep 611")
        desk.wait("needs_attention")
        client.recover("continue")
        client.sees("Carried on.")
        desk.wait("completed")
        assert desk.git("show", f"{desk.branch}:count") == "once"


class TestMutationAndUndo:
    def test_undo_and_redo_are_exact(self, desk, begin):
        client, before = begin(), desk.everything()
        desk.model.plays(runs("rm crates.py; mkdir empty; echo x > build.log; ln -s empty link"))
        client.send("Prune.")
        desk.wait("completed")
        after = desk.everything()
        client.undo()
        assert desk.everything() == before != after
        client.redo()
        assert desk.everything() == after

    def test_undo_names_a_later_edit_and_can_leave_it(self, desk, begin):
        client = begin()
        desk.model.plays(writes("pear"), writes("plum"))
        client.send("Pick.")
        desk.wait("completed")
        put(desk.work / "plum", "Mine.")
        client.undo()
        client.sees("also changed plum")
        assert (desk.work / "pear").exists()
        client.undo_the_rest()
        assert not (desk.work / "pear").exists()
        assert (desk.work / "plum").read_text() == "Mine."

    def test_a_commit_that_a_hook_refuses_is_shown_and_can_be_retried(self, desk, begin):
        client = begin()
        hook = desk.hook("pre-commit", "echo Not ripe yet; exit 1")
        desk.model.plays(writes("pear"))
        client.send("Pick.")
        client.sees("Not ripe yet")
        desk.wait("completed_uncommitted")
        hook.unlink()
        client.retry_commit()
        client.sees(COMMIT_SUBJECT)
        assert desk.committed() == ["pear"]

    def test_a_commit_that_a_hook_refuses_can_be_handed_to_the_agent(self, desk, begin):
        client = begin()
        desk.hook("pre-commit", "grep -q Ripe pear || { echo Not ripe yet; exit 1; }")
        desk.model.plays(writes("pear"))
        client.send("Pick.")
        client.sees("Not ripe yet")
        desk.wait("completed_uncommitted")
        desk.model.plays(edits("pear", "text", "Ripe"))
        client.have_the_commit_fixed()
        client.sees(COMMIT_SUBJECT)
        assert "Not ripe yet" in desk.model.latest()
        assert desk.committed() == ["pear"]


class TestRepresentativeTask:
    def test_find_a_bug_fix_it_run_the_tests_and_merge(self, desk, begin):
        client, tests = begin(), runs(f"{sys.executable} -B -m unittest")
        desk.model.plays(
            tests,
            uses("grep", pattern="def crates"),
            uses("file_read", path="crates.py"),
            edits("crates.py", "apples // each", "-(-apples // each)"),
            tests,
            says("It rounded down."),
        )
        client.send("A test fails. Find out why, and fix it.")
        client.sees("It rounded down.")
        desk.wait("completed")
        failing, found, *_, passing = desk.results()
        assert "2 != 3" in failing["output"]
        assert found["matches"][0]["file"] == "crates.py"
        assert passing["output"].endswith("OK\n")
        client.sees_diff("+    return -(-apples // each)")

        client.merge()
        assert "-(-apples" in (desk.repo / "crates.py").read_text()
        client.clean_up()
        client.sees("The worktree was removed.")
        assert not desk.work.exists()
