import json
from pathlib import Path

from protocol import requests as q
from tests.support.desk import put
from tests.support.model import assert_well_formed, call, fails, hangs, says, uses, writes


def offered(request):
    return [tool["function"]["name"] for tool in request["tools"]]


def test_a_task_has_a_fresh_read_only_conversation_and_only_its_answer_comes_back(desk):
    desk.open({"secret-garden": "Quince."}).model.first(
        says(call("task", task="What grows?"), call("file_write", 1, path="after", content="")),
        says(call("file_read", path="secret-garden"), call("file_read", 1, path="/etc/hostname")),
        writes("sneaked"),
        says("A fruit."),
    )
    turn = desk.turn(says("Done."), says("Done."))
    helper = desk.model.requests[3]
    assert "Tend" not in json.dumps(helper)
    assert offered(helper) == [
        "file_read",
        "grep",
        "list_dir",
        "glob",
        "repo_search",
    ]
    assert "cannot ask" in helper["messages"][4]["content"]
    assert "no tool 'file_write'" in helper["messages"][6]["content"]
    assert desk.results()[0] == {"summary": "A fruit.", "input_tokens": 210, "output_tokens": 21}
    assert "Quince" not in desk.model.latest() + Path(desk.session.transcript).read_text()
    assert turn.usage.input_tokens == 70 * 6
    assert desk.committed() == ["after"]


def test_a_task_goes_on_from_where_a_kill_left_it(desk):
    desk.open().model.first(uses("task", task="Look."), uses("list_dir"), hangs(), says("Found."))
    desk.begin()
    desk.model.await_requests(3)
    desk.kill("supervisor")
    turn = desk.wait("completed")
    assert desk.model.requests[3] == desk.model.requests[2]
    assert desk.results()[0]["summary"] == "Found."
    assert [(operation.tool, operation.state) for operation in turn.operations] == [
        ("task", "succeeded"),
        ("list_dir", "succeeded"),
    ]


def test_a_task_that_fails_runs_on_or_is_stopped_leaves_one_result(desk):
    desk.open().model.first(uses("task", task="A"), fails(400, "Not today."), uses("task", task="B"))
    desk.model.first(*[uses("list_dir")] * 12, uses("task", task="C"), hangs())
    desk.begin()
    desk.model.await_requests(17)
    desk.change(q.Cancel, state="interrupted")
    desk.turn()
    failed, endless, stopped = desk.results()
    assert "Not today" in failed["error"]
    assert "limit of 12 steps" in endless["summary"]
    assert stopped["error"]
    assert_well_formed(desk.model.requests[-1])


def test_a_critics_scores_are_weighed_by_us_and_it_can_run_the_tests(desk):
    desk.configure(tools=["critique"])
    desk.open({"test_a.py": "def test_a(): pass\n"}).turn(uses("critique", target="The tests"))
    assert "rubric.allowCloud" in desk.results()[0]["feedback"][0]

    desk.env["APPROVAL_POLICY"] = "always"
    desk.configure(tools=["critique"], rubric={"allowCloud": True, "liveVerify": True})
    put(
        desk.repo / ".small-harness/rubric.md",
        "\ufeff# Taste (Weight: 3)\r\nSweet.\r\n## Size (weight: 1)\r\n",
    )
    verdict = {"scores": [{"name": "TASTE", "score": 12}], "feedback": ["Bigger."], "pass": False}
    desk.model.first(uses("critique", target="It"), uses("verify"), says(f"So: {json.dumps(verdict)}"))
    desk.model.first(uses("critique", target="It again"), says("Lovely."), says("Done."))
    desk.turn()
    scored, unread = desk.results()[-2:]
    assert (scored["weighted_total"], scored["pass"], unread["pass"], unread["parsed"]) == (
        7.5,
        True,
        False,
        False,
    )
    assert "\npassed: 1\n" in desk.model.requests[4]["messages"][-1]["content"]
