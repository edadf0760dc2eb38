"""The crash matrix for a workflow: `/fix` through two rounds, killed around each of its own records."""

import contextlib

import pytest

from protocol import requests as q
from tests.supervisor.scheduler.director import Director, distinct
from tests.supervisor.scheduler.invariants import User
from tests.support.desk import put
from tests.support.model import runs
from tests.support.projects import CHECKED, with_quick_tests

# Within a round, the points are those of any turn.
_ITS_OWN = ("workflow", "turn_accepted", "turn_ended")


@pytest.mark.timeout(600)
def test_no_round_is_lost_or_repeated(desk, record_property, pytestconfig, sampled):
    with contextlib.closing(Director()) as director:
        desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
        user = User(with_quick_tests(desk).open(CHECKED))
        desk.model.plays(runs("grep -q round f && echo good >> f; echo round >> f"))

        def play(*crashes):
            put(desk.work / "f", "")
            desk.command("/new")
            earlier = len(desk.show().turns)
            with director.watching(*crashes):
                if (
                    user.ask(q.RunCommand("/fix all", session=desk.id)) is None
                    and desk.show().state == "idle"
                    and len(desk.show().turns) == earlier
                ):
                    desk.command("/fix all")  # It was never acknowledged.
                user.finish()
            assert not director.crashes, crashes
            assert desk.show().workflow.report == "The tests pass, after 2 rounds.", crashes
            assert [turn.kind for turn in desk.show().turns[earlier:]] == ["command", "prompt"] * 2 + [
                "command"
            ], crashes
            assert desk.git("show", f"{desk.branch}:f").split() == ["round", "good", "round"], crashes

        play()
        play()
        crashes = director.acts[0] if pytestconfig.getoption("--every-crash") else distinct(director.acts[0])
        crashes = [
            crash
            for crash in crashes
            if crash.victim == "supervisor" and any(word in crash.point.label for word in _ITS_OWN)
        ]
        assert {"journal workflow_noted", "journal workflow_ended"} <= {
            crash.point.label for crash in crashes
        }
        crashes = sampled(crashes)
        for crash in crashes:
            play(crash)
        desk.assert_sound()
    record_property("crashes in a workflow", len(crashes))
