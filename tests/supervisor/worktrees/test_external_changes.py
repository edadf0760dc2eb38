"""What the user, or another tool, does to a source, a worktree or a branch."""

import shutil
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.desk import put, refused
from tests.support.model import runs, says, writes


@pytest.fixture
def desk(desk):
    desk.open({".gitignore": "build\n", "a": "a\n", "b": "b\n"})
    put(desk.work / "b", "staged\n")
    desk.git("add", "b", cwd=desk.work)
    desk.turn(runs("echo 1 > a; mkdir -p build/empty; echo o > build/out"))
    return desk


def goes_on(desk):
    desk.work = Path(desk.show().worktree)
    assert desk.show().state == "idle"
    desk.turn(writes("next"))
    assert desk.committed() == ["next"]
    desk.assert_sound()


@pytest.mark.parametrize("how", ["deleted", "emptied", "removed by Git"])
def test_a_missing_worktree_comes_back_as_it_was_and_no_other_entry_is_pruned(desk, how):
    before = desk.everything()
    desk.git("worktree", "add", "-q", "--detach", str(desk.root / "mine"))
    shutil.rmtree(desk.root / "mine")
    if how == "removed by Git":
        desk.git("worktree", "remove", "-ff", str(desk.work))
    else:
        shutil.rmtree(desk.work)
    if how == "emptied":
        desk.work.mkdir()

    desk.turn(says("Back."))

    assert desk.everything() == before
    assert "recreated" in desk.show().notes[0]
    listed = desk.git("worktree", "list").splitlines()
    assert len(listed) == 3
    assert any(line.startswith(f"{desk.work} ") and "locked" in line for line in listed)
    desk.do(q.Undo)
    assert not (desk.work / "build").exists()


def test_what_the_user_committed_after_the_last_checkpoint_comes_back_too(desk):
    put(desk.work / "a", "mine\n")
    desk.git("commit", "-qam", "Mine", cwd=desk.work)
    before = desk.everything()
    shutil.rmtree(desk.work)
    desk.turn(says("Back."))
    assert desk.everything() == before


def test_a_moved_source_is_read_only_until_the_right_folder_is_named(desk):
    desk.git("clone", "-q", str(desk.repo), str(desk.root / "clone"))
    desk.stop()
    desk.repo = desk.repo.rename(desk.root / "moved")
    assert [session.state for session in desk.ask(q.ListSessions())] == ["read_only"]
    assert desk.show().turns[0].answer == "Done."
    for request in (q.Undo, q.Adopt, q.Cleanup, q.GetDiff):
        with refused("read_only"):
            desk.do(request)
    with refused("not_a_repository"):
        desk.do(q.Relocate, str(desk.root / "clone"))

    assert desk.json("relocate", desk.id, "moved")["project"] == str(desk.repo)

    assert desk.status() == ["M", "b"]
    desk.do(q.Undo)
    goes_on(desk)


def test_a_clone_that_has_the_branch_can_take_the_sources_place(desk):
    clone = desk.root / "clone"
    desk.git("clone", "-q", str(desk.repo), str(clone))
    desk.git("branch", desk.branch, f"origin/{desk.branch}", cwd=clone)
    shutil.rmtree(desk.repo)
    desk.repo = clone
    desk.do(q.Relocate, str(clone))
    assert (desk.work / "b").read_text() == "staged\n"
    goes_on(desk)


def test_a_reset_that_the_user_makes_in_the_worktree_is_ordinary_work(desk):
    desk.git("reset", "-q", "--hard", "HEAD^", cwd=desk.work)
    assert desk.show().state == "idle"
    goes_on(desk)


def rewind_the_branch(desk):
    desk.git("update-ref", f"refs/heads/{desk.branch}", f"{desk.branch}^")
    return "was moved"


def advance_it_from_outside(desk):
    other = desk.git("commit-tree", "-p", desk.branch, "-m", "Other", f"{desk.branch}^{{tree}}")
    desk.git("update-ref", f"refs/heads/{desk.branch}", other)
    return "was moved"


def delete_the_branch(desk):
    desk.git("update-ref", "-d", f"refs/heads/{desk.branch}")
    return "is gone"


def rename_the_branch(desk):
    desk.git("branch", "-m", desk.branch, "feature")
    return "is gone"


def move_the_worktree(desk):
    desk.git("worktree", "move", "-ff", str(desk.work), str(desk.root / "elsewhere"))
    return "has moved to"


def replace_the_worktree(desk):
    shutil.rmtree(desk.work)
    put(desk.work / "a", "another project\n")
    return "is not the session's worktree"


@pytest.mark.parametrize(
    "change",
    [
        rewind_the_branch,
        advance_it_from_outside,
        delete_the_branch,
        rename_the_branch,
        move_the_worktree,
        replace_the_worktree,
    ],
)
def test_it_needs_attention_until_the_user_adopts_it(desk, change):
    said = change(desk)
    session = desk.show()
    assert (session.state, session.adoptable, session.undo) == ("needs_attention", True, None)
    assert said in session.reason
    with refused("needs_attention"):
        desk.begin()

    kept = Path(desk.do(q.Adopt).worktree, "a").read_text()

    assert kept == ("another project\n" if change is replace_the_worktree else "1\n")
    desk.kill("supervisor")
    goes_on(desk)


def test_a_worktree_on_another_branch_must_be_switched_back(desk):
    desk.git("switch", "-qc", "feature", cwd=desk.work)
    with refused("needs_attention") as refusal:
        desk.do(q.Adopt)
    assert f"git switch {desk.branch}" in refusal.value.message
    desk.git("switch", "-q", desk.branch, cwd=desk.work)
    goes_on(desk)
