import json
import threading

import pytest

from protocol import requests as q
from protocol.errors import Refusal
from supervisor.commands.flags import Flags
from supervisor.workflows import documents, plans
from supervisor.workflows.documents import done_criteria
from tests.support.desk import put, refused
from tests.support.model import fails, hangs, says, writes
from tests.support.projects import CHECKED, with_quick_tests

SPEC = (
    "# Goal\nPears.\n\n### done criteria:\r\n\r\n- [ ] A pear is there\r\n2. It is ripe\r\n\r\n"
    "## Open Questions\n- None"
)


def scores(value, *feedback):
    names = ("Quality", "Originality", "Craft", "Functionality")
    return says(
        json.dumps({"scores": [{"name": name, "score": value} for name in names], "feedback": feedback})
    )


def round_of(content, critique):
    return writes("pear", content), says("Tried."), critique


@pytest.fixture
def desk(desk):
    desk.configure(rubric={"allowCloud": True}, iterate={"evaluatorModel": "critic"})
    return with_quick_tests(desk).open(CHECKED)


def test_fix_goes_round_by_round_each_with_its_commit_and_resumes_in_its_round(desk):
    desk.model.first(
        writes("f", "worse"), says("Tried."), hangs("Second round"), writes("f", "good"), says("Fixed.")
    )
    desk.command("/fix all --attempts=3")
    desk.await_text("Second round")
    assert desk.show().workflow.progress == "Round 2 of 3"
    with refused("session_busy"):
        desk.command("/fix")
    desk.kill("supervisor")
    assert desk.report() == "The tests pass, after 2 rounds."
    assert "f is not good" in desk.model.latest()
    assert [desk.git("show", f"{desk.branch}{up}:f") for up in ("", "^", "^^")] == ["good", "worse", "bad"]
    assert desk.flow("/fix") == "The tests already pass."
    assert "already pass" in desk.cli("wait", desk.id).stdout
    desk.do(q.Undo)
    desk.model.plays(says("I cannot."))
    assert (desk.work / "f").read_text() == "worse"
    assert "still fail, after 1 round" in desk.flow("/fix --attempts 1", "failed")
    desk.assert_sound()


def test_a_round_asks_unless_yolo_and_its_client_keeps_control(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.model.plays(writes("f", "good"))
    desk.command("/fix")
    desk.wait("awaiting_approval")
    with refused("not_in_control"):
        desk.ask(q.Cancel(session=desk.id), "browser")
    desk.do(q.Cancel)
    assert "Stopped by you" in desk.report("failed")
    assert desk.flow("/fix --yolo") == "The tests pass, after 1 round."


def test_iterate_feeds_the_critics_words_back_until_the_threshold(desk):
    desk.model.first(*round_of("green", scores(5, "Let it ripen.")), *round_of("ripe", scores(8)))
    assert (
        desk.flow("/iterate Grow a  pear --threshold 7.5")
        == "It reached the threshold of 7.5. The tests were not run. Scores: 5, 8."
    )
    first, _, critic, second, *_ = desk.model.requests
    assert first["messages"][-1]["content"] == "Grow a  pear"
    assert "Let it ripen." in second["messages"][-1]["content"]
    assert critic["model"] == "critic"
    assert "+green" in critic["messages"][-1]["content"]


def test_a_critic_that_cannot_be_read_is_asked_again_with_a_schema_and_never_counts_as_zero(desk):
    desk.model.first(*round_of("green", says("Lovely.")), *round_of("ripe", says("Not JSON")))
    desk.model.queries = [scores(5, "Let it ripen."), says("Still not.")]
    report = desk.flow("/iterate Grow", "failed")
    assert "could not be read" in report
    assert report.endswith("Scores: 5.")
    again = [request for request in desk.model.side_requests if "response_format" in request]
    assert [request["response_format"]["type"] for request in again] == ["json_schema"] * 2
    assert "Lovely." in again[0]["messages"][-1]["content"]


def test_a_hosted_model_is_asked_about_once_for_the_project(desk):
    desk.configure()
    with refused("bad_request"):
        desk.command("/iterate More")
    for expected in (1, 0):
        desk.open().model.first(says("Fine."), scores(9))
        assert len(desk.answering("/auto Pears", "yes", "yes")[1]) == expected
        assert "reached the threshold" in desk.report()
    desk.command("/approvals revoke c1")
    assert desk.answering("/auto Pears")[0].query


def test_auto_needs_every_criterion_and_keeps_its_scores_and_spending_through_a_crash(desk):
    price = {"inputUsd": 1000, "outputUsd": 0}  # Each request costs 7 cents.
    desk.configure(rubric={"allowCloud": True}, models={"scripted": price})
    put(desk.repo / ".small-harness/spec.md", "\ufeff" + SPEC)
    desk.model.first(*round_of("green", scores(9)), hangs("Second round"), *round_of("ripe", scores(9.5)))
    desk.model.queries = [says('{"met": [1], "unmet": [2]}')] * 2
    with refused("bad_request"):
        desk.command("/auto --spec")
    desk.command("/auto --spec --cloud --budget $0.6")
    desk.await_text("Second round")
    desk.kill("supervisor")
    report = desk.report("failed")
    (cut_off,) = (
        attempt for turn in desk.show().turns for attempt in turn.attempts if attempt.state == "interrupted"
    )
    spent = 0.7 + cut_off.usage.input_tokens / 1000
    assert f"It has spent ${spent:.4f}, of a budget of $0.6. Scores: 9, 9.5." in report
    asked = desk.model.requests[-3]["messages"][-1]["content"]
    assert "not met yet:\n- It is ripe" in asked
    assert desk.show().workflow.known_usd == pytest.approx(spent)
    report = (desk.work / ".small-harness/auto-report.md").read_text()
    assert "| 2 | 9.5 | 1 of 2 |" in report
    assert "**Not met**: It is ripe" in report
    assert desk.status() == []
    desk.model.first(*round_of("riper", scores(9)))
    desk.model.queries = [says('{"met": ["1", 2]}')]
    assert "reached the threshold" in desk.flow("/auto Ripen --cloud")


def test_auto_ends_on_a_stall_a_deadline_or_a_stop_and_always_reports(desk):
    report = desk.work / ".small-harness/auto-report.md"
    assert "deadline" in desk.flow("/auto Pears --cloud --deadline 0s", "failed")
    assert desk.model.requests == []
    desk.model.first(*[says("Fine as it is."), scores(4)] * 4)
    assert "stalled" in desk.flow("/auto Pears --cloud", "failed")
    assert "| 4 | 4 |" in report.read_text()
    desk.model.first(writes("pear"), hangs())
    desk.command("/auto Plums --cloud")
    desk.await_text("Thinking")
    desk.do(q.Cancel)
    assert "Stopped by you" in desk.report("failed")
    assert "Plums" in report.read_text()
    assert desk.status() == ["??", "pear"]


def test_auto_starts_afresh_when_the_context_fills(desk):
    desk.command("/context modelTokens=4000 autoCompact=false")
    desk.model.first(says("Rambling. " * 400), scores(1), says("Brief."), scores(9))
    desk.model.queries = [says("## Done\nTalked.")]
    desk.flow("/auto Pears --cloud --reset-at 0.5")
    second = json.dumps(desk.model.requests[2])
    assert "Talked." in second
    assert "Rambling" not in second


def test_a_specification_is_written_shown_validated_and_undone(desk):
    desk.model.queries = [says(SPEC), says('So: {"met": [1, 2], "unmet": [2]}'), fails(400, "No")]
    assert desk.flow("/plan run a pear stall") == "Wrote `.small-harness/spec.md`."
    shown = desk.do(q.RunCommand, "/plan show")
    assert shown.markdown
    assert "## Out of Scope" in shown.text
    assert shown.text.count("Goal") == 1
    assert "1 of 2 done criteria" in desk.flow("/plan validate", "failed")
    assert desk.model.side_requests[-1]["model"] == "critic"
    assert "as an outline" in desk.flow("/plan Sell plums --export docs/plums.md")
    assert desk.committed() == ["docs/plums.md"]
    desk.do(q.Undo), desk.do(q.Undo)
    assert not (desk.work / ".small-harness").exists()


def with_a_planner(desk, *plans):
    """The planner answers with these lists of tasks, one after the other."""

    def ref(model):
        return {"backend": "openai", "model": model}

    desk.configure(
        modelSystem={
            "orchestrators": {"low": ref("planner")},
            "coders": {"low": ref("small"), "high": ref("large")},
        }
    )
    desk.model.queries = [says(json.dumps({"tasks": tasks})) for tasks in plans]


STALL_TASKS = [
    {
        "id": "Sell it",
        "role": "review",
        "prompt": "Sell.",
        "complexity": "high",
        "dependsOn": ["Pick"],
        "effort": "max",
    },
    {
        "id": "Pick",
        "role": "investigate",
        "prompt": "Pick.",
        "complexity": "low",
        "status": "done",
        "assignedModel": {"backend": "xai", "model": "x"},
    },
    {"id": "count", "dependsOn": ["sell-it"]},
]


def test_the_planners_tasks_are_saved_only_if_they_can_be_ordered(desk):
    with_a_planner(desk, [{"id": "a", "dependsOn": ["a"]}], STALL_TASKS)
    assert "wait for each other" in desk.flow("/plan route Run a stall", "failed")
    assert not (desk.work / ".small-harness").exists()
    assert "| sell-it | pending | high | pick |" in desk.flow("/plan route Run a stall")
    assert desk.model.side_requests[-1]["model"] == "planner"


def test_a_plan_runs_in_order_on_each_tasks_model_and_stops_at_a_failure(desk):
    with_a_planner(desk, STALL_TASKS)
    desk.flow("/plan route Run a stall")
    desk.model.plays(says("Nine pears."))
    desk.model.queries = [says('{"met": [1]}')] * 2
    assert "1 of 3 tasks" in desk.flow("/plan execute --max 1")
    assert "modelSystem.coders.medium is not set" in desk.flow("/plan run", "failed")
    picked, sold = desk.model.requests
    assert (picked["model"], sold["model"], sold["reasoning_effort"]) == ("small", "large", "max")
    assert "pick: Nine pears." in sold["messages"][-1]["content"]
    assert "| count | failed |" in desk.command("/plan status")
    assert desk.ask(q.GetSettings(desk.id)).model == "scripted"


def test_a_task_is_done_only_if_its_acceptance_is_shown_to_be_met(desk):
    tasks = [
        {"id": name, "acceptance": ["A pear is there"]} for name in ("claimed", "unread", "real", "unmet")
    ]
    put(desk.repo / ".small-harness/plan.json", json.dumps({"tasks": tasks}))
    desk.model.first(says("I did it."), says("Me too."), writes("pear"), says("Written."), says("I failed."))
    met = says('{"met": [1]}')
    desk.model.queries = [met, says("Hm."), says("Hm."), met, says('{"unmet": [1]}')]
    report = desk.flow("/plan execute", "failed")
    assert report.endswith("The task unmet failed. 1 of 4 tasks are done, and 2 unverified.")
    assert "| claimed | unverified |" in report
    assert "| real | done |" in report
    shown = desk.cli("show", desk.id).stdout
    assert "/plan: Task 3 of 4: real" in shown
    assert "Task unmet: Failed. Not met: A pear is there" in shown
    assert '"met"' not in shown
    assert "Do only this task" not in shown


def test_a_prompt_sent_during_a_workflow_runs_between_two_of_its_turns(desk):
    gate = threading.Event()
    desk.model.first(says("Looking", gate), says("Tuesday."), writes("f", "good"), says("Fixed."))
    desk.command("/fix all")
    desk.await_text("Looking")
    own = desk.begin(prompt="What day is it?")
    gate.set()
    assert "2 rounds" in desk.report()
    assert desk.wait("completed", own.id).answer == "Tuesday."


@pytest.mark.parametrize(
    "tasks", [[], [{"id": "a"}, {"id": "A"}], [{"id": "a", "dependsOn": ["b"]}], [{"id": "!"}], [{}]]
)
def test_an_invalid_plan_is_refused(tasks):
    with pytest.raises(Refusal, match="not valid"):
        plans.checked({"tasks": tasks})


def test_flags_leave_prose_as_it_was_typed():
    flags = Flags("Don't  split --MAX=3 a-b --yolo -x -m 'Say --yolo'", ("--max=", "--yolo", "-m…"))
    assert (flags.prose, flags.number("--max", 1, 5), flags.text("-m")) == (
        "Don't  split a-b -x",
        3,
        "Say --yolo",
    )
    for text in ("--nonesuch", "--max"):
        with pytest.raises(ValueError, match=text):
            Flags(text, ["--max="])
    assert documents.done_criteria(SPEC) == ["A pear is there", "It is ripe"]


@pytest.mark.parametrize(
    ("text", "message", "is_sure"),
    [
        ('commit -m "Mend f" --yes', "Mend f", True),
        ("commit -m='Mend f' --YES", "Mend f", True),
        ('commit --yes -m "Mend f\n\nIt was bad."', "Mend f\n\nIt was bad.", True),
        ('commit -m "Say "no" - or --yes"', 'Say "no" - or --yes', False),
        ("commit -m Accept --yes", "Accept --yes", False),
    ],
)
def test_a_flag_may_follow_a_text_only_if_that_is_quoted(text, message, is_sure):
    flags = Flags(text, ("--yes", "-m…"))
    assert (flags.prose, flags.text("-m"), flags.has("--yes")) == ("commit", message, is_sure)


def test_no_break_spaces_lose_no_criterion():
    assert done_criteria(SPEC.replace(" ", "\xa0")) == ["A\xa0pear\xa0is\xa0there", "It\xa0is\xa0ripe"]


@pytest.mark.parametrize("level", ["#", "##"])
def test_criteria_under_subheadings_count_and_those_of_the_next_section_do_not(level):
    spec = f"{level} Done Criteria\n- Picked\n### Quality\n- Ripe\n## Open Questions\n- Which tree?\n"
    assert done_criteria(spec) == ["Picked", "Ripe"]
