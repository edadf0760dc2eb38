"""merge, update, abandon and cleanup."""

import pytest

from protocol import requests as q
from tests.support.desk import put, refused, snapshot
from tests.support.model import runs, says, writes


@pytest.fixture
def desk(desk):
    return desk.open({".gitignore": "*.local\n*.pyc\n", "a": "a\n", "b": "b\n"})


def checkout(desk):
    return snapshot(desk.repo), desk.git("rev-parse", "HEAD"), desk.git("status", "--porcelain")


def parents(desk, commit="HEAD"):
    return len(desk.git("log", "-1", "--format=%P", commit).split())


def test_merge_fast_forwards_if_it_can_and_otherwise_makes_a_merge_commit(desk):
    first = desk.turn(writes("a", "1\n"))
    desk.hook("post-merge", f"touch {desk.root}/ran")
    desk.do(q.Merge)
    assert (desk.git("rev-parse", "trunk"), (desk.repo / "a").read_text()) == (first.commit, "1\n")
    assert "already has" in desk.do(q.Merge).notes[0]

    desk.turn(writes("a", "2\n"))
    desk.commit_files({"b": "mine\n"})
    put(desk.work / "draft", "")
    assert desk.do(q.Merge).notes[1] == "Not committed, and so not merged: draft."
    assert (parents(desk), (desk.repo / "a").read_text(), checkout(desk)[2]) == (2, "2\n", "")
    assert not (desk.root / "ran").exists()


def test_squashing_twice_is_no_conflict_and_counts_as_merged(desk):
    for content in ("1\n", "2\n"):
        desk.turn(writes("a", content))
        desk.turn(writes("c", content))
        desk.do(q.Merge, squash=True)
        assert (parents(desk), (desk.repo / "a").read_text()) == (1, content)
    assert desk.git("rev-list", "--count", "trunk") == "3"
    desk.commit_files({"a": "mine, later\n"})
    assert desk.branch in desk.do(q.Cleanup).notes[0]


def test_a_session_begins_on_and_merges_into_a_branch_with_a_wide_space_in_its_name(desk):
    desk.git("switch", "-qc", branch := "梨\u3000園")
    turn = desk.open().turn(writes("a", "1\n"))
    desk.do(q.Merge)
    assert desk.git("rev-parse", branch) == turn.commit


def both_change_a(desk):
    desk.commit_files({"a": "mine\n"})
    return "conflict", "changed a,"


def leave_an_edit_in_the_way(desk):
    put(desk.repo / "a", "mine\n")
    return "conflict", "uncommitted changes in a,"


def keep_an_ignored_file_in_the_way(desk):
    put(desk.repo / "keys.local", "mine\n")
    desk.turn(writes(".gitignore", ""), writes("keys.local"))
    return "conflict", "keys.local"


@pytest.mark.parametrize(
    "obstacle", [both_change_a, leave_an_edit_in_the_way, keep_an_ignored_file_in_the_way]
)
def test_a_merge_that_is_refused_leaves_the_checkout_untouched(desk, obstacle):
    desk.turn(writes("a", "1\n"), writes("c"))
    code, named = obstacle(desk)
    before = checkout(desk)
    with refused(code) as refusal:
        desk.do(q.Merge)
    assert named in refusal.value.message
    assert (checkout(desk), desk.show().state) == (before, "idle")


def test_update_keeps_uncommitted_work_tells_the_model_and_leaves_undo_working(desk):
    desk.turn(writes("a", "1\n"))
    put(desk.work / "draft", "")
    desk.commit_files({"b": "new\n", "c": "new\n"})

    assert desk.do(q.UpdateFromSource).notes == ["Updated from trunk: b, c."]

    assert (parents(desk, desk.branch), desk.status()) == (2, ["??", "draft"])
    desk.turn(says("Noted."))
    assert "Updated from trunk: b, c." in desk.model.heard()
    desk.do(q.Undo)
    assert desk.git("diff", "trunk", desk.branch) == ""


@pytest.mark.parametrize("mine", ["b", "c", "keys.local", "folder.local/deep", "parent.local"])
def test_update_overwrites_nothing_uncommitted_not_even_what_is_ignored(desk, mine):
    put(desk.work / mine, "mine\n")
    desk.commit_files(
        dict.fromkeys((".gitignore", "b", "c", "keys.local", "folder.local", "parent.local/x"), "")
    )
    before = desk.everything()
    with refused("conflict") as refusal:
        desk.do(q.UpdateFromSource)
    assert mine in refusal.value.message
    assert (desk.everything(), desk.show().state) == (before, "idle")


def test_a_conflict_in_an_update_is_handed_to_the_agent_and_no_marker_is_committed(desk):
    desk.turn(writes("a", "agent\n"))
    desk.commit_files({"a": "user\n", "b": "new\n"})
    before = desk.everything()
    with refused("conflict"):
        desk.do(q.UpdateFromSource)
    assert desk.everything() == before

    desk.model.plays(runs("cat a b"), writes("a", "both\n"))
    assert desk.json("update", desk.id, "--resolve")["state"] == "idle"

    seen = desk.results()[-2]["output"]
    assert all(part in seen for part in ("<<<<<<<", "agent", "user", "new"))
    assert "<<<<<<<" not in desk.git("log", "-p", "-m", desk.branch)
    assert desk.status() == []
    desk.do(q.Merge)
    assert (desk.repo / "a").read_text() == "both\n"


def test_cleanup_names_what_would_be_lost_and_a_cleaned_session_can_go_on(desk):
    desk.turn(runs("touch c built.pyc"))
    put(desk.work / "draft", "")
    with refused("would_lose_work") as refusal:
        desk.do(q.Cleanup)
    assert "uncommitted draft" in refusal.value.message
    assert "Do what the script says" in refusal.value.message
    desk.do(q.Merge)
    with refused("would_lose_work"):
        desk.do(q.Cleanup)
    (desk.work / "draft").unlink()
    before = desk.everything()

    assert desk.do(q.Cleanup).cleaned

    assert list(desk.work.parent.iterdir()) == []
    assert desk.git("branch", "--format=%(refname:short)") == "trunk"
    assert len(desk.git("worktree", "list").splitlines()) == 1
    assert "c" in desk.ask(q.GetDiff(desk.id)).diff
    assert desk.show().state == "idle"
    desk.assert_sound()
    desk.turn(says("Back."))
    assert desk.everything() == before


def test_cleanup_sees_work_that_the_user_squashed_by_hand(desk):
    desk.turn(writes("c"))
    desk.git("merge", "--squash", desk.branch)
    desk.commit_files({"b": "and more\n"})
    assert desk.do(q.Cleanup).cleaned


def test_abandon_saves_everything_for_good_and_adopt_brings_it_back(desk):
    desk.turn(writes("c"))
    for name in ("a", "draft", "keys.local"):
        put(desk.work / name, "mine\n")
    desk.git("add", "a", cwd=desk.work)
    assert desk.do(q.Abandon).state == "abandoned"
    with refused("read_only"):
        desk.begin()
    put(desk.work / "afterthought", "")
    with refused("would_lose_work") as refusal:
        desk.do(q.Cleanup)
    assert "afterthought" in refusal.value.message
    before = desk.everything()

    saved = desk.do(q.Abandon).notes[1].split()[-1].removesuffix(".")
    desk.do(q.Cleanup)
    desk.configure(checkpoints={"keepDays": 0})
    desk.ask(q.Collect())

    assert desk.git("diff", "--name-only", desk.branch, saved).split() == ["a", "afterthought", "draft"]
    assert not desk.work.exists()
    assert desk.show().state == "abandoned"
    assert desk.do(q.Adopt).state == "idle"
    assert desk.everything() == before


@pytest.mark.parametrize("request_", [q.Undo, q.Redo, q.Merge, q.UpdateFromSource, q.Abandon, q.Cleanup])
def test_nothing_happens_to_a_worktree_while_a_turn_is_open(desk, request_):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.turn(writes("c"), state="awaiting_approval")
    with refused("session_busy"):
        desk.do(request_)
