"""Live sessions."""

import pytest

from protocol import requests as q
from tests.supervisor.worktrees.checkout.helpers import agent_edits, lines, start, status, user_edits
from tests.support.desk import put
from tests.support.model import says, writes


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
