"""A prompt becomes a commit."""

import json
import threading
from pathlib import Path

from protocol import requests as q
from tests.support.desk import KEY, put, refused, snapshot
from tests.support.model import (
    COMMIT_SUBJECT,
    USAGE,
    Answer,
    assert_well_formed,
    call,
    delta,
    edits,
    hangs,
    runs,
    says,
    uses,
    writes,
)

CALC = {"calc.py": "def double(n):\n    return n * 3\n"}


def mend_calc(desk):
    return desk.open().turn(
        uses("file_read", path="calc.py"),
        edits("calc.py", "* 3", "* 2"),
        runs("python -Bc 'import calc; print(calc.double(21))'"),
        says("It doubles ", "now."),
    )


def test_a_turn_runs_the_models_calls_and_ends_with_its_answer(desk):
    desk.commit_files(CALC)
    turn = mend_calc(desk)

    assert turn.answer == "It doubles now."
    assert desk.results()[-1] == {"output": "42\n", "exitCode": 0}
    for request in desk.model.requests:
        assert_well_formed(request)
    desk.assert_sound()


def test_a_turn_is_one_commit_on_its_own_branch(desk):
    desk.commit_files(CALC)
    base = desk.git("rev-parse", "HEAD")
    turn = mend_calc(desk)

    assert desk.git("log", "--format=%H %P", "-1", desk.branch) == f"{turn.commit} {base}"
    assert desk.git("log", "--format=%B", "-1", desk.branch) == (
        f"{COMMIT_SUBJECT}\n\nTinyHarness-Session: {desk.id}\nTinyHarness-Turn: {turn.id}"
    )
    assert [(change.path, change.kind) for change in turn.changes] == [("calc.py", "modified")]
    assert "+    return n * 2" in desk.ask(q.GetDiff(desk.id)).diff
    assert desk.git("status", "--porcelain", cwd=desk.work) == ""


def test_a_turn_works_in_a_locked_worktree_and_leaves_the_checkout_untouched(desk):
    desk.commit_files(CALC)
    index = (desk.repo / ".git/index").read_bytes()
    before = snapshot(desk.repo)
    base = desk.git("rev-parse", "HEAD")
    mend_calc(desk)

    assert (snapshot(desk.repo), desk.git("rev-parse", "HEAD")) == (before, base)
    assert (desk.repo / ".git/index").read_bytes() == index
    assert "locked" in desk.git("worktree", "list", "--porcelain")


def test_a_turn_that_changes_nothing_says_so_and_makes_no_commit(desk):
    turn = desk.open().turn(runs("echo x > gone; rm gone"), says("Nothing to do."))
    assert turn.commit is None
    assert turn.notes == ["No commit: nothing that Git tracks was changed."]
    assert desk.git("rev-parse", desk.branch) == desk.git("rev-parse", "HEAD")
    assert desk.model.side_requests == []


def test_every_model_call_is_in_the_usage(desk):
    turn = desk.open().turn(writes("a.txt"), says("Done."))
    assert [attempt.purpose for attempt in turn.attempts] == ["turn", "turn", "commit_message"]
    assert (turn.usage.input_tokens, turn.usage.estimated) == (3 * USAGE["prompt_tokens"], False)
    assert turn.usage.cost_usd is None


def test_usage_that_the_server_does_not_report_is_marked_as_estimated(desk):
    turn = desk.open().turn(Answer([delta("stop", content="x" * 400)]))
    assert (turn.usage.output_tokens, turn.usage.estimated) == (100, True)
    assert turn.usage.input_tokens > 500


def test_the_same_key_returns_the_same_turn_even_after_a_restart(desk):
    first = desk.open().turn(says("One."), key="k")
    desk.stop()
    again = desk.turn(says("Two."), key="k")
    assert (again.id, again.answer, len(desk.model.requests)) == (first.id, "One.", 1)
    with refused("key_conflict"):
        desk.begin(prompt="Something else.", key="k")


def test_the_history_and_title_outlive_the_supervisor(desk):
    desk.open().turn(says("Quinces ripen late."), prompt="When do\nquinces ripen?")
    desk.kill("supervisor")
    desk.turn(says("Yes."), prompt="Sure?")
    said = [(message["role"], message["content"]) for message in desk.model.requests[-1]["messages"][1:]]
    assert said == [
        ("user", "When do\nquinces ripen?"),
        ("assistant", "Quinces ripen late."),
        ("user", "Sure?"),
    ]
    lines = map(json.loads, Path(desk.session.transcript).read_text().splitlines())
    assert [(line["message"]["role"], line["message"]["content"]) for line in lines] == [
        *said,
        ("assistant", "Yes."),
    ]
    assert desk.show().title == "When do quinces ripen?"


def test_each_turn_gets_a_fresh_worker(desk):
    desk.open()
    workers = set()
    for number in (1, 2):
        desk.begin(hangs())
        desk.model.await_requests(number)
        workers.add(desk.process("worker").pid)
        desk.change(q.Cancel, state="interrupted")
    assert len(workers) == 2


def test_text_reaches_a_follower_before_the_reply_is_complete(desk):
    go_on = threading.Event()
    desk.open().begin(says("First half, ", go_on, "second half."))
    desk.await_text("First half, ")
    assert desk.show().turns[0].answer is None
    go_on.set()
    assert desk.wait("completed").answer == "First half, second half."


def test_a_long_reply_in_many_pieces_costs_few_records(desk):
    turn = desk.open().turn(says(*["ten bytes "] * 10_000))
    assert len(turn.answer) == 100_000
    assert len(desk.entries()) < 100
    assert Path(desk.session.trace).stat().st_size < 250_000


def test_calls_run_in_the_order_given(desk):
    both = says(call("file_write", 0, path="a.txt", content="fresh"), call("file_read", 1, path="a.txt"))
    desk.open().turn(both)
    assert desk.results()[1]["content"] == "fresh"


def test_the_step_limit_interrupts_and_never_commits(desk):
    desk.env["AGENT_MAX_STEPS"] = "2"
    turn = desk.open().turn(writes("a"), writes("b"), writes("c"), state="interrupted")
    assert "limit of 2 steps" in turn.reason
    assert (turn.commit, [change.path for change in turn.changes]) == (None, ["a", "b"])
    assert "+text" in desk.ask(q.GetDiff(desk.id)).diff


def test_continuing_starts_a_linked_turn_whose_commit_carries_the_unfinished_one(desk):
    desk.open().begin(writes("a.txt"), hangs())
    desk.model.await_requests(2)
    stopped = desk.change(q.Cancel, state="interrupted")
    assert desk.show().carries == [stopped.id]

    desk.model.plays(writes("b.txt"))
    turn = desk.recover("continue", "completed")

    assert turn.continues == stopped.id
    assert desk.committed() == ["a.txt", "b.txt"]
    assert f"TinyHarness-Turn: {stopped.id}\nTinyHarness-Turn: {turn.id}" in turn.commit_message


def test_cancelling_the_first_of_two_calls_leaves_each_with_one_result(desk):
    slow = call("shell", 0, command="echo begun; sleep 600")
    desk.open().begin(says(slow, call("file_write", 1, path="never.txt", content="")))
    desk.watch(lambda update: any("begun" in str(getattr(step, "result", "")) for step in update.steps))
    turn = desk.change(q.Cancel, state="interrupted")
    assert [operation.state for operation in turn.operations] == ["cancelled", "cancelled"]

    desk.turn(says("Fine."))
    assert_well_formed(desk.model.requests[-1])
    assert desk.results()[0] == {"output": "begun\n", "exitCode": -1, "cancelled": True}
    assert not (desk.work / "never.txt").exists()


def test_a_key_never_reaches_the_journal_the_model_or_a_client(desk):
    desk.open()
    put(desk.work / "notes.txt", f"token = {KEY}\npassword = os.environ['PASSWORD']\n")
    split = says("It is ", KEY[:9], KEY[9:20], KEY[20:] + ".", call("file_read", path="notes.txt"))
    turn = desk.turn(
        split, runs("cat notes.txt"), writes("notes.txt", "token = (redacted)\n"), prompt=f"Use {KEY}"
    )

    assert turn.prompt == "Use (redacted)"
    assert desk.results()[0]["content"] == "token = (redacted)\npassword = os.environ['PASSWORD']\n"
    assert (desk.work / "notes.txt").read_text() == f"token = {KEY}\n"
    assert KEY[:9] not in desk.model.heard()
    assert {path.split("/")[0] for path in desk.files_holding(KEY[:9])} == {"worktrees", "checkpoints"}
