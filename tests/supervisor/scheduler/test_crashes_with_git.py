"""The crash matrix for taking over a command's Git work. One session takes one turn for each point."""

import contextlib
import itertools

import pytest

from protocol import requests as q
from tests.supervisor.git.helpers import sh, subjects
from tests.supervisor.scheduler.director import Director, distinct, only_reads
from tests.supervisor.scheduler.invariants import User
from tests.support.model import runs, writes


def commits(desk, number):
    """A commit, and a staged file that the turn's own commit then takes."""
    desk.model.plays(runs(f"echo {number} | tee a b; git commit -qm Own-{number} a; git add b"))
    yield
    assert subjects(desk).count(f"Own-{number}") == 1, "lost or repeated: the command's commit"
    assert desk.git("show", f"{desk.branch}:a") == str(number)


def concludes(desk, number):
    """A merge that the turn resolves."""
    sh(desk, f"echo theirs {number} | tee a b; git commit -am Theirs")
    sh(desk, f"echo ours {number} > a; git commit -am Ours; git merge trunk", desk.work)
    parents = desk.git("rev-parse", desk.branch, "trunk")
    desk.model.plays(writes("a", f"both {number}\n"))
    yield
    assert desk.git("rev-parse", f"{desk.branch}^@") == parents, "lost or repeated: the merge"
    assert desk.git("show", f"{desk.branch}:a", f"{desk.branch}:b") == f"both {number}\ntheirs {number}"


def of_the_git_work(crashes):
    """From the first of it until the turn goes on as any other."""
    beginnings = ("effect shell", "journal attempt_completed")
    own = [crash for crash in crashes if crash.victim == "supervisor" and not only_reads(crash)]
    last = max(n for n, crash in enumerate(own) if "commits_taken" in crash.point.label)
    first = max(n for n, crash in enumerate(own[:last]) if crash.point.label in beginnings)
    return [crash for crash in own[first : last + 2] if not crash.point.label.startswith("projection")]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("scenario", [commits, concludes])
def test_no_commit_is_lost_or_made_twice(desk, scenario, record_property, pytestconfig, sampled):
    numbers = itertools.count(1)
    with contextlib.closing(Director()) as director:
        desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
        user = User(desk.open({"a": "", "b": ""}))

        def play(*crashes):
            number = next(numbers)
            steps = scenario(desk, number)
            try:
                next(steps)
                with director.watching(*crashes):
                    user.ask(q.Send("Go on.", str(number), session=desk.id))
                    user.finish()
                next(steps, None)
                assert desk.status() == []
            except BaseException as error:
                error.add_note(f"Crash: {', '.join(map(str, crashes))}")
                raise
            return not director.crashes

        play()
        play()
        crashes = director.acts[0] if pytestconfig.getoption("--every-crash") else distinct(director.acts[0])
        crashes = of_the_git_work(crashes)
        assert any(crash.point.label == "spawn git update-ref" for crash in crashes)
        crashes = sampled(crashes)
        reached = sum(map(play, crashes))
        desk.assert_sound()
    assert len(crashes) - reached <= max(len(crashes) * 0.2, 2)
    record_property("crashes while Git work is taken over", reached)
