from datetime import date

import pytest

from protocol import requests as q
from tests.support.model import says, uses, writes

PRICED = {"scripted": {"inputUsd": 1000, "outputUsd": 10_000}}  # $0.14 for each of the model's replies.
LOOKING = [uses("glob", pattern=str(n)) for n in range(9)]


@pytest.mark.parametrize("budget", [{"turnTokens": 200}, {"turnUsd": 0.3}])
def test_a_turns_ceiling_stops_it_and_the_next_turn_has_its_own(desk, budget):
    desk.configure(budget=budget, models=PRICED)
    turn = desk.open().turn(*LOOKING, state="interrupted")
    assert len(desk.model.requests) == 3
    assert f"budget.{next(iter(budget))}" in turn.reason
    assert desk.turn(says("Hello.")).usage.cost_usd == pytest.approx(0.14)


@pytest.mark.parametrize(
    ("budget", "in_another_session"), [({"sessionUsd": 0.1}, "completed"), ({"dayTokens": 70}, "interrupted")]
)
def test_spending_is_remembered_across_a_restart(desk, budget, in_another_session):
    desk.configure(budget=budget, models=PRICED)
    desk.open().turn()
    desk.kill("supervisor")
    assert desk.turn(state="interrupted").attempts == []
    desk.stop()
    desk.open().turn(state=in_another_session)


def test_a_helper_counts_and_a_finished_turn_commits_without_a_model(desk):
    desk.configure(budget={"turnTokens": 150})
    desk.open().model.first(uses("task", task="Look."), *LOOKING)
    assert [attempt.purpose for attempt in desk.turn(state="interrupted").attempts] == ["turn", "task"]
    desk.model.interruptions.clear()
    assert desk.turn(writes("a"), prompt="Write a").commit_message.startswith("Write a\n")
    assert desk.model.side_requests == []


def test_a_ceiling_in_money_does_not_let_an_unpriced_model_run_on(desk):
    desk.configure(budget={"dayUsd": 5})
    assert "price of scripted is unknown" in desk.open().turn(*LOOKING, state="interrupted").reason
    assert len(desk.model.requests) == 1


def test_usage_is_reported_by_day_project_model_and_purpose(desk):
    desk.configure(models=PRICED)
    desk.open().turn(writes("a"))
    desk.command("/model understudy")
    desk.turn(says("Hello."))
    desk.stop()
    spent = desk.ask(q.GetUsage())
    assert {(row.day, row.project) for row in spent} == {
        (date.fromtimestamp(desk.entries()[-1].at).isoformat(), str(desk.repo))
    }
    assert [(row.model, row.purpose, row.requests, row.usage.cost_usd) for row in spent] == [
        ("scripted", "commit_message", 1, 0.14),
        ("scripted", "turn", 2, 0.28),
        ("understudy", "turn", 1, None),
    ]
    assert "4 requests  280 in · 28 out · at least $0.42" in desk.cli("usage").stdout
