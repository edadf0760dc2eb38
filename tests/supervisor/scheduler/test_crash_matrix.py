"""SIGKILL before and after every journal commit, spawn, effect and projection write of a turn.

A rehearsal counts the points, and each distinct one is then the place of a crash. Where a crash leads to a
kind of recovery not seen before, each commit and effect of that recovery is the place of a second one.
"""

import contextlib
import hashlib
import itertools
import tempfile
from pathlib import Path

import pytest

from tests.supervisor.scheduler import invariants
from tests.supervisor.scheduler.director import Crash, Director, Point, distinct, only_reads
from tests.support.desk import Desk, eventually, is_gone
from tests.support.needs import need

SHARDS = 9
# How often these happen depends on timing, so a replay need not reach each one that the rehearsal did.
_TIMED = ("spawn python worker", "text_streamed", "output_seen", "effect checkpoint", "spawn git diff-index")


@pytest.fixture
def play(scratch, forks):
    need(forks, "Linux, to fork instrumented processes")

    def play(*crashes, sabotage=None):
        with (
            contextlib.closing(Director(crashes)) as director,
            contextlib.closing(Desk(Path(tempfile.mkdtemp(dir=scratch)), forks)) as desk,
        ):
            desk.env["APPROVAL_POLICY"] = "always"
            desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
            desk.instruments += [[f"tests.supervisor.scheduler.sabotage:{sabotage}"]] * bool(sabotage)
            user = invariants.User(desk.open(invariants.FILES))
            director.armed = True
            try:
                user.see_through("once")
                director.armed = False
                invariants.check(user)
                _check_what_the_director_saw(desk, director)
            except BaseException as error:
                error.add_note(f"Crashes: {', then '.join(map(str, crashes))}")
                raise
            return director

    return play


def _check_what_the_director_saw(desk, director):
    kept = {entry.number: entry.record.__struct_config__.tag for entry in desk.entries()}
    assert director.durable.items() <= kept.items(), "lost: a record whose commit had returned"
    assert director.count("effect shell", "after") <= 1, "repeated: the command"
    assert director.count("effect rename", "after") <= 1, "repeated: the write"
    desk.stop()
    eventually(lambda: all(map(is_gone, director.processes.values())))
    assert desk.commands("") == []


def _recovery(director):
    """The commits and effects from the first crash until the turn goes on as usual."""
    steps = (crash for crash in director.acts[1] if crash.point.label.startswith(("journal", "effect")))
    usual = ("journal turn_started", "journal attempt_prepared", "journal intent", "journal approval")
    recovery = itertools.takewhile(lambda crash: not crash.point.label.startswith(usual), steps)
    return [crash for crash in recovery if crash.victim == "supervisor"]


def _is_first_of_its_kind(folder, recovery):
    """Whichever process died first, the second kill leaves both dead. Only the records tell kinds apart."""
    kind = [crash.point.label for crash in recovery if crash.point.label.startswith("journal")]
    try:
        (folder / hashlib.sha256(repr(kind).encode()).hexdigest()).touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


@pytest.mark.timeout(900)
@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_crash_anywhere_loses_nothing_and_repeats_nothing(
    play, shard, tmp_path_factory, worker_id, record_property, pytestconfig, sampled
):
    shared = tmp_path_factory.getbasetemp()
    shared = shared if worker_id == "master" else shared.parent
    crashes = play().acts[0]
    kinds = {crash.point.label.split()[0] for crash in crashes}
    assert kinds == {"journal", "projection", "spawn", "effect", "mark"}
    if not pytestconfig.getoption("--every-crash"):
        crashes = distinct([crash for crash in crashes if not only_reads(crash)])
    mine = [crash for crash in crashes if hashlib.sha256(str(crash).encode()).digest()[0] % SHARDS == shard]

    single = double = 0
    for crash in sampled(mine):
        director = play(crash)
        if director.crashes:
            assert crash.victim == "worker" or crash.point.label.endswith(_TIMED), f"never reached: {crash}"
            continue
        single += 1
        if _is_first_of_its_kind(shared, recovery := _recovery(director)):
            # The end of one step of a recovery is, on disk, as good as the beginning of the next.
            seconds = [
                candidate for candidate in recovery[:-1] if candidate.point.side == "before"
            ] + recovery[-1:]
            double += sum(not play(crash, second).crashes for second in sampled(seconds))
    assert single or pytestconfig.getoption("--crash-sample")
    record_property("crashes in a turn", single)
    record_property("second crashes during recovery", double)


def test_without_the_intent_commit_the_matrix_fails(play):
    crash = Crash("supervisor", Point("effect shell", "after", 1))
    with pytest.raises(AssertionError, match="repeated: shell"):
        play(crash, sabotage="record_a_commands_intent_with_its_result")


def test_without_the_key_check_the_matrix_fails(play):
    crash = Crash("supervisor", Point("journal turn_accepted", "after", 1))
    with pytest.raises(AssertionError, match="repeated: a prompt became two turns"):
        play(crash, sabotage="ignore_idempotency_keys")
