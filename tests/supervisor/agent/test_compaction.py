import json
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.desk import refused
from tests.support.model import Answer, assert_well_formed, call, edits, fails, runs, says, uses, writes

NAMES = (
    *("src/net/retry_policy.py", "9fceb02d", "https://example.invalid/a?b=1", "KeyError", "ENOSPC", "E0382"),
    *("setup.cfg", "PROJ-1234", "123e4567-e89b-12d3-a456-426614174000"),
)
TOO_LONG = fails(400, "This model's maximum context length is exceeded.")


def chat(desk, turns=4):
    desk.turn(says(f"See {', '.join(NAMES)}."), prompt="Find the fault.")
    for _ in range(turns):
        desk.turn(says("Filler. " * 400), prompt="Go on.")


def sizes(desk):
    return [len(json.dumps(request)) for request in desk.model.requests]


def purposes(turn):
    return [(attempt.purpose, attempt.state) for attempt in turn.attempts]


def test_old_tool_output_goes_first_and_needs_no_model(desk):
    desk.configure(context={"maxMessages": 4})
    desk.model.listing = [{"id": "scripted", "meta": {"n_ctx": 24_000}}]
    desk.open({str(n): f"File {n}. " + "x" * 9000 for n in range(7)})
    turn = desk.turn(*(uses("file_read", path=str(n)) for n in range(7)))
    results = desk.model.results()
    assert results[0].startswith("[Old output is left out")
    assert results[-1].startswith("1\tFile 6.")
    assert "Left out old tool output" in turn.asides[0].text
    assert desk.model.side_requests == []
    assert "File 0." in Path(desk.session.transcript).read_text()


def test_a_summary_keeps_the_task_the_rules_and_every_identifier_whatever_it_says(desk):
    desk.configure(context={"maxMessages": 4, "autoCompact": False})
    chat(desk.open({"AGENTS.md": "Use tabs.", "shed/AGENTS.md": "Oil the hinges."}))
    desk.model.first(uses("list_dir", path="shed"), *(runs(f"echo {n}") for n in range(3)), TOO_LONG)
    turn = desk.turn(says("Done."), prompt="Rename the quince flag.")

    assert sizes(desk)[-1] < sizes(desk)[-2] - 10_000
    kept = (
        "Use tabs.",
        "Oil the hinges.",
        "Rename the quince flag.",
        "Find the fault.",
        "They tended",
        *NAMES,
    )
    assert [text for text in kept if text not in desk.model.latest()] == []
    assert purposes(turn)[-3:] == [("turn", "failed"), ("summary", "complete"), ("turn", "complete")]
    assert_well_formed(desk.model.requests[-1])

    desk.stop()
    chat(desk, 2)
    desk.model.first(TOO_LONG)
    desk.turn()
    assert all(name in desk.model.latest() for name in NAMES)
    assert "Summary so far: They tended" in desk.model.side_requests[-1]["messages"][1]["content"]
    assert desk.show().turns[1].answer.startswith("Filler.")
    desk.assert_sound()


@pytest.mark.parametrize("failure", [fails(400, "No."), says("")])
def test_a_failed_summary_changes_nothing_until_the_request_cannot_fit(desk, failure):
    desk.configure(context={"maxMessages": 4})
    chat(desk.open())
    desk.model.summary = failure
    desk.command("/context maxBytes=26000 compactThreshold=0.5")
    turn = desk.turn(says("Done."))
    assert desk.model.latest().count("Filler.") == 1600
    assert "stays as it is" in turn.asides[0].text

    desk.model.first(TOO_LONG)
    desk.turn()
    assert "No summary could be made" in desk.model.latest()
    assert NAMES[0] in desk.model.latest()


def test_one_huge_result_is_shortened(desk):
    desk.open({"big": "pear " * 11_000})
    desk.model.first(uses("file_read", path="big"), TOO_LONG)
    desk.turn(says("Done."), says("Done."))
    assert sizes(desk)[-1] < 12_000
    assert "pear pear" in desk.model.results()[0]


def test_what_still_does_not_fit_ends_the_turn_and_says_what_fills_the_window(desk):
    recorded = {"code": 400, "message": "request exceeds the available context size", "n_ctx": 4096}
    desk.open({"AGENTS.md": "A rule. " * 3000})
    turn = desk.turn(Answer([json.dumps({"error": recorded}).encode()], 400), state="failed")
    assert "it holds: instructions and goal 6," in turn.reason
    assert len(desk.model.requests) == 1
    assert "of a limit of 3,072" in desk.command("/context")


def test_compact_is_a_turn_that_leaves_the_files_and_an_unfinished_commit_alone(desk):
    assert "nothing to compact" in desk.open().command("/compact")
    chat(desk)
    hook = desk.hook("pre-commit", "exit 1")
    desk.turn(writes("pear"), state="completed_uncommitted")
    with refused("bad_request"):
        desk.command("/compact 1")
    desk.command("/compact 4")
    assert purposes(desk.wait("completed")) == [("summary", "complete")]
    assert "Summary" in desk.command("/context")

    hook.unlink()
    assert desk.do(q.RetryCommit).commit
    desk.turn(says("Hello."))
    assert "/compact" not in desk.model.heard()
    assert "Filler" not in desk.model.latest()


def test_a_hundred_steps_with_a_compaction_end_in_a_commit_on_the_recommended_settings(desk):
    desk.forget_settings()
    desk.model.listing = [{"id": "scripted", "context_length": 16_384}]
    desk.ask(q.SaveSetup("compatible", desk.model.url, "scripted", "never"))
    del desk.env["TINYHARNESS_BASE_URL"]
    desk.open({"count.py": "COUNT = 0\n", "notes": "Apples. " * 200})
    for n in range(25):
        thought = says(f"Round {n}. " + "Thinking. " * 120, call("file_read", path="notes", limit=n + 1))
        check = runs(f"grep -c 'COUNT = {n + 1}' count.py")
        desk.model.first(
            thought, uses("grep", pattern=f"= {n}"), edits("count.py", f"= {n}", f"= {n + 1}"), check
        )

    turn = desk.turn(says("Counted."), *[says("Counted.")] * 100, prompt="Count to 25, one at a time.")

    assert desk.git("show", f"{turn.commit}:count.py") == "COUNT = 25"
    assert purposes(turn).count(("turn", "complete")) == 101
    assert ("summary", "complete") in purposes(turn)
    assert max(sizes(desk)) < 16_384 * 4
    for request in desk.model.requests:
        assert_well_formed(request)
        assert "Count to 25, one at a time." in request["messages"][1]["content"]
