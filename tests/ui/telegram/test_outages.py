import json
import subprocess
import sys
import threading

from protocol import requests as q
from tests.support.desk import PATIENCE_SECONDS, eventually, put, refused
from tests.support.model import says
from tests.ui.telegram.bot_api import TOKEN, Refused, too_many
from tests.ui.telegram.fixtures import equip
from tests.ui.telegram.test_access import SECRET, telegram_checks


def failing(error, *methods):
    def interfere(method, _):
        if method in methods:
            raise error

    return interfere


def test_each_outage_shows_in_doctor_and_passes(desk, phone, api):
    outages = {
        "cannot be reached": ConnectionResetError(),
        "bot700100:(redacted)": Refused(502, f"Bad Gateway for /bot{TOKEN}"),
        "slow down": too_many(2),
        "Another program": Refused(409, "Conflict: terminated by other getUpdates request"),
        "refuses the token": Refused(401, "Unauthorized"),
    }
    running = desk.process("telegram")
    for said, error in outages.items():
        api.interfere = failing(error, "getUpdates")
        eventually(lambda said=said: any(o == "problem" and said in why for o, why in telegram_checks(desk)))
        api.interfere = failing(None)
        phone.asks("/help", "/attach ID")
    assert telegram_checks(desk)[0][0] == "ok"
    assert desk.process("telegram") == running
    assert desk.files_holding(SECRET) == []


def test_what_was_sent_or_left_undelivered_meanwhile_is_handled_once_and_in_order(desk, phone, api):
    api.interfere = failing(ConnectionResetError(), "sendMessage")
    desk.model.plays(says("Bramleys."))
    phone.says("Which apples?")
    ledger = desk.home.state / "telegram/700100.json"
    eventually(lambda: "Bramleys." in ledger.read_text())
    desk.kill("supervisor")

    api.next_update = 5  # As after a quiet week.
    for text in ("/goal Pick everything", "And pears?", "/goal"):
        phone.writes(text)
    desk.model.plays(says("Comice."))
    api.interfere = failing(None)
    desk.start()
    phone.sees("Comice.")
    api.until(lambda: len(phone.holding("Pick everything")) == 2)
    assert [turn.prompt for turn in desk.show().turns] == ["Which apples?", "And pears?"]
    assert len(phone.holding("Bramleys.")) == 1


def test_an_update_is_not_confirmed_while_it_cannot_be_recorded(desk, phone, api):
    folder = desk.home.state / "telegram"
    eventually(lambda: '"outbox":[]' in (folder / "700100.json").read_text())
    folder.rename(desk.root / "aside")
    put(folder, "In the way.")
    phone.writes("Pick.")
    eventually(lambda: "Cannot write" in telegram_checks(desk)[0][1])
    assert len(api.updates) == 1
    assert desk.show().turns == []
    folder.unlink()
    phone.sees("Done.")


def test_a_stop_waits_for_the_message_that_is_under_way(desk, phone, api):
    under_way, stopping = threading.Event(), threading.Event()

    def hold(_, fields):
        if "Bramleys." in fields.get("text", ""):
            under_way.set()
            stopping.wait(PATIENCE_SECONDS)

    api.interfere = hold
    desk.turn(says("Bramleys."))
    assert under_way.wait(PATIENCE_SECONDS)
    updates = desk.client().stream(q.Follow(desk.id))
    next(updates)
    (stopper := threading.Thread(target=desk.stop)).start()
    with refused("service_stopped"):
        list(updates)
    stopping.set()
    stopper.join()
    desk.start()
    phone.asks("/help", "/attach ID")
    assert len(phone.holding("Bramleys.")) == 1


def test_a_file_that_cannot_pass_holds_nothing_up(desk, phone, api):
    api.interfere = failing(Refused(413, "Request Entity Too Large"), "sendDocument")
    phone.asks("/file README.md", "finds README.md too large")
    api.interfere = failing(ConnectionResetError(), "getFile")
    phone.asks(None, "Send it again", caption="Read it.", document=phone.file(b"Notes", file_name="notes"))
    phone.asks("Never mind.", "Done.")
    assert [turn.prompt for turn in desk.show().turns] == ["Never mind."]


def test_a_ledger_that_is_newer_or_damaged_is_left_alone(desk, connect, api):
    connect()
    for content, said in ((json.dumps({"version": 2}), "from a newer TinyHarness"), ("{", "Move it away")):
        ledger = put(desk.home.state / "telegram/700100.json", content)
        eventually(lambda said=said: said in telegram_checks(desk)[0][1])
        assert ledger.read_text() == content
        assert api.calls == []


def test_a_ledger_of_version_1_is_still_read(desk, connect):
    phone, place = connect(), {"chat": 2**51 + 5, "topic": None}
    desk.open().stop()
    binding = {"session": desk.id, "first_turn": 1, "told": {}, "awaited": None}
    stored = {
        "version": 1,
        "handled": [1001],
        "begun": {"update": 1002, "is_prompt": False},
        "chats": [{"place": place, "binding": binding, "uploads": [], "progress": None, "spent": [3]}],
        "outbox": [{"place": place, "spans": [{"text": "Left over.", "styles": ["bold"]}]}],
    }
    put(desk.home.state / "telegram/700100.json", json.dumps(stored))
    for text in ("Handled.", "!touch pear", "New."):
        phone.writes(text)
    desk.start()
    phone.sees("Done.")
    assert phone.messages[0].styled("bold") == ["Left over."]
    assert phone.holding("It was not repeated")
    assert [turn.prompt for turn in desk.show().turns] == ["New."]


def test_the_service_starts_it_as_it_does_for_a_user_and_ends_it(plain_desk, api):
    phone = equip(plain_desk, api, None)
    plain_desk.start()
    phone.asks("/sessions", "There are no sessions")
    client = plain_desk.process("telegram")
    assert SECRET not in repr((client.cmdline(), client.environ()))
    plain_desk.stop()
    assert not client.is_running()


def test_nothing_else_imports_the_library():
    code = "import sys, supervisor.running, ui.cli.telegram; sys.exit('telegram' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
