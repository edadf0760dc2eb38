import json
from pathlib import Path

import pytest

from protocol import requests as q
from supervisor.workflows.built_in_evals import BUILT_IN
from tests.support.desk import put, refused, snapshot
from tests.support.model import call, edits, says, uses, writes

SOLUTIONS = {
    "fix-failing-test": [edits("calc.py", "a - b", "a + b")],
    "read-and-explain": [uses("file_read", path="calc.py"), says("ADD subtracts.")],
    "small-refactor": [uses("shell", command="sed -i s/greet_user/welcome_user/ greeting.py main.py")],
    "add-feature": [edits("calc.py", "def add", "def mul(a, b):\n    return a * b\n\n\ndef add")],
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_check_of_a_built_in_fixture_fails_untouched_and_passes_once_solved(desk, name):
    desk.env["APPROVAL_POLICY"] = "always"
    assert [check.passed for check in desk.ask(q.Evaluate(name)).checks] == [False] * len(
        BUILT_IN[name]["checks"]
    )
    desk.model.plays(*SOLUTIONS[name])
    assert desk.ask(q.Evaluate(name)).passed


def test_a_fixture_file_runs_in_a_copy_without_hooks_and_sets_the_exit_code(desk):
    desk.configure(hooks={"PreToolUse": [{"hooks": [{"type": "command", "command": "exit 2"}]}]})
    start = put(desk.root / "evals/start/f", "bad").parent
    checks = [{"type": "fileContains", "path": "f", "needle": "good"}, {"type": "gitClean"}]
    fixture = {"id": "mine", "prompt": "Mend.", "workspace": "start", "checks": checks}
    file, before = put(desk.root / "evals/mine.json", json.dumps(fixture)), snapshot(start)
    desk.start()
    desk.model.plays(writes("f", "good"))
    result = desk.json("--model", "understudy", "--eval", "evals/mine.json", exit_code=1)
    assert [check["passed"] for check in result["checks"]] == [True, False]
    assert snapshot(start) == before
    assert (result["model"], result["steps"], result["toolCalls"]) == ("understudy", 2, ["file_write"])
    assert "Mend." in Path(result["transcriptPath"]).read_text()
    put(file, json.dumps(fixture | {"checks": checks[:1]}))
    done = desk.cli(f"--eval={file}")
    assert (done.returncode, done.stdout.split()[0]) == (0, "PASS")

    (desk.root / "evals/link").symlink_to(start)
    outside = {"checks": [{"type": "fileContains", "path": "../f", "needle": "x"}]}
    for bad in (
        {"workspace": "../evals/start"},
        {"workspace": str(start)},
        {"workspace": "link"},
        {"checks": []},
        outside,
        {},
    ):
        if not bad:
            (start / "link").symlink_to("/etc/hostname")
        put(file, json.dumps(fixture | bad))
        with refused("bad_config"):
            desk.ask(q.Evaluate(str(file)))


def test_eval_compares_models_on_prompts_and_runs_no_tool(desk):
    prompts = put(desk.root / "prompts.txt", "\ufeff# Easy ones\r\nName a pear\r\n\r\n")
    desk.open().model.plays(says("Let me.", call("file_write", path="pear", content="")))
    saved = (
        desk.flow(f"/eval {prompts} scripted,openai:understudy").rpartition("Saved as `")[2].partition("`")[0]
    )
    results = json.loads(Path(saved).read_text())
    assert [(result["model"], result["toolsOn"]) for result in results] == [
        (m, on) for m in ("scripted", "understudy") for on in (False, True)
    ]
    assert (results[1]["prompt"], results[1]["output"]) == (
        "Name a pear",
        "Let me. [file_write]",
    )
    assert desk.status() == []


def test_agent_evals_and_battles_make_a_table(desk):
    desk.open().model.first(*SOLUTIONS["fix-failing-test"], says("Done."))
    table = desk.flow("/play battle fix-failing-test scripted,understudy", "failed")
    assert "| scripted | PASS | 2 |" in table
    assert "| understudy | FAIL | 1 |" in table
    assert desk.status() == []
    desk.model.plays(*SOLUTIONS["read-and-explain"])
    assert "/evals/agent-" in desk.flow("/eval agent read-and-explain")


def test_the_playground_is_a_session_of_its_own_that_can_be_scored_again_and_left(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    home = desk.open().id
    assert "small-refactor" in desk.command("/play")
    with refused("bad_request"):
        desk.command("/play exit")
    desk.model.plays(says("Not today."))
    desk.attend(desk.ask(q.Show(desk.do(q.RunCommand, "/play add-feature").session)))
    assert "**FAIL**" in desk.report("failed")
    desk.turn(*SOLUTIONS["add-feature"], state="awaiting_approval")
    desk.allow("completed")
    assert "**PASS**" in desk.flow("/play score")
    assert desk.do(q.RunCommand, "/play exit").session == home


@pytest.mark.parametrize("line", ["/backend shed", "/models shed/small"])
def test_another_backend_in_the_playground_is_reached_at_its_own_address(desk, line):
    desk.configure(providers={"shed": {"baseUrl": desk.dead_url, "model": "small"}})
    desk.attend(desk.ask(q.Show(desk.open().do(q.RunCommand, "/play add-feature").session)))
    desk.report("failed")
    desk.command(line)
    assert desk.model.url not in desk.command("/config")


def test_a_needle_is_found_with_the_space_at_either_end_of_a_file(desk):
    checks = [{"type": "fileContains", "path": "f", "needle": needle} for needle in ("  pear\n", "pear\n\n")]
    fixture = {"id": "mine", "prompt": "Look.", "files": {"f": "  pear\n"}, "checks": checks}
    file = put(desk.root / "mine.json", json.dumps(fixture))
    assert [check.passed for check in desk.ask(q.Evaluate(str(file))).checks] == [True, False]


def test_a_fixture_that_lacks_a_field_is_refused_by_its_name(desk):
    file = put(desk.root / "mine.json", '{"id": "mine", "checks": []}')
    with refused("bad_config") as caught:
        desk.ask(q.Evaluate(str(file)))
    assert caught.value.message.startswith(f"{file}: Object missing required field `prompt`")
