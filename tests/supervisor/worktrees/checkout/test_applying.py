"""`apply`, and taking it back."""

import shutil

import pytest

from protocol import requests as q
from tests.supervisor.git.helpers import prune, sh
from tests.supervisor.worktrees.checkout.helpers import (
    LINES,
    agent_edits,
    checkout,
    lines,
    start,
    status,
    user_edits,
)
from tests.support.desk import put, refused, snapshot
from tests.support.model import edits, runs, writes

CHANGES = {
    "edits": "echo more >> a; echo new > 'é x'",
    "folders": "mkdir -p new/deep; echo 1 > new/deep/c; rm -r old",
    "modes and links": "chmod +x b; ln -s a link; echo 1 > run; chmod 755 run",
    "a folder for a file": "rm b; mkdir b; echo 1 > b/c",
    "a file for a folder": "rm -r old; echo 1 > old",
    "a link for a folder": "rm -r old; ln -s /tmp old",
    "bytes": r"printf '\0\377' > b; printf 'x\r\n' > crlf; : > empty; echo 1 > $(printf 'n\377')",
    "its own commits": "git mv a c; git commit -qm Move; echo 2 > b",
}


@pytest.mark.parametrize("change", CHANGES)
def test_apply_gives_the_checkout_the_sessions_files_and_undo_is_exact(desk, change):
    desk.commit_files({"old/deep/x": "x\n"})
    sh(desk, "echo mine > notes; echo staged > s; git add s")
    start(desk).shell(CHANGES[change])
    before = checkout(desk)
    desk.do(q.Apply)
    assert checkout(desk) == (snapshot(desk.work), before[1])
    desk.do(q.Apply, undo=True)
    assert checkout(desk) == before
    desk.do(q.Apply)
    assert snapshot(desk.repo) == snapshot(desk.work)
    desk.assert_sound()


def test_each_apply_brings_only_what_is_new_and_they_are_taken_back_in_turn(desk):
    start(desk).turn(agent_edits(5, "one"), writes("c"))
    desk.do(q.Apply)
    (desk.repo / "c").unlink()
    user_edits(desk, 20, "mine")
    desk.turn(edits("a", "one\n", "two\n"))
    desk.stop()
    prune(desk)
    assert desk.do(q.Apply).paths == ["a"]
    assert ((desk.repo / "a").read_text(), (desk.repo / "c").exists()) == (lines(two=5, mine=20), False)
    assert desk.do(q.Apply).notes == ["There is nothing new to apply."]
    desk.do(q.Apply, undo=True)
    assert (desk.repo / "a").read_text() == lines(one=5, mine=20)
    with refused("conflict"):
        desk.do(q.Apply, undo=True)


def test_an_undone_turn_is_applied_as_a_change_too(desk):
    start(desk).turn(writes("c"))
    desk.do(q.Apply)
    desk.do(q.Undo)
    desk.do(q.Apply)
    assert status(desk) == []


def test_apply_follows_a_file_that_the_user_has_renamed(desk):
    start(desk).turn(agent_edits(15, "theirs"))
    desk.git("mv", "a", "z")
    assert desk.do(q.Apply).paths == ["z"]
    assert (desk.repo / "z").read_text() == lines(theirs=15)


OBSTACLES = {
    "the same line": ("sed -i 's/line 15/mine/' a", "a"),
    "a deleted file": ("rm a", "a"),
    "an untracked file": ("echo mine > c", "c"),
    "an ignored file": ("echo c >> .git/info/exclude; echo mine > c", "c"),
    "an ignored folder": ("echo c >> .git/info/exclude; mkdir c; echo mine > c/d", "c"),
    "an ignored link": ("echo new >> .git/info/exclude; ln -s ../user new", "new"),
    "an edit that Git overlooks": ("git update-index --assume-unchanged a; sed -i 's/line 15/mine/' a", "a"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_a_conflict_changes_nothing_and_names_the_file(desk, obstacle):
    start(desk).turn(agent_edits(15, "theirs"), writes("b"), writes("c"), writes("new/d"))
    script, name = OBSTACLES[obstacle]
    sh(desk, f"mkdir -p .git/info; {script}")
    before = checkout(desk), snapshot(desk.root / "user")
    with refused("conflict") as refusal:
        desk.do(q.Apply)
    assert name in refusal.value.message.replace(",", " ").split()
    assert ((checkout(desk), snapshot(desk.root / "user")), desk.show().state) == (before, "idle")


def test_the_agent_can_resolve_a_conflict_and_no_marker_reaches_the_checkout(desk):
    start(desk).turn(agent_edits(15, "theirs"))
    user_edits(desk, 15, "mine")
    desk.do(q.UpdateFromSource, by_hand=True)
    assert (
        "<<<<<<< this session\ntheirs\n=======\nmine\n>>>>>>> your checkout" in (desk.work / "a").read_text()
    )
    with refused("conflict_markers"):
        desk.do(q.Apply)
    desk.turn(runs(r"sed -i '/^[<=>]/d' a"))
    desk.do(q.Apply)
    assert "line 14\ntheirs\nmine\nline 16" in (desk.repo / "a").read_text()


def test_a_conflict_in_a_binary_file_stays_until_both_sides_agree(desk):
    start(desk).shell(r"printf 'theirs\0' > b")
    put(desk.repo / "b", "mine\0")
    desk.do(q.UpdateFromSource, by_hand=True)
    with refused("conflict"):
        desk.do(q.Apply)
    assert ((desk.repo / "b").read_text(), (desk.work / "b").read_text()) == ("mine\0", "theirs\0")


def test_ignored_files_stay_as_they_are_and_ignoring_a_file_does_not_delete_it(desk):
    sh(desk, "echo mine > notes; echo mine > keys.local")
    start(desk).shell("echo notes >> .gitignore; echo theirs | tee keys.local build.local")
    assert desk.do(q.Apply).paths == [".gitignore"]
    assert sh(desk, "cat notes keys.local build.local").stdout == "mine\nmine\n"


def test_the_user_is_told_if_the_session_removed_their_own_work(desk):
    sh(desk, "echo mine | tee notes >> a")
    before = checkout(desk)
    start(desk).shell("git stash -u")
    assert "removed your own changes in a, notes" in desk.do(q.Apply).notes[1]
    desk.do(q.Apply, undo=True)
    assert checkout(desk) == before


def test_a_worktree_that_is_made_again_without_the_users_work_does_not_delete_it(desk):
    put(desk.repo / "notes", "mine\n")
    shutil.rmtree(start(desk).work)
    desk.turn(writes("c"))
    assert desk.do(q.Apply).paths == ["c"]


def test_a_private_file_stays_private(desk):
    (desk.repo / "a").chmod(0o600)
    start(desk).turn(agent_edits(15, "theirs"))
    desk.do(q.Apply)
    assert (desk.repo / "a").stat().st_mode & 0o777 == 0o600


def test_filtered_files_arrive_as_files_and_not_as_what_git_stores(desk):
    for step in ("clean", "smudge"):
        desk.git("config", f"filter.rot.{step}", "tr a-z n-za-m")
    desk.commit_files({".gitattributes": "*.rot filter=rot\n", "x.rot": LINES})
    start(desk).turn(edits("x.rot", "line 15\n", "theirs\n"), writes("y.rot", "new\n"))
    put(desk.repo / "x.rot", lines(mine=2))
    desk.do(q.Apply)
    assert sh(desk, "cat x.rot y.rot").stdout == lines(mine=2, theirs=15) + "new\n"


@pytest.mark.parametrize("style", ["merge", "squash"])
def test_apply_after_a_merge_or_an_update_brings_only_the_rest(desk, style):
    start(desk).turn(agent_edits(5, "one"))
    desk.do(q.Merge, style=style)
    desk.commit_files({"b": "upstream\n"})
    desk.do(q.UpdateFromSource)
    desk.turn(edits("a", "one\n", "two\n"), writes("b", "changed\n"))
    assert desk.do(q.Apply).paths == ["a", "b"]
    assert snapshot(desk.repo) == snapshot(desk.work)


def test_cleanup_refuses_until_the_work_is_applied(desk):
    put(desk.repo / "notes", "mine\n")
    start(desk).turn(writes("c"))
    with refused("would_lose_work") as refusal:
        desk.do(q.Cleanup)
    assert "notes" not in refusal.value.message
    desk.do(q.Apply)
    assert desk.branch in desk.do(q.Cleanup).notes[0]


def test_what_was_merged_into_another_branch_is_still_new_to_the_checkout(desk):
    start(desk).turn(writes("c"))
    desk.git("switch", "-c", "other")
    desk.do(q.Merge)
    assert desk.do(q.Apply).paths == ["c"]


def test_a_change_outside_a_sparse_checkout_is_refused_with_its_cause(desk):
    desk.commit_files({"far/c": "c\n"})
    start(desk).shell("echo more >> far/c")
    desk.git("sparse-checkout", "set", "near")
    with refused("conflict") as refusal:
        desk.do(q.Apply)
    assert "sparse checkout leaves out far/c," in refusal.value.message
