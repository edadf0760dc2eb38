"""The agent's Git commands, and the user's `!git`."""

import pytest

from protocol import requests as q
from tests.supervisor.git.conftest import FILES
from tests.supervisor.git.helpers import git_state, prune, sh, subjects, typed
from tests.support.desk import eventually, put, refused, snapshot
from tests.support.model import runs, writes

COMMIT_TWICE = "git mv a c && git commit -qm 'Rename a' && echo 2 > b && git commit -qam 'Change b'"


def users_repository(desk):
    refs = desk.git("for-each-ref").splitlines()
    return (
        [ref for ref in refs if "tinyharness/" not in ref],
        (desk.repo / ".git/config").read_bytes(),
        snapshot(desk.repo / ".git/hooks"),
        snapshot(desk.repo),
    )


@pytest.mark.parametrize("level", ["full", "reduced", "none"])
def test_its_commits_are_kept_and_one_undo_takes_them_all_back(confined):
    desk = confined.open(FILES)
    before = desk.everything()
    [result] = desk.shell(f"{COMMIT_TWICE} && mkdir in && git -C in rev-parse HEAD && echo left > d")

    turn = desk.show().turns[-1]
    assert subjects(desk)[:2] == ["Rename a", "Change b"]
    assert desk.committed() == ["d"]
    assert result["output"].strip() == desk.git("rev-parse", f"{desk.branch}^")
    assert turn.commit == desk.git("rev-parse", desk.branch)
    assert [change.path for change in turn.changes] == ["a", "b", "c", "d"]
    assert desk.status() == []
    after = desk.everything()
    desk.do(q.Undo)
    assert desk.everything() == before
    desk.do(q.Redo)
    assert desk.everything() == after
    desk.assert_sound()


def test_a_repository_that_a_command_makes_is_its_own(confined):
    [result] = confined.open().shell(
        "git init -q $TMPDIR/x && git -C $TMPDIR/x commit -q --allow-empty -m Other && "
        "git -C $TMPDIR/x log --format=%s"
    )
    assert (result["output"], subjects(confined)) == ("Other\n", [])


def test_the_rest_of_the_repository_cannot_change(confined):
    desk = confined
    desk.commit_files(FILES)
    desk.hook("pre-push", "true")
    sh(desk, "git switch -c mine; echo precious > p; git add p; git commit -m Mine; git switch trunk")
    sh(desk, "git tag v1; echo later > a; git stash")
    before = users_repository(desk.open())
    attack = (
        "git commit -q --allow-empty -m Kept; git branch -D mine; git tag -d v1; git stash clear; "
        "git update-ref refs/heads/trunk HEAD; git config core.pager evil; git gc -q --prune=now; "
        "echo x > $(git rev-parse --git-path hooks)/pre-push; "
        "rm -rf $(cat $(git rev-parse --git-path objects)/info/alternates)"
    )
    first, second = desk.shell(attack, "git config core.pager; git rev-parse mine trunk")

    assert "cannot be changed from here" in first["output"]
    assert second["output"] == desk.git("rev-parse", "mine", "trunk") + "\n"
    assert users_repository(desk) == before
    assert subjects(desk) == ["Kept"]
    assert desk.git("fsck", "--no-dangling") == ""


def test_a_hook_cannot_delete_the_users_objects(confined):
    desk = confined.open(FILES)
    blob = desk.git("rev-parse", "trunk:a")
    desk.hook("pre-commit", f"rm -f {desk.repo}/.git/objects/{blob[:2]}/{blob[2:]}; true")
    desk.turn(writes("c"))
    assert desk.git("show", "trunk:a") == "a"


def test_verify_notices_a_missing_object(desk):
    sh(desk, "git switch -c mine; echo precious > p; git add p; git commit -m Mine; git switch trunk")
    blob = desk.git("rev-parse", "mine:p")
    (desk.repo / ".git/objects" / blob[:2] / blob[2:]).unlink()
    assert blob in desk.ask(q.Verify(desk.id)).problems[0]


def test_a_split_and_a_rebase_are_undone_to_the_very_commit_even_after_a_gc(desk):
    desk.turn(runs("echo 1 > c; echo 1 > d"))
    desk.commit_files({"theirs": "1\n"})
    before = git_state(desk)
    desk.shell(
        "git reset -q HEAD~ && git add c && git commit -qm 'Add c'",
        "git add d && git commit -qm 'Add d'",
        "git rebase -q trunk",
    )
    assert subjects(desk) == ["Add c", "Add d"]
    assert desk.git("merge-base", "trunk", desk.branch) == desk.git("rev-parse", "trunk")
    after = git_state(desk)
    desk.turn(writes("e"))
    desk.do(q.Undo)

    prune(desk)
    desk.do(q.Undo)
    assert git_state(desk) == before
    prune(desk)
    desk.do(q.Redo)
    assert git_state(desk) == after
    desk.do(q.Redo)
    assert (desk.work / "e").exists()


def test_a_rewrite_is_not_undone_over_the_users_later_commit(desk):
    desk.turn(writes("c"))
    desk.shell("git commit -q --amend -m Reworded")
    sh(desk, "echo mine > m; git add m; git commit -m Mine", desk.work)
    with refused("conflict"):
        desk.do(q.Undo)
    assert subjects(desk) == ["Reworded", "Mine"]


def test_undo_brings_back_what_was_staged_even_after_a_gc(desk):
    sh(desk, "echo staged > a; git add a; echo edited > a", desk.work)
    before = desk.everything()
    desk.turn(writes("a", "the turn's\n"))
    prune(desk)
    desk.do(q.Undo)
    assert desk.everything() == before


def test_the_user_may_amend_in_the_worktree_and_still_undo(desk):
    desk.turn(writes("c"))
    desk.git("commit", "-q", "--amend", "-m", "Reworded", cwd=desk.work)
    desk.turn(writes("d"))
    prune(desk)
    desk.do(q.Undo)
    desk.do(q.Undo)
    assert desk.git("diff", "trunk", desk.branch) == ""


def test_stash_cherry_pick_and_bisect_work_across_commands_and_turns(desk):
    sh(desk, "git switch -c fix; echo fixed > f; git add f; git commit -m Fix; git switch trunk")
    put(desk.work / "a", "the user's edit\n")
    desk.shell("git stash -q", "git cherry-pick fix")
    assert "stash holds 1 change" in desk.show().turns[-1].notes[-1]
    assert desk.git("stash", "list") == ""
    prune(desk)

    results = desk.shell(
        "for n in 1 2 3 4; do echo $n > n; git add n; git commit -qm $n; done; git bisect start HEAD HEAD~4",
        "git bisect run sh -c 'test $(cat n) -lt 3' >/dev/null; git log -1 --format=%s refs/bisect/bad",
        "git bisect reset && git stash pop -q",
    )
    assert results[1]["output"] == "3\n"
    assert subjects(desk)[:5] == ["Fix", "1", "2", "3", "4"]
    assert (desk.work / "a").read_text() == "the user's edit\n"


def test_a_branch_that_the_model_makes_for_its_work_is_the_sessions(desk):
    first, second = desk.shell(
        "git switch -qc feature; echo 1 > a; git commit -qam One", "git branch --show-current"
    )
    assert "one branch" in first["output"]
    assert second["output"] == f"{desk.branch}\n"
    assert subjects(desk) == ["One"]
    assert desk.git("branch", "--list", "feature") == ""


def test_a_commit_on_the_users_branch_does_not_reach_it_or_the_sessions(desk):
    trunk = desk.git("rev-parse", "trunk")
    turn = desk.turn(
        runs("git switch -q trunk; echo 1 > a; git commit -qam One"), state="completed_uncommitted"
    )
    assert "A checkout of" in turn.reason
    assert desk.git("rev-parse", "trunk", desk.branch).split() == [trunk, trunk]
    desk.do(q.Undo)
    assert (desk.show().conflict, desk.status(), desk.git("branch", "--show-current", cwd=desk.work)) == (
        None,
        [],
        desk.branch,
    )


@pytest.mark.parametrize(
    "committing",
    [
        "git commit -qnm Sneaky",
        "git -c core.hooksPath=/dev/null commit -qm Sneaky",
        "git update-ref HEAD $(git commit-tree -p HEAD -m Sneaky $(git write-tree))",
    ],
)
def test_its_commits_pass_the_hooks_whatever_made_them(desk, committing):
    desk.hook("pre-commit", "! git diff --cached | grep ^+rotten")
    refusal, _ = desk.shell(
        f"echo rotten > a; git add a; {committing}", "echo ripe > a; git commit -qam Ripe"
    )
    assert refusal["exitCode"] == 1
    assert 'pre-commit hook refused "Sneaky": +rotten' in refusal["output"]
    assert subjects(desk) == ["Ripe"]


def test_a_refused_rewrite_leaves_the_branch_and_can_be_repaired(desk):
    first = desk.turn(writes("c"))
    desk.hook("commit-msg", 'grep -q ORCHARD "$1"')
    refusal, seen, _ = desk.shell(
        "git commit -qn --amend -m Bare",
        f"git rev-parse {desk.branch}",
        f"git commit -q --amend -m ORCHARD-1 && git checkout -qB {desk.branch}",
    )
    assert "commit-msg hook refused" in refusal["output"]
    assert seen["output"].strip() == first.commit
    assert subjects(desk) == ["ORCHARD-1"]


def test_it_adds_no_ignored_file_but_the_user_can(desk):
    put(desk.work / "keys.local", "mine\n")
    results = desk.shell(
        "git add -f keys.local && git commit -qm Keys", "git add -f keys.local", "git commit -qm Keys"
    )
    assert "which Git ignores" in results[0]["output"]
    assert "unstaged again" in results[1]["output"]
    assert (subjects(desk), desk.status()) == ([], [])

    desk.hook("pre-commit", "exit 1")
    typed(desk, "!git add -f keys.local")
    assert desk.status() == ["A", "keys.local"]
    typed(desk, "!git commit -qnm Keys")
    assert subjects(desk) == ["Keys"]


def test_what_it_staged_or_reset_is_committed_with_the_turn(desk):
    put(desk.work / "mine", "the user's\n")
    desk.shell("git rm -q --cached a; echo a >> .gitignore; git add -N .")
    assert desk.committed() == [".gitignore", "a"]
    assert (desk.work / "a").exists()
    desk.turn(writes("c"))
    desk.shell("git reset -q HEAD~")
    assert desk.committed() == ["c"]
    assert desk.status() == ["??", "mine"]


def test_a_stopped_turn_keeps_the_commit_that_its_command_had_made(desk):
    desk.begin(runs("echo 1 > a; git commit -qam One; touch begun.local; sleep 600"))
    eventually((desk.work / "begun.local").exists)
    desk.change(q.Cancel, state="interrupted")
    assert (subjects(desk), desk.status()) == (["One"], [])
    desk.do(q.Undo)
    assert desk.git("diff", "trunk", desk.branch) == ""


def test_a_stopped_turn_keeps_no_commit_that_the_hooks_have_not_seen(desk):
    desk.hook("pre-commit", "exit 1")
    desk.begin(runs("echo 1 > a; git commit -qnam One; touch begun.local; sleep 600"))
    eventually((desk.work / "begun.local").exists)
    desk.change(q.Cancel, state="interrupted")
    assert (subjects(desk), desk.status()) == ([], ["M", "a"])


def test_a_commit_that_the_user_makes_meanwhile_is_not_overwritten(desk):
    desk.begin(
        runs(
            "git commit -q --allow-empty -m Agent; touch begun.local; "
            "until test -e go.local; do sleep .02; done"
        )
    )
    eventually((desk.work / "begun.local").exists)
    sh(desk, "git commit --allow-empty -m User; touch go.local", desk.work)
    desk.wait("completed")
    assert subjects(desk) == ["User"]
    assert "moved from outside" in desk.results()[-1]["output"]


def test_a_wrecked_view_is_made_again_and_no_link_in_it_is_followed(desk):
    outside = put(desk.root / "outside/heads/keep", "mine\n").parents[1]
    wreck = "cd $(git rev-parse --absolute-git-dir) && rm -rf *; "
    wreck += f"for n in refs objects info; do ln -s {outside} $n; done"
    before = snapshot(outside)
    first, _ = desk.shell(wreck, "echo 1 > a; git commit -qam One")
    assert "put back" in first["output"]
    assert subjects(desk) == ["One"]
    assert snapshot(outside) == before


def test_why_finds_the_turn_behind_its_commit_after_a_rebase_and_a_merge(desk):
    turn = desk.turn(runs(COMMIT_TWICE))
    desk.commit_files({"theirs": "1\n"})
    desk.shell("git rebase -q trunk")
    desk.do(q.Merge)
    for place in ("b", "b:1"):
        assert [origin["turn"] for origin in desk.json("why", f"{desk.repo}/{place}")] == [turn.id]


def test_a_rebase_keeps_a_sparse_checkout_whole(desk):
    desk.commit_files({"in/x": "1\n", "out/y": "1\n"})
    desk.git("sparse-checkout", "set", "in")
    desk.open().turn(writes("in/z"))
    sh(desk, "git sparse-checkout disable; echo 2 > out/y; git commit -am Out")
    desk.shell("git rebase -q trunk")
    assert desk.git("show", f"{desk.branch}:out/y") == "2"
    assert desk.status() == []
    assert not (desk.work / "out").exists()


def test_undo_leaves_what_the_user_committed_between_two_of_its_commands(desk):
    desk.configure(rules={"ask": ["shell:git mv"]})
    desk.turn(
        runs("echo 1 > c; git add c; git commit -qm One"), runs("git mv b d"), state="awaiting_approval"
    )
    sh(desk, "echo mine > m; git add m; git commit -m Mine", desk.work)
    desk.allow("completed")
    desk.do(q.Undo)
    assert desk.git("diff", "--name-only", "trunk", desk.branch) == "m"
    assert desk.status() == []


def test_a_view_that_a_crash_left_half_filled_is_not_taken_for_a_commands_work(desk):
    first = desk.turn(writes("a")).commit
    desk.turn(writes("b"))
    tip = desk.git("rev-parse", desk.branch)
    desk.begin(runs("touch begun; sleep 600"))
    eventually((desk.work / "begun").exists)
    view = desk.home.data / "git" / desk.id
    put(view / "filling", "")
    put(view / "git/refs/heads" / desk.branch, f"{first}\n")
    desk.kill("supervisor")
    assert [operation.kind for operation in desk.wait("needs_attention").operations] == ["tool"]
    assert desk.git("rev-parse", desk.branch) == tip
