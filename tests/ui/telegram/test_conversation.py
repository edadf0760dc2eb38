import threading
import time

from protocol import requests as q
from tests.support.model import COMMIT_SUBJECT, call, hangs, runs, says, uses, writes
from tests.ui.telegram.bot_api import Refused, too_many
from tests.ui.telegram.fixtures import equip
from tests.ui.telegram.phone import Phone
from ui.decisions import ARMING_SECONDS
from ui.telegram.button_presses import STALE
from ui.telegram.sender import GAP_SECONDS


def progress(phone):
    return [message for message in phone.messages if message.is_quiet]


def test_a_turn_has_one_progress_message_and_then_its_answer_and_commit(desk, phone, api):
    first, second = threading.Event(), threading.Event()
    desk.model.plays(
        says(first, call("shell", command="echo 1 > pear")), says(second, "my_var <T> * **ripe**")
    )
    phone.says("Pick.")
    (shown,) = api.until(lambda: progress(phone))
    first.set()
    api.until(lambda: "✓ Run echo 1 > pear" in shown.text)
    second.set()
    answer, turn = phone.sees("my_var <T> * ripe"), desk.wait("completed")
    assert answer.styled("bold") == ["ripe", f"Committed {turn.commit[:10]} {COMMIT_SUBJECT}"]
    assert answer.styled("pre")[0].split() == ["added", "pear"]
    api.until(lambda: shown.is_deleted)
    assert [message for message in api.messages if message.is_quiet] == [shown]
    keys = [entry.record.key for entry in desk.entries() if hasattr(entry.record, "prompt")]
    assert keys == [f"telegram-700100-{api.next_update}"]


def test_a_long_answer_arrives_whole_and_once_through_a_429_and_refused_styles(desk, phone, api):
    code, refusals = "\n".join(f"pick({number})" for number in range(900)), [too_many(3)]

    def interfere(_, fields):
        if "pick(899)" in fields.get("text", "") and refusals:
            raise refusals.pop()
        if "🍐" in fields.get("text", "") and "bold" in fields.get("entities", ""):
            raise Refused(400, "Bad Request: can't parse entities")

    api.interfere = interfere
    desk.model.plays(says(f"**{'🍐' * 5000}**\n\nCode:\n\n```py\n{code}\n```\n\nThe end."))
    phone.asks("Tell me.", "The end.")
    whole = "".join(message.text for message in phone.messages if not message.is_quiet)
    assert whole.count("🍐") == 5000
    assert whole.count(code) == 1
    assert not refusals
    assert "".join(piece for message in phone.messages for piece in message.styled("pre")).endswith(
        code[-4500:]
    )


def test_a_message_steers_the_turn_and_a_stopped_one_can_go_on(desk, phone):
    heard = threading.Event()
    desk.model.first(says(heard, call("list_dir", path=".")), hangs("Half a thought"))
    phone.says("Pick.")
    desk.model.await_requests(1)
    phone.asks("Only ripe ones.", "before its next step")
    heard.set()
    desk.await_text("Half a thought")
    assert "Only ripe ones." in desk.model.latest()
    assert len(desk.show().turns) == 1
    stop = phone.button("Stop")
    phone.presses(stop)
    phone.sees("Stopped by you")
    phone.presses("Continue")
    phone.sees("Done.")
    phone.asks("/stop", "There is no open turn")


def test_a_stale_button_does_nothing_but_say_so(desk, connect, api):
    desk.env["APPROVAL_POLICY"] = "always"
    phone = connect()
    phone.says(f"/attach {desk.open().id}")
    desk.model.plays(writes("pear"), writes("plum"))
    phone.says("Pick.")
    old = phone.button("Allow")
    desk.allow(take_control=True, state="awaiting_approval")
    before = desk.entries()
    assert phone.presses(old) == STALE
    assert phone.presses((old[0], "do nonsense")) == STALE
    phone.asks("Faster.", "Take control, and try again")
    assert desk.entries() == before

    desk.allow("completed")
    undo = phone.button("Undo")
    desk.model.plays(writes("quince"))
    desk.begin()
    desk.wait("awaiting_approval")
    desk.allow("completed")
    assert phone.presses(undo) == STALE
    assert (desk.work / "quince").exists()
    assert (desk.work / "pear").exists()

    phone.says("/new")
    new = phone.button("orchard")
    assert [phone.presses(new), phone.presses(new)] == ["Attached.", STALE]
    assert len(desk.ask(q.ListSessions())) == 2
    api.until(lambda: not new[0].buttons)


def test_questions_notes_and_a_commands_query_are_answered_by_button_or_in_words(desk, phone):
    ask = uses("question", question="Which tree?", options=["Pear", "Plum"])
    desk.model.plays(ask, uses("question", question="How many?"), runs("true", network=True))
    phone.asks("Pick.", "Which tree?")
    phone.presses("Plum")
    phone.sees("How many?")
    phone.asks("Seven.", "With the network.")
    phone.presses("Deny with a note")
    phone.asks("Stay offline.", "Done.")
    tree, number, denial = desk.results()
    assert (tree, number) == ({"answer": "Plum"}, {"answer": "Seven."})
    assert "Stay offline." in denial["error"]

    other = desk.ask(q.NewSession(str(desk.repo)))
    phone.asks(f"/sessions delete {other.id}", "for good?")
    phone.presses("Yes")
    phone.sees(f"Deleted {other.id}")
    assert phone.asks("!echo $((6 * 7))", "42").styled("pre") == ["42"]


def test_each_topic_has_its_own_session_and_keeps_it_across_a_restart(desk, phone, api):
    topic = Phone(api, topic=42)
    topic.asks("Hello?", "This chat has no session")
    topic.asks("/new Orchard", "Attached to")
    desk.stop()
    desk.model.plays(runs("echo 1 > pear", network=True), says("In the topic."))
    topic.writes("Pick.")
    desk.start()
    topic.presses("Allow")
    topic.sees("In the topic.")
    topic.says("/diff")
    assert b"+++ b/pear" in topic.gets("changes.diff")
    assert len(phone.messages) == 1
    assert desk.show().turns == []

    desk.turn(says("From the terminal."))
    phone.sees("From the terminal.")
    phone.asks("/detach", "Detached")
    desk.turn(says("Unheard."))
    other = next(session for session in desk.ask(q.ListSessions()) if session.id != desk.id)
    assert desk.id in phone.asks("/sessions", other.id).text
    assert not phone.holding("Unheard.")

    api.deleted_topics.add(42)
    desk.attend(other).turn(says("Nowhere to go."))
    phone.sees("Nowhere to go.")


def test_a_projects_settings_and_a_workflows_report_reach_the_chat(desk, connect):
    phone = connect()
    desk.open({"agent.config.json": '{"effort": "low"}'})
    phone.asks(f"/attach {desk.id}", 'effort: "low"')
    phone.presses("Trust them")
    assert desk.ask(q.GetTrust(str(desk.repo))).trusted
    desk.turn(writes("pear"))
    phone.says("/shipcheck")
    phone.sees(desk.report().strip().splitlines()[-1].strip("-*` ")[:12])


def test_the_buttons_of_a_long_approval_say_what_they_allow(desk, connect):
    desk.env["APPROVAL_POLICY"] = "always"
    phone = connect()
    phone.asks(f"/attach {desk.open().id}", "Attached to")
    desk.model.plays(runs("rm README.md\n" + "echo ripe\n" * 900))
    phone.says("Pick.")
    message, _ = phone.button("Allow")
    assert message.text.startswith("Run this command?\nrm README.md")
    assert len(message.text) < 300


def test_the_next_button_does_not_appear_under_a_double_tap(desk, api):
    phone = equip(desk, api, client_forks=None)  # The real clock.
    desk.open().turn(writes("pear"))
    phone.says(f"/attach {desk.id}")
    undo = phone.button("Undo")
    time.sleep(GAP_SECONDS)  # Or the pace of messages alone would hold the next one back.
    tapped_at = time.monotonic()
    phone.taps(undo)
    phone.button("Redo")
    assert time.monotonic() - tapped_at >= ARMING_SECONDS
