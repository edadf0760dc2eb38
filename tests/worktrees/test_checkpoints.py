import os
import threading
import time
import tracemalloc

import pytest

from protocol import requests as q
from protocol.frames import GIB, MIB
from protocol.settings import CheckpointSettings
from supervisor.checkpoints import capture
from supervisor.checkpoints.compare import Reach, Tree
from supervisor.checkpoints.store import CheckpointError, Store
from supervisor.checkpoints.sweep import sweep
from tests.support.desk import put, refused
from tests.support.model import call, runs, says, writes


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store.db")
    yield store
    store.close()


def take(store, root, session="one"):
    return capture.Capture(store, session, CheckpointSettings(), lambda: None).take(root, "", b"")


@pytest.fixture
def an_hour_later(monkeypatch):
    monkeypatch.setattr(capture.time, "time_ns", lambda now=time.time_ns: now() + 3600 * 10**9)


def test_an_unchanged_file_is_not_opened_again(store, tmp_path, an_hour_later, monkeypatch):
    root = put(tmp_path / "work/file", "text").parent
    first, opened = take(store, root), []
    monkeypatch.setattr(
        os, "open", lambda name, *a, real=os.open, **k: opened.append(name) or real(name, *a, **k)
    )
    assert take(store, root) == first
    assert opened == [bytes(root)]


def test_a_change_deep_inside_folders_that_look_the_same_is_seen(store, tmp_path, an_hour_later):
    file, taken = put(tmp_path / "work/a/b/file", "text"), []
    for change in (
        lambda: None,
        lambda: file.write_text("longer"),
        lambda: file.parent.chmod(0o700),
        file.unlink,
    ):
        change()
        taken.append(take(store, tmp_path / "work"))
        assert take(store, tmp_path / "work") == taken[-1]
    assert len(set(taken)) == 4


@pytest.mark.parametrize(("vanishing", "named"), [(b"file", "a/b/file"), (b"b", "a/b/")])
def test_what_vanishes_during_the_walk_is_named(store, tmp_path, monkeypatch, vanishing, named):
    file, real_open = put(tmp_path / "work/a/b/file", "text"), os.open

    def open_too_late(name, *arguments, **options):
        if name == vanishing:
            (tmp_path / "work" / named).rename(tmp_path / "elsewhere")
        return real_open(name, *arguments, **options)

    monkeypatch.setattr(os, "open", open_too_late)
    with pytest.raises(CheckpointError, match=f"checkpoint of {named} .No such file"):
        take(store, file.parents[2])


def test_an_edit_of_the_same_size_within_one_clock_tick_is_seen(store, tmp_path, monkeypatch):
    file = put(tmp_path / "work/file", "aaaa")
    frozen = capture._signature(file.stat())
    monkeypatch.setattr(capture, "_signature", lambda _: frozen)
    monkeypatch.setattr(capture.time, "time_ns", lambda: frozen[2])
    first = take(store, file.parent)
    file.write_text("bbbb")
    assert take(store, file.parent) != first


def test_a_large_file_is_streamed_and_stored_once_for_the_whole_project(store, tmp_path):
    content = os.urandom(MIB) * 48
    put(tmp_path / "one/large", content)
    put(tmp_path / "two/renamed", content)
    tracemalloc.start()
    take(store, tmp_path / "one")
    most = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    second = take(store, tmp_path / "two", "two")

    assert most < len(content) / 2
    assert store.get(Tree(store, second).node(b"renamed").digest) == content
    assert (
        store.database.execute("SELECT total(length(data)) FROM objects").fetchone()[0] < len(content) + MIB
    )


def test_a_file_that_the_disk_has_no_room_for_is_named(store, tmp_path, monkeypatch):
    put(tmp_path / "work/data/large", bytes(5 * MIB))
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 6 * MIB}))
    with pytest.raises(CheckpointError, match="data/large needs"):
        take(store, tmp_path / "work")


def test_a_sweep_forgets_what_it_deletes_and_yields_to_a_newer_checkpoint(store, tmp_path, an_hour_later):
    root = put(tmp_path / "work/file", "text").parent
    listed_at = store.writes
    checkpoint = take(store, root)
    assert not sweep(store, set(), listed_at)
    assert store.has(bytes.fromhex(checkpoint))

    assert sweep(store, set(), store.writes)
    assert not store.has(bytes.fromhex(checkpoint))
    for digest in Reach(store).add([take(store, root)]):
        store.verify(digest)


@pytest.mark.parametrize(
    ("limits", "named"), [({"maxFiles": 20}, "20 files, most of it in many."), ({}, "in huge.")]
)
def test_past_a_limit_nothing_is_changed_and_the_cause_is_named(desk, limits, named):
    desk.configure(checkpoints=limits)
    desk.open()
    for number in range(30):
        put(desk.work / f"many/{number}", "")
    if not limits:
        os.truncate(put(desk.work / "huge", ""), 101 * GIB)
    assert named in desk.turn(writes("a"), state="failed").reason
    assert not (desk.work / "a").exists()


def test_a_long_capture_shows_progress_and_can_be_cancelled(desk):
    desk.open()
    os.truncate(put(desk.work / "huge", ""), 90 * GIB)
    desk.begin(writes("a"))
    desk.watch(lambda update: any("of 2 files (huge, " in (turn.progress or "") for turn in update.turns))
    assert desk.change(q.Cancel, state="interrupted").progress is None
    assert not (desk.work / "a").exists()


def test_a_project_that_contains_the_state_folder_never_checkpoints_it(make_desk):
    desk = make_desk(state="orchard/.state")
    desk.commit_files({"README.md": ""})
    desk.open().turn(writes("a"))
    assert desk.do(q.Undo).paths == ["a"]
    assert ".state" not in os.listdir(desk.work)


def fill(desk, turns):
    desk.open({".gitignore": "data\n"})
    return [desk.turn(runs("head -c 1M /dev/urandom > data")) for _ in range(turns)]


def used_mib(desk):
    (check,) = (check for check in desk.ask(q.Diagnose()) if check.name == "Checkpoints")
    return float(check.detail.split()[0])


def test_by_size_the_oldest_turns_expire_and_what_is_still_offered_works(desk):
    fill(desk, 5)
    assert desk.ask(q.Collect()).expired_turns == 0 and used_mib(desk) >= 5
    desk.configure(checkpoints={"keepGib": 3.5 / 1024})
    activity = desk.show().last_activity

    assert desk.ask(q.Collect()).expired_turns == 3

    assert used_mib(desk) < 3.5 and desk.show().last_activity == activity
    desk.assert_sound()
    desk.do(q.Undo)
    desk.do(q.Undo)
    assert desk.show().undo is None
    with refused("nothing_to_undo") as refusal:
        desk.do(q.Undo)
    assert "expired" in refusal.value.message


def test_by_age_everything_expires_but_what_the_next_commit_and_a_lost_worktree_need(desk):
    fill(desk, 2)
    hook = desk.hook("pre-commit", "exit 1")
    desk.turn(writes("a"), state="completed_uncommitted")
    desk.configure(checkpoints={"keepDays": 0})
    before = desk.everything()

    assert desk.ask(q.Collect()).expired_turns == 2

    hook.unlink()
    desk.work.rename(desk.root / "lost")
    desk.do(q.Adopt)
    assert desk.everything() == before
    assert desk.change(q.RetryCommit, state="completed").commit


def test_a_project_is_left_alone_while_a_turn_runs_or_a_journal_cannot_be_read(desk):
    fill(desk, 2)
    desk.configure(checkpoints={"keepDays": 0})
    go_on = threading.Event()
    desk.begin(says("Soon.", go_on, call("file_write", path="a", content="")))
    desk.await_text("Soon.")
    assert "in use" in desk.ask(q.Collect()).notes[0]
    go_on.set()
    desk.wait("completed")

    desk.stop()
    put(desk.home.state / "sessions/0123/journal.db", "damaged")
    done = desk.ask(q.Collect())
    assert (done.expired_turns, done.freed_bytes) == (0, 0) and "0123 cannot be read" in done.notes[0]
