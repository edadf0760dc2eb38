"""Live sessions."""

import pytest

from protocol import requests as q
from tests.supervisor.worktrees.checkout.helpers import (
    agent_edits,
    checkout,
    lines,
    start,
    status,
    user_edits,
)
from tests.support.desk import put
from tests.support.model import edits, says, writes


def test_each_turn_starts_from_the_checkout_and_is_applied_and_undo_and_redo_follow(desk):
    start(desk, live=True).turn(agent_edits(5, "one"))
    user_edits(desk, 20, "mine")
    assert "mine" in desk.shell("cat a; echo new > c")[0]["output"]
    assert status(desk) == [" M a", "?? c"]
    assert desk.do(q.Undo).notes[-1] == "Applied to your checkout: c."
    assert status(desk) == [" M a"]
    desk.do(q.Redo)
    assert ((desk.repo / "a").read_text(), (desk.repo / "c").read_text()) == (lines(one=5, mine=20), "new\n")


def test_a_turn_that_is_stopped_changes_nothing_in_the_checkout(desk):
    desk.configure(maxSteps=1)
    start(desk, live=True).turn(writes("c"), writes("d"), state="interrupted")
    assert status(desk) == []


def test_a_conflict_pauses_the_applying_until_it_is_gone(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    start(desk, live=True).turn(agent_edits(15, "theirs"), state="awaiting_approval")
    user_edits(desk, 15, "mine")
    turn = desk.allow("completed")
    assert turn.asides[-1].text.startswith("Applying is paused. Both you and the session changed a,")
    assert ((desk.repo / "a").read_text(), bool(desk.show().paused)) == (lines(mine=15), True)

    desk.turn(says("I see."))
    assert "without the user's latest edits" in desk.model.heard()
    desk.git("checkout", "a")
    desk.turn(says("Again."))
    assert ((desk.repo / "a").read_text(), desk.show().paused) == (lines(theirs=15), None)


def test_what_a_commit_hook_changes_is_applied_too(desk):
    desk.hook("pre-commit", "echo tidied > c; git add c")
    start(desk, live=True).turn(writes("c"))
    desk.command("/live")
    desk.do(q.Cleanup)
    assert (desk.repo / "c").read_text() == "tidied\n"


@pytest.mark.parametrize(
    "name", ["opencode.json", "deep/.opencode/agent/x.md", "agent.config.json", "tools/scrub.sh"]
)
def test_a_file_that_is_obeyed_in_the_checkout_waits_for_the_user(desk, name):
    desk.git("config", "filter.scrub.clean", "sh tools/scrub.sh")
    start(desk, live=True).turn(writes(name, "{}"))
    assert (name in desk.show().paused, (desk.repo / name).exists()) == (True, False)
    desk.do(q.Apply)
    assert (desk.show().paused, (desk.repo / name).exists()) == (None, True)


def test_only_the_users_own_config_makes_a_project_live(desk):
    put(desk.repo / "agent.config.json", f'{{"liveProjects": ["{desk.repo}"]}}')
    assert not start(desk).session.live
    desk.configure(liveProjects=[str(desk.repo)])
    assert [start(desk, **options).session.live for options in ({}, {"live": False}, {"clean": True})] == [
        True,
        False,
        False,
    ]


def test_a_session_can_go_live_and_stop_again(desk):
    start(desk).turn(writes("c"))
    assert "Applied to your checkout: c." in desk.command("/live on")
    desk.command("/live off")
    desk.turn(writes("d"))
    assert status(desk) == ["?? c"]


def test_two_live_sessions_share_one_checkout(desk):
    first = start(desk, live=True).session
    start(desk, live=True).turn(agent_edits(5, "one"))
    desk.attend(first).turn(agent_edits(20, "two"))
    assert (desk.repo / "a").read_text() == lines(one=5, two=20)


@pytest.mark.parametrize("name", [".husky/pre-commit", ".gitconfig"])
def test_hooks_and_included_config_wait_too_and_a_filters_argument_does_not(desk, name):
    desk.git("config", "core.hooksPath", ".husky/_")
    desk.git("config", "include.path", "../.gitconfig")
    desk.git("config", "filter.scrub.clean", "scrub clean %f")
    start(desk, live=True).turn(writes("scripts/clean"))
    assert desk.show().paused is None
    desk.turn(writes(name, "# Nothing\n"))
    assert (name in desk.show().paused, (desk.repo / name).exists()) == (True, False)


@pytest.mark.parametrize("command", ["git stash -u", "git reset --hard; git clean -f"])
@pytest.mark.parametrize("is_committed", [False, True])
def test_a_command_that_removes_the_users_work_pauses_the_applying(desk, command, is_committed):
    start(desk, live=True)
    user_edits(desk, 20, "mine")
    put(desk.repo / "notes", "mine\n")
    if is_committed:
        desk.commit_files({})
    before = checkout(desk)
    desk.shell(command)
    assert "removed your own changes in a, notes." in desk.show().paused
    assert checkout(desk) == before


def test_the_agent_can_edit_away_or_rename_the_users_work(desk):
    user_edits(desk, 20, "mine")
    put(desk.repo / "notes", "mine\n")
    start(desk, live=True).turn(edits("a", "mine\n", "line 20\n"))
    desk.shell("mv notes docs")
    assert (desk.show().paused, status(desk)) == (None, ["?? docs"])


def test_what_the_user_takes_back_is_not_applied_again_unasked(desk):
    start(desk, live=True).turn(writes("c"))
    assert "no longer live" in desk.do(q.Apply, undo=True).notes[-1]
    desk.turn(writes("d"))
    assert status(desk) == []
    desk.command("/live on")
    assert status(desk) == ["?? c", "?? d"]


@pytest.mark.parametrize("change", ["switch", "pick"])
def test_a_path_from_before_the_users_edits_does_not_remove_them(desk, change):
    start(desk, live=True).turn(agent_edits(5, "one"))
    desk.command("/path fork other")
    for word in ("draft", "mine"):
        put(desk.repo / "a", lines(one=5, **{word: 20}))
        put(desk.repo / "notes", f"{word}\n")
        desk.turn(writes(word))
    desk.answering(f"/path {change} main", *["yes"] * (change == "pick"))
    assert "mine" in desk.shell("cat notes")[0]["output"]
    assert (status(desk), desk.show().paused) == ([" M a", "?? notes"], None)
    assert (desk.repo / "a").read_text() == lines(one=5, mine=20)


def test_a_stash_and_its_pop_take_nothing_out_of_the_merge(desk):
    start(desk, live=True).turn(agent_edits(5, "one"))
    desk.git("stash")
    desk.turn(says("Looking."))
    desk.git("stash", "pop")
    user_edits(desk, 20, "mine")
    desk.turn(agent_edits(10, "two"))
    desk.do(q.Merge)
    assert desk.git("show", "trunk:a") == lines(one=5, two=10).strip()


def test_edits_that_the_user_has_discarded_are_no_dependence(desk):
    start(desk, live=True)
    for text in (lines(draft=20), lines(mine=20), lines()):
        put(desk.repo / "a", text)
        desk.turn(says("Looking."))
    desk.turn(agent_edits(5, "one"))
    assert not [note for note in desk.do(q.Merge).notes if "not committed" in note]
    assert status(desk) == []
