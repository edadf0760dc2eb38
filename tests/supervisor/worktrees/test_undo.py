import contextlib
import os
import shutil
import sqlite3

import pytest

from protocol import requests as q
from tests.support.desk import put, refused, snapshot
from tests.support.model import fails, hangs, runs, says, writes

FILES = {".gitignore": "build/\n", "a": "a\n", "b": "b\n", "dir/in": "in\n"}


@pytest.fixture
def desk(desk):
    return desk.open(FILES)


def test_any_number_of_turns_go_back_and_forth_across_restarts(desk):
    states = [desk.everything()]
    for command in (
        "echo 1 > a; mkdir -p build/empty",
        "rm -r dir; ln -s a dir",
        "chmod +x a; echo o > build/o",
    ):
        desk.turn(runs(command))
        desk.turn(says("Only talk."))
        states.append(desk.everything())
    commits = desk.git("rev-list", desk.branch).split()

    for state in reversed(states[:-1]):
        desk.kill("supervisor")
        desk.do(q.Undo)
        assert desk.everything() == state
    with refused("nothing_to_undo"):
        desk.do(q.Undo)
    for state in states[1:]:
        desk.do(q.Redo)
        assert desk.everything() == state
    with refused("nothing_to_undo"):
        desk.do(q.Redo)

    assert desk.git("rev-list", desk.branch).split()[6:] == commits
    assert desk.status() == []
    desk.assert_sound()


def test_its_note_names_the_tracked_files_and_counts_the_ignored(desk):
    desk.turn(writes(".gitignore", ".cache/\n"))
    desk.turn(runs("mkdir .cache; touch .cache/{1..20} plum"), prompt="Test.")
    assert desk.do(q.Undo).notes[0] == 'Undid the turn "Test.": plum and 20 more.'
    desk.turn(runs("mkdir -p .cache/deep; touch .cache/deep/{1..20}"), prompt="Test.")
    assert desk.do(q.Undo).notes[0] == 'Undid the turn "Test.": 20 files (.cache/).'


def test_the_model_is_told_and_a_new_change_ends_the_redo(desk):
    desk.turn(writes("c"), prompt="Plant c.")
    assert desk.do(q.Undo).paths == ["c"]
    assert desk.git("log", "-1", "--format=%s", desk.branch) == 'Revert "Do what the script says"'
    desk.turn(says("Noted."), prompt="Next.")
    assert desk.model.requests[-1]["messages"][-1]["content"] == (
        '[From TinyHarness: Undid the turn "Plant c.": c.]\n\nNext.'
    )
    assert desk.show().redo
    desk.turn(writes("d"))
    with refused("nothing_to_undo"):
        desk.do(q.Redo)


def test_a_second_click_takes_back_no_second_turn(desk):
    desk.turn(writes("c"))
    second = desk.turn(writes("d"))
    desk.do(q.Undo, turn=second.id)
    with refused("nothing_to_undo"):
        desk.do(q.Undo, turn=second.id)
    assert (desk.work / "c").exists()


@pytest.mark.parametrize("ending", ["failed", "interrupted", "completed_uncommitted"])
def test_a_turn_that_made_no_commit_is_undone_without_one(desk, ending):
    before, hook = desk.everything(), desk.hook("pre-commit", "exit 1")
    last = {"failed": fails(400, "No."), "interrupted": hangs()}.get(ending, says("Done."))
    desk.begin(runs("echo 1 > a; touch c"), last)
    if ending == "interrupted":
        desk.await_text("Thinking")
        with refused("session_busy"):
            desk.do(q.Undo)
        desk.do(q.Cancel)
    desk.wait(ending)

    desk.do(q.Undo)

    assert desk.everything() == before
    assert desk.git("rev-list", desk.branch, "^trunk") == ""
    session = desk.show()
    assert (session.state, session.waits_for_person, session.carries) == ("idle", False, [])
    hook.unlink()
    desk.turn(writes("d"))
    assert desk.committed() == ["d"]


def test_what_was_uncommitted_is_uncommitted_again_and_is_carried_again(desk):
    start, hook = desk.everything(), desk.hook("pre-commit", "exit 1")
    first = desk.turn(writes("c"), state="completed_uncommitted")
    hook.unlink()
    between = desk.everything()
    desk.turn(writes("d"))

    desk.do(q.Undo)
    assert (desk.everything(), desk.show().carries) == (between, [first.id])
    desk.do(q.Undo)
    assert desk.everything() == start
    desk.do(q.Redo)
    desk.turn(writes("e"))
    assert desk.committed() == ["c", "e"]


def test_a_commit_made_by_hand_for_a_turn_is_reverted_for_that_turns_files_alone(desk):
    desk.hook("pre-commit", "exit 1")
    desk.turn(writes("c"), state="completed_uncommitted")
    put(desk.work / "mine", "mine\n")
    desk.git("add", "-A", cwd=desk.work)
    desk.git("commit", "-qnm", "By hand", cwd=desk.work)
    desk.change(q.RetryCommit, state="completed")
    desk.do(q.Undo)
    assert (desk.committed(), desk.status()) == (["c"], [])


def test_what_the_user_adds_edits_stages_and_commits_afterwards_stays(desk):
    desk.turn(runs("echo 1 > a; mkdir new; touch new/theirs"))
    put(desk.work / "committed", "mine\n")
    desk.git("add", "committed", cwd=desk.work)
    desk.git("commit", "-qm", "Mine", cwd=desk.work)
    for name in ("new/notes", "b", "dir/in"):
        put(desk.work / name, "mine\n")
    desk.git("add", "b", cwd=desk.work)

    assert desk.do(q.Undo).paths == ["a", "new/theirs"]

    assert desk.status() == ["M", "b", "M", "dir/in", "??", "new/"]
    assert desk.git("diff", "--name-only", "trunk", desk.branch) == "committed"


def edit_it(desk):
    put(desk.work / "b", "mine\n")


def delete_it(desk):
    (desk.work / "b").unlink()


def stage_another_version(desk):
    edit_it(desk)
    desk.git("add", "b", cwd=desk.work)
    put(desk.work / "b", "1\n")


def commit_another_version(desk):
    edit_it(desk)
    desk.git("commit", "-qam", "Mine", cwd=desk.work)
    desk.git("checkout", "HEAD^", "--", "b", cwd=desk.work)


@pytest.mark.parametrize("later", [edit_it, delete_it, stage_another_version, commit_another_version])
def test_a_later_change_to_the_same_file_is_a_conflict_and_the_rest_can_be_undone(desk, later):
    desk.turn(runs("echo 1 > a; echo 1 > b"))
    later(desk)
    mine = desk.everything()
    with refused("conflict") as refusal:
        desk.do(q.Undo)
    assert "changed b," in refusal.value.message
    assert desk.everything() == mine

    done = desk.do(q.Undo, skip_conflicts=True)

    assert (done.paths, done.skipped, (desk.work / "a").read_text()) == (["a"], ["b"], "a\n")
    desk.do(q.Redo, skip_conflicts=True)
    assert desk.everything() == mine


def test_edits_made_while_the_turn_waited_are_not_undone(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.turn(
        runs("echo 1 >> a; echo 1 >> b"), runs("echo 2 >> a; echo 2 >> b; echo 2 >> dir/in"), state=None
    )
    desk.allow("awaiting_approval")
    for name in ("b", "dir/in", "mine"):
        put(desk.work / name, "mine\n")
    notes = desk.allow("completed").notes
    assert notes == ["It includes what was already uncommitted in b, dir/in.", "Left uncommitted: mine."]

    assert desk.do(q.Undo, skip_conflicts=True).skipped == ["b"]

    found = [(desk.work / name).read_text() for name in ("a", "b", "dir/in", "mine")]
    assert found == ["a\n", "mine\n2\n", "mine\n", "mine\n"]


@pytest.mark.parametrize("command", ["rm dir/in", "echo 1 > dir/in", "touch dir/new"])
def test_nothing_is_written_or_removed_through_a_link_that_replaced_a_folder(desk, command):
    desk.turn(runs(command))
    outside = shutil.move(desk.work / "dir", desk.root / "outside")
    (desk.work / "dir").symlink_to(outside)
    before = snapshot(outside)
    desk.do(q.Undo, skip_conflicts=True)
    assert snapshot(outside) == before
    assert (desk.work / "dir").is_symlink()


def test_bytes_come_back_as_they_were_whatever_git_would_make_of_them(desk):
    put(desk.work / ".gitattributes", "* text eol=crlf ident\n")
    put(desk.work / "a", b"mixed\r\nends\n$Id: odd $\n")
    before = desk.everything()
    desk.turn(runs("echo 1 > a"))
    desk.do(q.Undo)
    assert desk.everything() == before


def test_a_nested_repository_is_restored_and_never_committed(desk):
    desk.git("clone", "-q", str(desk.repo), "vendor", cwd=desk.work)
    before = desk.everything()
    turn = desk.turn(runs("cd vendor; echo 1 > a; git commit -qam Changed; git gc -q"))
    assert turn.commit is None
    assert "changes in vendor are not committed" in turn.notes[1]
    desk.do(q.Undo)
    assert desk.everything() == before


def test_a_fifo_is_left_alone(desk):
    desk.turn(runs("mkdir new; mkfifo new/pipe; touch new/file"))
    desk.do(q.Undo)
    assert os.listdir(desk.work / "new") == ["pipe"]


@pytest.mark.parametrize("loss", ["one object", "the store"])
def test_without_its_checkpoint_undo_refuses_and_changes_nothing(desk, loss):
    desk.turn(runs("echo 1 > a; echo 1 > b; touch c"))
    desk.stop()
    (store,) = (desk.home.state / "checkpoints").glob("*.db")
    if loss == "the store":
        store.unlink()
    else:
        with contextlib.closing(sqlite3.connect(store)) as database, database:
            assert database.execute("DELETE FROM objects WHERE data = ?", (b"b\n",)).rowcount == 1
    before = desk.everything()
    with refused("storage_failed"):
        desk.do(q.Undo)
    assert desk.everything() == before
