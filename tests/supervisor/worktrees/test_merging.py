"""A merge brings the session's own commits to the branch that it names, and nothing else."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from protocol import requests as q
from tests.support.desk import put, refused, snapshot
from tests.support.model import writes

STYLES = ["merge", "rebase", "squash"]


@pytest.fixture
def desk(desk):
    return desk.open({"a": "a\n", "b": "b\n"})


def commit(desk, checkout, subject, *options, **files):
    """As the user. A file with None is deleted."""
    for name, content in files.items():
        (checkout / name).unlink() if content is None else put(checkout / name, content)
    desk.git("add", "-A", cwd=checkout)
    desk.git("commit", "-qm", subject, *options, cwd=checkout)


def subjects(desk):
    return desk.git("log", "--format=%s", "--topo-order", "trunk").split("\n")[:-1]


def files(desk):
    return {
        name: content.decode() for name, (_, content) in snapshot(desk.repo).items() if content is not None
    }


def merge(desk, **fields):
    """Checks that it brings what "Changes" showed, and that nothing is left to show."""
    before = desk.git("rev-parse", "HEAD")
    shown = desk.ask(q.GetDiff(desk.id, whole=True)).diff
    notes = desk.do(q.Merge, **fields).notes
    assert desk.git("diff-tree", "-p", "-M", before, "HEAD") == shown
    assert desk.ask(q.GetDiff(desk.id, whole=True)).diff == desk.git("status", "--porcelain") == ""
    return " ".join(notes)


def test_merges_at_the_same_time_take_turns(desk):
    sessions = []
    for number in range(4):
        commit(desk, desk.open().work, "Add one", **{f"f{number}": "new\n"})
        sessions.append(desk.id)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda session: desk.ask(q.Merge(session=session)), sessions))
    assert (sorted(files(desk)), desk.git("status", "--porcelain")) == (
        ["a", "b", "f0", "f1", "f2", "f3"],
        "",
    )


def test_a_merge_that_cannot_move_the_branch_leaves_nothing_staged(desk):
    commit(desk, desk.work, "Change", a="1\n", c="new\n")
    before = files(desk)
    lock = put(desk.repo / ".git/refs/heads/trunk.lock", "")
    with refused("conflict") as refusal:
        desk.do(q.Merge)
    assert "Another Git command" in refusal.value.message
    assert (files(desk), desk.git("status", "--porcelain"), desk.show().state) == (before, "", "idle")
    lock.unlink()
    merge(desk)


def test_new_markers_are_refused_unless_they_are_allowed(desk):
    marked = "<<<<<<< ours\n1\n=======\n2\n>>>>>>> theirs\n"
    commit(desk, desk.work, "Add a fixture", fixture=marked, heading="Title\n=======\n")
    with refused("conflict_markers") as refusal:
        desk.do(q.Merge)
    assert "markers to fixture, so" in refusal.value.message
    assert subjects(desk) == []
    assert "Merged" in desk.command("/merge --allow-markers")
    commit(desk, desk.work, "Move it", fixture=None, moved=marked + "3\n")
    assert "Merged" in merge(desk)


@pytest.mark.parametrize(
    ("change", "said"), [(("-m", "feature", "login"), "--into login"), (("-D", "feature"), "feature is gone")]
)
def test_a_target_that_is_gone_must_be_chosen_again(desk, change, said):
    desk.git("switch", "-qc", "feature")
    commit(desk, desk.repo, "Unfinished", wip="1\n")
    commit(desk, desk.open().work, "Add c", c="c\n")
    desk.git("switch", "-q", "trunk")
    desk.git("branch", *change)
    for request in (q.Merge, q.UpdateFromSource):
        with refused("no_target") as refusal:
            desk.do(request)
        assert said in refusal.value.message
    for name in ("absent", "", "trunk^", desk.branch):
        with refused("bad_request"):
            desk.do(q.Merge, into=name)
    assert desk.show().target == "feature"

    assert '"Unfinished"' in merge(desk, into="trunk")

    assert (subjects(desk), sorted(files(desk)), desk.show().target) == (["Add c"], ["a", "b", "c"], "trunk")


def test_a_session_that_began_on_no_branch_has_no_target(desk):
    desk.git("switch", "-q", "--detach")
    commit(desk, desk.open().work, "Add c", c="c\n")
    desk.git("switch", "-q", "trunk")
    with refused("no_target"):
        desk.do(q.Merge)
    assert "1 commit for trunk" in desk.command("/target trunk")
    merge(desk)


def at_the_start(desk):
    desk.open()


def by_update(desk):
    commit(desk, desk.work, "Earlier", early="1\n")
    desk.do(q.UpdateFromSource)


def by_a_plain_merge(desk):
    commit(desk, desk.work, "Earlier", early="1\n")
    desk.git("merge", "-q", "trunk", cwd=desk.work)


def amend(desk):
    commit(desk, desk.repo, "Fixed", "--amend", leak=None, b="fixed\n")


def reset(desk):
    desk.git("reset", "-q", "--hard", "HEAD^")


@pytest.mark.parametrize(
    ("arrival", "dropping", "style"),
    [
        (at_the_start, amend, "merge"),
        (at_the_start, reset, "rebase"),
        (by_update, amend, "rebase"),
        (by_update, reset, "merge"),
        (by_a_plain_merge, amend, "squash"),
        (by_a_plain_merge, reset, "merge"),
    ],
)
def test_a_commit_that_the_user_dropped_does_not_come_back(desk, arrival, dropping, style):
    commit(desk, desk.repo, "Oops", leak="token\n", b="oops\n")
    arrival(desk)
    commit(desk, desk.work, "Add c", c="c\n")
    dropping(desk)
    wanted = files(desk) | {"c": "c\n"} | ({} if arrival is at_the_start else {"early": "1\n"})

    assert '"Oops"' in merge(desk, style=style)

    assert files(desk) == wanted
    assert "token" not in desk.git("log", "-p", "-m", "trunk")


@pytest.mark.parametrize("style", STYLES)
def test_update_takes_out_what_the_user_amended_away(desk, style):
    commit(desk, desk.repo, "Oops", leak="token\n", b="oops\n")
    commit(desk, desk.open().work, "Add c", c="c\n")
    amend(desk)
    desk.do(q.UpdateFromSource)
    assert not (desk.work / "leak").exists()
    commit(desk, desk.work, "Change b", b="the session's\n")

    merge(desk, style=style)

    assert files(desk) == {"a": "a\n", "b": "the session's\n", "c": "c\n"}
    assert "token" not in desk.git("log", "-p", "-m", "trunk")


@pytest.mark.parametrize("style", STYLES)
def test_a_merge_that_was_reset_can_be_made_again(desk, style):
    commit(desk, desk.work, "Add c", c="c\n")
    merge(desk, style=style)
    reset(desk)
    merge(desk, style=style)
    assert subjects(desk) == ["Add c"]


@pytest.mark.parametrize("merged_by", ["merge", "squash", "hand"])
def test_a_merged_commit_that_the_user_amended_does_not_come_back(desk, merged_by):
    commit(desk, desk.work, "Add c", c="c\n", leak="token\n")
    desk.git("merge", "-q", desk.branch) if merged_by == "hand" else merge(desk, style=merged_by)
    amend(desk)
    commit(desk, desk.work, "Change c", c="2\n")
    merge(desk)
    assert (subjects(desk), sorted(files(desk))) == (["Change c", "Fixed"], ["a", "b", "c"])


def test_rebase_keeps_each_commit_with_its_author_and_is_remembered(desk):
    commit(desk, desk.work, "One", "--author=Ada <ada@example.invalid>", "--date=@1000000000 +0530", a="1\n")
    commit(desk, desk.repo, "Mine", b="mine\n")
    desk.do(q.UpdateFromSource)
    commit(desk, desk.work, "Two", a="2\n")
    merge(desk, style="rebase")
    assert subjects(desk) == ["Two", "One", "Mine"]
    assert desk.git("log", "-1", "--format=%an %ad", "--date=raw", "HEAD^") == "Ada 1000000000 +0530"

    commit(desk, desk.open().work, "Three", a="3\n")
    merge(desk, squash=True)
    commit(desk, desk.work, "Four", a="4\n")
    commit(desk, desk.work, "Five", a="5\n")
    merge(desk)
    assert subjects(desk)[:4] == ["Five", "Four", "Three", "Two"]
    assert desk.ask(q.PreviewMerge(desk.id)).style == "rebase"


def test_rebase_keeps_how_a_conflict_was_resolved(desk):
    commit(desk, desk.work, "Ours", a="ours\n")
    commit(desk, desk.repo, "Theirs", a="theirs\n")
    desk.git("merge", "-q", "--no-commit", "-s", "ours", "trunk", cwd=desk.work)
    commit(desk, desk.work, "Merge trunk", a="both\n")
    commit(desk, desk.work, "Later", c="c\n")
    merge(desk, style="rebase")
    assert (subjects(desk), files(desk)["a"]) == (["Later", "Ours", "Theirs"], "both\n")


def test_undone_turns_and_their_reverts_are_left_out(desk):
    desk.turn(writes("a", "wrong\n"), prompt="Wrong")
    desk.do(q.Undo)
    desk.turn(writes("a", "right\n"), prompt="Right")
    desk.do(q.Undo)
    desk.do(q.Redo)
    start = desk.git("rev-parse", "HEAD")
    assert desk.ask(q.PreviewMerge(desk.id)).undone_count == 4
    for fields, count in (({"keep_undone": True}, 5), ({"style": "rebase"}, 1), ({"style": "merge"}, 1)):
        desk.git("reset", "-q", "--hard", start)
        merge(desk, **fields)
        assert (len(subjects(desk)), files(desk)["a"]) == (count, "right\n")
    assert desk.ask(q.Why(str(desk.repo / "a"), 1))[0].prompt == "Right"

    desk.do(q.Undo)
    merge(desk)
    assert subjects(desk)[0].startswith("Revert")
    assert files(desk)["a"] == "a\n"


def test_a_squash_is_named_after_what_it_holds(desk):
    desk.turn(writes("a", "wrong\n"), prompt="A first idea")
    desk.do(q.Undo)
    commit(desk, desk.work, "Add c", c="c\n")
    commit(desk, desk.work, "Add d", d="d\n")
    merge(desk, squash=True)
    commit(desk, desk.work, "Correct a word in the notice that new pickers read", c="2\n")
    commit(desk, desk.work, "Add the table of the harvest", table="1\n2\n3\n4\n")
    merge(desk, squash=True)
    assert subjects(desk) == ["Add the table of the harvest, and 1 more change", "Add c; Add d"]


def test_changes_name_every_file_however_large_and_a_rename_once(desk):
    commit(
        desk, desk.work, "Much", **{"a": None, "z ü": "a\n", "big": "0123456789\n" * 800_000, "c\td": "1\n"}
    )
    diff = desk.ask(q.GetDiff(desk.id, whole=True)).diff
    named = [line.removeprefix("diff --git ") for line in diff.split("\n") if line.startswith("diff --git")]
    assert named == ["a/big b/big", '"a/c\\td" "b/c\\td"', "a/a b/z ü"]


def test_changes_show_the_sessions_side_of_a_conflict(desk):
    commit(desk, desk.work, "Ours", a="ours\n")
    commit(desk, desk.repo, "Theirs", a="theirs\n")
    shown = desk.ask(q.GetDiff(desk.id, whole=True))
    assert shown.diff.endswith("-a\n+ours")
    assert "also changed a." in shown.notes[0]
