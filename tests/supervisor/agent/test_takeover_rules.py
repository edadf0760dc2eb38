"""Where the branch and HEAD go when a command's commits are refused."""

import pytest

from supervisor.agent.commit.git_takeover_rules import Position, after_a_refusal
from supervisor.git.commit_graph import LoggedCommit, Person

AUTHOR = Person("Test", "test@example.invalid", "0 +0000")
REBASING = {"rebase-merge/onto": b"theirs\n"}
ON_BRANCH = Position("old", None, {})
MOVED = Position("new", None, {})


def commit(name, *parents):
    return LoggedCommit(name, "tree", parents, AUTHOR, AUTHOR, "Merge the pears\n")


@pytest.mark.parametrize(
    ("before", "new"),
    [
        (ON_BRANCH, [commit("new", "old")]),
        (ON_BRANCH, [commit("first", "old"), commit("new", "first")]),
        (Position("old", None, {"CHERRY_PICK_HEAD": b"theirs\n"}), [commit("new", "old")]),
    ],
    ids=["one commit", "two commits", "the end of a cherry-pick"],
)
def test_commits_that_only_add_to_the_branch_are_taken_back(before, new):
    position, told = after_a_refusal(before, MOVED, new, appends=True)
    assert position == before
    assert "staged" in told


@pytest.mark.parametrize(("others", "merge_head"), [(["a"], b"a\n"), (["a", "b"], b"a\nb\n")])
def test_a_merge_into_the_branch_is_in_progress_again(others, merge_head):
    position, told = after_a_refusal(ON_BRANCH, MOVED, [commit("new", "old", *others)], appends=False)
    assert position == Position("old", None, {"MERGE_HEAD": merge_head, "MERGE_MSG": b"Merge the pears\n"})
    assert "in progress" in told


@pytest.mark.parametrize(
    ("before", "wanted", "new", "appends", "head"),
    [
        pytest.param(ON_BRANCH, MOVED, [commit("new", "base")], False, "new", id="an amend"),
        pytest.param(ON_BRANCH, MOVED, [], False, "new", id="a reset"),
        pytest.param(ON_BRANCH, MOVED, [commit("new", "a", "old")], False, "new", id="a reversed merge"),
        pytest.param(
            ON_BRANCH,
            MOVED,
            [commit("merge", "old", "a"), commit("new", "merge")],
            False,
            "new",
            id="a merge and a commit",
        ),
        pytest.param(
            Position("old", "aside", {}), MOVED, [commit("new", "old")], True, "new", id="detached before"
        ),
        pytest.param(
            ON_BRANCH,
            Position("new", "aside", REBASING),
            [commit("new", "old")],
            True,
            "aside",
            id="a commit and a stopped rebase",
        ),
        pytest.param(
            ON_BRANCH,
            Position("new", "aside", {}),
            [commit("new", "old", "a")],
            False,
            "aside",
            id="a merge and a checkout",
        ),
    ],
)
def test_any_other_work_is_kept_at_a_detached_head_and_the_branch_stays(before, wanted, new, appends, head):
    position, told = after_a_refusal(before, wanted, new, appends=appends)
    assert position == Position("old", head, wanted.files)
    assert "git checkout -B pears" in told.format(branch="pears")
