import json

from protocol import requests as q
from tests.support.desk import eventually, put, refused
from tests.support.model import edits, says, writes

PROJECT = {
    ".gitignore": "__pycache__\n.pytest_cache\n",
    "crates.py": "SIZE = 3\n",
    "test_crates.py": "import crates\n\n\ndef test_size():\n    assert crates.SIZE == 3\n",
    "test_other.py": "def test_other():\n    pass\n",
}


def test_prompts_are_saved_filled_in_run_without_tools_and_carried_between_projects(desk):
    desk.open().turn(prompt="Count the apples.")
    desk.command("/prompt save count")
    desk.command("/prompt save greet.v2 Greet {{who}}.")
    assert "Edit" in desk.command("/prompt template blank")
    assert "error_message" in desk.command("/prompt builtin")
    assert "{{content}}" in desk.command("/prompt builtin explain")
    assert "Count the apples." in desk.command("/prompt list")
    for line in (
        "save ../out x",
        "save .hidden x",
        "run builtin:debug error_message=x",
        "run nonesuch",
        "delete nonesuch",
    ):
        with refused("bad_request"):
            desk.command(f"/prompt {line}")
    desk.model.queries = [says("Hello, all.")]
    desk.command('/prompt run greet.v2 who="the pickers"')
    assert (desk.wait("completed").prompt, desk.wait().answer) == ("Greet the pickers.", "Hello, all.")
    desk.turn()
    assert "Hello, all." in desk.model.latest()
    desk.command(f"/prompt export {desk.root}/prompts.json")
    desk.command("/prompt delete count")
    assert "count" not in desk.command("/prompt list")
    assert desk.command(f"/prompt import {desk.root}/prompts.json") == "Imported 3."
    assert "count" in desk.command("/prompt")


def test_a_batch_is_previewed_applied_wholly_or_not_at_all_and_undone(desk):
    before = desk.open({"a": "één\n", "b": "two\n"}).everything()

    def batch(name, old):
        change = {"type": "replace", "old_string": old, "new_string": "2"}
        operations = [
            {"filePath": "a", "operation": {"type": "insert", "position": "atEnd", "content": "梨\n"}},
            {"filePath": "b", "operation": change},
        ]
        return put(desk.root / name, "\ufeff" + json.dumps(operations, indent=1).replace("\n", "\r\n"))

    assert "+梨" in desk.do(q.RunCommand, f"/batch preview {batch('good', 'two')}").diff
    assert desk.everything() == before
    with refused("conflict"):
        desk.command(f"/batch apply {batch('bad', 'absent')}")
    with refused("bad_config"):
        desk.command(f"/batch apply {put(desk.root / 'torn', '[{')}")
    desk.command(f"/batch apply {desk.root}/good")
    assert desk.wait("completed").commit
    assert desk.committed() == ["a", "b"]
    desk.do(q.Undo)
    assert desk.everything() == before


def test_tests_run_on_request_and_in_ship_mode_after_an_edit(desk):
    def ran(line):
        desk.command(line)
        return desk.ask(q.ShowTurn(desk.id, desk.wait("completed").id)).steps[0].result

    assert "test_crates.py, test_other.py" in desk.open(PROJECT).command("/test discover")
    assert ran("/test run other")["passed"] == 1
    desk.configure(mode="ship")
    desk.turn(edits("crates.py", "3", "4"), says("Changed."))
    assert len(desk.model.requests) == 2
    assert desk.committed() == ["crates.py"]
    desk.turn(says("I see."))
    assert "tests failed" in desk.model.latest()
    assert "assert 4 == 3" in desk.model.latest()
    assert ran("/test smart")["selectedTests"] == ["test_crates.py"]
    assert "0 passed, 1 failed" in desk.cli("wait", desk.id).stdout


def test_the_test_run_after_an_edit_can_be_stopped(desk):
    desk.open(PROJECT).configure(mode="ship")
    waits = "import pathlib, time\npathlib.Path('begun').touch()\ntime.sleep(600)\n"
    desk.begin(writes("test_crates.py", waits), says("Changed."))
    eventually((desk.work / "begun").exists)
    assert desk.change(q.Cancel, state="interrupted").operations[-1].state == "cancelled"
