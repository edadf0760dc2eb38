"""What the user changes in the worktree during a turn stays theirs."""

import re
import shutil
import threading
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.desk import eventually, put, refused, snapshot
from tests.support.model import call, runs, says, writes

FILES = {
    ".gitignore": "build/\n",
    "mine.txt": "one\n",
    "old.txt": "old\n",
    "src/a.py": "a\n",
    "doc/b.md": "b\n",
}
USERS_CHANGES = {
    "edits": lambda work: put(work / "mine.txt", "one\ntwo\n"),
    "adds": lambda work: put(work / "notes/new.txt", "an hour's work\n"),
    "adds an ignored file": lambda work: put(work / "build/mine", "kept\n"),
    "deletes": lambda work: (work / "mine.txt").unlink(),
    "moves a folder": lambda work: (work / "doc").rename(work / "manual"),
    "changes a mode": lambda work: (work / "mine.txt").chmod(0o755),
}


def while_the_model_thinks(desk, change, *before, then=()):
    """The user makes the change after the answers `before`, and ahead of the calls `then`."""
    done = threading.Event()
    desk.begin(*before, says("Thinking.", done, *then))
    desk.await_text("Thinking.")
    change(desk.work)
    done.set()
    return desk.wait("completed")


def copies_named_in(undone):
    return Path(re.search(r"are in (\S+)\.$", undone.notes[-1])[1])


@pytest.mark.parametrize(
    "ends_with", [(), (call("file_write", path="late.txt", content=""), call("shell", 1, command="true"))]
)
@pytest.mark.parametrize("change", USERS_CHANGES)
def test_it_is_neither_committed_nor_undone(desk, change, ends_with):
    desk.open(FILES)
    expected = Path(shutil.copytree(desk.work, desk.root / "expected"))
    USERS_CHANGES[change](expected)
    steps = writes("written.txt"), runs("rm old.txt; mv src lib; echo y > made.txt")
    while_the_model_thinks(desk, USERS_CHANGES[change], *steps, then=ends_with)
    turns = {"written.txt", "old.txt", "src/a.py", "lib/a.py", "made.txt"}
    assert set(desk.committed()) - {"late.txt"} == turns
    desk.do(q.Undo)
    assert snapshot(desk.work) == snapshot(expected)
    desk.assert_sound()


def test_a_file_in_a_folder_that_the_turn_made_stays(desk):
    while_the_model_thinks(
        desk.open(FILES), lambda work: put(work / "new/mine", "1"), runs("mkdir new; : > new/a")
    )
    assert desk.committed() == ["new/a"]
    desk.do(q.Undo)
    assert [path.name for path in (desk.work / "new").iterdir()] == ["mine"]


def test_a_commit_and_what_is_staged_stay(desk):
    def commit_and_stage(work):
        put(work / "mine.txt", "committed\n"), put(work / "old.txt", "staged\n")
        desk.git("commit", "-qm", "Mine", "mine.txt", cwd=work)
        desk.git("add", "old.txt", cwd=work)

    while_the_model_thinks(desk.open(FILES), commit_and_stage, writes("written.txt"))
    desk.do(q.Undo)
    assert (desk.git("show", f"{desk.branch}:mine.txt"), desk.status()) == ("committed", ["M", "old.txt"])


@pytest.mark.parametrize("step", [writes("both.txt", "turn\n"), runs("echo turn > both.txt")])
def test_an_edit_on_top_of_the_turns_is_named_and_stops_undo(desk, step):
    turn = while_the_model_thinks(desk.open(FILES), lambda work: put(work / "both.txt", "turn\nmine\n"), step)
    assert "It includes what was already uncommitted in both.txt." in turn.notes
    with refused("conflict"):
        desk.do(q.Undo)
    assert (desk.work / "both.txt").read_text() == "turn\nmine\n"


def test_an_edit_that_a_file_tool_then_overwrites_comes_back_with_undo(desk):
    overwrite = call("file_write", path="mine.txt", content="the turn's\n")
    while_the_model_thinks(desk.open(FILES), USERS_CHANGES["edits"], writes("first.txt"), then=[overwrite])
    desk.do(q.Undo)
    assert (desk.work / "mine.txt").read_text() == "one\ntwo\n"


def test_undo_keeps_a_copy_of_what_changed_while_a_command_ran_and_says_so(desk):
    desk.open(FILES).begin(runs("touch begun; until [ -e notes.txt ]; do sleep 0.02; done"))
    eventually((desk.work / "begun").exists)
    put(desk.work / "build/settings", "mine too\n"), put(desk.work / "notes.txt", "an hour's work\n")
    desk.wait("completed")
    copies = copies_named_in(desk.do(q.Undo))
    assert [(copies / name).read_text() for name in ("notes.txt", "build/settings")] == [
        "an hour's work\n",
        "mine too\n",
    ]
    desk.configure(checkpoints={"keepDays": 0})
    desk.ask(q.Collect())
    assert not copies.exists()


def test_undo_says_nothing_of_copies_where_only_file_tools_wrote(desk):
    desk.open(FILES).turn(writes("a.txt"), runs("ls"))
    assert len(desk.do(q.Undo).notes) == 1


def test_what_a_process_that_was_left_running_writes_is_the_turns(desk):
    def let_it_write(work):
        put(work / "build/go", "")
        eventually((work / "late.txt").exists)

    waiting = "(until [ -e build/go ]; do sleep 0.02; done; rm old.txt; : > late.txt) > /dev/null &"
    while_the_model_thinks(desk.open(FILES), let_it_write, runs(waiting))
    assert desk.committed() == ["late.txt", "old.txt"]


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize("next_step", [lambda desk: desk.do(q.RetryCommit), lambda desk: None])
def test_an_edit_after_a_failed_closing_checkpoint_is_the_users(desk, next_step, restarts):
    too_deep = "echo changed > old.txt; rm src/a.py; mkdir -p build/" + "d/" * 205
    desk.open(FILES).turn(runs(too_deep), state="completed_uncommitted")
    if restarts:
        desk.stop()
    shutil.rmtree(desk.work / "build")
    USERS_CHANGES["edits"](desk.work)
    next_step(desk)
    desk.do(q.Undo)
    assert (desk.status(), (desk.work / "mine.txt").read_text()) == (["M", "mine.txt"], "one\ntwo\n")
