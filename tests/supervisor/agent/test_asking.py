"""What asks follows the user's latest choice, and what the user says is heard before anything more runs."""

import json
import threading

import pytest

from protocol import records as r
from protocol import requests as q
from tests.support.desk import eventually, put, refused
from tests.support.model import call, runs, says, uses, writes

REMOVE = call("shell", command="rm README.md")


def edit(index, path, old, new):
    return call("file_edit", index, path=path, edits=[{"old_text": old, "new_text": new}])


THREE_EDITS = says(
    edit(0, "README.md", "Apples", "Pears"),
    edit(1, "README.md", "Pears", "Ripe pears"),
    call("file_write", 2, path="new.txt", content="Plums.\n"),
)


@pytest.fixture
def desk(desk):
    del desk.env["APPROVAL_POLICY"]
    return desk.open()


def meanwhile(desk, act, *calls, **options):
    """The user acts while the reply that makes these calls is still arriving."""
    acted = threading.Event()
    desk.model.first(says("Thinking.", acted, *calls))
    desk.begin(**options)
    desk.await_text("Thinking.")
    act()
    acted.set()
    return desk.wait()


@pytest.mark.parametrize(
    "tighten",
    [
        lambda desk: desk.command("/approvals always"),
        lambda desk: desk.command("/mode review"),
        lambda desk: desk.configure(approvalPolicy="always"),
        lambda desk: desk.ask(q.SaveSetup(approval_policy="commands-only")),
        lambda desk: desk.configure(approvalPolicy="never", rules={"ask": ["shell:rm"]}),
        lambda desk: put(desk.home.config_file, "{broken"),
    ],
)
def test_asking_more_holds_from_the_running_turns_next_call(desk, tighten):
    desk.configure(approvalPolicy="never")
    assert meanwhile(desk, lambda: tighten(desk), REMOVE).state == "awaiting_approval"


def test_asking_less_does_too(desk):
    assert meanwhile(desk, lambda: desk.command("/approvals never"), REMOVE).state == "completed"


def test_it_holds_for_a_prompt_that_was_already_queued(desk):
    def queue_and_tighten():
        desk.begin(says(REMOVE))
        desk.command("/approvals always")

    desk.command("/approvals never")
    meanwhile(desk, queue_and_tighten)
    assert desk.wait().pending.tool == "shell"


def test_picking_a_level_ends_a_blanket_permission(desk):
    turn = meanwhile(desk, lambda: desk.command("/approvals always"), REMOVE, allow_tools=True)
    assert turn.state == "awaiting_approval"


def test_a_variable_that_came_with_a_later_prompt_is_only_for_that_prompt(desk):
    def queue_another():
        desk.env["APPROVAL_POLICY"] = "never"
        desk.begin()

    assert meanwhile(desk, queue_another, REMOVE).state == "awaiting_approval"


def test_a_steer_holds_the_calls_of_a_reply_that_was_already_arriving(desk):
    desk.command("/approvals never")
    turn = meanwhile(desk, lambda: desk.begin(prompt="Do not delete that.", steer=True), REMOVE)
    assert ([operation.state for operation in turn.operations], desk.status()) == (["cancelled"], [])
    assert "Not run" in desk.results()[0]["error"]
    assert desk.model.requests[-1]["messages"][-1]["content"] == "Do not delete that."


def test_a_steer_during_one_call_holds_the_rest(desk):
    desk.command("/approvals never")
    waits = call("shell", 1, command="touch begun; until [ -e go ]; do sleep 0.02; done")
    desk.model.first(says(waits, call("shell", 2, command="rm README.md")))
    desk.begin()
    eventually((desk.work / "begun").exists)
    desk.begin(prompt="Do not delete that.", steer=True)
    put(desk.work / "go", "")
    assert [operation.state for operation in desk.wait("completed").operations[:2]] == [
        "succeeded",
        "cancelled",
    ]


def test_a_note_with_allow_is_delivered_before_the_replys_other_calls(desk):
    desk.model.first(says(call("shell", 1, command="touch a"), REMOVE))
    desk.turn(state="awaiting_approval")
    desk.allow("completed", note="But keep the README.")
    assert desk.committed() == ["a"]
    assert desk.model.requests[-1]["messages"][-1] == {
        "role": "user",
        "content": "I allowed the shell call, with this note: But keep the README.",
    }


@pytest.mark.parametrize("allows", [False, True])
def test_after_a_retry_the_model_hears_that_the_first_run_was_cut_off(desk, allows):
    desk.turn(runs("[ -e db ] && exit; echo row >> db; sleep 600"), state="awaiting_approval")
    desk.do(q.AnswerApproval, True)
    eventually((desk.work / "db").exists)
    desk.kill("worker")
    desk.wait("needs_attention")
    desk.recover("retry", "awaiting_approval")
    desk.change(q.AnswerApproval, allows, state="completed")
    assert "An earlier run of this call was cut off" in desk.model.results()[0]


def test_a_replys_edits_are_one_card_with_an_approval_and_a_hash_for_each(desk):
    pending = desk.turn(THREE_EDITS, state="awaiting_approval").pending
    assert ["+Ripe pears." in pending.later[0].preview, "+Plums." in pending.later[1].preview] == [True, True]
    desk.allow("completed", together=True)
    assert (desk.work / "README.md").read_text() == "Ripe pears.\n"
    records = [entry.record for entry in desk.entries()]
    approved = [(rec.operation, rec.hash) for rec in records if isinstance(rec, r.ApprovalRequested)]
    intended = [
        (rec.operation, rec.hash) for rec in records if isinstance(rec, r.IntentCommitted) and rec.hash
    ]
    assert (approved, len({hashed for _, hashed in approved})) == (intended, 3)
    desk.assert_sound()


def test_denying_the_card_denies_every_edit(desk):
    desk.turn(THREE_EDITS, state="awaiting_approval")
    turn = desk.deny("completed", together=True)
    assert [operation.state for operation in turn.operations] == ["denied"] * 3


def test_an_edit_of_the_card_asks_again_if_its_file_has_changed(desk):
    desk.turn(THREE_EDITS, state="awaiting_approval")
    put(desk.work / "new.txt", "Mine.\n")
    assert "changed after you allowed" in desk.allow("awaiting_approval", together=True).pending.risk
    assert (desk.work / "new.txt").read_text() == "Mine.\n"


def test_a_script_answers_one_edit_unless_it_says_all(desk):
    desk.turn(THREE_EDITS, state="awaiting_approval")
    assert len(json.loads(desk.cli("approve", desk.id, "--json").stdout)["pending"]["later"]) == 1
    assert desk.json("approve", desk.id, "--all")["state"] == "completed"


def test_an_edit_that_a_rule_denies_is_not_on_the_card(desk):
    desk.configure(rules={"deny": ["edit:new.txt"]})
    assert len(desk.turn(THREE_EDITS, state="awaiting_approval").pending.later) == 1


def test_a_grant_for_the_project_holds_in_its_other_sessions_until_it_is_revoked(desk):
    desk.turn(runs("touch a", network=True), state="awaiting_approval")
    desk.allow("completed", scope="project")
    desk.stop()
    desk.open().turn(runs("touch a", network=True))
    desk.command("/approvals revoke p1")
    desk.turn(runs("touch a", network=True), state="awaiting_approval")


def test_stop_asking_holds_for_this_project_alone_and_can_be_taken_back(desk):
    desk.turn(writes("a"), runs("touch b"), state="awaiting_approval")
    desk.allow("completed", scope="unasked")
    desk.open().turn(runs("touch c"))
    desk.command("/approvals revoke all")
    desk.turn(runs("touch d"), state="awaiting_approval")
    desk.allow(scope="unasked")
    desk.repo = desk.root / "grove"
    desk.open().turn(runs("touch e"), state="awaiting_approval")


def test_a_remote_client_cannot_stop_the_asking(desk):
    desk.turn(writes("a"), state="awaiting_approval")
    with refused("bad_request"):
        desk.ask(q.AnswerApproval(True, scope="unasked", session=desk.id, take_control=True), "telegram")


def test_a_search_leaves_out_the_files_that_a_rule_keeps_from_being_read(desk):
    desk.configure(rules={"deny": ["file_read:private/*"]})
    put(desk.work / "private/a.py", "def quince(): pass\n"), put(desk.work / "b.py", "def quince(): pass\n")
    desk.turn(uses("grep", pattern="quince"), uses("repo_search", query="quince"))
    found, ranked = desk.results()
    assert ([match["file"] for match in found["matches"]], [hit["path"] for hit in ranked["hits"]]) == (
        ["b.py"],
        ["b.py"],
    )
