"""What the model is told of where it works, and how its calls are taken."""

import json
from datetime import date

import pytest

from protocol import records as r
from protocol import requests as q
from tests.support.desk import put
from tests.support.extensions import hook
from tests.support.model import call, runs, says, uses
from tests.support.needs import program

PATCH = "*** Begin Patch\n*** Update File: README.md\n@@\n-Apples.\n+Pears.\n*** End Patch"


def offered(desk):
    return [tool["function"]["name"] for tool in desk.model.requests[-1]["tools"]]


def test_the_model_is_told_where_it_works(desk):
    desk.commit_files({"package.json": "{}"})
    put(desk.repo / "draft.txt", "Mine.\n")
    days = {date.today()}
    desk.open().turn()
    days.add(date.today())
    system = desk.model.requests[0]["messages"][0]["content"]
    facts = (str(desk.work), "Linux", "into trunk", "draft.txt", "None were installed", "can write here")
    assert [fact for fact in facts if fact not in system] == []
    assert any(day.isoformat() in system for day in days)


def test_a_change_is_a_message_and_leaves_all_that_was_sent_before_as_it_was(desk):
    desk.open({"package.json": "{}"}).turn(runs("mkdir node_modules"))
    first = desk.model.requests[-1]
    desk.turn(says("Yes."))
    second = desk.model.requests[-1]
    assert second["messages"][: len(first["messages"])] == first["messages"]
    assert "Dependencies: There is node_modules." in second["messages"][-1]["content"]
    assert desk.turn(says("Yes.")).asides == []


def test_a_foreign_call_is_judged_and_shown_as_ours_and_sent_back_as_it_was_written(desk):
    desk.configure(rules={"deny": ["shell:rm"]})
    turn = desk.open().turn(uses("Bash", cmd="rm README.md"), uses("Write", file_path="a", contents="A"))
    assert [(op.tool, op.state) for op in turn.operations[:2]] == [
        ("shell", "denied"),
        ("file_write", "succeeded"),
    ]
    assert desk.model.requests[-1]["messages"][2]["tool_calls"][0]["function"]["name"] == "Bash"


@pytest.mark.parametrize(
    ("model", "is_offered"),
    [("gpt-5.2", True), ("openai/gpt-6", True), ("gpt-4o", False), ("gpt-35-turbo", False)],
)
def test_apply_patch_is_offered_to_the_models_that_were_trained_on_it(desk, model, is_offered):
    desk.env["AGENT_MODEL"] = model
    desk.configure(models={model: {"api": "chat"}})
    desk.open().turn(uses("apply_patch", input=PATCH))
    assert ("apply_patch" in offered(desk)) == is_offered
    assert (desk.work / "README.md").read_text() == ("Pears.\n" if is_offered else "Apples.\n")
    assert len(json.dumps(desk.model.requests[0], separators=(",", ":"))) < 8000


def test_apply_patch_leads_around_no_hook_that_guards_edits(desk):
    desk.env["AGENT_MODEL"] = "gpt-5"
    desk.configure(models={"gpt-5": {"api": "chat"}}, hooks={"PreToolUse": hook("exit 2", "file_edit")})
    desk.open().command("/hooks trust-all")
    desk.turn(uses("apply_patch", patch=PATCH))
    assert "Use that tool instead" in desk.results()[0]["error"]


@pytest.mark.parametrize("searcher", ["rg", "git"])
def test_grep_gives_context_or_only_files(desk, searcher):
    desk.env["PATH"] = str(desk.root / "bin")
    (desk.root / "bin").mkdir()
    for name in {searcher, "git"}:
        (desk.root / "bin" / name).symlink_to(program(name))
    desk.open({"a": "1\r\n2\r\npear\r\n4\r\n5\r\n", "b": "pear\npear\n"}).turn(
        uses("grep", pattern="pear", context=1), uses("grep", pattern="pear", filesOnly=True)
    )
    assert desk.model.results() == ["a-2-2\na:3:pear\na-4-4\n--\nb:1:pear\nb:2:pear", "a\nb"]


def test_neighbouring_reads_run_at_once_and_a_write_keeps_its_place(desk):
    # Each search waits until the other has begun.
    meeting = 'n=$(mktemp /tmp/met.XXXXXX); until [ "$(ls /tmp/met.* | wc -l)" -ge 2 ]; do sleep .01; done'
    desk.env["PATH"] = f"{desk.root / 'bin'}:{desk.env['PATH']}"
    put(
        desk.root / "bin/rg",
        f'#!/bin/sh\ncase "$*" in *-nH*) {meeting};; esac\nexec {program("rg")} "$@"\n',
        0o755,
    )
    desk.open().turn(
        says(
            call("grep", 0, pattern="Apples"),
            call("grep", 1, pattern="Pears"),
            call("file_write", 2, path="README.md", content="Pears.\n"),
            call("file_read", 3, path="README.md"),
        )
    )
    assert desk.model.results() == ["README.md:1:Apples.", "Nothing found.", "Wrote README.md.", "1\tPears."]


def test_a_read_that_asks_does_not_run_with_its_neighbours(desk):
    desk.configure(rules={"ask": ["file_read:b"]})
    reads = (call("file_read", index, path=name) for index, name in enumerate("aabc"))
    desk.open({"a": "A", "b": "B", "c": "C"}).turn(says(*reads), state="awaiting_approval")
    assert (
        sum(
            isinstance(entry.record, r.IntentCommitted) and bool(entry.record.turn)
            for entry in desk.entries()
        )
        == 2
    )
    desk.change(q.AnswerApproval, False, state="completed")
    assert desk.model.results() == ["1\tA", "1\tA", "Error: The user denied this call.", "1\tC"]


def test_a_patch_and_a_batch_reach_temporary_files(desk):
    desk.configure(tools=["apply_patch", "batch_edit", "shell"])
    change = {"type": "replace", "old_string": "pear", "new_string": "plum"}
    turn = desk.open().turn(
        uses("apply_patch", patch="*** Begin Patch\n*** Add File: $TMPDIR/note\n+pear\n*** End Patch"),
        uses("batch_edit", operations=[{"filePath": "$TMPDIR/note", "operation": change}], dryRun=False),
        runs("cat $TMPDIR/note"),
    )
    assert (desk.model.results()[-1], turn.commit) == ("plum\n", None)
