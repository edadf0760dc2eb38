"""How often a request is sent again, and after how long."""

import pytest

from protocol.jobs import FailAttempt
from supervisor.agent.model.attempts import pause_after
from supervisor.agent.model.retries import MOST_CHANGES
from tests.support.model import Answer, fails, says

BUSY = FailAttempt("Busy.", transient=True)
LIMITED = FailAttempt("Slow down.", transient=True, fault="rate_limit")
EMPTY = FailAttempt("Empty.", fault="bad_reply")
SILENT = FailAttempt("Silent.", transient=True, fault="long_silence")


def pauses(failure, earlier=()):
    failures = list(earlier)
    found = []
    while (pause := pause_after(failure, failures, 3)) is not None:
        found.append(pause)
        failures.append(failure)
    return found


@pytest.mark.parametrize(
    ("failure", "expected"),
    [(BUSY, [0.5, 1, 2]), (LIMITED, [2, 4, 8, 16, 32, *[60] * 7]), (EMPTY, [0, 0, 0]), (SILENT, [0.5])],
)
def test_each_kind_of_failure_has_its_own_tries(failure, expected):
    others = [other for other in (BUSY, LIMITED, EMPTY, SILENT) if other is not failure]
    assert pauses(failure) == pauses(failure, others * 3) == expected


@pytest.mark.parametrize(("hint", "expected"), [(0.046, [2, 4, 8]), (5, [5, 5, 8])])
def test_the_pause_is_the_longer_of_the_servers_hint_and_ours(hint, expected):
    failure = FailAttempt("Slow down.", transient=True, fault="rate_limit", retry_after=hint)
    assert pauses(failure)[:3] == expected


def test_a_rate_limit_does_not_use_up_the_tries_for_an_outage(desk):
    desk.configure(provider={"maxRetries": 1})
    desk.model.first(fails(429, "Please try again in 46ms."), fails(502, "Bad gateway"))
    turn = desk.open().turn(says("Pears."))
    assert turn.attempts[0].reason.endswith("Trying again in 2 s.")


@pytest.mark.parametrize(
    "rejection",
    [fails(400, "tool_use_failed"), Answer([{"error": {"message": "error parsing tool call: raw='{'"}}])],
    ids=["by status", "in the first event"],
)
def test_a_call_that_is_always_rejected_ends_the_turn(desk, rejection):
    desk.model.first(*[rejection] * 5)
    turn = desk.open().turn(state="failed")
    assert "rejected the model's tool call" in turn.reason
    assert len(desk.model.requests) == 4


def test_a_server_that_always_asks_for_another_change_ends_the_turn(desk):
    limits = range(9000, 9000 - 2 * MOST_CHANGES, -1)
    desk.model.first(*(fails(400, f"max_tokens must be at most {limit}") for limit in limits))
    desk.open().turn(state="failed")
    assert len(desk.model.requests) == MOST_CHANGES + 1
