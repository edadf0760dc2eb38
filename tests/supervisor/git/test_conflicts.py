"""A conflict is Git's own state, and a state of the session."""

import pytest

from protocol import requests as q
from tests.supervisor.git.helpers import git_state, prune, resolve, sh, subjects
from tests.support.desk import put, refused
from tests.support.model import runs, says, writes

KINDS = [("a", "both_modified", False), ("b", "deleted_by_them", False), ("pic", "both_added", True)]


def diverge(desk):
    """Three kinds of conflict, and on each side a file that has none."""
    desk.shell(r"echo ours | tee a b mine; printf 'ours\0' > pic")
    sh(desk, r"echo theirs | tee a theirs; rm b; printf 'theirs\0' > pic; git add -A; git commit -m Theirs")


def kinds(desk):
    return [(file.path, file.kind, file.binary) for file in desk.show().conflict.files]


def on_the_branch(desk):
    names = desk.git("ls-tree", "--name-only", desk.branch).split()[1:]
    return {name: desk.git("show", f"{desk.branch}:{name}").strip("\0") for name in names}


def is_merged(desk):
    return desk.git("rev-parse", f"{desk.branch}^2") == desk.git("rev-parse", "trunk")


BEGINNINGS = {
    "update": lambda desk: desk.do(q.UpdateFromSource, by_hand=True),
    "the user": lambda desk: sh(desk, "git merge trunk", desk.work),
    "the agent": lambda desk: desk.turn(runs("git merge trunk"), state="completed_uncommitted"),
}


@pytest.mark.parametrize("begin", BEGINNINGS)
def test_a_stopped_merge_is_a_conflict_to_the_session_and_to_git(desk, begin):
    diverge(desk)
    BEGINNINGS[begin](desk)

    shown = desk.show()
    assert (shown.state, shown.conflict.operation) == ("conflict", "merge")
    assert (shown.conflict.ours, shown.conflict.theirs, kinds(desk)) == (desk.branch, "trunk", KINDS)
    assert ">>>>>>> trunk" in (desk.work / "a").read_text()
    assert "UU a" in desk.git("status", "--porcelain", cwd=desk.work)


@pytest.mark.parametrize("begin", BEGINNINGS)
def test_a_merge_is_committed_whole_once_nothing_is_left(desk, begin):
    diverge(desk)
    tip = desk.git("rev-parse", desk.branch)
    BEGINNINGS[begin](desk)

    turn = desk.turn(writes("a", "both\n"), writes("other", "1\n"), state="completed_uncommitted")
    assert "conflicts in b, pic" in turn.reason
    assert desk.git("rev-parse", desk.branch) == tip
    resolve(desk, "ours", "b", state="completed_uncommitted")
    last = resolve(desk, "theirs")

    expected = {"a": "both", "b": "ours", "mine": "ours", "other": "1", "pic": "theirs", "theirs": "theirs"}
    assert on_the_branch(desk) == expected
    assert is_merged(desk)
    assert last.commit == desk.git("rev-parse", desk.branch)
    assert (desk.show().state, desk.show().conflict, desk.status()) == ("idle", None, [])
    assert {turn.state for turn in desk.show().turns} == {"completed"}


def test_each_step_of_a_resolution_can_be_undone_and_redone(desk):
    diverge(desk)
    states = [git_state(desk)]
    desk.turn(runs("git merge trunk"), state="completed_uncommitted")
    states.append(git_state(desk))
    resolve(desk, "theirs", "a", state="completed_uncommitted")
    states.append(git_state(desk))
    resolve(desk, "ours")
    states.append(git_state(desk))

    for state in reversed(states[:-1]):
        prune(desk)
        desk.do(q.Undo)
        assert git_state(desk) == state
    assert desk.show().conflict is None
    for state in states[1:]:
        prune(desk)
        desk.do(q.Redo)
        assert git_state(desk) == state


def test_markers_that_were_added_to_the_index_are_still_a_conflict(desk):
    diverge(desk)
    desk.do(q.UpdateFromSource, by_hand=True)
    desk.turn(runs("git add -A; git commit -q --no-edit"), state="completed_uncommitted")
    assert "adds conflict markers to a" in desk.results()[-1]["output"]
    assert kinds(desk) == [("a", "markers", False)]
    desk.turn(writes("a", "both\n"))
    assert is_merged(desk)


def test_a_file_with_markers_can_be_given_to_one_side_or_marked_done(desk):
    desk.shell("echo ours | tee a b")
    sh(desk, "echo theirs | tee a b; git commit -am Theirs")
    sh(desk, "git merge trunk; git add a b", desk.work)
    resolve(desk, "theirs", "a", state="completed_uncommitted")
    put(desk.work / "b", "by hand\n")
    resolve(desk, "done")
    assert on_the_branch(desk) == {"a": "theirs", "b": "by hand"}
    assert is_merged(desk)


def test_markers_that_a_file_always_had_are_no_conflict(desk):
    sample = "<<<<<<< HEAD\nx\n=======\ny\n>>>>>>> topic\n" + "\n" * 9
    desk.commit_files({"sample": sample + "base\n"})
    desk.open().turn(writes("sample", sample + "ours\n"))
    desk.commit_files({"sample": sample + "theirs\n"})
    desk.do(q.UpdateFromSource, by_hand=True)
    desk.turn(runs(f"printf '{sample}both\n' > sample"))
    assert is_merged(desk)


def test_a_question_leaves_the_conflict_and_abort_leaves_the_session_as_it_was(desk):
    diverge(desk)
    put(desk.work / "draft", "mine\n")
    before = git_state(desk)
    desk.model.plays(says("Which side do you want?"))
    desk.do(q.UpdateFromSource, resolve=True)
    assert "has conflicts in a, b, pic" in desk.wait("completed").notes[-1]
    assert "deleted on trunk" in desk.model.latest()
    for request in (q.Merge, q.UpdateFromSource, q.Undo):
        with refused("conflict"):
            desk.do(request)

    desk.turn(writes("a", "both\n"), state="completed_uncommitted")
    resolve(desk, "abort")
    assert git_state(desk) == before
    assert desk.show().state == "idle"


def test_the_agent_resolves_by_hand_over(desk):
    diverge(desk)
    desk.model.plays(runs("echo both > a; git add b; git checkout --ours pic; git add pic"))
    desk.do(q.UpdateFromSource, resolve=True)
    desk.wait("completed")
    desk.do(q.Merge)
    assert [(desk.repo / name).read_text() for name in ("a", "b", "pic")] == ["both\n", "ours\n", "ours\0"]


def test_the_user_can_finish_with_their_own_git(desk):
    diverge(desk)
    desk.do(q.UpdateFromSource, by_hand=True)
    assert sh(desk, "echo both > a; git add -A; git commit --no-edit", desk.work).returncode == 0
    assert desk.show().state == "idle"
    assert is_merged(desk)


def test_a_merge_that_a_hook_refuses_stays_in_progress(desk):
    diverge(desk)
    desk.do(q.UpdateFromSource, by_hand=True)
    hook = desk.hook("pre-commit", "echo 'too many pears'; exit 1")
    assert "too many pears" in resolve(desk, "ours", state="completed_uncommitted").reason
    assert (desk.show().conflict.operation, kinds(desk)) == ("merge", [])
    hook.unlink()
    resolve(desk, "done")
    assert is_merged(desk)


@pytest.mark.parametrize("by_the_user", [True, False])
def test_a_rebase_goes_on_from_one_conflict_to_the_next(desk, by_the_user):
    desk.shell("echo ours > a; git commit -qam A; echo ours > b; git commit -qam B")
    sh(desk, "echo theirs | tee a b; git commit -am Theirs")
    if by_the_user:
        sh(desk, "git rebase trunk", desk.work)
    else:
        desk.turn(runs("git rebase trunk"), state="completed_uncommitted")
    conflict = desk.show().conflict
    assert (conflict.operation, conflict.ours, conflict.theirs) == ("rebase", "trunk", desk.branch)

    assert "conflicts in b" in desk.turn(writes("a", "both\n"), state="completed_uncommitted").reason
    resolve(desk, "theirs")
    assert subjects(desk) == ["A", "B"]
    assert on_the_branch(desk) == {"a": "both", "b": "ours"}
    assert desk.git("branch", "--show-current", cwd=desk.work) == desk.branch


def test_the_users_git_runs_nothing_that_the_agent_put_into_a_rebase(desk):
    desk.shell("echo ours > a; git commit -qam A")
    desk.commit_files({"a": "theirs\n"})
    desk.turn(runs(f"git rebase --exec 'touch {desk.root}/ran' trunk"), state="completed_uncommitted")
    assert (
        sh(desk, "echo both > a; git add a; GIT_EDITOR=true git rebase --continue", desk.work).returncode == 0
    )
    assert subjects(desk) == ["A"]
    assert not (desk.root / "ran").exists()
    assert desk.show().conflict is None


@pytest.mark.parametrize(
    ("start", "operation", "made"),
    [
        ("git cherry-pick trunk", "cherry-pick", "Theirs"),
        ("git revert --no-edit HEAD~", "revert", 'Revert "One"'),
        ("git format-patch -1 --stdout trunk | git am -3", "am", "Theirs"),
        ("git checkout trunk -- a; git stash; echo 3 > a; git commit -am Three; git stash pop", "none", None),
    ],
)
def test_other_stopped_operations_are_finished_whole(desk, start, operation, made):
    desk.shell("echo 1 > a; git commit -qam One; echo 2 > a; git commit -qam Two")
    sh(desk, "echo theirs | tee a b; git commit -am Theirs")
    sh(desk, start, desk.work)
    assert desk.show().conflict.operation == operation
    desk.turn(writes("a", "both\n"))
    assert on_the_branch(desk) == {"a": "both", "b": "theirs" if made == "Theirs" else "b"}
    assert made in (None, subjects(desk)[-1])
    assert desk.show().conflict is None


def test_a_bisect_of_the_users_is_never_committed_on(desk):
    desk.shell("for n in 1 2 3; do echo $n > a; git commit -qam $n; done")
    sh(desk, "git bisect start HEAD trunk", desk.work)
    assert "A bisect is not finished" in desk.turn(writes("c"), state="completed_uncommitted").reason
    resolve(desk, "abort")
    assert subjects(desk)[:3] == ["1", "2", "3"]
    assert desk.committed() == ["c"]


def test_an_update_over_a_hand_edit_says_what_to_do(desk):
    desk.commit_files({"a": "theirs\n"})
    put(desk.work / "a", "by hand\n")
    with refused("conflict") as refusal:
        desk.do(q.UpdateFromSource)
    assert "uncommitted changes in a" in refusal.value.message
    assert "!git stash" in refusal.value.message
    assert (desk.work / "a").read_text() == "by hand\n"


def test_taking_a_side_keeps_the_other_sides_changes_that_do_not_conflict(desk):
    lines = "{}\n" + "same\n" * 9 + "{}\n"
    desk.commit_files({"a b": lines.format("base", "base")})
    desk.open().turn(writes("a b", lines.format("ours", "base")))
    desk.commit_files({"a b": lines.format("theirs", "theirs")})
    desk.do(q.UpdateFromSource, by_hand=True)
    resolve(desk, "ours")
    assert (desk.work / "a b").read_text() == lines.format("ours", "theirs")
    assert is_merged(desk)


def test_a_missing_worktree_comes_back_with_its_conflict(desk):
    diverge(desk)
    desk.do(q.UpdateFromSource, by_hand=True)
    sh(desk, f"rm -rf {desk.work}")
    resolve(desk, "theirs")
    assert on_the_branch(desk)["a"] == "theirs"
    assert is_merged(desk)


def test_an_abort_after_an_undo_leaves_nothing_for_the_next_commit(desk):
    diverge(desk)
    desk.do(q.UpdateFromSource, by_hand=True)
    resolve(desk, "ours", "a", state="completed_uncommitted")
    resolve(desk, "theirs")
    desk.do(q.Undo)
    resolve(desk, "abort")
    put(desk.work / "a", "the user's\n")
    desk.turn(writes("c"))
    assert desk.committed() == ["c"]
