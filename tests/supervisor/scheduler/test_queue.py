import threading

from protocol import requests as q
from tests.support.model import hangs, says, writes


def prompts_sent(desk):
    return [request["messages"][-1]["content"].split("\n\n")[-1] for request in desk.model.requests]


def test_max_turns_holds_and_the_order_survives_a_restart(desk):
    desk.configure(maxTurns=1)
    sessions = [desk.open().id for _ in range(3)]
    desk.model.first(hangs())
    turns = [desk.ask(q.Send(f"Prompt {n}", "k", session=sessions[n])) for n in (1, 2, 0)]
    desk.model.await_requests(1)
    waiting = desk.ask(q.Show(sessions[0])).turns[0]
    assert (waiting.state, waiting.behind) == ("queued", turns[0].id)
    assert waiting.reason.endswith('(maxTurns is 1): "Prompt 1".')

    desk.kill("supervisor")

    assert [desk.ask(q.Wait(session)).state for session in sessions] == ["completed"] * 3
    assert prompts_sent(desk) == ["Prompt 1", "Prompt 1", "Prompt 2", "Prompt 0"]


def test_a_waiting_turn_yields_to_other_sessions_only_and_is_first_once_answered(desk):
    desk.configure(maxTurns=1)
    desk.env["APPROVAL_POLICY"] = "always"
    waiter = desk.open().id
    desk.model.first(writes("a"))
    desk.turn(prompt="Waiter", state="awaiting_approval")
    assert desk.turn(prompt="Behind the waiter", state="queued").waits_for_person

    go_on = threading.Event()
    desk.model.first(says("Busy", go_on))
    desk.open().begin(prompt="Busy")
    desk.model.await_requests(2)
    last = desk.open().begin(prompt="Last")
    desk.ask(q.AnswerApproval(True, session=waiter))
    go_on.set()

    desk.wait("completed", last.id)
    assert [prompt[:10] for prompt in prompts_sent(desk)] == [
        "Waiter",
        "Busy",
        "Wrote a.",
        "Behind the",
        "Last",
    ]


def test_prompts_behind_a_turn_that_does_not_complete_are_held(desk):
    desk.model.first(hangs())
    desk.open().begin(prompt="First")
    second, third = desk.begin(prompt="Withdrawn"), desk.begin(prompt="Third")
    desk.model.await_requests(1)
    desk.change(q.Cancel, state="interrupted")
    desk.stop()
    assert desk.wait("queued", second.id).held

    desk.turn(prompt="Sent afterwards")
    assert desk.change(q.Cancel, second.id, state="interrupted").reason == "Withdrawn before it started."
    assert desk.change(q.Release, state="completed").id == third.id

    assert prompts_sent(desk) == ["First", "Sent afterwards", "Third"]
    assert "Withdrawn" not in desk.model.heard()
