"""Going on from an earlier turn: in a fork, or by a rewind."""

import json
import threading
from pathlib import Path

import pytest

from protocol import requests as q
from protocol.conversation import Image
from tests.support.desk import eventually, put, refused, snapshot
from tests.support.model import hangs, runs, says, writes
from tests.support.needs import program


@pytest.fixture
def desk(desk):
    return desk.open({"README.md": "Apples.\n", ".gitignore": "out/\n"})


def three_turns(desk):
    return [
        desk.turn(runs("mkdir out; echo 1 > out/b; echo 1 > a; ln -s a link"), prompt="Plant a quince."),
        desk.turn(runs("echo 2 > out/b; echo 2 > a; rm README.md"), prompt="Fell the medlar."),
        desk.turn(writes("ash"), prompt="Burn the wood."),
    ]


def remembered(desk):
    desk.turn(says("Yes."), prompt="Well?")
    return [word for word in ("quince", "medlar", "Burn") if word in desk.model.latest()]


# Forks


def test_a_fork_has_the_files_and_the_conversation_of_its_turn_and_can_undo_and_merge(desk):
    start = desk.everything()
    first = desk.turn(runs("mkdir out; echo 1 > out/b; echo 1 > a; git add -N a"), prompt="Plant a quince.")
    then = desk.everything()
    desk.turn(writes("a", "2\n"), prompt="Fell the medlar.")
    original = desk.work
    desk.attend(desk.do(q.Fork, first.id))
    assert (desk.everything(), remembered(desk)) == (then, ["quince"])
    desk.assert_sound()
    desk.do(q.Undo)
    assert desk.everything() == start
    desk.do(q.Redo)
    desk.turn(writes("b"))
    desk.do(q.Merge)
    assert [(folder / "a").read_text() for folder in (desk.repo, original)] == ["1\n", "2\n"]
    assert (desk.repo / "b").exists()


def test_a_fork_from_now_has_the_users_edits_and_costs_nothing(desk):
    desk.turn(writes("a"))
    put(desk.work / "out/mine", "Mine.\n")
    spent = desk.ask(q.GetUsage())
    fork = desk.json("fork", desk.id)
    assert snapshot(Path(fork["worktree"])) == snapshot(desk.work)
    assert (fork["parent"], fork["usage"]["input_tokens"], desk.ask(q.GetUsage())) == (desk.id, 0, spent)
    assert len(desk.ask(q.Recall("orchard"))) == 1


def test_a_fork_from_a_turn_that_changed_nothing_has_the_files_of_that_time(desk):
    desk.turn(writes("a"))
    put(desk.work / "mine", "Then.\n")
    go_on = threading.Event()
    desk.begin(says(go_on, "Yes."))
    [log] = desk.home.state.glob("checkpoints/*.db-wal")
    eventually(lambda: b"Then." in log.read_bytes())
    desk.ask(q.Verify(desk.id))
    go_on.set()
    question = desk.wait("completed")
    put(desk.work / "mine", "Later.\n")
    desk.turn(writes("b"))
    assert Path(desk.do(q.Fork, question.id).worktree, "mine").read_text() == "Then.\n"


def test_a_fork_of_a_busy_session_leaves_its_open_turns_behind(desk):
    desk.turn(writes("a"), prompt="Plant a quince.")
    desk.turn(writes("bad"))
    desk.do(q.Undo)
    desk.model.first(writes("half"), hangs())
    running = desk.begin(prompt="Fell the medlar.")
    desk.begin(prompt="Burn the wood.")
    desk.await_text("Thinking")
    with refused("session_busy"):
        desk.do(q.Fork, running.id)
    desk.attend(desk.do(q.Fork))
    assert (remembered(desk), [path.name for path in desk.work.glob("[a-z]*")]) == (["quince"], ["a"])
    assert [turn.id.partition("-")[2] for turn in desk.show().turns] in (list("1234"), list("12345"))


def test_a_fork_outlives_its_parent_and_brings_back_no_approval(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    desk.turn(runs("touch a"), state="awaiting_approval")
    first = desk.allow("completed", scope="similar")
    desk.command("/approvals revoke all")
    parent = desk.id
    desk.attend(desk.do(q.Fork, first.id))
    desk.ask(q.Abandon(session=parent))
    desk.command(f"/sessions delete {parent} --yes")
    desk.ask(q.Collect())
    desk.do(q.Undo)
    assert not (desk.work / "a").exists()
    desk.turn(runs("touch b"), state="awaiting_approval")


def test_a_copied_script_that_names_its_worktree_runs_on_the_forks_files(desk):
    if desk.ask(q.GetStatus()).sandbox.level != "full":
        pytest.skip("Only the full sandbox can show a folder under another name.")
    put(desk.work / "out/run", f"#!/bin/sh\ncat {desk.work}/README.md\n", 0o755)
    desk.attend(desk.do(q.Fork))
    put(desk.work / "README.md", "Pears.\n")
    assert desk.shell("out/run")[0]["output"] == "Pears.\n"


def test_a_fork_keeps_the_users_uncommitted_work_out_of_its_merge(desk):
    put(desk.repo / "README.md", "Mine.\n")
    desk.open().turn(writes("a"))
    desk.attend(desk.do(q.Fork)).turn(writes("b"))
    assert (desk.work / "README.md").read_text() == "Mine.\n"
    desk.do(q.Merge)
    assert (desk.git("status", "--porcelain"), desk.git("show", "trunk:README.md")) == (
        "M README.md",
        "Apples.",
    )


def test_files_of_git_lfs_are_unchanged_in_a_fork(desk):
    program("git-lfs")
    desk.git("lfs", "install", "--local")
    desk.git("lfs", "track", "*.bin")
    desk.open({"old.bin": "Old."})
    assert desk.attend(desk.do(q.Fork)).status() == []
    assert (desk.work / "old.bin").read_text() == "Old."


def test_run_forks_the_latest_session(desk):
    desk.turn(says("Planted."), prompt="Plant a quince.")
    desk.cwd = desk.repo
    assert desk.cli("run", "--fork", "Again.").returncode == 2
    turn = desk.json("run", "--continue", "--fork", "Again.")
    assert (turn["id"].startswith(desk.id), len(desk.show().turns)) == (False, 1)
    assert "quince" in desk.model.latest()


# Rewinds


def test_a_rewind_is_exact_hands_the_prompt_back_and_can_be_taken_back(desk):
    desk.turn(runs("mkdir out; echo 1 > out/b; echo 1 > a"), prompt="Plant a quince.")
    then = desk.everything()
    wrong = desk.turn(runs("echo 2 > out/b; echo 2 > a; rm README.md"), prompt="Fell the medlar.")
    desk.turn(writes("ash"), prompt="Burn the wood.")
    now = desk.everything()
    view = desk.json("rewind", desk.id, "--turn", wrong.id)
    assert (desk.everything(), view["draft"], view["redo"]) == (then, "Fell the medlar.", None)
    assert [turn.apart for turn in desk.show().turns] == [None, "rewound", "rewound"]
    desk.stop()
    assert remembered(desk) == ["quince"]
    desk.turn(writes("other"))
    desk.do(q.Rewind, undo=True)
    assert (desk.everything(), remembered(desk)) == (now, ["quince", "medlar", "Burn"])
    desk.assert_sound()


def test_a_rewind_refuses_whole_if_any_turn_conflicts_with_the_users_edit(desk):
    turns = three_turns(desk)
    put(desk.work / "a", "Mine.\n")
    before = desk.everything()
    with refused("conflict"):
        desk.do(q.Rewind, turns[1].id)
    assert desk.everything() == before
    desk.do(q.Rewind, turns[1].id, skip_conflicts=True)
    assert ((desk.work / "a").read_text(), (desk.work / "ash").exists()) == ("Mine.\n", False)


def test_a_rewind_brings_back_an_earlier_turn_that_was_undone_since(desk):
    turns = three_turns(desk)
    for _ in turns:
        desk.do(q.Undo)
    desk.do(q.Rewind, turns[1].id)
    assert (desk.work / "a").read_text() == "1\n"


def test_a_rewind_leaves_nothing_of_its_turns_in_a_summary_or_a_merge(desk):
    turns = three_turns(desk)
    desk.model.summary = says("They felled the medlar.")
    desk.command("/compact")
    desk.wait("completed")
    desk.do(q.Rewind, turns[1].id)
    assert remembered(desk) == ["quince"]
    assert desk.do(q.PreviewMerge).commit_count == 1


def test_retry_sends_the_prompt_again_with_its_images_and_the_present_model(desk):
    image = Image("image/png", "iVBORw0KGgoAAAAA")
    desk.turn(writes("first"), prompt="Plant a quince.", images=(image,))
    desk.command("/model understudy")
    desk.model.plays(writes("second"))
    desk.command("/retry")
    again = desk.wait("completed")
    assert (again.prompt, again.images, again.route.model) == ("Plant a quince.", 1, "understudy")
    assert sorted(path.name for path in desk.work.glob("[fs]*")) == ["second"]
    assert "first" not in json.dumps(desk.model.requests[-1]["messages"][1:])


def test_a_rewind_of_a_live_session_reaches_the_checkout(desk):
    desk.do(q.SetLive, True)
    desk.turn(writes("a"))
    assert desk.ask(q.RunCommand("/rewind", session=desk.id)).draft == "Tend the orchard."
    assert not (desk.repo / "a").exists()


@pytest.mark.parametrize(
    ("line", "code"), [("/rewind 7", "nothing_pending"), ("/rewind undo", "nothing_to_undo")]
)
def test_a_rewind_to_nowhere_is_refused(desk, line, code):
    desk.turn()
    with refused(code):
        desk.command(line)


def test_a_retry_keeps_the_turns_agent(desk):
    desk.turn(writes("a"), agent="plan")
    desk.command("/retry")
    assert (desk.wait("completed").agent, (desk.work / "a").exists()) == ("plan", False)


def test_a_rewind_on_one_path_leaves_the_other_as_it_was(desk):
    turn = desk.turn(writes("a"))
    desk.command("/path fork side")
    desk.do(q.Rewind, turn.id)
    desk.command("/path switch main")
    assert ((desk.work / "a").exists(), desk.show().undo) == (True, turn.id)
    desk.do(q.Rewind, turn.id)
    assert not (desk.work / "a").exists()


def test_rewinds_are_taken_back_one_by_one(desk):
    three_turns(desk)
    whole = desk.everything()
    for line in ("/rewind", "/rewind", "/rewind undo", "/rewind undo"):
        desk.command(line)
    assert (desk.everything(), desk.show().rewound) == (whole, None)


# Trying several


def test_several_models_are_compared_and_one_is_kept(desk):
    desk.commit_files({"test_a.py": "def test_a():\n    assert open('a').read() == 'right'\n"})
    answers = {"scripted": "right", "understudy": "wrong\nand\nlong"}

    def choose(request):
        return (
            says("Done.")
            if request["messages"][-1]["role"] == "tool"
            else writes("a", answers[request["model"]])
        )

    desk.open().model.choose = choose
    desk.command("/try scripted understudy -- Write a.")
    for name in desk.show().variants:
        desk.ask(q.Wait(name))
    rows = desk.ask(q.RunCommand("/try", session=desk.id)).table.rows
    assert [row[1:5] for row in rows] == [
        ["scripted", "completed", "1 file +1 -0", "pass (1 passed, 0 failed)"],
        ["understudy", "completed", "1 file +3 -0", "fail (0 passed, 1 failed)"],
    ]
    assert "+wrong" in desk.command("/try diff 2")
    first, second = desk.show().variants
    assert desk.ask(q.RunCommand("/try keep 1", session=desk.id)).session == first
    assert (desk.ask(q.Show(second)).state, desk.ask(q.Show(second)).cleaned) == ("abandoned", True)
    assert not (desk.work / "a").exists()
    with refused("bad_request"):
        desk.command("/try keep 2")
    desk.ask(q.Merge(session=first))
    assert (desk.repo / "a").read_text() == "right"


@pytest.mark.parametrize(
    "line", ["/try scripted -- Go.", "/try a b Go.", "/try a nowhere/b -- Go.", "/try a b -- "]
)
def test_a_bad_try_makes_no_fork(desk, line):
    assert desk.cli("command", desk.id, line).returncode != 0
    assert len(desk.ask(q.ListSessions())) == 1
