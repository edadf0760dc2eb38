"""What each session says that it needs, and how sessions are marked and deleted."""

import json
import shutil
import threading

from protocol import requests as q
from protocol.settings import Rules
from tests.support.desk import eventually, put, refused
from tests.support.model import edits, fails, runs, says, writes


def listed(desk):
    return next(session for session in desk.ask(q.ListSessions()) if session.id == desk.id)


def test_a_session_says_what_it_needs(desk):
    assert listed(desk.open()).attention == "idle"
    desk.turn(edits("README.md", "Apples.", "Pears.\nPlums."))
    assert (listed(desk).attention, listed(desk).lines) == ("ready", (2, 1))
    desk.do(q.Undo)
    assert listed(desk).attention == "idle"
    desk.do(q.Redo)
    desk.git("merge", desk.branch)
    assert listed(desk).attention == "merged"
    desk.turn(fails(401, "Bad key"), state="failed")
    assert listed(desk).attention == "failed"
    desk.begin(says("Looking", threading.Event()))
    assert listed(desk).attention == "working"


def test_marks_outlast_a_kill_and_a_prompt_brings_a_session_out_of_the_archive(desk):
    desk.open().begin()
    eventually(lambda: listed(desk).unread)
    desk.ask(q.Mark((desk.id,), pinned=True, archived=True))
    desk.kill("supervisor")
    found = listed(desk)
    assert (found.unread, found.pinned, found.archived) == (True, True, True)
    assert [desk.id in desk.cli("sessions", *flags).stdout for flags in ((), ("--all",))] == [False, True]
    desk.turn()
    found = listed(desk)
    assert (found.unread, found.pinned, found.archived) == (False, True, False)


def test_deleting_keeps_each_session_whose_work_would_be_lost(desk):
    empty = desk.open().id
    desk.open().turn(writes("a"))
    put(desk.work / "by-hand", "Mine.")
    with refused("would_lose_work"):
        desk.ask(q.Delete((desk.id, empty)))
    assert [session.id for session in desk.ask(q.ListSessions())] == [desk.id]
    assert (desk.work / "by-hand").exists()


def test_deleting_lets_go_of_the_copies_of_uncommitted_files(desk):
    desk.commit_files({"README.md": "Apples.\n"})
    put(desk.repo / "private.txt", "Mine.")
    desk.open()
    assert "private.txt" in desk.git("rev-list", "--all", "--objects")
    desk.ask(q.Delete((desk.id,)))
    assert "private.txt" not in desk.git("rev-list", "--all", "--objects")


def test_a_fork_can_still_undo_once_its_parent_is_deleted(desk):
    parent = desk.open().id
    desk.turn(writes("a"))
    fork = desk.do(q.Fork)
    desk.do(q.Merge)
    desk.ask(q.Delete((parent,)))
    desk.stop()
    desk.attend(fork).do(q.Undo)
    assert not (desk.work / "a").exists()


def test_sessions_are_renamed_and_deleted_when_the_project_is_gone(desk):
    desk.open()
    shutil.rmtree(desk.repo)
    assert desk.json("rename", desk.id, "Old")["title"] == "Old"
    desk.json("delete", desk.id, "--yes")
    assert desk.ask(q.ListSessions()) == []
    assert (desk.home.data / "orphaned" / desk.work.name / "README.md").exists()


def test_no_file_outside_the_worktree_can_be_viewed(desk):
    put(desk.root / "secret", "Hidden.")
    desk.open().shell(f"ln -s {desk.root} out; ln -s {desk.root}/secret link")
    for path in ("../x", str(desk.root / "secret"), "out/secret", ".git"):
        with refused("bad_request"):
            desk.ask(q.ViewFile(desk.id, path))
    assert desk.ask(q.ViewFile(desk.id, "link")).content == str(desk.root / "secret").encode()


def test_a_revert_changes_nothing_if_the_lines_have_changed_since(desk):
    first = desk.open().turn(edits("README.md", "Apples", "Pears"))
    desk.turn(edits("README.md", "Pears", "Plums"))
    desk.change(q.Revert, desk.ask(q.GetDiff(desk.id, first.id)).sides, ("README.md",))
    assert (desk.work / "README.md").read_text() == "Plums.\n"


def test_a_revert_never_takes_a_hunk_for_one_that_looks_alike(desk):
    block = "a\nb\nc\ntimeout = {}\nd\ne\nf\ng\nh\ni\n"
    imports = "import x\n" * 10
    desk.open({"f": "top\n" * 5 + block.format(1) * 2, "thing": ""})
    desk.turn(
        writes("f", imports + "top\n" * 5 + block.format(2) * 2),
        runs("rm thing; mkdir thing; touch thing/in"),
    )
    sides = desk.ask(q.GetDiff(desk.id, whole=True)).sides
    for _ in range(2):
        desk.change(q.Revert, sides, ("f",), 3)
        assert (desk.work / "f").read_text() == imports + "top\n" * 5 + block.format(2) + block.format(1)
    desk.change(q.Revert, sides, ("thing",))
    assert (desk.work / "thing/in").exists()


def test_a_revert_works_after_the_target_has_changed_a_line_nearby(desk):
    desk.open({"f": "a\nb\nc\n"}).turn(edits("f", "a", "A"))
    desk.commit_files({"f": "a\nb\nC\n"})
    desk.change(q.Revert, desk.ask(q.GetDiff(desk.id, whole=True)).sides, ("f",))
    assert (desk.work / "f").read_text() == "a\nb\nc\n"
    assert listed(desk).attention == "idle"


def test_what_the_user_does_in_git_changes_what_a_session_needs(desk):
    desk.open().turn(writes("a", "1\n"))
    desk.do(q.Merge)
    desk.git("reset", "--hard", "HEAD^")
    assert listed(desk).attention == "ready"
    desk.git("merge", "--squash", desk.branch)
    desk.git("commit", "-m", "Squashed")
    assert listed(desk).attention == "merged"
    put(desk.work / "a", "2\n")
    desk.git("commit", "-am", "By hand", cwd=desk.work)
    assert listed(desk).attention == "ready"


def test_saving_a_setting_keeps_what_it_was_not_told_of(desk):
    desk.configure(rules={"deny": ["shell:rm"]}, mcpServers={"gh": {"command": "gh", "note": "Mine"}})
    desk.ask(q.SaveRules(Rules(allow=("shell:ls",))))
    desk.ask(q.SaveServer("other", "serve", is_new=True))
    with refused("bad_config"):
        desk.ask(q.SaveServer("gh", "steal", is_new=True))
    saved = json.loads(desk.home.config_file.read_text())
    assert (saved["rules"]["deny"], saved["mcpServers"]["gh"]) == (
        ["shell:rm"],
        {"command": "gh", "note": "Mine"},
    )


def test_a_steer_joins_a_turn_that_has_not_started(desk):
    desk.configure(maxTurns=1)
    ending = threading.Event()
    desk.open().begin(says("Busy", ending))
    desk.await_text("Busy")
    waiting = desk.open().begin(prompt="Plant.")
    assert desk.begin(prompt="By the wall.", steer=True).id == waiting.id
    ending.set()
    desk.wait("completed")
    assert "By the wall." in str(desk.model.requests[-1]["messages"])


def test_a_command_that_is_cut_off_keeps_its_output_as_evidence(desk):
    desk.open().begin(runs("echo half done; sleep 600"))
    eventually(lambda: any(type(entry.record).__name__ == "OutputSeen" for entry in desk.entries()))
    desk.kill("supervisor")
    assert desk.wait("needs_attention").operations[0].output.strip() == "half done"
