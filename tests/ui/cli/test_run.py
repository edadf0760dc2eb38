import json

from protocol import requests as q
from tests.support.desk import put
from tests.support.model import call, fails, runs, says, writes

PNG = b"\x89PNG\r\n\x1a\n" + bytes(30)


def in_the_repository(desk, files=None):
    desk.commit_files({"README.md": "Apples.\n", **(files or {})})
    desk.cwd = desk.repo
    desk.start()


def with_a_provider_of_opencodes(desk):
    provider = {"options": {"baseURL": "{env:BOX}"}, "models": {"small": {}, "org/large": {}}}
    desk.env |= {
        "BOX": desk.model.url,
        "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"box": provider}}),
    }
    in_the_repository(desk, {".opencode/commands/pick.md": "Pick $1 from @README.md"})


def test_models_are_named_as_opencode_names_them(desk):
    with_a_provider_of_opencodes(desk)
    assert desk.json("models") == ["box/org/large", "box/small", "openai/scripted", "openai/understudy"]
    assert desk.open().command("/models box/small") == "This session now uses small on box."
    refusal = desk.json("run", "-c", "-m", "nowhere/x", "Hi", exit_code=1)["error"]
    assert "'nowhere' cannot be used" in refusal["message"]


def test_run_takes_opencodes_flags(desk):
    with_a_provider_of_opencodes(desk)
    files = put(desk.root / "notes.txt", "\ufeffRipe in May."), put(desk.root / "pear.png", PNG)
    desk.model.plays(says("First."))
    flags = "--title", "Harvest", "-m", "box/org/large", "--agent", "plan", "-f", files[0], "-f", files[1]
    assert desk.cli("run", *flags, "Explain", "this", stdin="Piped in.").stdout == "First.\n"
    assert desk.model.requests[-1]["model"] == "org/large"
    assert all(
        text in desk.model.latest()
        for text in ("Explain this", "Piped in.", "Ripe in May.", "image/png", "planning")
    )

    (session,) = desk.ask(q.ListSessions())
    desk.model.plays(says(), writes("pear.txt"))
    turn = desk.json("run", "-s", session.id[:6], "--command", "pick", "--merge", "pears")
    assert (session.title, turn["prompt"], turn["route"]["model"]) == (
        "Harvest",
        "Pick pears from @README.md",
        "scripted",
    )
    assert (desk.repo / "pear.txt").exists()
    assert "First." in desk.model.latest()


def test_format_json_prints_opencodes_events_and_what_would_ask_is_denied(desk):
    desk.env["APPROVAL_POLICY"] = "dangerous-only"
    in_the_repository(desk)
    desk.model.plays(
        says("Looking.", call("shell", command="cat README.md")), runs("rm README.md"), fails(400, "No more.")
    )
    done = desk.cli("run", "--format", "json", "Look")
    events = [json.loads(line) for line in done.stdout.splitlines()]
    step = ["step_start", "tool_use", "step_finish"]
    assert [event["type"] for event in events] == [
        "step_start",
        "text",
        *step[1:],
        *step,
        "step_start",
        "step_finish",
        "error",
    ]
    text, looked, finished, _, denied = (event["part"] for event in events[1:6])
    assert (text["text"], looked["state"]["output"].strip(), denied["state"]["status"]) == (
        "Looking.",
        "Apples.",
        "error",
    )
    assert (finished["reason"], finished["tokens"]["total"]) == ("tool-calls", 77)
    assert done.returncode == 1
    assert "No more." in events[-1]["error"]["data"]["message"]
    assert {event["sessionID"] for event in events} == {desk.ask(q.ListSessions())[0].id}
