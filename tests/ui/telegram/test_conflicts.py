from protocol import requests as q
from tests.ui.conflicts import ODD_BRANCH, ODD_NAME, ODD_NAME_SHOWN, assert_merged, stop_at_a_conflict
from ui import words
from ui.telegram.button_presses import STALE


def test_a_conflict_is_settled_with_buttons(desk, connect, api):
    phone = connect()
    stop_at_a_conflict(desk, "pear", ODD_NAME)
    phone.asks("/sessions", "· conflict ·")
    shown = phone.asks(f"/attach {desk.id}", "has conflicts in 2 files")
    assert f"{ODD_NAME_SHOWN}: changed on both sides" in shown.styled("pre")[0]
    sides = [f"Take {desk.branch}", f"Take {ODD_BRANCH}"]
    assert list(shown.buttons) == [*sides, "Done by hand", "Hand it to the agent", "Abort"]

    outdated = phone.button(sides[0])
    phone.presses("Abort")
    assert desk.show().conflict
    phone.presses("Yes, abort")
    phone.sees(words.CONFLICT_OVER)
    desk.do(q.UpdateFromSource, by_hand=True)
    api.until(lambda: len(phone.holding("has conflicts in 2 files")) == 2)
    assert phone.presses(outdated) == STALE

    phone.presses("Done by hand")  # The markers are still there, so the question returns.
    api.until(lambda: len(phone.holding("has conflicts in 2 files")) == 3)
    phone.asks("/resolve ours pear", "has conflicts in 1 file")
    phone.presses(sides[1])
    assert_merged(desk, {"pear": "Pears.", ODD_NAME: "Plums."})
    api.until(lambda: len(phone.holding(words.CONFLICT_OVER)) == 2)
