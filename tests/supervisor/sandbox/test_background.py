"""Processes that belong to a session: how they last, end, and are told apart from the user's work."""

import threading

import pytest

from protocol import requests as q
from supervisor.agent.tools.pipeline import LEFT_RUNNING
from supervisor.sessions.processes import MOST_RUNNING
from tests.support.desk import eventually, kill, put, refused
from tests.support.extensions import hook
from tests.support.model import call, hangs, runs, says, uses, writes
from tests.support.servers import fetch, link, page_at, processes, serves

# Each ends its start call at once, by having a port.
LISTEN = "python -ISc 'import socket, time; s = socket.create_server((\"\", 0)); time.sleep(900)' &"


@pytest.fixture
def desk(desk_at):
    return desk_at("full").open({"README.md": "Apples.\n", ".gitignore": "*.log\n"})


def states(desk):
    return [(process.id, process.state) for process in processes(desk)]


def test_a_server_lasts_across_turns_until_it_is_stopped(desk):
    desk.turn(serves())
    url = link(desk)
    desk.turn(writes("README.md", "Pears.\n"), runs(fetch()))
    assert "Pears." in desk.model.results()[-1]
    assert page_at(url) == "Pears.\n"
    assert desk.json("stop-process", desk.id, "p1")[0]["state"] == "stopped"
    assert (page_at(url), desk.commands("Serving on")) == (None, [])
    desk.assert_sound()


def test_the_model_is_told_the_output_and_the_users_link(desk):
    desk.turn(serves(), uses("process", id="p1", until="serving on"))
    assert "Serving on 5173" in "".join(desk.model.results())
    assert f"Port 5173 opens for the user at {link(desk)}" in desk.model.results()[-1]


def test_a_kill_ends_every_process_and_only_a_request_starts_one_again(desk):
    desk.turn(runs(f"echo up >> starts.log; echo Hello.; {LISTEN} wait", background=True))
    desk.watch(lambda update: "Hello." in update.session.processes[0].log)
    desk.kill("supervisor")
    eventually(lambda: not desk.commands("time.sleep(900)"))
    desk.turn(says("Yes."))
    assert [(process.state, process.log) for process in processes(desk)] == [("interrupted", "Hello.\n")]
    assert "ended with the service" in desk.model.latest()
    assert (desk.work / "starts.log").read_text() == "up\n"

    desk.command("/processes start p1")
    desk.wait("completed")
    assert states(desk) == [("p1", "interrupted"), ("p2", "running")]


def test_a_process_survives_a_cancel_and_a_workers_death_but_the_running_command_does_not(desk):
    desk.begin(serves(), runs("touch begun; sleep 901"))
    eventually((desk.work / "begun").exists)
    desk.change(q.Cancel, state="interrupted")
    assert desk.commands("sleep 901") == []
    desk.begin(runs("touch again; sleep 902"))
    eventually((desk.work / "again").exists)
    desk.kill("worker")
    desk.wait("needs_attention")
    assert (desk.commands("sleep 902"), page_at(link(desk))) == ([], "Apples.\n")


def test_a_process_whose_sandbox_is_killed_is_shown_as_killed(desk):
    desk.turn(serves())
    url = link(desk)
    kill(desk.commands("Serving on")[-1].parent())
    desk.watch(lambda update: update.session.processes[0].state != "running")
    assert (states(desk), page_at(url)) == ([("p1", "killed")], None)


def test_a_process_runs_for_as_long_as_anything_that_it_started(desk):
    desk.turn(runs(f"setsid {LISTEN} exit 3", background=True))
    assert states(desk) == [("p1", "running")]
    kill(desk.commands("time.sleep(900)")[-1])
    desk.watch(lambda update: update.session.processes[0].state != "running")
    assert processes(desk)[0].standing == "exited with code 3"


def test_one_that_fails_at_once_fails_its_call(desk):
    desk.turn(runs("echo No such script. >&2; exit 2", background=True), uses("process", id="p1", wait=60))
    assert "No such script." in "".join(desk.model.results())
    assert "Process p1: exited with code 2." in desk.model.results()[-1]


def test_input_is_approved_like_a_command_and_only_new_output_is_read(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    asked = desk.turn(
        runs(f"echo Ready; {LISTEN} while read line; do echo got $line; done", background=True),
        uses("process", id="p1", until="ready|got", wait=0.01),
        uses("process", id="1", input="pears", until="got.*pears"),
        uses("process", id="p1", stop=True),
        state="awaiting_approval",
    )
    assert asked.pending.subject.startswith("# In the background")
    assert desk.allow("awaiting_approval").pending.subject == "pears"
    desk.allow("completed")
    assert [result["output"] for result in desk.results()[2:]] == ["got pears\n", ""]
    assert states(desk) == [("p1", "stopped")]


def test_a_rule_that_denies_a_command_also_denies_it_as_input(desk):
    desk.configure(rules={"deny": ["shell:rm"]})
    desk.turn(runs("tee typed", background=True), uses("process", id="p1", input="rm README.md"))
    assert "deny" in desk.results()[1]["error"]
    assert (desk.work / "typed").read_text() == ""


@pytest.mark.parametrize(
    ("arguments", "told"),
    [({"id": "p7"}, "This session has p1"), ({"id": "p1", "until": r"port \d+"}, "plain text")],
)
def test_a_bad_process_call_is_explained(desk, arguments, told):
    desk.turn(serves(), uses("process", **arguments))
    assert told in desk.results()[1]["error"]


def test_what_a_command_leaves_behind_ends_with_the_turn_and_both_are_told(desk):
    turn = desk.turn(runs("sleep 903 &"), runs("true"))
    assert ["background: true" in result for result in desk.model.results()] == [True, False]
    assert LEFT_RUNNING in desk.cli("show", desk.id).stdout
    assert (turn.asides[-1].text, desk.commands("sleep 903")) == (LEFT_RUNNING, [])


def test_the_users_edits_stay_theirs_while_a_server_runs(desk):
    for opening in ([serves(), runs("true")], [runs("true"), uses("process", id="p1")]):
        edited = threading.Event()
        requests = len(desk.model.requests)
        name = f"mine-{requests}"
        desk.begin(*opening, says(edited, call("shell", command=f"echo {name} > theirs")))
        desk.model.await_requests(requests + 3)
        put(desk.work / name, "Mine.\n")
        edited.set()
        desk.wait("completed")
        assert desk.committed() == ["theirs"]
        desk.do(q.Undo)
        assert (desk.work / name).exists()


def test_a_job_that_exits_within_its_turn_is_part_of_that_turn(desk):
    before = desk.everything()
    job = "until [ -e go.log ]; do sleep .02; done; sleep .2; echo made > made; rm README.md"
    desk.turn(runs(job, background=True), runs("touch go.log"), uses("process", id="p1", wait=60))
    assert desk.committed() == ["README.md", "made"]
    desk.do(q.Undo)
    assert desk.everything() == before


@pytest.mark.parametrize("command", ["sleep 900", "exit 1"], ids=["with no port", "that has ended"])
def test_the_users_edits_stay_theirs_beside_a_process_of_the_same_turn(desk, command):
    edited = threading.Event()
    desk.begin(runs(command, background=True), says(edited, call("shell", command="echo > theirs")))
    desk.model.await_requests(2)
    put(desk.work / "mine", "Mine.\n")
    (desk.work / "README.md").unlink()
    edited.set()
    desk.wait("completed")
    assert desk.committed() == ["theirs"]
    desk.do(q.Undo)
    assert desk.status() == ["D", "README.md", "??", "mine"]


def test_a_git_hook_gets_a_lock_that_a_process_keeps_taking(desk):
    desk.hook("pre-commit", "flock --timeout 20 build.log true")
    desk.turn(runs(f"{LISTEN} while :; do flock build.log sleep .5; done", background=True), writes("pear"))
    assert desk.committed() == ["pear"]


def test_input_does_not_lead_around_a_hook_for_commands(desk):
    desk.configure(hooks={"PreToolUse": hook("true", "shell")})
    desk.turn(serves(), uses("process", id="p1", input="publish"), uses("process", id="p1"))
    assert ["hooks must see" in result for result in desk.model.results()] == [False, True, False]


@pytest.mark.parametrize("until", ["(serving|error)", "^serving", "on 5173$"])
def test_a_wait_takes_a_group_and_the_ends_of_a_line(desk, until):
    desk.turn(serves(), uses("process", id="p1", until=until, wait=5))
    assert "note" not in desk.results()[1]


def test_undo_works_beside_a_process_that_keeps_writing(desk):
    desk.turn(runs(f"{LISTEN} while :; do echo hit >> app.log; sleep .01; done", background=True))
    desk.turn(runs("echo new > pear; sleep .1"))
    desk.do(q.Undo)
    size = (desk.work / "app.log").stat().st_size
    eventually(lambda: (desk.work / "app.log").stat().st_size > size)
    assert not (desk.work / "pear").exists()


def test_a_server_answers_while_a_turn_waits_for_the_user(desk):
    desk.turn(serves(), uses("question", question="Do you like it?"), state="awaiting_answer")
    assert page_at(link(desk)) == "Apples.\n"
    desk.change(q.Cancel, state="interrupted")
    desk.begin(hangs())
    desk.await_text("Thinking")
    assert page_at(link(desk)) == "Apples.\n"


def test_a_process_is_confined_as_any_command(desk):
    outside = put(desk.root / "user/diary", "Private.\n")
    script = f"cat {outside}; p={desk.repo}/x; echo > $p; git commit --allow-empty -m Sneak; echo Tried."
    desk.turn(runs(script, background=True), uses("process", id="p1", wait=60))
    assert "Tried." in desk.model.latest()
    assert "Private." not in desk.model.heard()
    assert not (desk.repo / "x").exists()
    assert desk.git("rev-parse", desk.branch) == desk.git("rev-parse", "trunk")


def test_a_log_is_bounded_and_has_no_secret(desk):
    secret = "hunter2-0123456789abcdef"
    put(desk.repo / ".env", f"API_TOKEN={secret}\n")
    desk.turn(runs(f"seq 500000; cat {desk.repo}/.env", background=True), uses("process", id="p1", wait=60))
    [process] = processes(desk)
    assert process.log.endswith("500000\nAPI_TOKEN=(redacted)\n")
    assert len(process.log) <= 128_000
    assert max(map(len, desk.model.results())) < 25_000
    assert (secret in desk.model.heard(), desk.files_holding(secret)) == (False, [])


def test_a_session_has_a_limited_number_of_processes(desk):
    start = {"command": f"{LISTEN} wait", "background": True}
    desk.turn(says(*(call("shell", index, **start) for index in range(MOST_RUNNING + 1))))
    assert "Stop one of p1" in desk.results()[-1]["error"]
    desk.command("/processes stop")
    assert {state for _, state in states(desk)} == {"stopped"}


def test_cleanup_stops_processes_only_when_forced(desk):
    desk.turn(serves())
    with refused("session_busy"):
        desk.do(q.Cleanup)
    assert page_at(link(desk)) == "Apples.\n"
    desk.do(q.Cleanup, force=True)
    assert states(desk) == [("p1", "stopped")]
