"""SIGKILL for the client or the supervisor, at each crash point, while a phone sees a turn through."""

import contextlib
import hashlib
import tempfile
from pathlib import Path

import pytest

from protocol.errors import Refusal
from tests.supervisor.scheduler import invariants
from tests.supervisor.scheduler.director import Crash, Director, Point
from tests.support.desk import KEY, Desk, eventually
from tests.ui.telegram.bot_api import TOKEN, BotApi
from tests.ui.telegram.fixtures import equip

SHARDS = 4
# Without --every-crash: where one side knows something that the other does not yet.
TELLING = [
    Crash("telegram", Point("request Send", "after", 1)),
    Crash("telegram", Point("request AnswerApproval", "after", 2)),
    Crash("telegram", Point("request RunCommand", "after", 1)),
    Crash("telegram", Point("message", "before", 3)),
    Crash("supervisor", Point("journal turn_accepted", "after", 1)),
    Crash("supervisor", Point("effect shell", "after", 1)),
]
WAYS_ON = ("Allow", "Continue: tell the model what is unknown, and go on", "Retry the commit")


def see_through(desk, phone):
    """The user presses each way on once, and does nothing at the machine but start a service that is down."""
    api, pressed = phone.api, set()

    def goes_on_until(holds):
        with contextlib.suppress(Refusal, EOFError, ConnectionError):
            desk.start()
        for message in phone.messages:
            buttons = message.buttons
            if message.id not in pressed and (label := next(filter(buttons.get, WAYS_ON), None)):
                pressed.add(message.id)
                phone.taps((message, buttons[label]))
        return holds() and not api.updates

    desk.model.plays(*invariants.script("once"))
    phone.writes(f"Mark once. My key is {KEY}.")
    eventually(lambda: goes_on_until(lambda: phone.holding("All done.") and phone.holding("Committed ")))
    phone.writes("/remember Water the trees")
    phone.writes("/help")
    eventually(lambda: goes_on_until(lambda: phone.holding("/attach ID")))


def check(desk, phone, crashes):
    user = invariants.User(desk)
    user.accepted["once"] = f"{desk.id}-1"
    steered = (note.voice == "user" for note in desk.show().turns[0].asides)
    assert not any(steered), "repeated: a prompt steered its own turn"
    notes = desk.command("/remember").count("Water the trees")
    assert notes <= 1, "repeated: a command"
    assert notes or phone.holding("It was not repeated"), "lost: a command"
    invariants.check(user)
    # Only a kill between Telegram's answer and the ledger can repeat a message.
    is_safe = all(
        crash.point.label.startswith("request") or crash.point[:2] == ("ledger", "after") for crash in crashes
    )
    assert len(phone.holding("All done.")) <= 1 + (not is_safe), "repeated: the answer"
    assert desk.files_holding(TOKEN) == []


@pytest.fixture
def play(scratch, forks, client_forks):
    def play(*crashes, sabotage=()):
        with (
            contextlib.closing(Director()) as director,
            contextlib.closing(BotApi()) as api,
            contextlib.closing(Desk(Path(tempfile.mkdtemp(dir=scratch)), forks)) as desk,
        ):
            desk.env["APPROVAL_POLICY"] = "always"
            desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
            phone = equip(
                desk, api, client_forks, ["tests.ui.telegram.points:install", director.address], *sabotage
            )
            phone.asks(f"/attach {desk.open(invariants.FILES).id}", "Attached to")
            try:
                with director.watching(*crashes):
                    see_through(desk, phone)
                check(desk, phone, crashes)
            except BaseException as error:
                error.add_note(f"Crashes: {', then '.join(map(str, crashes))}\n{phone.messages}")
                raise
            return director

    return play


def _concerns_the_client(crash):
    """The turn's own matrix has the rest."""
    if crash.point.label.startswith(("request", "ledger", "message")):
        return crash.victim != "worker"
    is_durable = crash.point.label.startswith(("journal", "effect shell")) and crash.point.side == "after"
    return crash.victim == "supervisor" and is_durable


@pytest.mark.parametrize("crash", TELLING, ids=str)
def test_a_crash_at_a_handover_loses_nothing_and_repeats_nothing(play, crash, record_property):
    assert play(crash).crashes == [], "never reached"
    record_property("crashes with Telegram", 1)


@pytest.mark.every_crash
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_crash_anywhere_loses_nothing_and_repeats_nothing(play, shard, record_property):
    crashes = filter(_concerns_the_client, play().acts[0])
    mine = [crash for crash in crashes if hashlib.sha256(str(crash).encode()).digest()[0] % SHARDS == shard]
    # How often the ledger is written depends on timing, so a replay need not reach the last few.
    reached = sum(not play(crash).crashes for crash in mine)
    assert reached > len(mine) / 2
    record_property("crashes with Telegram", reached)


def test_without_the_updates_id_as_the_key_the_matrix_fails(play):
    with pytest.raises(AssertionError, match="repeated: a prompt"):
        play(TELLING[0], sabotage=[["tests.ui.telegram.points:make_a_key_for_each_try"]])
