"""The user's say during a turn, and ours when it wanders."""

import threading

import pytest

from protocol import requests as q
from tests.support.desk import put, refused
from tests.support.model import assert_well_formed, call, hangs, runs, says, uses, writes


def roles(desk):
    return [message["role"] for message in desk.model.requests[-1]["messages"][1:]]


@pytest.mark.parametrize(("calls", "between"), [([call("list_dir")], ["tool"]), ([], [])])
def test_a_steering_message_enters_after_the_step_even_the_last(desk, calls, between):
    go_on = threading.Event()
    desk.open().model.first(says("Looking", go_on, *calls))
    first = desk.begin(says("Pears, then."))
    desk.await_text("Looking")
    for _ in range(2):
        assert desk.begin(prompt="Pears instead.", key="once", steer=True).id == first.id
    go_on.set()
    assert desk.wait("completed").answer == "Pears, then."
    assert roles(desk) == ["user", "assistant", *between, "user"]
    assert desk.model.requests[-1]["messages"][-1]["content"] == "Pears instead."
    assert desk.begin(prompt="Plums.", steer=True).id != first.id


def test_a_steering_message_survives_a_kill(desk):
    desk.open().model.first(hangs())
    desk.begin()
    desk.model.await_requests(1)
    desk.json("send", desk.id, "Pears instead.", "--steer", "--no-wait")
    desk.kill("supervisor")
    desk.wait("completed")
    assert desk.model.latest().count("Pears instead.") == 1


def test_a_question_survives_a_restart_and_edits_made_meanwhile_are_the_users(desk):
    desk.open().model.plays(
        writes("a"), uses("question", question="Which tree?", options=["Oak", "Ash"]), writes("b")
    )
    asked = desk.json("send", desk.id, "Plant.", exit_code=3)
    assert (asked["state"], asked["question"]["options"]) == ("awaiting_answer", ["Oak", "Ash"])
    put(desk.work / "mine", "")
    desk.kill("supervisor")
    assert "Which tree?" in desk.cli("wait", desk.id).stderr
    with refused("nothing_pending"):
        desk.do(q.AnswerQuestion, "Oak", "stale")
    with refused("bad_request"):
        desk.do(q.AnswerQuestion, " ")

    assert desk.json("answer", desk.id, "Ash")["state"] == "completed"
    assert desk.results()[1] == {"answer": "Ash"}
    assert desk.committed() == ["a", "b"]


def test_a_question_can_be_stopped(desk):
    desk.open().turn(uses("question", question="Which?"), state="awaiting_answer")
    desk.change(q.Cancel, state="interrupted")
    desk.turn(says("Hello."))
    assert_well_formed(desk.model.requests[-1])


@pytest.mark.parametrize(
    "circle", [[runs("false")], [uses("list_dir"), says("Hm.", call("grep", pattern="x"))]]
)
def test_a_loop_gets_the_goal_back_and_is_then_interrupted(desk, circle):
    desk.open().command("/goal Pick every pear")
    desk.model.first(*circle * 9)
    turn = desk.turn(state="interrupted")
    assert "going in circles" in turn.reason
    assert len(desk.model.requests) <= 5 * len(circle)
    assert [aside.voice for aside in turn.asides] == ["loop"]
    assert "The goal is: Pick every pear" in desk.model.latest()


def test_a_test_that_keeps_failing_between_different_edits_is_no_loop(desk):
    steps = [
        step
        for n in range(6)
        for step in (runs(f"echo {n} > a") if n % 2 else writes("a", str(n)), runs("false"))
    ]
    assert desk.open().turn(*steps).asides == []


@pytest.mark.parametrize(
    ("verdict", "ending", "steps"),
    [("ON TRACK", "completed", 23), ("DRIFTING: It counts.", "interrupted", 20)],
)
def test_drift_gets_the_goal_back_and_is_then_interrupted(desk, verdict, ending, steps):
    desk.open().command("/goal Pick every pear")
    desk.model.drift = says(verdict)
    desk.model.first(*(uses("glob", pattern=str(n)) for n in range(22)), says("Done."))
    turn = desk.turn(state=ending)
    assert len(desk.model.requests) == steps
    assert ("drifted. It counts. The goal is: Pick every pear" in desk.model.latest()) == (
        ending == "interrupted"
    )
    assert ending == "completed" or "drifted from the goal" in turn.reason
    assert "no goal" in desk.command("/goal clear")
