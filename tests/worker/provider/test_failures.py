import threading

import pytest

from protocol import requests as q
from protocol.backends import BACKENDS
from tests.support.desk import KEY, refused
from tests.support.model import Answer, assert_well_formed, call, delta, ending, fails, hangs, says, writes
from tests.support.streams import SPEAKERS, claude, claude_text, item, output_text, responds


@pytest.mark.parametrize("name", [name for name, backend in BACKENDS.items() if not backend.account])
def test_each_backend_reaches_its_server_with_its_own_key_only(desk, name):
    backend = BACKENDS[name]
    desk.configure(backend=backend.name, baseUrl=desk.model.url)
    desk.forget_settings()
    desk.env.pop(backend.url_variable, None)
    desk.env |= {"AGENT_MODEL": "scripted", "OPENAI_API_KEY": "key-for-another-server"}
    if backend.key_variable:
        desk.env[backend.key_variable] = KEY
    # Our server lacks Ollama's own routes, as a gateway would.
    desk.model.first(SPEAKERS["chat" if backend.local else backend.api]("Hello."))

    turn = desk.open().turn()

    headers = desk.model.posts[-1][1]
    sent = {
        name.lower(): value
        for name, value in headers.items()
        if "key" in name.lower() or name.lower() == "authorization"
    }
    usual = {"anthropic": "x-api-key", "minimax": "x-api-key", "gemini": "x-goog-api-key", "azure": "api-key"}
    expected = {usual[name]: KEY} if name in usual else {"authorization": f"Bearer {KEY}"}
    assert sent == (expected if backend.key_variable else {})
    assert turn.usage.cost_usd == (0 if backend.local else None)


def test_a_missing_key_is_refused_before_anything_is_recorded(desk):
    del desk.env["OPENAI_API_KEY"]
    before = desk.open().entries()
    with refused("bad_config") as refusal:
        desk.begin()
    assert "Set OPENAI_API_KEY" in refusal.value.message
    assert desk.entries() == before


def test_a_wrong_key_fails_at_once_and_is_not_echoed(desk):
    desk.model.wanted_key = "another"
    turn = desk.open().turn(state="failed")
    assert turn.reason == (
        f"{desk.model.url} answered 401: Incorrect API key: (redacted). "
        "Check OPENAI_API_KEY, or enter another with `tinyharness setup`."
    )
    assert len(desk.model.posts) == 1


def test_a_server_that_is_down_is_named_after_the_retries(desk):
    desk.env["OPENAI_BASE_URL"] = desk.dead_url
    desk.configure(provider={"maxRetries": 1})
    turn = desk.open().turn(state="failed")
    assert turn.reason.startswith(f"No answer from {desk.dead_url} (Connection refused). Start the server")
    assert [attempt.retry_of for attempt in turn.attempts] == [None, turn.attempts[0].id]
    assert turn.usage.input_tokens == 0


@pytest.mark.parametrize(
    "mishap",
    [
        fails(503, "busy"),
        Answer([delta(content="Cut sho")]),
        Answer([b"data: [DONE]\n\n"]),
        Answer([delta(content="Cut sho"), {"choices": [], "error": {"code": 502, "message": "busy"}}]),
        Answer([b'data: {"choices": [{"del']),
        hangs("Cut sho"),
    ],
    ids=["503", "no end", "only an end", "error in the stream", "half an event", "only keep-alives"],
)
def test_a_transient_failure_is_a_new_attempt_and_leaves_no_trace_in_the_history(desk, mishap):
    desk.configure(provider={"idleTimeoutSec": 2})
    desk.model.first(mishap)
    turn = desk.open().turn(says("Whole."))
    assert turn.answer == "Whole."
    assert [attempt.state for attempt in turn.attempts] == ["failed", "complete"]
    assert "Cut sho" not in desk.model.heard()


def test_a_connection_that_breaks_after_the_end_marker_costs_no_second_request(desk):
    desk.model.first(Answer(says("Whole.").events, headers={"Content-Length": "100000"}))
    turn = desk.open().turn(says("Asked again."))
    assert (turn.answer, [attempt.state for attempt in turn.attempts]) == ("Whole.", ["complete"])


def test_a_very_long_retry_after_stops_the_turn_and_says_how_long(desk):
    turn = desk.open().turn(fails(429, "slow down", Retry_After="86400"), state="failed")
    assert turn.reason.endswith("slow down. The server asks for a wait of 1 day, 0:00:00.")


def test_arguments_that_are_cut_off_never_run_and_are_never_sent_back(desk):
    cut = delta(
        tool_calls=[{"id": "x", "function": {"name": "file_write", "arguments": '{"path":"a","content":"x'}}]
    )
    desk.open().turn(Answer([cut, *ending("length")]))
    assert not (desk.work / "a").exists()
    assert desk.model.requests[1]["messages"][2]["tool_calls"][0]["function"]["arguments"] == "{}"
    assert "Nothing ran" in desk.results()[0]["error"]


def test_an_answer_that_is_cut_off_is_no_success(desk):
    turn = desk.open().turn(
        writes("a"), Answer([delta(content="And then I"), *ending("length")]), state="interrupted"
    )
    assert turn.commit is None
    assert "cut the reply off" in turn.reason
    assert turn.limit == "length"


def test_reasoning_goes_back_with_its_call_even_after_a_restart(desk):
    desk.open().turn(
        says(delta(reasoning_content="Ponder."), call("list_dir")),
        says(delta(reasoning="Only thought."), "Listed."),
    )
    desk.stop()
    desk.turn(says("Done."))
    assert desk.model.requests[-1]["messages"][2]["reasoning_content"] == "Ponder."
    assert_well_formed(desk.model.requests[-1])


def test_a_failed_draft_falls_back_to_the_prompt(desk):
    desk.model.commit_message = fails(500, "busy")
    turn = desk.open().turn(writes("a"), prompt="Add the\nfirst file")
    assert turn.commit_message.startswith("Add the first file\n\nTinyHarness-Session:")


def test_an_empty_reply_is_asked_for_again_with_the_reason(desk):
    desk.model.first(writes("half"), says(), says("Finished."))
    turn = desk.open().turn()
    assert turn.answer == "Finished."
    assert "Your last reply was empty" in desk.model.latest()
    assert turn.attempts[1].usage.input_tokens == 70


def test_half_done_work_is_not_committed_when_the_model_stays_silent(desk):
    desk.model.first(writes("half"), *[says(" ")] * 4)
    turn = desk.open().turn(state="failed")
    assert (turn.reason, turn.commit) == ("The model sent an empty reply.", None)
    assert len(desk.model.requests) == 5


def test_a_subagent_is_told_of_its_own_bad_reply_and_its_parent_is_not(desk):
    desk.model.first(says(call("task", task="Look.")), says(), says("Found it."), says("Done."))
    desk.open().turn()
    assert "was empty" in str(desk.model.requests[2])
    assert "was empty" not in str(desk.model.requests[3])


def test_a_subagent_that_is_cut_off_before_its_answer_has_failed(desk):
    desk.model.first(says(call("task", task="Look.")), Answer([delta(reasoning="Hm."), *ending("length")]))
    turn = desk.open().turn()
    assert turn.operations[0].state == "failed"
    assert "limit on length" in desk.results()[0]["error"]


def test_a_subagents_answer_that_is_cut_off_says_so(desk):
    desk.model.first(says(call("task", task="Look.")), Answer([delta(content="It is"), *ending("length")]))
    desk.open().turn()
    assert desk.results()[0]["summary"] == "It is\n[It was cut off here, at its limit on length.]"


def test_a_filtered_reply_ends_the_turn_with_that_reason_and_runs_nothing(desk):
    filtered = Answer([call("file_write", path="a", content=""), *ending("content_filter")])
    turn = desk.open().turn(filtered, state="failed")
    assert (turn.reason, turn.limit) == (
        "The provider's content filter stopped the reply (content_filter).",
        None,
    )
    assert not (desk.work / "a").exists()


def test_the_model_is_told_when_the_server_rejects_its_call(desk):
    error = {"code": "tool_use_failed", "message": "missing properties: 'path'", "status_code": 400}
    desk.model.first(Answer([{"error": error}]))
    assert desk.open().turn().answer == "Done."
    assert "missing properties: 'path'" in desk.model.latest()


@pytest.mark.parametrize(
    "thought",
    [
        "<think>\nA subject.\n</think>\n\n",
        "A subject.</think>",
        "<|channel|>analysis<|message|>A subject.<|end|><|start|>assistant<|channel|>final<|message|>",
    ],
)
def test_inline_thinking_is_no_commit_subject(desk, thought):
    desk.model.commit_message = says(thought, "Add the pears")
    assert desk.open().turn(writes("a")).commit_message.startswith("Add the pears\n")


def test_a_wait_is_shown_while_it_lasts_and_can_be_stopped(desk):
    desk.open().begin(fails(429, "Quota exceeded. Please retry in 4m10s."))
    desk.watch(lambda update: any("Trying again in 250 s." in (turn.reason or "") for turn in update.turns))
    desk.change(q.Cancel, state="interrupted")


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_hidden_reasoning_is_not_silence(desk, api):
    thought = threading.Event()
    answers = {
        "chat": says(thought, "Pears."),
        "responses": responds(item("added", type="reasoning"), thought, output_text("Pears.")),
        "messages": claude(({"type": "thinking"}, thought), claude_text("Pears.")),
    }
    desk.configure(provider={"idleTimeoutSec": 1.5}, models={"scripted": {"api": api}})
    desk.model.first(answers[api])
    desk.open().begin()
    desk.model.await_requests(1)
    threading.Timer(2, thought.set).start()  # The silence itself is what is being tested.
    assert len(desk.wait("completed").attempts) == 1


def test_a_think_that_never_ends_is_paid_for_twice_at_most(desk):
    desk.configure(provider={"idleTimeoutSec": 0.1})
    assert len(desk.open().turn(says(threading.Event()), state="failed").attempts) == 2


@pytest.mark.parametrize("how", ["broken", "stopped"])
def test_an_attempt_that_is_cut_off_has_a_cost(desk, how):
    desk.env["AGENT_MODEL"] = "gpt-4o-mini"
    desk.model.first(Answer([delta(content="Cut sho")]) if how == "broken" else hangs("Cut sho"))
    desk.open().begin()
    if how == "stopped":
        desk.await_text("Cut sho")
        desk.do(q.Cancel)
    usage = desk.wait().attempts[0].usage
    assert usage.estimated
    assert usage.cost_usd == pytest.approx((usage.input_tokens * 0.15 + usage.output_tokens * 0.6) / 1e6)
