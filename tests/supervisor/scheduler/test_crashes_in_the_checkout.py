"""The crash matrix for a live turn, and for a merge of a file that the user is editing."""

import contextlib
import itertools

import pytest

from protocol import requests as q
from tests.supervisor.scheduler.director import Director, distinct, only_reads
from tests.supervisor.scheduler.invariants import User
from tests.support.desk import put
from tests.support.model import runs


def text(mine, theirs):
    return f"mine {mine}\n\n\n\ntheirs {theirs}\n"


def arrange(desk, number):
    """Returns the agent's command."""
    put(desk.repo / "a", text(number, number - 1))
    put(desk.repo / "notes", str(number))
    return f"sed -i 's/theirs .*/theirs {number}/' a; echo {number} > b"


def live_turn(desk, number):
    desk.do(q.SetLive, True)
    desk.model.plays(runs(arrange(desk, number)))
    yield
    user = User(desk)
    user.ask(q.Send("Go on.", str(number), session=desk.id))
    user.finish()
    yield
    assert (desk.work / "notes").read_text() == str(number)
    assert desk.show().paused is None


def merge(desk, number):
    desk.shell(arrange(desk, number))
    yield
    if User(desk).ask(q.Merge(session=desk.id)) is None:
        view = desk.watch(lambda update: update.session.state != "active").session
        assert (desk.repo / "a").read_text() in (text(number, number - 1), text(number, number)), (
            "half written"
        )
        if view.half_applied:
            desk.do(q.Apply)
        desk.do(q.Merge)
    yield
    assert desk.git("show", "trunk:a") == text(0, number).strip()
    assert desk.git("status", "--porcelain").split() == ["M", "a", "??", "notes"]


def around_the_checkout(crashes):
    """The points of each of the session's own operations: from its intent to its end."""
    is_inside = False
    for crash in crashes:
        label = crash.point.label
        if crash.victim != "supervisor" or only_reads(crash) or label.startswith("projection"):
            continue
        is_inside |= label == "journal operation_proposed+intent_committed"
        if is_inside:
            yield crash
        is_inside &= not label.startswith("journal operation_ended")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("scenario", [live_turn, merge])
def test_both_sides_edits_end_up_in_the_checkout(desk, scenario, record_property, sampled):
    numbers = itertools.count(1)
    with contextlib.closing(Director()) as director:
        desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
        desk.open({"a": text(0, 0), "b": ""})

        def play(*crashes):
            number = next(numbers)
            steps = scenario(desk, number)
            try:
                next(steps)
                with director.watching(*crashes):
                    next(steps)
                next(steps, None)
                assert (desk.repo / "a").read_text() == text(number, number), "lost: an edit"
                assert (desk.repo / "b").read_text() == f"{number}\n"
            except BaseException as error:
                error.add_note(f"Crash: {', '.join(map(str, crashes))}")
                raise
            return not director.crashes

        play()
        play()
        crashes = list(around_the_checkout(distinct(director.acts[0])))
        assert any(crash.point.label == "effect restore" for crash in crashes)
        crashes = sampled(crashes)
        assert all(list(map(play, crashes))), "never reached"
        desk.assert_sound()
    record_property("crashes around the checkout", len(crashes))
