import pytest

from protocol import requests as q
from tests.support.desk import eventually, put, refused
from tests.support.model import edits, runs, says, uses, writes


@pytest.fixture
def desk(desk):
    desk.env["APPROVAL_POLICY"] = "always"
    return desk


def test_nothing_is_written_until_it_is_allowed_and_a_denial_carries_its_note(desk):
    turn = desk.open().turn(writes("no.txt"), writes("yes.txt", "pear\n"), state="awaiting_approval")
    assert (turn.pending.tool, turn.pending.input["path"]) == ("file_write", "no.txt")

    turn = desk.deny("awaiting_approval", note="Call it yes.txt.")
    assert "+pear" in turn.pending.preview
    assert list(desk.work.glob("*.txt")) == []
    assert desk.results() == [{"error": "The user denied this call. Call it yes.txt."}]

    desk.allow("completed")
    assert desk.committed() == ["yes.txt"]


def test_an_answer_to_an_earlier_approval_is_refused(desk):
    first = desk.open().turn(writes("a"), writes("b"), state="awaiting_approval").pending
    desk.allow("awaiting_approval", approval=first.id)
    with refused("nothing_pending"):
        desk.allow(approval=first.id)
    assert not (desk.work / "b").exists()


def check_that_an_approval_is_bound_to_the_file(desk):
    first = desk.open().turn(writes("README.md", "Pears.\n"), state="awaiting_approval").pending
    put(desk.work / "README.md", "My own words.\n")

    second = desk.allow("awaiting_approval").pending

    assert (desk.work / "README.md").read_text() == "My own words.\n"
    assert second.hash != first.hash
    assert "-My own words." in second.preview
    assert "changed after you allowed" in second.risk


def test_an_approval_does_not_cover_a_file_that_changed_meanwhile(desk):
    check_that_an_approval_is_bound_to_the_file(desk)


def test_without_the_hash_binding_that_check_fails(desk):
    desk.instruments = [["tests.supervisor.scheduler.sabotage:unbind_approvals"]]
    with pytest.raises(AssertionError, match="completed"):
        check_that_an_approval_is_bound_to_the_file(desk)


def test_what_the_user_edits_during_a_wait_is_not_committed(desk):
    desk.open().turn(writes("a.txt"), writes("b.txt"), state="awaiting_approval")
    desk.allow("awaiting_approval")
    put(desk.work / "mine.txt", "mine\n")
    desk.allow("completed")
    assert desk.committed() == ["a.txt", "b.txt"]
    assert desk.git("status", "--porcelain", cwd=desk.work) == "?? mine.txt"


def test_commands_are_paused_while_the_turn_waits(desk):
    ticker = "(while :; do echo >> ticks; sleep 0.01; done) & until test -s ticks; do sleep 0.01; done"
    more = "n=$(wc -l < ticks); until test $(wc -l < ticks) -gt $n; do sleep 0.01; done"
    desk.open().turn(runs(ticker), runs(more), state="awaiting_approval")
    desk.allow("awaiting_approval")
    tickers = eventually(lambda: desk.commands("echo >> ticks"))
    eventually(lambda: all(process.status() == "stopped" for process in tickers))
    desk.allow("completed")


def test_a_call_that_cannot_work_fails_without_asking(desk):
    desk.open().turn(edits("README.md", "Plums", "Pears"), uses("file_write", path="a"), uses("teleport"))
    problems = [result["error"] for result in desk.results()]
    assert "old_text is not in the file" in problems[0]
    assert "missing required field `content`" in problems[1]
    assert "no tool 'teleport'" in problems[2]


@pytest.mark.parametrize(
    ("policy", "answer", "state"),
    [
        ("always", uses("grep", pattern="A"), "completed"),
        ("always", runs("ls"), "awaiting_approval"),
        ("dangerous-only", runs("ls"), "completed"),
        ("dangerous-only", runs("touch a"), "awaiting_approval"),
        ("dangerous-only", writes("a"), "awaiting_approval"),
        ("never", runs("touch a"), "completed"),
        ("never", runs("true", network=True), "awaiting_approval"),
        ("never", uses("file_read", path="/etc/passwd"), "awaiting_approval"),
    ],
)
def test_what_each_policy_asks_about(desk, policy, answer, state):
    desk.env["APPROVAL_POLICY"] = policy
    desk.open().turn(answer, says("Done."), state=state)


def test_only_the_client_in_control_may_answer_until_another_takes_over(desk):
    desk.open().turn(writes("a"), state="awaiting_approval")
    for request in (
        q.AnswerApproval(True, session=desk.id),
        q.Cancel(session=desk.id),
        q.Send("Hi", "k", session=desk.id),
    ):
        with refused("not_in_control"):
            desk.ask(request, "browser")

    desk.ask(q.TakeControl(session=desk.id), "browser")
    desk.kill("supervisor")
    with refused("not_in_control"):
        desk.allow()
    desk.allow("completed", take_control=True)
    assert desk.show().controller is None


def test_a_lasting_approval_survives_a_restart_is_listed_and_can_be_revoked(desk):
    desk.open().turn(runs("touch A"), runs("touch B"), writes("c"), state="awaiting_approval")
    desk.kill("supervisor")
    assert desk.allow("awaiting_approval", scope="similar").pending.tool == "file_write"
    desk.allow("completed", scope="call")
    desk.kill("supervisor")
    desk.turn(runs("touch d"), writes("c"))
    listed = desk.command("/approvals").splitlines()[1:]
    assert "begin with `touch`" in listed[0]
    assert "exact call: file_write c" in listed[1]

    desk.command(f"/approvals revoke {listed[0].split()[0]}")

    assert desk.turn(writes("c"), runs("touch e"), state="awaiting_approval").pending.tool == "shell"


def test_a_session_can_choose_its_own_policy_until_a_mode_brings_another(desk):
    with refused("bad_request") as caught:
        desk.ask(q.RunCommand("/approvals never", session=desk.open().id), "telegram")
    assert "only" in caught.value.message
    desk.command("/approvals NEVER")
    desk.turn(runs("touch a"))
    desk.command("/mode edit")
    desk.turn(edits("README.md", "Apples", "Pears"), state="awaiting_approval")


def test_the_network_is_visible_on_an_approval_and_no_level_covers_it(desk):
    desk.env["APPROVAL_POLICY"] = "never"
    desk.open().model.plays(runs("true \u202e", network=True))
    assert r"shell WITH THE NETWORK: true \u202e" in desk.cli("send", desk.id, "Go.").stderr
    with refused("bad_request"):
        desk.allow(scope="unasked")
