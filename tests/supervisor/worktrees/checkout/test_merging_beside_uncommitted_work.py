"""Merge, ship and update, when the checkout or the session holds uncommitted work of the user's."""

import pytest

from protocol import requests as q
from tests.supervisor.git.helpers import sh
from tests.supervisor.worktrees.checkout.helpers import (
    agent_edits,
    checkout,
    history,
    lines,
    start,
    status,
    user_edits,
)
from tests.support.desk import put, refused, snapshot
from tests.support.model import edits, hangs, says, writes

STYLES = ["merge", "rebase", "squash"]
WAYS_TO_COMMIT_IT = {
    "an edit of the same file": "sed -i 's/line 15/theirs/' a",
    "git add -A": "sed -i 's/line 15/theirs/' a; git add -A; git commit -qm All",
    "only what was staged": "git commit -qm Staged; sed -i 's/line 15/theirs/' a",
    "added, and removed again": "git add -A; git commit -qm All; git rm -q --cached notes; "
    "git commit -qm Less; echo notes >> .gitignore; sed -i 's/line 15/theirs/' a",
    "amended": "sed -i 's/line 15/theirs/' a; git commit -qm One a; git add -A; git commit -q --amend -m All",
    "around a stash": "git stash -q; sed -i 's/line 15/theirs/' a; git commit -qam One; git stash pop -q",
}


def leave_a_mess(desk):
    user_edits(desk, 2, "mine")
    sh(desk, "echo 'mine, private' > notes; echo 'mine, staged' > b; git add b")


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("way", WAYS_TO_COMMIT_IT)
def test_the_users_work_reaches_no_merged_commit_and_stays_as_it_was(desk, way, style):
    leave_a_mess(desk)
    start(desk).shell(WAYS_TO_COMMIT_IT[way])
    assert "mine" not in desk.ask(q.GetDiff(desk.id, whole=True)).diff
    desk.do(q.Merge, style=style)
    assert "mine" not in history(desk)
    assert desk.git("show", "trunk:a") == lines(theirs=15).strip()
    assert (desk.repo / "a").read_text() == lines(mine=2, theirs=15)
    assert status(desk)[:2] == [" M a", "M  b"]


def test_a_turns_diff_and_message_are_about_its_own_change(desk):
    user_edits(desk, 2, "quince")
    turn = start(desk).turn(agent_edits(15, "theirs"))
    assert "quince" not in desk.ask(q.GetDiff(desk.id)).diff
    assert "quince" not in str(desk.model.requests[-1]["messages"])
    assert turn.notes == []


def test_edits_that_came_with_an_update_are_left_out_too(desk):
    start(desk).turn(agent_edits(5, "one"))
    user_edits(desk, 20, "mine")
    desk.do(q.UpdateFromSource)
    desk.shell("sed -i 's/line 10/two/' a; git commit -qa --amend -m Both")
    desk.do(q.Merge)
    assert desk.git("show", "trunk:a") == lines(one=5, two=10).strip()


DEPENDENCES = {
    "the next line": ("sed -i 's/line 3$/theirs/' a", "a"),
    "an untracked file": ("echo theirs >> notes", "notes"),
    "a renamed file": ("mv notes docs", "notes"),
}


@pytest.mark.parametrize("dependence", DEPENDENCES)
@pytest.mark.parametrize("way_on", ["apply", "include", "commit", "commit and update"])
def test_commits_that_depend_on_the_users_work_are_refused_with_ways_on(desk, dependence, way_on):
    script, name = DEPENDENCES[dependence]
    leave_a_mess(desk)
    start(desk).shell(script)
    before = checkout(desk)
    with refused("conflict") as refusal:
        desk.do(q.Merge)
    assert f"depend on your uncommitted work in {name}." in refusal.value.message
    assert (refusal.value.remedy, checkout(desk)) == ("apply", before)
    assert desk.ask(q.PreviewMerge(desk.id)).uncommitted == [name]

    if way_on.startswith("commit"):
        desk.commit_files({})
    if way_on.endswith("update"):
        desk.do(q.UpdateFromSource)
    desk.do(q.Apply) if way_on == "apply" else desk.do(q.Merge, include=(name,) * (way_on == "include"))
    assert snapshot(desk.work).items() <= snapshot(desk.repo).items()
    assert ("staged" in history(desk)) == way_on.startswith("commit")


def test_a_session_that_only_commits_the_users_work_asks_before_it_merges_that(desk):
    leave_a_mess(desk)
    start(desk).shell("git add -A; git commit -qm 'Your work'")
    with refused("conflict") as refusal:
        desk.do(q.Merge)
    assert "only your uncommitted work in a, b, notes" in refusal.value.message
    assert "Merged" in desk.command("/merge --include a --include b")
    assert (desk.git("log", "-1", "--format=%s"), status(desk)) == ("Your work", ["?? notes"])


@pytest.mark.parametrize("flags", ["", "--all", "--staged-only"])
def test_the_users_work_reaches_no_shipped_commit_unless_it_is_named(desk, flags):
    leave_a_mess(desk)
    start(desk).turn(agent_edits(15, "theirs"))
    desk.flow(f"/ship commit --no-tests --yes {flags} -m Ship")
    branch = desk.git("branch", "--list", "ship/*", "--format=%(refname)")
    assert ("theirs" in history(desk, branch), "mine" in history(desk, branch)) == (True, False)
    desk.flow("/ship commit --no-tests --yes --include a -m More")
    assert desk.git("show", f"{branch}:a") == lines(mine=2, theirs=15).strip()


def test_what_was_applied_can_still_be_merged(desk):
    start(desk).turn(agent_edits(5, "one"), writes("c"))
    desk.do(q.Apply)
    desk.turn(edits("a", "one\n", "two\n"))
    desk.do(q.Merge)
    assert ((desk.repo / "a").read_text(), status(desk), desk.show().applied) == (lines(two=5), [], False)


def test_a_staged_edit_of_a_merged_file_stays_staged(desk):
    start(desk).turn(agent_edits(15, "theirs"))
    user_edits(desk, 2, "mine")
    desk.git("add", "a")
    desk.do(q.Merge)
    assert (desk.git("show", ":a"), status(desk)) == (lines(mine=2, theirs=15).strip(), ["M  a"])


@pytest.mark.parametrize("lock", ["index.lock", "refs/heads/trunk.lock"])
def test_a_merge_that_git_then_refuses_puts_the_edited_file_back(desk, lock):
    start(desk).turn(agent_edits(15, "theirs"), writes("c"))
    user_edits(desk, 2, "mine")
    before = checkout(desk)
    put(desk.repo / ".git" / lock, "")
    with refused("conflict"):
        desk.do(q.Merge)
    assert (checkout(desk), desk.show().state) == (before, "idle")


def test_a_branch_that_is_not_checked_out_moves_and_the_checkout_stays(desk):
    turn = start(desk).turn(writes("c"))
    sh(desk, "git switch -c other; echo mine > c")
    before = checkout(desk)
    desk.do(q.Merge)
    assert (desk.git("rev-parse", "trunk"), checkout(desk)) == (turn.commit, before)


def test_a_branch_in_another_worktree_takes_its_files_along(desk):
    desk.git("worktree", "add", "-q", "-b", "other", str(other := desk.root / "other"))
    start(desk).turn(writes("c"))
    desk.do(q.Merge, into="other")
    assert ((other / "c").exists(), status(desk, other), (desk.repo / "c").exists()) == (True, [], False)


def test_a_branch_that_is_being_rebased_is_left_alone(desk):
    start(desk).turn(writes("c"))
    sh(desk, "git rebase --root --exec false")
    tip = desk.git("rev-parse", "trunk")
    with refused("conflict"):
        desk.do(q.Merge)
    assert desk.git("rev-parse", "trunk") == tip


def test_update_brings_commits_and_then_uncommitted_edits(desk):
    leave_a_mess(desk)
    start(desk).turn(writes("c"))
    sh(desk, "sed -i 's/^mine$/evolved/' a; git add -A; git commit -m Mine; echo later > notes")
    assert desk.do(q.UpdateFromSource).notes[-1] == "Brought from the checkout, uncommitted: notes."
    assert ((desk.work / "a").read_text(), desk.status()) == (lines(evolved=2), ["M", "notes"])
    desk.turn(edits("a", "evolved\n", "theirs\n"))
    desk.do(q.Merge)
    assert (desk.git("show", "trunk:a"), status(desk)) == (lines(theirs=2).strip(), [" M notes"])


def test_update_can_leave_uncommitted_edits_out(desk):
    start(desk)
    put(desk.repo / "notes", "mine\n")
    desk.command("/update --no-uncommitted")
    assert desk.status() == []


def test_the_model_is_told_once_when_the_checkout_has_moved_on(desk):
    start(desk).turn(writes("c"))
    desk.do(q.Apply)
    desk.turn(says("Fine."))
    assert "your copy lacks" not in desk.model.heard()
    put(desk.repo / "notes", "mine\n")
    objects = desk.git("count-objects")
    desk.turn(says("Noted."))
    desk.turn(says("Still."))
    assert str(desk.model.requests[-1]).count("changes that your copy lacks, in notes.") == 1
    assert desk.git("count-objects") == objects


def test_in_a_large_checkout_the_model_is_told_after_its_first_reply_and_a_stop_loses_nothing(desk):
    deep = "/".join(["x" * 200] * 10)  # Long names make a large index of few files.
    desk.open({f"{deep}/{number}": "" for number in range(600)})
    put(desk.repo / "notes", "mine\n")
    desk.model.first(hangs("Half"))
    desk.begin()
    desk.await_text("Half")
    desk.change(q.Cancel, state="interrupted")
    desk.turn(writes("c"), says("Noted."))
    told = ["changes that your copy lacks, in notes." in str(request) for request in desk.model.requests]
    assert told[:3] == [False, False, True]


NOTES = "".join(f"mine, private {number}\n" for number in range(10))


@pytest.mark.parametrize(
    "scripts",
    [
        ["mv notes docs; seq 500 >> docs"],
        ["mv notes docs", "sed -i '3,$d' docs; seq 50 >> docs"],
        ["cp notes docs"],
    ],
)
def test_a_new_file_of_the_users_is_theirs_under_any_name(desk, scripts):
    put(desk.repo / "notes", NOTES)
    start(desk)
    for script in scripts:
        desk.shell(script)
    with refused("conflict") as refusal:
        desk.do(q.Merge)
    assert "depend on your uncommitted work in notes." in refusal.value.message
    assert "Included: what you had not committed in notes." in desk.do(q.Merge, include=("notes",)).notes


@pytest.mark.parametrize("way_back", ["rename", "undo"])
def test_a_rename_that_was_taken_back_is_in_no_merged_commit(desk, way_back):
    put(desk.repo / "notes", NOTES)
    start(desk).shell("mv notes docs")
    desk.shell("mv docs notes") if way_back == "rename" else desk.do(q.Undo)
    desk.turn(agent_edits(5, "one"))
    desk.do(q.Merge, keep_undone=True)
    assert ("one" in history(desk), "mine" in history(desk)) == (True, False)


def test_the_users_copy_of_a_file_of_the_agents_is_no_dependence(desk):
    start(desk, live=True).turn(writes("c"))
    sh(desk, "cp c d")
    desk.turn(says("Looking."))
    desk.do(q.Merge)
    assert status(desk) == ["?? d"]


def test_a_path_to_include_must_hold_work_of_the_users(desk):
    leave_a_mess(desk)
    start(desk).turn(writes("c"))
    with refused("bad_request") as refusal:
        desk.do(q.Merge, include=("notes", "nots"))
    assert "no work of yours in nots," in refusal.value.message


def test_an_ignored_file_that_was_copied_is_committed_only_by_name(desk):
    desk.commit_files({".worktreeinclude": "keys.local\n"})
    put(desk.repo / "keys.local", "mine\n")
    start(desk).shell("echo > .gitignore; git add -A; git commit -qm Keys")
    desk.flow("/ship commit --no-tests --yes --include . -m Ship", state="failed")
    assert desk.git("branch", "--list", "ship/*") == ""
    desk.shell("git rm -q keys.local; git commit -qm Less")
    with refused("conflict") as refusal:
        desk.do(q.Merge)
    assert "hold your keys.local, which Git ignores" in refusal.value.message
    desk.do(q.Merge, include=("keys.local",))
    assert "+mine" in history(desk)


@pytest.mark.parametrize("updates_first", [False, True])
def test_applied_work_that_the_user_committed_is_no_conflict_with_a_later_edit(desk, updates_first):
    start(desk).turn(agent_edits(5, "one"))
    desk.do(q.Apply)
    user_edits(desk, 20, "mine")
    desk.commit_files({})
    desk.turn(edits("a", "one\n", "two\n"))
    if updates_first:
        desk.do(q.UpdateFromSource)
    desk.do(q.Merge)
    assert ((desk.repo / "a").read_text(), status(desk)) == (lines(two=5, mine=20), [])


def test_work_that_the_user_has_committed_since_is_not_said_to_be_left_out(desk):
    user_edits(desk, 2, "mine")
    start(desk).turn(agent_edits(15, "theirs"))
    desk.commit_files({})
    assert not [note for note in desk.do(q.Merge).notes if "Left out" in note]


@pytest.mark.parametrize(("flag", "tag"), [("--skip-worktree", "S"), ("--assume-unchanged", "h")])
def test_a_file_that_git_was_told_not_to_look_at_stays_so(desk, flag, tag):
    start(desk).turn(agent_edits(15, "theirs"))
    desk.git("update-index", flag, "a")
    user_edits(desk, 2, "mine")
    desk.do(q.Merge)
    assert (desk.git("ls-files", "-v", "a"), (desk.repo / "a").read_text()) == (
        f"{tag} a",
        lines(mine=2, theirs=15),
    )
