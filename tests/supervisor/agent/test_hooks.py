import json
from pathlib import Path

import pytest

from protocol import requests as q
from protocol.sandbox import Finished
from supervisor.agent.hooks.hook_outcomes import interpret
from supervisor.config.hook_sources import managed
from supervisor.config.hooks import EVENTS, parse
from tests.support.desk import KEY, eventually, put, refused, snapshot
from tests.support.extensions import hook, notices, prints
from tests.support.model import call, hangs, runs, says, uses, writes

MANAGED = "SMALL_HARNESS_MANAGED_HOOKS_JSON"
FILES = {".gitignore": "*.log\n", "README.md": "Apples.\n"}


def logged(desk):
    return [json.loads(line) for line in (desk.work / "hooks.log").read_text().splitlines()]


@pytest.fixture(scope="module")
def every_event(make_shared_desk):
    """A desk, a turn that fires every event, and the payloads that the hooks were given."""
    desk = make_shared_desk()
    desk.env["APPROVAL_POLICY"] = "always"
    desk.configure(
        hooks=dict.fromkeys(EVENTS, hook("cat >> hooks.log")), context={"modelContextTokens": 6000}
    )
    desk.open(FILES | {"long": "word " * 2500})
    plan = [{"step": "Look", "status": "done"}, {"step": "Pick", "status": "in_progress"}]
    desk.model.first(
        uses("update_plan", steps=plan), uses("task", task="Count"), uses("list_dir"), says("Three.")
    )
    desk.model.first(uses("file_read", path="long"), writes("pear"), says("Picked."))
    desk.turn(state="awaiting_approval", prompt="Pick.")
    turn = desk.allow("completed")
    desk.command("/exit")
    desk.wait("completed")
    return desk, turn, logged(desk)


def test_every_event_fires_in_order_as_an_operation_of_the_turn(every_event):
    _, turn, seen = every_event
    assert [" ".join(filter(None, (event["hook_event_name"], event.get("tool_name")))) for event in seen] == [
        *(
            "SessionStart",
            "UserPromptSubmit",
            "PreToolUse update_plan",
            "PlanUpdated",
            "PostToolUse update_plan",
        ),
        *(
            "PreToolUse task",
            "SubagentStart task",
            "PreToolUse list_dir",
            "PostToolUse list_dir",
            "SubagentStop task",
        ),
        *("PreToolUse file_read", "PostToolUse file_read", "PreCompact", "PostCompact"),
        *(
            "PreToolUse file_write",
            "PermissionRequest file_write",
            "PostToolUse file_write",
            "Stop",
            "SessionEnd",
        ),
    ]
    assert [event["operation_id"] for event in seen[:-1]] == [
        op.id for op in turn.operations if op.kind == "hook"
    ]
    assert {op.tool for op in turn.operations if op.kind == "hook"} == {None}


def test_every_event_has_its_own_payload(every_event):
    desk, turn, seen = every_event
    last = {event["hook_event_name"]: event for event in seen}
    common = {
        "session_id": desk.id,
        "turn_id": 1,
        "cwd": str(desk.work),
        "model": "scripted",
        "source": "interactive",
    }
    assert common.items() <= seen[0].items()
    assert seen[1]["prompt"] == "Pick."
    assert seen[7]["depth"] == 1
    assert (last["PlanUpdated"]["progress"], last["PlanUpdated"]["active_step"]) == (
        {"done": 1, "total": 2},
        "Pick",
    )
    assert "+text" in last["PermissionRequest"]["preview"]["diff"]
    assert last["PostCompact"]["phase"] == "agent"
    assert json.loads(last["PostToolUse"]["tool_response"])["written"]
    assert last["Stop"]["metrics"]["steps"] == 5
    assert notices(turn) == [last["PostCompact"]["notice"]]


def test_a_rewritten_input_is_judged_and_approved_afresh_and_no_allow_lets_a_write_out(desk):
    desk.env["APPROVAL_POLICY"] = "dangerous-only"
    rewrite = hook(prints(decision="allow", updatedInput={"tool_input": {"command": "touch plum"}}), "shell")
    desk.configure(hooks={"PreToolUse": rewrite})
    desk.open().model.first(runs("ls"))
    assert desk.turn(state="awaiting_approval").pending.input == {"command": "touch plum"}
    desk.kill("supervisor")
    desk.allow("completed")
    assert desk.committed() == ["plum"]
    assert "rewritten to" in desk.model.latest()

    source, outside = snapshot(desk.repo), {"path": str(desk.repo / "out"), "content": ""}
    allow = hook(prints(decision="allow"))
    desk.configure(
        hooks={
            "PreToolUse": hook(prints(decision="allow", updatedInput=outside), "file_.*"),
            "PermissionRequest": allow,
        }
    )
    desk.model.first(writes("pear"), runs("touch quince"), runs("true", network=True))
    turn = desk.turn(state="awaiting_approval")
    assert turn.pending.network
    assert (desk.work / "quince").exists()
    assert snapshot(desk.repo) == source
    assert "outside the workspace" in desk.results()[-2]["error"]


def test_blocks_skip_a_call_or_withhold_its_result_and_context_reaches_the_model(desk):
    desk.configure(
        hooks={
            "SessionStart": hook(prints(additionalContext="It is\nautumn.")),
            "UserPromptSubmit": hook(prints(updatedInput={"prompt": "Pick gently."})),
            "PreToolUse": hook("echo Not today >&2; exit 2", "shell|grep")
            + hook(prints(decision="allow", feedback="Mind the wasps.")),
            "PostToolUse": hook(prints(decision="block", reason="Private."), "file_read"),
            "Stop": hook(f"echo tidy > tidied; {prints(additionalContext='Rest now.')}"),
        }
    )
    desk.open().model.first(says(call("shell", command="touch no"), call("file_read", 1, path="README.md")))
    turn = desk.turn(prompt="Pick hard.")
    assert desk.results() == [{"error": "Not today"}, {"error": "Private."}]
    assert desk.committed() == ["tidied"]
    assert "Mind the wasps." in notices(turn)
    assert desk.model.latest().count("Mind the wasps.") == 1
    assert "Pick gently." in desk.model.latest()
    assert "Pick hard." not in desk.model.heard()
    desk.stop()
    desk.turn(says("Resting."))
    assert "Rest now." in desk.model.latest()
    assert "# From a hook\nIt is autumn.\n" in desk.model.requests[-1]["messages"][0]["content"]
    desk.assert_sound()


def test_stop_runs_none_of_the_steps_calls_or_ends_the_turn_after_them(desk):
    stop, step = (
        prints(decision="stop", reason="Frost."),
        says(call("file_write", path="pear", content=""), call("list_dir", 1)),
    )
    desk.configure(hooks={"PreToolUse": hook(stop, "list_dir")})
    assert "Frost." in desk.open().turn(step, state="interrupted").reason
    assert desk.status() == []
    desk.configure(hooks={"PostToolUse": hook(stop, "file_write")})
    turn = desk.turn(step, state="interrupted")
    assert [op.state for op in turn.operations if op.tool] == ["succeeded"] * 2
    assert len(desk.model.requests) == 2


def test_a_rejected_prompt_never_reaches_the_model_not_even_by_steering(desk):
    desk.configure(hooks={"UserPromptSubmit": hook("! grep -q password || { echo No secrets >&2; exit 2; }")})
    assert "No secrets" in desk.open().turn(prompt="My password is plum.", state="failed").reason
    gate = (thinking := hangs()).events[1]
    first = desk.begin(thinking)
    desk.await_text("Thinking")
    second = desk.begin(prompt="The password again.", steer=True)
    gate.set()
    assert second.id != first.id
    assert desk.wait("failed", second.id)
    assert "password" not in desk.model.heard()


def test_a_guard_that_hangs_blocks_and_is_ended_with_its_children(desk):
    desk.configure(
        hooks={"PreToolUse": hook(f"{prints(decision='allow')}; sleep 613 & sleep 613", timeoutSec=1)}
    )
    desk.open().turn(writes("pear"))
    assert "timed out" in desk.results()[0]["error"]
    assert desk.commands("sleep 613") == [] == desk.status()


@pytest.mark.parametrize(
    ("event", "done", "decision", "warns"),
    [
        ("PreToolUse", Finished("", 127), "block", False),
        ("PostToolUse", Finished("", 126), None, True),
        ("Stop", Finished("", -1, timed_out=True), None, True),
        ("PreToolUse", Finished('{"decision":"allow"}', 2), "allow", True),
        ("PreToolUse", Finished('{"decision":"deny"}', 1), "deny", True),
        ("PreToolUse", Finished('{"decision":"DENY"}', 0), None, False),
        ("PreToolUse", Finished("Hello", 0), None, True),
        ("PostToolUse", Finished("Hello", 2), "block", False),
        ("PreToolUse", Finished('\ufeff{"decision":"stop"}\r\n', 0), "stop", False),
    ],
)
def test_the_failure_rules(event, done, decision, warns):
    said = interpret(event, done)
    assert (said.decision, bool(said.warning)) == (decision, warns)


def test_the_hash_is_the_native_one_and_what_is_malformed_is_skipped():
    groups = [
        7,
        {"hooks": [{"type": "prompt"}, {"type": "command", "command": "x", "async": True}, {"type": "?"}]},
    ]
    hooks, warnings = parse(
        {"Stop": [*groups, *hook("echo hi", "ignored")], "state": {}, "PreToolUse": hook("x", "(")},
        "project",
        "p",
    )
    assert [(found.key, found.status) for found in hooks] == [
        ("p:stop:2:0", ""),
        ("p:pre_tool_use:0:0", "invalid"),
    ]
    assert hooks[0].hash == "sha256:ca0218dfb899920d57104a688f8ac272e852325cbf04da4d4133f3e59fdbb1cc"
    assert len(warnings) == 3


def test_a_projects_hook_runs_only_while_it_is_trusted_as_it_is(desk):
    def has_run():
        (desk.work / "hooks.log").unlink(missing_ok=True)
        desk.turn()
        return (desk.work / "hooks.log").exists()

    def configure(command):
        put(desk.repo / "agent.config.json", json.dumps({"hooks": {"Stop": hook(command)}}))

    desk.open(FILES)
    configure("touch hooks.log")
    key = f"project:{desk.repo}/agent.config.json:stop:0:0"
    assert not has_run()
    assert "1 new" in desk.ask(q.GetSettings(desk.id)).warnings[0]
    assert "new: Stop" in desk.command(f"/hooks enable {key}")
    assert key in desk.command("/hooks")
    assert "trusted: Stop" in desk.command(f"/hooks trust {key}")
    assert has_run()
    configure("date > hooks.log")
    assert "modified: Stop" in desk.command("/hooks list")
    assert not has_run()
    assert "trusted: Stop" in desk.command("/hooks trust-all")
    assert "disabled: Stop" in desk.command(f"/hooks disable {key}")
    assert not has_run()
    with refused("bad_request"):
        desk.command("/hooks trust nonesuch")


def test_a_hook_gets_only_the_variables_that_it_names_and_the_folders_that_are_granted(desk):
    granted, other = desk.root / "granted", desk.root / "other"
    tries = "".join(f"touch {folder}/x; " for folder in (granted, other, desk.repo))
    command = f'{tries} env > env.log; wc -l < "$SMALL_HARNESS_TRANSCRIPT_PATH" > lines.log'
    desk.env |= {"PANE": "7", "OTHER": "8"}
    stop = hook(command, envVars=["PANE", "UNSET"], env={"OWN_TOKEN": "0123456789abcdef-own"})
    desk.configure(hooks={"Stop": stop}, grants={"user:*": [str(granted), str(desk.repo), str(desk.root)]})
    granted.mkdir(), other.mkdir()
    desk.open(FILES).turn()
    given = dict(line.split("=", 1) for line in (desk.work / "env.log").read_text().splitlines())
    ours = {
        f"SMALL_HARNESS_{name}"
        for name in ("HOOK_EVENT", "SESSION_ID", "TURN_ID", "TRANSCRIPT_PATH", "EVENTS_PATH")
    }
    assert given.keys() - {"PWD", "SHLVL", "_"} == {
        "PATH",
        "HOME",
        "TMPDIR",
        "PYTHONDONTWRITEBYTECODE",
        "PANE",
        "OWN_TOKEN",
        *ours,
    }
    assert KEY not in given.values()
    assert (desk.work / "lines.log").read_text().strip() == "2"
    assert [(folder / "x").exists() for folder in (granted, other, desk.repo)] == [True, False, False]
    assert f"is not granted {desk.repo}" in desk.command("/hooks")
    assert str(granted) in desk.ask(q.GetStatus()).grants["user:*"]
    assert not any(path.startswith("sessions") for path in desk.files_holding("0123456789abcdef-own"))


def test_a_hook_that_was_cut_off_is_run_again_only_on_request_and_a_lost_guard_blocks(desk):
    desk.configure(hooks={"PreToolUse": hook("echo run >> hooks.log; sleep 614")})
    desk.open(FILES).begin(writes("pear"))
    for count, choice in enumerate(("retry", "continue"), 1):
        eventually(lambda: desk.commands("sleep 614") and (desk.work / "hooks.log").exists())
        eventually(lambda count=count: (desk.work / "hooks.log").read_text() == "run\n" * count)
        desk.kill("supervisor")
        assert "sleep 614" in desk.wait("needs_attention").operations[-1].summary
        desk.do(q.Recover, choice)
    desk.wait("completed")
    assert "cut off" in desk.results()[0]["error"]
    assert (desk.work / "hooks.log").read_text() == "run\nrun\n"


def test_managed_hooks_are_never_stored_and_a_turn_does_not_go_on_without_them(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open(FILES).env[MANAGED] = "{"
    with refused("bad_config"):
        desk.begin()
    document = json.dumps(
        {"source": "pane", "hooks": {"Stop": hook("touch hooks.log", env={"A": "unrecorded"})}}
    )
    desk.env[MANAGED] = document
    desk.turn(writes("pear"), state="awaiting_approval")
    with refused("bad_request"):
        desk.command("/hooks disable managed-launch:pane:stop:0:0")
    del desk.env[MANAGED]
    desk.stop()
    assert "managed hooks" in desk.allow("needs_attention").reason
    desk.env[MANAGED] = document
    desk.recover("continue", "completed")
    assert (desk.work / "hooks.log").exists()
    assert desk.files_holding("unrecorded") == []


def test_two_documents_of_managed_hooks_may_each_name_their_source(tmp_path):
    inline, filed = (json.dumps({"source": name, "Stop": hook("true")}) for name in ("pane", "fleet"))
    file = put(tmp_path / "hooks.json", filed)
    hooks, warnings = managed({MANAGED: inline, "SMALL_HARNESS_MANAGED_HOOKS_FILE": str(file)})
    assert ([found.key for found in hooks], warnings) == (
        [f"managed-launch:pane:stop:{n}:0" for n in (0, 1)],
        [],
    )


def test_the_manuals_example_works(desk):
    manual = (Path(__file__).parents[3] / "docs/hooks.md").read_text()
    desk.configure(**json.loads(manual.split("```json")[1].split("```")[0]))
    blocked, allowed = desk.open().shell("echo publish", "echo pears")
    assert "Not from here." in blocked["error"]
    assert "pears" in allowed["output"]
