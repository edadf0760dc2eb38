import json
import subprocess
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.desk import put, refused, snapshot
from tests.support.model import fails, runs, says, uses, writes


@pytest.fixture
def desk(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.commit_files({"README.md": "Apples.\n"})
    desk.cwd = desk.repo
    desk.start()
    return desk


def latest(desk):
    return desk.attend(desk.ask(q.ListSessions())[0]).session


def test_what_would_ask_is_denied_and_an_unused_worktree_goes_until_it_is_continued(desk):
    desk.model.plays(writes("pear"), uses("question", question="Which?"), says("Could not."))
    done = desk.cli("--print=Pick.")
    assert (done.returncode, done.stdout) == (0, "Could not.\n")
    assert "file_write" in done.stderr
    assert all("obody is there" in result["error"] for result in desk.results())
    assert not Path(latest(desk).worktree).exists()
    assert desk.git("branch", "--list", "tinyharness/*") == ""

    desk.model.plays(writes("pear"), runs("true", network=True), says("Picked."))
    done = desk.cli("-c", "--yes", stdin="\ufeffNow pick.\r\n")
    assert done.returncode == 0
    assert "Could not." in desk.model.latest()
    assert desk.committed() == ["pear"]
    assert "obody is there" in desk.results()[-1]["error"]
    assert f"on the branch {desk.branch}. To merge: tinyharness merge {desk.id}" in done.stderr
    assert not (desk.repo / "pear").exists()
    assert len(desk.ask(q.ListSessions())) == 1


def test_on_a_dirty_checkout_it_has_every_tool_and_says_how_to_apply(desk):
    put(desk.repo / "notes", "Unsaved plums.")
    desk.model.plays(runs("cp notes copy"))
    done = desk.cli("run", "--auto", "Copy.")
    assert f"tinyharness apply {latest(desk).id}" in done.stderr
    assert desk.json("apply", desk.id)["paths"] == ["copy"]
    assert (desk.repo / "copy").read_text() == "Unsaved plums."
    desk.json("apply", desk.id, "--undo")
    assert not (desk.repo / "copy").exists()


def test_a_question_about_a_dirty_checkout_leaves_no_worktree(desk):
    put(desk.repo / "notes", "Unsaved plums.")
    desk.model.plays(uses("file_read", path="notes"), says("Plums."))
    assert desk.cli("-p", "What?").stdout == "Plums.\n"
    assert latest(desk).cleaned


def test_a_live_run_edits_the_checkout(desk):
    desk.model.plays(writes("pear"))
    done = desk.cli("run", "--auto", "--live", "Pick.")
    assert "Applied to your checkout: pear." in done.stderr
    assert (desk.repo / "pear").exists()


def test_outside_a_repository_it_reads_the_folder_as_it_is_and_can_change_nothing(desk):
    desk.cwd = desk.root / "user"
    put(desk.cwd / "notes", "Unsaved plums.")
    put(desk.root / "user/.ssh/id", "Unsaved secret.")
    before = snapshot(desk.cwd)
    reads = [uses("file_read", path=path) for path in ("notes", "~/.ssh/id")]
    desk.model.plays(*reads, writes("pear"), runs("touch plum"), says("Read."))
    done = desk.cli("--allow-tools", stdin="Explain.")
    assert (done.returncode, done.stdout) == (0, "Read.\n")
    assert "can only read" in done.stderr
    assert "no Git repository, so you can only read" in desk.model.heard()
    notes, *others = desk.results()
    assert "Unsaved plums." in notes["content"]
    assert all("error" in result for result in others)
    assert latest(desk).in_place
    assert latest(desk).state == "idle"
    for request in (q.Cleanup, q.Abandon, q.Undo, q.Merge):
        with refused("read_only"):
            desk.do(request)
    with refused("read_only"):
        desk.command("!touch plum")
    desk.assert_sound()
    assert snapshot(desk.cwd) == before


def test_the_exit_codes_are_the_native_ones(desk):
    assert desk.cli("-p", " ").returncode == 1
    desk.model.plays(fails(400, "No such model"))
    failed = desk.cli("-p", "Go.")
    assert failed.returncode == 1
    assert "No such model" in failed.stderr
    desk.env["AGENT_MAX_STEPS"] = "1"
    desk.model.plays(uses("list_dir"))
    stopped = desk.cli("-p", "Go.", "--json", "--model", "understudy")
    turn = json.loads(stopped.stdout)
    assert (stopped.returncode, turn["state"], turn["route"]["model"]) == (0, "interrupted", "understudy")
    assert desk.cli("completions", "tcsh").returncode == 2


def test_bash_completes_commands_and_sessions(desk):
    script = put(desk.root / "completion", desk.cli("completions", "bash").stdout)
    desk.open()
    ask = "COMP_WORDS=({}); COMP_CWORD={}; COMPREPLY=(); _tinyharness_completion tinyharness; echo $COMPREPLY"
    lines = [f". {script}", ask.format("tinyharness att", 1), ask.format("tinyharness show ''", 2)]
    done = subprocess.run(["bash", "-c", "\n".join(lines)], env=desk.env, capture_output=True, text=True)
    assert done.stdout.split() == ["attach", desk.id]
