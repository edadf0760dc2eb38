"""The terminal and the editor show a conflict, and settle it."""

from tests.support.desk import put
from tests.support.model import runs, writes
from tests.ui.conflicts import (
    ODD_BRANCH,
    ODD_NAME,
    ODD_NAME_SHOWN,
    assert_merged,
    diverge,
    stop_at_a_conflict,
)
from tests.ui.stand_in_editor import drawn
from ui import words


def test_the_terminal_shows_a_conflict_and_settles_it(desk, terminal):
    stop_at_a_conflict(desk, "pear", ODD_NAME)
    tty = terminal("attach", desk.id, columns=160).is_in_state("conflict")
    tty.sees(f"The merge of {ODD_BRANCH} into {desk.branch} has conflicts in 2 files.")
    tty.sees(f"{ODD_NAME_SHOWN}: changed on both sides")

    tty.chooses("a", "abort")
    tty.sees("[y] yes, abort")
    assert desk.show().conflict
    tty.enters("y")
    tty.sees(words.CONFLICT_OVER)
    tty.is_in_state("idle").enters("/update --by-hand")
    tty.sees("has conflicts in 2 files.\n" + ODD_NAME_SHOWN, times=2)

    tty.enters("/resolve ours pear")
    tty.sees("has conflicts in 1 file. [o]")
    assert "retry the commit" not in tty.text
    tty.chooses("t", f"take {ODD_BRANCH}")
    tty.sees(words.CONFLICT_OVER, times=2)
    assert_merged(desk, {"pear": "Pears.", ODD_NAME: "Plums."})
    assert "no output" not in tty.text
    assert tty.text.count(f"Committed {desk.wait().commit[:10]}") == 1

    desk.turn(runs("for n in 1 2; do echo > $n; git add $n; git commit -qm Add$n; done"))
    tty.sees(f"Made 2 commits, ending with {desk.wait().commit[:10]} Add2")
    desk.turn(runs("git reset -q --hard HEAD~"))
    tty.sees(f"Moved the branch to {desk.wait().commit[:10]} Add1")


def test_an_editor_is_asked_about_a_conflict_until_it_is_settled(desk, editor):
    diverge(desk, "pear", ODD_NAME)
    zed = editor()
    zed.load(desk.id)
    zed.begin("/update --by-hand")
    shown = drawn(zed.chooses("Abort").call.content)
    assert shown.startswith("```\n")
    assert f"{ODD_NAME_SHOWN}: changed on both sides" in shown
    zed.chooses("No")
    zed.chooses("Not now")
    assert zed.stop_reason() == "end_turn"
    assert desk.show().conflict

    zed.close()
    zed = editor()
    zed.load(desk.id)
    put(desk.work / "pear", "By hand.\n")
    zed.chooses("Done by hand")
    desk.model.plays(writes(ODD_NAME, "Both.\n"))
    assert "conflicts in 1 file" in drawn(zed.chooses("Hand it to the agent").call.content)
    zed.sees(words.CONFLICT_OVER)
    assert_merged(desk, {"pear": "By hand.", ODD_NAME: "Both."})
