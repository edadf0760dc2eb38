"""Kills in the middle of things, and what the user is then shown and offered."""

import signal

import psutil
import pytest

from protocol import requests as q
from tests.support.desk import KEY, eventually, is_gone, put, refused
from tests.support.model import assert_well_formed, hangs, runs, says, writes

# The first run leaves a daemon behind and never returns.
FIRST_RUN_HANGS = "echo run >> runs; test $(wc -l < runs) = 2 || { setsid sleep 604 & sleep 605; }"


def end(desk, how):
    if how == "stop":
        desk.stop()
    else:
        desk.kill(*how.split("+"))


ENDINGS = ["worker", "supervisor", "worker+supervisor", "stop"]


@pytest.mark.parametrize("how", ENDINGS)
def test_a_turn_that_has_only_talked_resumes_by_itself_and_keeps_the_partial_text(desk, how):
    desk.model.first(hangs("Half a thou"))
    desk.open().begin(says("Whole."))
    eventually(
        lambda: desk.show().turns[0].attempts[:1] and desk.show().turns[0].attempts[0].state == "in_flight"
    )
    end(desk, how)

    turn = desk.wait("completed")
    cut, whole = turn.attempts
    assert (cut.state, cut.usage.estimated, whole.retry_of, turn.resumes) == ("interrupted", True, cut.id, 1)
    assert "Half a thou" not in desk.model.heard()
    desk.await_text("Half a thou")


@pytest.mark.parametrize("how", ENDINGS)
def test_a_command_that_is_cut_off_is_uncertain_and_none_of_it_lives_on(desk, how):
    desk.open().begin(runs(FIRST_RUN_HANGS))
    left = eventually(lambda: len(found := desk.commands("sleep 60")) >= 2 and found)
    end(desk, how)

    turn = desk.wait("needs_attention")
    assert all(map(is_gone, left))
    assert [(operation.state, operation.summary) for operation in turn.operations] == [
        ("uncertain", FIRST_RUN_HANGS)
    ]
    assert ([change.path for change in turn.changes], turn.choices) == (
        ["runs"],
        ["continue", "retry", "stop"],
    )
    assert len(desk.model.requests) == 1


@pytest.mark.parametrize(
    ("choice", "ending", "times", "told"),
    [
        ("continue", "completed", 1, "unknown whether"),
        ("retry", "completed", 2, "(no output)"),
        ("stop", "interrupted", 1, "unknown whether"),
    ],
)
def test_the_three_choices(desk, choice, ending, times, told):
    desk.open().begin(runs(FIRST_RUN_HANGS))
    eventually(lambda: desk.commands("sleep 605"))
    desk.ask(q.KillWorker())
    desk.wait("needs_attention")

    turn = desk.recover(choice, ending)

    assert (desk.work / "runs").read_text() == "run\n" * times
    assert turn.operations[0].state == "unknown"
    desk.turn(says("Next."))
    assert_well_formed(desk.model.requests[-1])
    assert told in str(desk.model.results())
    with refused("nothing_pending"):
        desk.recover(choice)


def test_changes_that_no_intent_explains_are_of_unknown_origin(desk):
    desk.open().begin(writes("ours.txt"), hangs())
    desk.model.await_requests(2)
    desk.kill("supervisor")
    put(desk.work / "whose.txt", "?")
    turn = desk.wait("needs_attention")
    assert [(change.path, change.unexplained) for change in turn.changes] == [
        ("ours.txt", False),
        ("whose.txt", True),
    ]
    assert turn.choices == ["continue", "stop"]


def test_an_approval_survives_every_kill(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    pending = desk.open().turn(runs("echo run >> runs"), state="awaiting_approval").pending
    for how in ("worker", "supervisor", "stop"):
        end(desk, how)
        assert desk.wait("awaiting_approval").pending == pending
    desk.allow("completed", approval=pending.id)
    assert (desk.work / "runs").read_text() == "run\n"


def test_a_crash_loop_ends_in_a_visible_failure(desk):
    desk.open().begin(hangs())
    for number, role in enumerate(("worker", "supervisor", "worker", "supervisor"), 1):
        desk.start()
        desk.model.await_requests(number)
        desk.kill(role)
    assert "already been resumed 3 times" in desk.wait("failed").reason
    assert len(desk.model.requests) == 4


def test_a_worker_that_hangs_is_ended(desk):
    desk.configure(workerTimeoutSec=2)
    desk.model.first(hangs())
    desk.open().begin(says("Back."))
    desk.model.await_requests(1)
    frozen = desk.process("worker")
    frozen.send_signal(signal.SIGSTOP)
    turn = desk.wait("completed")
    assert "silent for 2 seconds" in turn.attempts[0].reason
    assert is_gone(frozen)


def test_the_next_supervisor_ends_a_frozen_worker_of_the_last(desk):
    desk.model.first(hangs())
    desk.open().begin()
    desk.model.await_requests(1)
    frozen = desk.process("worker")
    frozen.send_signal(signal.SIGSTOP)
    desk.kill("supervisor")
    assert frozen.status() == psutil.STATUS_STOPPED
    desk.start()
    eventually(lambda: is_gone(frozen))
    desk.wait("completed")


def test_a_supervisor_with_an_empty_environment_says_which_key_it_lacks(desk):
    desk.model.first(hangs())
    desk.open().begin(says("Resumed."))
    desk.model.await_requests(1)
    desk.kill("supervisor")
    desk.forget_settings()

    assert f"no key for {desk.model.url}. Set OPENAI_API_KEY" in desk.wait("needs_attention").reason

    desk.env |= {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": desk.model.url, "AGENT_MODEL": "understudy"}
    assert desk.recover("continue", "completed").answer == "Resumed."
    assert desk.model.requests[-1]["model"] == "scripted"


def test_a_supervisor_with_an_empty_environment_resumes_with_the_turns_own_settings(desk):
    del desk.env["OPENAI_API_KEY"]
    desk.env |= {"BACKEND": "ollama", "OLLAMA_BASE_URL": desk.model.url}
    desk.model.first(hangs())
    desk.open().begin(writes("unasked.txt"))
    desk.model.await_requests(1)
    desk.kill("supervisor")
    desk.forget_settings()
    desk.env["OLLAMA_BASE_URL"] = desk.dead_url
    assert desk.wait("completed").commit


def test_a_kill_inside_a_commit_hook_leaves_no_lock_and_no_claim(desk):
    hook = desk.open().hook("pre-commit", 'touch "$GIT_DIR/index.lock"; sleep 606')
    desk.begin(writes("a.txt"))
    eventually(lambda: desk.commands("sleep 606"))
    desk.kill("supervisor")
    assert "No commit was made" in desk.wait("completed_uncommitted").reason
    assert desk.commands("sleep 606") == []
    hook.unlink()
    desk.change(q.RetryCommit, state="completed")
    assert desk.git("status", "--porcelain", cwd=desk.work) == ""


def test_a_commit_whose_last_hook_is_cut_off_reaches_the_branch_only_once(desk):
    hook = desk.open().hook("post-commit", "sleep 607")
    desk.begin(writes("a.txt"))
    eventually(lambda: desk.commands("sleep 607"))
    desk.kill("supervisor")
    assert "No commit was made" in desk.wait("completed_uncommitted").reason
    assert desk.git("rev-list", desk.branch, "^trunk") == ""
    hook.unlink()
    retried = desk.change(q.RetryCommit, state="completed")
    assert [retried.commit] == desk.git("rev-list", desk.branch, "^trunk").split()


def test_a_session_whose_creation_is_cut_off_leaves_nothing_behind(desk):
    desk.commit_files({".gitattributes": "slow filter=slow\n", "slow": "x"})
    desk.git("config", "filter.slow.smudge", f"touch {desk.root}/begun; sleep 608")
    with desk.in_background("new", desk.repo):
        eventually((desk.root / "begun").exists)
        desk.kill("supervisor")
    assert desk.ask(q.ListSessions()) == []
    eventually(lambda: not list(desk.home.state.glob("sessions/*")))
    assert list(desk.home.state.glob("worktrees/*")) == []
    assert desk.git("branch", "--format=%(refname:short)") == "trunk"
    assert len(desk.git("worktree", "list").splitlines()) == 1
