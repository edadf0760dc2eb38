"""The contract with scripts, through the real executable."""

import json
import os
import signal
import socket
import subprocess
import urllib.request

import pytest

from protocol import __version__
from tests.support.desk import EXECUTABLE, eventually, is_gone, kill, put
from tests.support.model import fails, hangs, runs, says, writes


@pytest.fixture(scope="module")
def first_turn(make_shared_desk):
    """In a project that could shadow our packages. CI picks its tests by name to try the wheel."""
    desk = make_shared_desk(forks=None, state=f"a state folder with spaces/{'long' * 30}")
    shadows = {
        f"{name}/__init__.py": "raise SystemExit(9)\n" for name in ("worker", "supervisor", "protocol", "ui")
    }
    desk.commit_files(shadows)
    desk.cwd = desk.repo
    desk.model.plays(runs("echo pear > fruit"), says("Picked."))
    session = desk.json("new", ".")
    return desk, session, desk.json("send", session["id"][:6], "Pick a pear.")


def test_a_first_turn_commits_in_a_project_that_could_shadow_our_packages(first_turn):
    desk, _, turn = first_turn
    assert (turn["state"], turn["answer"], turn["reason"], turn["pending"]) == (
        "completed",
        "Picked.",
        None,
        None,
    )
    assert desk.git("show", f"{turn['commit']}:fruit") == "pear"
    assert [(operation["tool"], operation["state"]) for operation in turn["operations"]] == [
        ("shell", "succeeded"),
        (None, "succeeded"),
    ]


def test_show_path_and_diff_report_a_first_turn(first_turn):
    desk, session, turn = first_turn
    assert desk.json("show", session["id"])["turns"] == [turn]
    assert desk.cli("path", session["id"]).stdout == session["worktree"] + "\n"
    assert "+pear" in desk.json("diff", session["id"])["diff"]


def test_the_page_and_its_assets_are_served_after_a_first_turn(first_turn):
    desk, _, _ = first_turn
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = desk.json("start")["url"]
    signed_in = {"Authorization": f"Bearer {url.partition('token=')[2]}"}
    assert b"<html" in browser.open(url).read()
    assert b"Pick a pear." in browser.open(urllib.request.Request(url, headers=signed_in)).read()
    assert b"--accent" in browser.open(url.replace("/?", "/static/style.css?")).read()


def test_version_help_status_and_stop_start_nothing(desk):
    assert desk.cli("--version").stdout == f"tinyharness {__version__}\n"
    assert "kill-worker" in (listed := desk.cli("--help").stdout)
    assert "...\n " not in listed
    assert "'sessions'" in desk.cli("sesions").stderr
    for command in ("status", "stop", "kill-worker"):
        assert desk.json(command).items() >= {"running": False, "supervisor_pid": None, "url": None}.items()
    assert not desk.home.state.exists()


def test_of_many_that_start_at_once_one_supervisor_results_and_stop_ends_everything(plain_desk):
    desk = plain_desk
    starters = [
        subprocess.Popen([EXECUTABLE, "start", "--json"], env=desk.env, stdout=subprocess.PIPE)
        for _ in range(4)
    ]
    assert len({json.loads(starter.communicate()[0])["supervisor_pid"] for starter in starters}) == 1
    assert desk.json("serve", exit_code=1)["error"]["code"] == "already_running"
    desk.open().begin(runs("sleep 609"))
    eventually(lambda: desk.commands("sleep 609"))
    supervisor = desk.process("supervisor")
    family = supervisor.children(recursive=True)

    assert desk.cli("stop").stdout == "TinyHarness has stopped.\n"

    assert all(map(is_gone, family))
    eventually(lambda: is_gone(supervisor))
    assert desk.cli("stop").stdout == "TinyHarness is not running.\n"


def test_serve_runs_in_the_foreground_until_it_is_signalled(desk):
    with subprocess.Popen([EXECUTABLE, "serve"], env=desk.env, stderr=subprocess.PIPE) as service:
        eventually(desk.client().is_running)
        assert desk.json("status")["supervisor_pid"] == service.pid
        service.terminate()
        assert b"Generation 1 stopped" in service.communicate()[1]
    assert service.returncode == 0


def test_exit_codes_tell_how_the_turn_stands(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.open().model.plays(writes("a"), writes("b"), fails(400, "No."))
    pending = desk.json("send", desk.id, "Go.", exit_code=3)["pending"]
    assert pending.keys() >= {"id", "tool", "input", "hash"}
    desk.json("approve", desk.id, "--id", pending["id"], exit_code=3)
    assert desk.json("deny", desk.id, exit_code=1)["state"] == "failed"
    assert desk.json("approve", desk.id, exit_code=1)["error"]["code"] == "nothing_pending"
    desk.json("send", desk.id, "Again.", "--no-wait")
    assert desk.json("cancel", desk.id)["state"] == "interrupted"
    desk.json("wait", desk.id, exit_code=130)
    assert desk.json("send", desk.id, exit_code=2)["error"]["code"] == "usage"


def test_people_get_the_answer_on_stdout_and_no_escape_sequence_anywhere(desk):
    desk.open().model.plays(runs("echo x > $'a\\e[2Jb'"), says("Safe\x1b]0;title\x07 \x9b2J answer."))
    done = desk.cli("send", desk.id, "-", stdin="\ufeffFrom a pipe.")
    assert done.stdout == "Safe\\x1b]0;title\\x07 \\x9b2J answer.\n"
    assert "· shell echo x" in done.stderr
    assert "Committed " in done.stderr
    assert "a\\x1b[2Jb" in done.stderr
    everything = [
        done.stderr,
        *(
            desk.cli(*arguments).stdout
            for arguments in (["show", desk.id], ["diff", desk.id], ["show", desk.id, "--json"])
        ),
    ]
    assert not set("".join(everything)) & set("\x1b\x07\x9b")
    assert desk.show().turns[0].prompt == "From a pipe."


def test_ctrl_c_stops_the_turn(desk):
    desk.open().model.plays(hangs())
    with desk.in_background("send", desk.id, "Go.") as sender:
        assert sender.stderr.read(8) == "Thinking"
        sender.send_signal(signal.SIGINT)
        assert sender.wait() == 130
    desk.wait("interrupted")


def test_a_waiting_command_outlasts_a_crash_but_respects_a_stop(desk):
    desk.model.first(hangs(), hangs())
    desk.open()
    with desk.in_background("send", desk.id, "Go.") as sender:
        desk.model.await_requests(1)
        kill(desk.process("supervisor"))
        desk.model.await_requests(2)
        while "service ended" not in sender.stderr.readline():
            assert sender.poll() is None
        desk.stop()
        assert "service was stopped" in sender.communicate()[1]
    assert not desk.client().is_running()


def not_a_repository(desk):
    return ["new", desk.root / "user"], "not_a_repository", "Choose a project's own folder"


def no_such_folder(desk):
    return ["new", "absent"], "not_a_repository", "There is no folder"


def unknown_start(desk):
    desk.commit_files({"a": ""})
    return ["new", desk.repo, "--from", "nowhere"], "bad_request", "no branch, tag or commit 'nowhere'"


def failing_filter(desk):
    desk.commit_files({".gitattributes": "a filter=crypt\n", "a": ""})
    for key, value in {"smudge": "false", "clean": "cat", "required": "true"}.items():
        desk.git("config", f"filter.crypt.{key}", value)
    return ["new", desk.repo], "git_failed", "filter crypt failed"


def unknown_session(desk):
    return ["show", "../../etc"], "no_such_session", "`tinyharness sessions`"


def bad_port(desk):
    desk.env["TINYHARNESS_PORT"] = "http"
    return ["start"], "bad_config", "Set it to a number"


def home_is_a_file(desk):
    desk.env["TINYHARNESS_HOME"] = str(put(desk.root / "file", ""))
    return ["start"], "storage_failed", "Set TINYHARNESS_HOME"


@pytest.mark.parametrize(
    "case",
    [
        not_a_repository,
        no_such_folder,
        unknown_start,
        failing_filter,
        unknown_session,
        bad_port,
        home_is_a_file,
    ],
)
def test_bad_input_gets_a_sentence_and_leaves_nothing_behind(desk, case):
    arguments, code, words = case(desk)
    error = desk.json(*arguments, exit_code=1)["error"]
    assert error["code"] == code
    assert words in error["message"]
    done = desk.cli(*arguments)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", error["message"] + "\n")
    assert [
        path for name in ("sessions", "worktrees", "open") for path in desk.home.state.glob(f"{name}/*")
    ] == []
    assert not desk.repo.exists() or desk.git("for-each-ref", "--format=%(refname)") == "refs/heads/trunk"


def test_a_port_in_use_is_named(desk):
    with socket.create_server(("127.0.0.1", 0)) as other:
        desk.env["TINYHARNESS_PORT"] = port = str(other.getsockname()[1])
        assert (
            desk.cli("start").stderr
            == f"Port {port} is in use. Set TINYHARNESS_PORT to another, or to 0 for any.\n"
        )
    assert not desk.client().is_running()


def test_prompts_that_cannot_be_sent_are_refused(desk):
    desk.open()
    assert desk.json("send", desk.id, " \n", exit_code=1)["error"]["code"] == "bad_request"
    assert (
        "not valid UTF-8"
        in desk.json("send", desk.id, os.fsdecode(b"caf\xe9"), exit_code=1)["error"]["message"]
    )
    assert "too_large" in desk.cli("send", desk.id, "-", "--json", stdin="x" * 3_000_000).stdout
    assert desk.show().turns == []


def test_with_no_display_it_prints_the_link(desk):
    desk.start()
    done = desk.cli()
    assert done.stdout == desk.json("status")["url"] + "\n"
    assert "ssh -L" in done.stderr


def test_doctor_says_what_is_wrong_and_what_to_do(desk):
    desk.start()
    assert {check["name"]: check["outcome"] for check in desk.json("doctor")}.items() >= {
        "Git": "ok",
        "Model": "ok",
    }.items()
    desk.env["OPENAI_BASE_URL"] = desk.dead_url
    done = desk.cli("doctor")
    assert done.returncode == 1
    assert f"PROBLEM  Model: No answer from {desk.dead_url}" in done.stdout
