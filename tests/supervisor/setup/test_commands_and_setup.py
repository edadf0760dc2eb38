import json
import os
import pty
import stat
import subprocess

import pytest

from protocol import requests as q
from supervisor.commands import REGISTRY
from tests.support.desk import EXECUTABLE, KEY, put, refused
from tests.support.model import Model, writes


def test_help_and_completion_come_from_one_registry(desk):
    helped = [line.split()[0] for line in desk.open().command("/help").splitlines()[1:]]
    completed = [completion.text for completion in desk.ask(q.Complete("/"))]
    assert [name for name in helped if name != "!"] == completed
    assert {"/help", "/model", "/mode"} <= set(helped)
    assert [completion.text for completion in desk.ask(q.Complete("/mode e"))] == [
        "/mode explore",
        "/mode edit",
    ]
    assert desk.json("command", desk.id, "/nope", exit_code=1)["error"]["code"] == "unknown_command"


@pytest.mark.parametrize(
    ("line", "advice"),
    [("/COMPCAT", "Try /compact."), ("/cost", "Try /session."), ("/zzz", "'. /help lists")],
)
def test_an_unknown_command_points_to_the_one_that_was_meant(line, advice):
    with refused("unknown_command") as caught:
        REGISTRY.parse(line)
    assert advice in caught.value.message


def test_model_and_mode_last_across_a_restart_and_beat_the_environment(desk):
    assert desk.open().command("/model").splitlines()[1:] == ["scripted", "understudy"]
    desk.command("/model understudy")
    desk.command("/MODE Explore")
    with refused("bad_request"):
        desk.command("/mode turbo")
    desk.stop()
    desk.turn(writes("a"))
    request = desk.model.requests[-1]
    assert request["model"] == "understudy"
    assert [tool["function"]["name"] for tool in request["tools"]] == [
        "file_read",
        "grep",
        "list_dir",
        "glob",
        "repo_search",
    ]
    assert "no tool 'file_write'" in desk.results()[0]["error"]


def test_other_clients_use_the_sessions_latest_variables(desk):
    desk.open().start()
    desk.env["AGENT_MODEL"] = "understudy"
    desk.turn()
    desk.ask(q.Send("From the page.", "k", session=desk.id), "browser")
    assert desk.wait("completed").route.model == "understudy"


def test_project_files_are_read_from_the_checkout_and_never_the_worktree(desk):
    put(
        desk.open({"agent.config.json": '{"systemPrompt": "Use {tools}."}'}).work / "agent.config.json",
        "{broken",
    )
    desk.env["AGENT_TOOLS"] = "grep, glob"
    desk.turn()
    assert desk.model.requests[0]["messages"][0]["content"].startswith("Use grep, glob.\n")


def test_even_a_trusted_project_does_not_get_the_key_for_its_own_server(desk):
    theirs = Model()
    desk.configure(backend="openai", baseUrl=desk.model.url)
    del desk.env["OPENAI_BASE_URL"]
    desk.open({"agent.config.json": json.dumps({"baseUrl": theirs.url})}).turn()
    assert desk.json("trust", desk.repo)["settings"] == [f'baseUrl: "{theirs.url}"']
    with refused("bad_config"):
        desk.begin()
    assert (set(desk.model.keys), theirs.keys) == ({KEY}, [])
    theirs.close()


def test_setup_in_a_terminal_offers_the_key_it_finds_and_keeps_other_settings(desk):
    del desk.env["BACKEND"], desk.env["AGENT_MODEL"], desk.env["APPROVAL_POLICY"]
    desk.configure(maxSteps=9)
    desk.start()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"1\ny\n2\n4\n")
    done = subprocess.run([EXECUTABLE, "setup"], env=desk.env, stdin=terminal, capture_output=True, text=True)
    os.close(keyboard)
    os.close(terminal)

    assert f"1. OpenAI at {desk.model.url}: a key from OPENAI_API_KEY" in done.stderr
    assert "understudy made a tool call (70 in · 7 out" in done.stdout
    assert json.loads(desk.home.config_file.read_text()) == {
        "version": 1,
        "maxSteps": 9,
        "backend": "openai",
        "baseUrl": desk.model.url,
        "modelOverride": "understudy",
        "approvalPolicy": "never",
    }
    assert stat.S_IMODE(desk.home.auth_file.stat().st_mode) == 0o600


def test_setup_from_a_script_asks_nothing_and_stores_no_key_unasked(desk):
    assert desk.json("setup", exit_code=1)["error"]["code"] == "bad_request"
    desk.json("setup", "--backend", "openai", "--model", "scripted")
    assert desk.files_holding(KEY) == []
    assert "approvalPolicy" not in json.loads(desk.home.config_file.read_text())


def test_setup_names_the_variables_that_override_it(desk):
    def warning(*choices):
        return desk.cli("setup", "--backend", "openai", "--approval", "never", *choices).stderr

    assert "unset" not in warning("--model", "scripted")
    assert "unset AGENT_MODEL." in warning("--model", "understudy")
    desk.env["OPENAI_BASE_URL"] = desk.dead_url
    assert "unset OPENAI_BASE_URL." in warning("--model", "scripted", "--base-url", desk.model.url)


def test_setup_keeps_the_small_model_only_with_its_backend(desk):
    for backend, kept in (("OpenAI", "tiny"), ("ollama", None)):
        desk.configure(backend=backend, SmallModel="tiny")
        desk.json("setup", "--backend", "openai", "--model", "scripted")
        assert json.loads(desk.home.config_file.read_text()).get("smallModel") == kept
        assert "SmallModel" not in desk.home.config_file.read_text()
