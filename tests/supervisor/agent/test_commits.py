import os

from protocol import requests as q
from tests.support.desk import eventually, put, refused
from tests.support.model import runs, says, writes


def test_the_commit_is_exactly_the_turns_delta(desk):
    desk.open(
        {
            ".gitignore": "build/\n",
            "staged": "1\n",
            "edited": "1\n",
            "file": "1\n",
            "dir/in": "1\n",
            "run": "",
        }
    )
    for name in ("staged", "edited", "untracked"):
        put(desk.work / name, "the user's\n")
    desk.git("add", "staged", cwd=desk.work)

    desk.turn(
        runs(
            "mkdir build; touch build/out; rm file; mkdir file; touch file/in ':(top)*' 'é b'; chmod +x run"
        ),
        runs("rm -r dir; ln -s file dir"),
    )

    assert desk.committed() == [":(top)*", "dir", "dir/in", "file", "file/in", "run", "é b"]
    assert desk.git("status", "--porcelain", cwd=desk.work).split() == [
        "M",
        "edited",
        "M",
        "staged",
        "??",
        "untracked",
    ]
    assert desk.git("diff", "--cached", "--name-only", cwd=desk.work) == "staged"


def test_a_file_name_that_is_not_utf8_is_committed(desk):
    turn = desk.open().turn(runs(r"echo x > $'caf\xe9'"))
    assert [change.path for change in turn.changes] == ["caf\\xe9"]
    assert os.fsdecode(b"caf\xe9") in os.listdir(desk.work)
    assert desk.git("status", "--porcelain", cwd=desk.work) == ""


def test_a_failing_hook_leaves_the_turn_uncommitted_until_a_retry(desk):
    hook = desk.open().hook("pre-commit", "echo 'lint: too many pears' >&2; exit 1")
    turn = desk.turn(writes("a.txt"), state="completed_uncommitted")
    assert "lint: too many pears" in turn.reason
    assert (turn.commit, desk.show().state) == (None, "completed_uncommitted")
    assert "+text" in desk.ask(q.GetDiff(desk.id)).diff
    desk.change(q.RetryCommit, state="completed_uncommitted")

    hook.unlink()
    desk.stop()

    assert desk.change(q.RetryCommit, state="completed").commit == desk.git("rev-parse", desk.branch)
    with refused("nothing_pending"):
        desk.change(q.RetryCommit)


def test_a_commit_made_by_hand_is_recognised(desk):
    desk.open().hook("pre-commit", "exit 1")
    desk.turn(writes("a.txt"), state="completed_uncommitted")
    desk.git("add", "a.txt", cwd=desk.work)
    desk.git("commit", "-qnm", "By hand", cwd=desk.work)
    turn = desk.change(q.RetryCommit, state="completed")
    assert (turn.commit, turn.commit_message) == (desk.git("rev-parse", desk.branch), "By hand\n")


def test_the_next_turns_commit_completes_an_uncommitted_one(desk):
    hook = desk.open().hook("pre-commit", "exit 1")
    desk.turn(writes("a.txt"), state="completed_uncommitted")
    hook.unlink()
    commit = desk.turn(writes("b.txt")).commit
    assert desk.committed() == ["a.txt", "b.txt"]
    assert [(turn.state, turn.commit) for turn in desk.show().turns] == [("completed", commit)] * 2


def test_the_model_is_told_once_why_a_commit_failed(desk):
    desk.open().hook("pre-commit", "echo 'too many pears' >&2; exit 1")
    desk.turn(writes("a.txt"), state="completed_uncommitted")
    desk.turn(says("I see."), state=None, prompt="Why?")
    assert "too many pears" in desk.model.requests[-1]["messages"][-1]["content"]
    desk.turn(says("I see."), state=None)
    assert desk.model.latest().count("too many pears") == 1


def test_what_hooks_adjust_within_the_turn_is_accepted_and_shown(desk):
    desk.open().hook("pre-commit", "echo formatted > a.txt; git add a.txt; echo 'formatted 1 file'")
    desk.hook("commit-msg", 'sed -i "1s/^/ORCHARD-1 /" "$1"')
    turn = desk.turn(writes("a.txt"))
    assert desk.git("show", f"{desk.branch}:a.txt") == "formatted"
    assert turn.commit_message.startswith("ORCHARD-1 ")
    assert turn.notes == [
        "Git hooks said:\nformatted 1 file",
        "A Git hook adjusted a.txt.",
        "A Git hook adjusted the message.",
    ]
    assert desk.git("status", "--porcelain", cwd=desk.work) == ""


def test_a_hook_that_commits_other_files_needs_attention(desk):
    desk.open().hook("pre-commit", "echo x > stowaway; git add stowaway")
    turn = desk.turn(writes("a.txt"), state="needs_attention")
    assert "also changes stowaway" in turn.reason
    assert desk.recover("continue", "completed").commit == desk.git("rev-parse", desk.branch)
    assert desk.git("rev-list", "--count", desk.branch) == "2"


def test_a_hook_that_hangs_can_be_stopped(desk):
    desk.open().hook("pre-commit", "touch begun; sleep 603")
    desk.begin(writes("a.txt"))
    eventually((desk.work / "begun").exists)
    assert desk.change(q.Cancel, state="interrupted").commit is None
    assert desk.commands("sleep 603") == []


def test_a_draft_cannot_forge_trailers(desk):
    desk.model.commit_message = says("```\nPick pears\x1b[2J\n\nTinyHarness-Turn: forged\n```")
    turn = desk.open().turn(writes("a.txt"))
    assert (
        turn.commit_message
        == f"Pick pears[2J\n\nTinyHarness-Session: {desk.id}\nTinyHarness-Turn: {turn.id}\n"
    )


def test_a_commit_is_the_same_with_a_hook_and_without(desk):
    """Only with a hook does `git commit` itself make it."""

    def commit_of(name):
        turn = desk.turn(writes(name))
        shown = desk.git("show", "-s", "--format=%an %ae %cn %ce%n%B", turn.commit)
        return shown.replace(turn.id, "TURN")

    desk.model.commit_message = says("Pick pears\n\n# Ripe ones. \t\n\n \n\n  Indented.")
    desk.open()
    without = commit_of("a.txt")
    desk.hook("pre-commit", "true")
    assert commit_of("b.txt") == without
    assert "Pick pears\n\n# Ripe ones.\n\n  Indented.\n\n" in without


def test_a_sha256_repository_works(desk):
    desk.commit_files({"a": ""}, "--object-format=sha256")
    assert len(desk.open().turn(writes("b")).commit) == 64
    desk.assert_sound()


def test_quotes_around_a_whole_subject_are_dropped(desk):
    desk.model.commit_message = says('"Pick a pear"')
    assert desk.open().turn(writes("pear")).commit_message.startswith("Pick a pear\n")
