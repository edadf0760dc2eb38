"""The crash matrix for two turns at once, and for a parent with two subagents.

The order of their steps varies, so a replay may miss a few of the rehearsal's points.
"""

import contextlib

import pytest

from tests.supervisor.scheduler import invariants
from tests.supervisor.scheduler.director import Director

_EFFECTS = ("effect shell", "effect restore", "effect move")


def two_turns(users, name):
    for user in users:
        user.send(name)
    for user in users:
        user.finish()


def parent_with_subagents(users, name):
    users[0].see_through(name, "Delegate")


def is_a_step(crash):
    label = crash.point.label
    is_a_record = label.startswith("journal") and "text_streamed" not in label
    return crash.victim == "supervisor" and (is_a_record or label in _EFFECTS)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(("scenario", "sessions"), [(two_turns, 2), (parent_with_subagents, 1)])
def test_a_crash_loses_nothing_and_repeats_nothing(
    desk, scenario, sessions, record_property, pytestconfig, sampled
):
    with contextlib.closing(Director()) as director:
        desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
        users = invariants.users_of_one_service(desk, sessions)
        with director.watching():
            scenario(users, "rehearsal")
        every = pytestconfig.getoption("--every-crash")
        possible = [crash for crash in director.acts[0] if is_a_step(crash)]
        # Of each kind of step, the last one: by then the others have work under way.
        crashes = sampled(possible if every else {crash.point.label: crash for crash in possible}.values())
        reached = 0
        for number, crash in enumerate(crashes):
            try:
                with director.watching(crash):
                    scenario(users, f"turn{number}")
            except BaseException as error:
                error.add_note(f"Crash: {crash}")
                raise
            reached += not director.crashes
        assert len(crashes) - reached <= max(len(crashes) * 0.3, 2)
        invariants.check(*users)
    record_property("crashes with turns side by side", reached)
