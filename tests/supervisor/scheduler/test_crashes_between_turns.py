"""The crash matrix for a session's own operations: undo, merge, cleanup and the rest.

A scenario is a loop that arranges things, yields a request and checks the outcome. Its first round
does what is done only once, its second counts the points, and each later one is killed at one of them.
"""

import contextlib
import copy
import itertools
from typing import NamedTuple

import pytest

from protocol import requests as q
from protocol.client import ConnectionLost
from tests.supervisor.git.helpers import git_state
from tests.supervisor.scheduler.director import Director, distinct, only_reads
from tests.support.desk import put, snapshot
from tests.support.model import runs

FILES = {".gitignore": "*.log\n", "edited": "1\n", "old/removed": "1\n"}
CHANGES = "echo 2 > edited; rm -r old; mkdir new; ln -s ../edited new/link; echo x > build.log"


class Round(NamedTuple):
    request: q.Request
    is_done: object
    has_stages: bool = False
    """It may stop between two whole operations, each of which the session shows."""


def commits(desk, branch):
    return int(desk.git("rev-list", "--count", branch))


def restoring(desk, kind, back):
    ends = {q.Undo: desk.everything()}
    turn = desk.turn(runs(CHANGES))
    ends[q.Redo] = desk.everything()
    if kind is q.Redo:
        desk.do(q.Undo)
    while True:
        before = commits(desk, desk.branch)
        yield Round(kind(turn=turn.id, session=desk.id), lambda: desk.everything() == ends[kind])
        assert commits(desk, desk.branch) == before + 1, "repeated: the commit"
        desk.do(back)


def undo(desk):
    return restoring(desk, q.Undo, q.Redo)


def redo(desk):
    return restoring(desk, q.Redo, q.Undo)


def switch(desk):
    ends = {"main": desk.everything()}
    desk.command("/path fork other")
    desk.turn(runs(CHANGES))
    ends["other"] = desk.everything()
    while True:
        before = commits(desk, desk.branch)
        request = q.RunCommand("/path switch main", session=desk.id)
        yield Round(request, lambda: (desk.everything(), desk.show().path) == (ends["main"], "main"))
        assert commits(desk, desk.branch) == before + 1, "repeated: the commit"
        desk.command("/path switch other")
        assert desk.everything() == ends["other"], "lost: a file of the path that was left"


def rewind(desk):
    ends = {False: desk.everything()}
    first = desk.turn(runs(CHANGES))
    desk.turn(runs("echo 3 > edited"))
    ends[True] = desk.everything()
    while True:
        request = q.Rewind(first.id, session=desk.id)
        yield Round(
            request, lambda: desk.everything() == ends[False] and desk.show().rewound, has_stages=True
        )
        assert [turn.apart for turn in desk.show().turns] == ["rewound"] * 2
        desk.do(q.Rewind, undo=True)
        assert desk.everything() == ends[True], "lost: what the rewind took back"


def fork(desk):
    turn = desk.turn(runs(CHANGES))
    whole = desk.everything()
    seen = {desk.id}

    def new_sessions():
        return [view for view in desk.ask(q.ListSessions()) if view.id not in seen]

    while True:
        yield Round(q.Fork(turn.id, session=desk.id), new_sessions)
        [view] = new_sessions()
        seen.add(view.id)
        made = copy.copy(desk).attend(view)
        made.watch(lambda update: update.session.state != "active")
        made.do(q.Adopt)  # Like any first use, it brings the worktree if that is missing.
        assert made.everything() == whole, "lost: a file of the fork"
        made.assert_sound()


def diverging(desk, request, into, branch):
    for number in itertools.count():
        for checkout, name in ((desk.repo, "theirs"), (desk.work, "ours")):
            put(checkout / name, str(number))
            desk.git("add", name, cwd=checkout)
            desk.git("commit", "-qm", name, cwd=checkout)
        parents = {desk.git("rev-parse", side) for side in ("trunk", desk.branch)}

        def is_merged(parents=parents):
            is_clean = desk.git("status", "--porcelain", cwd=into) == ""
            return is_clean and set(desk.git("rev-parse", f"{branch}^@").split()) == parents

        yield Round(request(session=desk.id), is_merged)
        assert (into / "ours").read_text() == (into / "theirs").read_text() == str(number)


def merge(desk):
    return diverging(desk, q.Merge, desk.repo, "trunk")


def update(desk):
    return diverging(desk, q.UpdateFromSource, desk.work, desk.branch)


def applying(desk, *, undo):
    put(desk.repo / "mine", "The user's.")
    ends = {True: snapshot(desk.repo)}
    desk.turn(runs(CHANGES))
    desk.do(q.Apply)
    ends[False] = snapshot(desk.repo)
    if not undo:
        desk.do(q.Apply, undo=True)
    while True:
        yield Round(q.Apply(undo, session=desk.id), lambda: snapshot(desk.repo) == ends[undo])
        assert list((desk.repo / ".git").glob("*staging")) == []
        desk.do(q.Apply, undo=not undo)
        assert snapshot(desk.repo) == ends[not undo], "lost: what the apply replaced"


def apply(desk):
    return applying(desk, undo=False)


def undo_of_an_apply(desk):
    return applying(desk, undo=True)


def conflicting_update(desk):
    desk.turn(runs("echo ours > edited"))
    desk.commit_files({"edited": "theirs\n", "added": "1\n"})

    def has_stopped():
        return desk.status() == ["A", "added", "UU", "edited"] and desk.show().conflict.operation == "merge"

    while True:
        yield Round(q.UpdateFromSource(by_hand=True, session=desk.id), has_stopped)
        desk.git("merge", "--abort", cwd=desk.work)


def undo_of_a_merge(desk):
    """It puts back the branch, the sides in the index, and the record of the merge."""
    desk.turn(runs("echo ours > edited"))
    desk.commit_files({"edited": "theirs\n"})
    desk.do(q.UpdateFromSource, by_hand=True)
    stopped = git_state(desk)
    turn = desk.change(q.ResolveConflict, "theirs", state="completed")
    while True:
        yield Round(q.Undo(turn=turn.id, session=desk.id), lambda: git_state(desk) == stopped)
        desk.do(q.Redo)
        assert desk.git("rev-parse", desk.branch) == turn.commit


def abandon(desk):
    for number in itertools.count():
        put(desk.work / "unsaved", str(number))
        yield Round(q.Abandon(session=desk.id), lambda: desk.show().state == "abandoned")
        saved = desk.git("branch", "--format=%(refname)", "--sort=v:refname", "--list", "*.saved-*").split()
        assert len(saved) == number + 1
        assert desk.git("show", f"{saved[-1]}:unsaved") == str(number)
        desk.do(q.Adopt)


def retiring(desk, crashing):
    desk.turn(runs(CHANGES))
    put(desk.work / "unsaved", "The user's.")
    whole = desk.everything()
    while True:
        desk.do(q.Abandon)
        if crashing == "cleanup":
            yield Round(q.Cleanup(session=desk.id), lambda: not desk.work.exists())
            assert list(desk.work.parent.iterdir()) == []
            desk.do(q.Adopt)
        else:
            desk.do(q.Cleanup)
            yield Round(q.Adopt(session=desk.id), desk.work.exists)
        assert desk.everything() == whole, "lost: a file of a cleaned-up session"
        assert list(desk.work.parent.iterdir()) == [desk.work]


def cleanup(desk):
    return retiring(desk, "cleanup")


def recreate(desk):
    return retiring(desk, "recreate")


def first_worktree(desk):
    put(desk.repo / "edited", "The user's.")
    put(desk.repo / "untracked", "The user's.")
    whole = snapshot(desk.repo)
    while True:
        desk.attend(desk.ask(q.NewSession(str(desk.repo), defer=True)))
        yield Round(q.Adopt(session=desk.id), lambda: not desk.show().cleaned)
        assert snapshot(desk.work) == whole, "lost: the user's uncommitted work"
        assert desk.git("status", "--porcelain", cwd=desk.work) == desk.git("status", "--porcelain")


def collect(desk):
    desk.configure(checkpoints={"keepDays": 0})
    for number in itertools.count():
        desk.turn(runs(f"echo {number} > build.log"))
        whole = desk.everything()
        yield Round(q.Collect(), lambda: desk.show().undo is None)
        desk.work.rename(desk.root / f"lost-{number}")
        desk.do(q.Adopt)
        assert desk.everything() == whole, "lost: a checkpoint that was still needed"


def files_and_branches(desk):
    return snapshot(desk.work), snapshot(desk.repo), desk.git("show-ref", "--heads")


def ask_through_a_crash(desk, request, is_done, has_stages):
    before = files_and_branches(desk)
    with contextlib.suppress(ConnectionLost):
        desk.ask(request)
    view = desk.watch(lambda update: update.session.state != "active").session
    if view.state == "needs_attention":
        assert "again" in view.reason
    elif is_done():
        return
    elif has_stages:
        assert desk.status() == [], "a stage is half done, and nobody was told"
    else:
        assert files_and_branches(desk) == before, "half done, and nobody was told"
    desk.ask(request)
    assert is_done()


SCENARIOS = [undo, redo, undo_of_a_merge, switch, rewind, fork, merge, update, conflicting_update]
SCENARIOS += [apply, undo_of_an_apply, abandon, cleanup, recreate, first_worktree, collect]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_an_operation_is_whole_or_absent_or_asks_to_be_finished(
    desk, scenario, record_property, pytestconfig, sampled
):
    with contextlib.closing(Director()) as director:
        desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
        rounds = scenario(desk.open(FILES))

        def play(this_round, *crashes):
            try:
                with director.watching(*crashes):
                    ask_through_a_crash(desk, *this_round)
                assert not director.crashes, "never reached"
                desk.assert_sound()
                return next(rounds)
            except BaseException as error:
                error.add_note(f"Crash: {', '.join(map(str, crashes))}")
                raise

        this_round = play(play(next(rounds)))
        crashes = [
            crash
            for crash in (
                director.acts[0] if pytestconfig.getoption("--every-crash") else distinct(director.acts[0])
            )
            if crash.victim == "supervisor" and not only_reads(crash)
        ]
        assert any(crash.point.label.startswith("journal") for crash in crashes)
        crashes = sampled(crashes)
        for crash in crashes:
            this_round = play(this_round, crash)
    record_property("crashes between turns", len(crashes))
