"""Subagents that edit: each in a session of its own, and all within one turn of their parent's."""

import json
import threading
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.crowd import Meeting, by_prompt, last_request_about
from tests.support.desk import eventually, put, refused
from tests.support.extensions import hook, notices
from tests.support.model import call, edits, fails, hangs, runs, says, uses, writes

LINES = "".join(f"line {number}\n" for number in range(20))


@pytest.fixture
def desk(desk):
    desk.commit_files({"notes": LINES, ".gitignore": "*.log\nnode_modules/\n"})
    return desk


def tasks(*names, **more):
    return says(
        *(call("task", n, task=f"See to {name}.", **{"edits": True} | more) for n, name in enumerate(names))
    )


def subagents(desk):
    return sorted((view for view in desk.ask(q.ListSessions()) if view.subagent), key=lambda view: view.title)


def test_their_changes_are_one_commit_and_one_undo(desk):
    meeting = Meeting(2)
    by_prompt(
        desk,
        {
            "orchard": [writes("seed", "Sown.\n"), tasks("apples", "pears")],
            "apples": [
                says(meeting, call("shell", command="cp seed apple; sed -i s/line.1$/A/ notes; echo > a.log"))
            ],
            "pears": [
                says(meeting, call("shell", command="mkdir -p p/empty; sed -i s/line.18/P/ notes; rm seed"))
            ],
        },
    )
    before = desk.open().everything()
    turn = desk.turn()
    assert desk.committed() == ["apple", "notes"]
    assert (desk.work / "notes").read_text() == LINES.replace("line 1\n", "A\n").replace("line 18", "P")
    assert ((desk.work / "a.log").exists(), (desk.work / "p/empty").is_dir()) == (True, True)
    assert "Done with apples.\n\nMerged into your files: a.log, apple, notes." in desk.model.results()
    assert turn.usage.input_tokens == 70 * 8
    assert sum(row.requests for row in desk.ask(q.GetUsage())) == 8
    desk.assert_sound()
    desk.do(q.Undo)
    assert desk.everything() == before


def test_each_can_be_read_afterwards_and_leaves_no_worktree_or_branch(desk):
    by_prompt(desk, {"orchard": [tasks("apples")], "apples": [writes("apple")]})
    desk.open().turn()
    [subagent] = eventually(lambda: [view for view in subagents(desk) if view.cleaned])
    assert (subagent.parent, subagent.title) == (desk.id, "See to apples.")
    assert desk.ask(q.Show(subagent.id)).turns[0].answer == "Done with apples."
    assert "+text" in desk.ask(q.GetDiff(subagent.id)).diff
    assert not Path(subagent.worktree).exists()
    assert subagent.id not in desk.git("for-each-ref") + desk.git("worktree", "list")
    assert desk.ask(q.Verify(subagent.id)).problems == []
    with refused("read_only"):
        desk.ask(q.Send("More.", "key", session=subagent.id))


def test_a_conflict_goes_to_the_parents_model_and_the_rest_is_merged(desk):
    by_prompt(
        desk,
        {
            "orchard": [tasks("apples", "pears")],
            "apples": [edits("notes", "line 5", "apples")],
            "pears": [edits("notes", "line 5", "pears"), writes("pear")],
        },
    )
    turn = desk.open().turn()
    assert desk.committed() == ["notes", "pear"]
    assert (desk.work / "notes").read_text() == LINES.replace("line 5", "apples")
    assert "-line 5\n+pears" in desk.model.results()[1]
    assert "notes conflict" in notices(turn)[0]


def test_what_it_installs_is_not_merged_and_the_parents_is_there(desk):
    script = "cat node_modules/old > seen; touch node_modules/new"
    by_prompt(desk, {"orchard": [tasks("apples")], "apples": [runs(script)]})
    put(desk.open().work / "node_modules/old", "Old.\n")
    desk.turn()
    assert (desk.work / "seen").read_text() == "Old.\n"
    assert not (desk.work / "node_modules/new").exists()
    assert "built or installed again: node_modules" in desk.model.results()[0]


def test_its_approvals_are_asked_in_the_parent_and_a_lasting_one_is_the_parents(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    by_prompt(
        desk, {"orchard": [tasks("apples"), runs("touch plum")], "apples": [writes("a"), runs("touch apple")]}
    )
    asked = desk.open().turn(state="awaiting_approval")
    assert (asked.pending.tool, desk.show().waits_for_person) == ("file_write", True)
    assert "See to apples." in asked.pending.risk
    assert desk.deny("awaiting_approval", note="Not that.").pending.subject == "touch apple"
    desk.allow("completed", scope="similar")
    assert desk.committed() == ["apple", "plum"]
    assert "Not that." in last_request_about(desk, "apples")


def test_it_obeys_the_parents_rules_and_hooks(desk):
    hooks = {"PreToolUse": hook("exit 2", "file_write"), "Stop": hook("echo stop >> stops.log")}
    desk.configure(rules={"deny": ["shell:rm"]}, hooks=hooks)
    own = [
        runs("rm notes"),
        writes("apple"),
        uses("task", task="Deeper.", edits=True),
        uses("question", question="?"),
    ]
    by_prompt(desk, {"orchard": [tasks("apples")], "apples": own})
    assert desk.open().turn().commit is None
    assert (desk.work / "stops.log").read_text() == "stop\n"
    assert "only subagents that read" in last_request_about(desk, "apples")


def test_stopping_the_parent_stops_them_and_their_commands(desk):
    by_prompt(
        desk,
        {"orchard": [tasks("apples", "pears")], "apples": [runs("touch a; sleep 904")], "pears": [hangs()]},
    )
    before = desk.open().everything()
    desk.begin()
    eventually(lambda: any(Path(view.worktree, "a").exists() for view in subagents(desk)))
    desk.model.await_requests(3)
    turn = desk.change(q.Cancel, state="interrupted")
    assert [desk.ask(q.Show(view.id)).turns[0].state for view in subagents(desk)] == ["interrupted"] * 2
    assert desk.everything() == before
    assert turn.usage.input_tokens > 140


def test_one_that_the_user_stops_is_not_merged_and_one_that_fails_is(desk):
    scripts = {"apples": [writes("apple"), hangs()], "pears": [writes("pear"), fails(400, "No.")]}
    by_prompt(desk, {"orchard": [tasks("apples", "pears")], **scripts})
    desk.open().begin()
    desk.model.await_requests(5)
    desk.ask(q.Cancel(session=subagents(desk)[0].id))
    desk.wait("completed")
    assert desk.committed() == ["pear"]
    assert ["stopped this" in desk.model.results()[0], "did not finish" in desk.model.results()[1]] == [
        True
    ] * 2


def test_they_run_within_one_slot_and_the_parents_ceiling(desk):
    desk.configure(maxTurns=1, budget={"turnTokens": 300})
    looking = [uses("glob", pattern=str(number)) for number in range(9)]
    by_prompt(desk, {"orchard": [tasks("apples", "pears")], "apples": looking, "pears": looking})
    assert "budget.turnTokens" in desk.open().turn(state="interrupted").reason
    assert len(desk.model.requests) == 4


def test_a_kill_in_a_subagents_command_is_decided_in_the_parent(desk):
    by_prompt(desk, {"orchard": [tasks("apples")], "apples": [runs("echo ran >> count; sleep 905")]})
    desk.open().begin()
    eventually(lambda: any(Path(view.worktree, "count").exists() for view in subagents(desk)))
    desk.kill("supervisor")
    turn = desk.wait("needs_attention")
    assert [op.summary for op in turn.operations if op.state == "uncertain"] == [
        "echo ran >> count; sleep 905"
    ]
    desk.recover("continue", "completed")
    assert (desk.work / "count").read_text() == "ran\n"
    assert len(subagents(desk)) == 1


@pytest.mark.parametrize("may_edit", [True, False])
def test_a_subagent_has_the_model_and_the_agent_that_its_call_names(desk, may_edit):
    agents = {"picker": {"mode": "subagent", "prompt": "Pick gently."}}
    put(desk.root / "user/.config/opencode/opencode.json", json.dumps({"agent": agents}))
    by_prompt(desk, {"orchard": [tasks("apples", agent="picker", model="understudy", edits=may_edit)]})
    desk.open().turn()
    assert [request["model"] for request in desk.model.requests] == ["scripted", "understudy", "scripted"]
    assert "Pick gently." in desk.model.requests[1]["messages"][0]["content"]


def test_another_provider_needs_approval_and_an_unknown_agent_is_refused(desk):
    desk.configure(providers={"shed": {"baseUrl": desk.dead_url}})
    by_prompt(desk, {"orchard": [tasks("apples", agent="nobody"), tasks("apples", model="shed/small")]})
    assert "another provider: shed" in desk.open().turn(state="awaiting_approval").pending.risk
    assert "no agent 'nobody'" in desk.model.results()[0]


def test_reading_subagents_work_side_by_side_too(desk):
    meeting = Meeting(3)
    scripts = {name: [says(meeting, call("list_dir"))] for name in ("apples", "pears")}
    reply = says(
        *(
            call("task", n, task=f"See to {name}.", edits=name == "plums")
            for n, name in enumerate(("plums", *scripts))
        )
    )
    by_prompt(desk, {"orchard": [reply], "plums": [says(meeting, "Plums.")], **scripts})
    desk.open().turn()
    assert desk.model.results()[1:] == ["Done with apples.", "Done with pears."]


@pytest.mark.parametrize("line", ["@picker pick apples", "/harvest apples"])
def test_a_mention_and_a_subtask_go_to_a_subagent(desk, line):
    settings = {
        "agent": {"picker": {"mode": "subagent"}},
        "command": {"harvest": {"template": "pick $ARGUMENTS", "subtask": True}},
    }
    put(desk.root / "user/.config/opencode/opencode.json", json.dumps(settings))
    desk.open().model.first(writes("apple"), says("Picked."), says("It has picked."))
    if line.startswith("/"):
        desk.command(line)
    else:
        desk.begin(prompt=line)
    assert desk.wait("completed").answer == "It has picked."
    assert (desk.committed(), [view.title for view in subagents(desk)]) == (["apple"], ["pick apples"])


def test_what_the_user_edits_in_place_meanwhile_outlasts_the_undo(desk):
    edited = threading.Event()
    own = says(edited, call("shell", command="sed -i s/line.1$/A/ notes"))
    by_prompt(desk, {"orchard": [writes("seed"), tasks("apples")], "apples": [own]})
    desk.open().begin()
    desk.model.await_requests(3)
    with (desk.work / "notes").open("a") as notes:
        notes.write("Mine.\n")
    edited.set()
    desk.wait("completed")
    desk.do(q.Undo, skip_conflicts=True)
    assert (desk.work / "notes").read_text() == f"{LINES}Mine.\n"


def test_an_environment_that_it_makes_and_ignores_is_not_merged(desk):
    script = "mkdir -p env/bin; touch env/pyvenv.cfg env/bin/tool; echo env/ >> .gitignore"
    by_prompt(desk, {"orchard": [tasks("apples")], "apples": [runs(script)]})
    desk.open().turn()
    assert (desk.committed(), (desk.work / "env").exists()) == ([".gitignore"], False)


def test_a_path_into_the_parents_worktree_means_its_own(desk):
    path = str(desk.open().work / "notes")
    own = [uses("file_read", path=path), edits(path, "line 5", "apples"), hangs()]
    by_prompt(desk, {"orchard": [tasks("apples")], "apples": own})
    desk.begin()
    desk.model.await_requests(4)
    assert "line 19" in desk.model.results()[0]
    assert "apples" in Path(subagents(desk)[0].worktree, "notes").read_text()
    assert (desk.work / "notes").read_text() == LINES


def test_the_agent_that_explores_cannot_be_made_to_edit(desk):
    desk.open().turn(tasks("apples", agent="explore"))
    assert ("only reads" in desk.model.results()[0], subagents(desk)) == (True, [])


def test_stop_at_a_subagents_recovery_stops_the_parent(desk):
    by_prompt(desk, {"orchard": [tasks("apples")], "apples": [writes("apple"), hangs()]})
    desk.open().begin()
    desk.model.await_requests(3)
    desk.kill("supervisor")
    desk.wait("needs_attention")
    desk.recover("stop", "interrupted")


def test_a_subagent_that_waits_for_the_user_holds_no_slot(desk):
    desk.configure(maxTurns=1)
    desk.env["APPROVAL_POLICY"] = "always"
    by_prompt(desk, {"orchard": [tasks("apples")], "apples": [writes("apple")]})
    desk.open().turn(state="awaiting_approval")
    desk.open().turn(prompt="Hello.")


def test_the_question_in_view_stays_when_another_subagent_asks_too(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    later = threading.Event()
    apples = [says(later, call("shell", command="touch apple"))]
    by_prompt(desk, {"orchard": [tasks("apples", "pears")], "apples": apples, "pears": [runs("touch pear")]})
    shown = desk.open().turn(state="awaiting_approval").pending
    later.set()
    eventually(lambda: [view.waits_for_person for view in subagents(desk)] == [True, True])
    assert desk.wait().pending == shown
    desk.kill("supervisor")
    desk.do(q.AnswerApproval, True, shown.id)
    assert desk.wait().pending.subject == "touch apple"
