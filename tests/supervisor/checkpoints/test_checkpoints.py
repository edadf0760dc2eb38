import errno
import itertools
import os
import random
import shutil
import threading
import time
import tracemalloc
from pathlib import Path

import pytest

from protocol import requests as q
from protocol.frames import GIB, MIB
from protocol.settings import CheckpointSettings
from supervisor.checkpoints import capture
from supervisor.checkpoints.capture import Capture
from supervisor.checkpoints.compare import Reach, Tree, between
from supervisor.checkpoints.restore import Restore
from supervisor.checkpoints.store import CheckpointError, Kind, Store
from supervisor.checkpoints.sweep import sweep
from tests.support.desk import put, refused
from tests.support.model import call, runs, says, writes


@pytest.fixture
def store(tmp_path):
    store = Store(tmp_path / "store.db")
    yield store
    store.close()


def take(store, root, session="one", **options):
    return capture.Capture(store, session, CheckpointSettings(), lambda: None, **options).take(root, "", b"")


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


def remove(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()


def replace_with(make):
    return lambda path: (remove(path), make(path))


@pytest.mark.parametrize(
    ("step", "name", "change", "kind"),
    [
        ("lstat", "file", remove, None),
        ("open", "file", remove, None),
        ("readlink", "link", remove, None),
        ("lstat", "folder", remove, None),
        ("open", "folder", remove, None),
        ("open", "file", replace_with(Path.mkdir), Kind.BUSY),
        ("open", "file", replace_with(os.mkfifo), Kind.BUSY),
        ("open", "file", replace_with(lambda path: path.symlink_to("x")), Kind.BUSY),
        ("open", "folder", replace_with(Path.touch), Kind.BUSY),
        ("readlink", "link", replace_with(Path.touch), Kind.BUSY),
    ],
)
@pytest.mark.parametrize("is_ignored", [True, False])
def test_only_an_ignored_path_may_go_during_the_walk(
    store, tmp_path, monkeypatch, an_hour_later, step, name, change, kind, is_ignored
):
    root = tmp_path / "work"
    for path in ("a/file", "a/folder/inner", "a/still"):
        put(root / path, "text")
    (root / "a/link").symlink_to("file")
    real = getattr(os, step)

    def too_late(asked, *arguments, **options):
        if os.fsdecode(asked) == name:
            monkeypatch.setattr(os, step, real)
            change(root / "a" / name)
        return real(asked, *arguments, **options)

    monkeypatch.setattr(os, step, too_late)
    if not is_ignored:
        with pytest.raises(CheckpointError, match=f"a/{name} (vanished|keeps changing)"):
            take(store, root)
        return
    checkpoint = take(store, root, ignored_among=set)
    kinds = {found.decode(): node.kind for found, node in Tree(store, checkpoint).children(b"a").items()}
    assert (kinds.get(name), kinds["still"]) == (kind, Kind.FILE)
    assert store.manifest(checkpoint).busy == ((f"a/{name}".encode(),) if kind else ())


@pytest.mark.parametrize(("size", "quiet_reads"), [(10, 0), (5 * MIB, 0), (5 * MIB, 4)])
def test_a_file_that_grows_while_it_is_read_is_busy_until_it_stops(
    store, tmp_path, monkeypatch, an_hour_later, size, quiet_reads
):
    log = put(tmp_path / "work/log", bytes(size))
    reads = itertools.count()

    def grow_and_look(descriptor, real=os.fstat):
        if os.path.samestat(real(descriptor), log.stat()) and next(reads) >= quiet_reads:
            with log.open("ab") as file:
                file.write(b"more")
        return real(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fstat", grow_and_look)
        busy = take(store, log.parent, ignored_among=set)
    assert store.manifest(busy).busy == (b"log",)
    assert not store.large_files()
    assert store.get(Tree(store, take(store, log.parent)).node(b"log").digest) == log.read_bytes()


def test_an_ignored_file_that_fails_to_be_read_still_stops_the_checkpoint(store, tmp_path, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    root = put(tmp_path / "work/a/log", "text").parents[1]
    monkeypatch.setattr(os, "read", fail)
    with pytest.raises(CheckpointError, match=r"a/log \(Input/output"):
        take(store, root, ignored_among=set)


def test_a_restore_goes_on_past_optional_paths_that_changed_since_its_plan(store, tmp_path):
    root = tmp_path / "work"
    for path in ("gone/inner", "rewritten", "still"):
        put(root / path, "old")
    old = take(store, root)
    for path in ("gone/inner", "rewritten", "still", "filled/inner"):
        put(root / path, "newer")
    changes = between(store, take(store, root), old)
    remove(root / "gone")
    put(root / "rewritten", "theirs")
    put(root / "filled/other", "theirs")

    Restore(store, root, tmp_path / "staging").apply(changes, optional=changes.keys() - {b"still"})

    files = {str(path.relative_to(root)): path.read_text() for path in root.rglob("*") if path.is_file()}
    assert files == {"rewritten": "theirs", "filled/other": "theirs", "still": "old"}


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


def test_reading_only_around_the_written_paths_gives_the_same_checkpoint(store, tmp_path):
    root = tmp_path / "work"
    for name in ("a/b/old", "a/c/kept", "gone/last", "far/away"):
        put(root / name, name)
    before = take(store, root)
    put(root / "a/b/old", "Changed.")
    put(root / "new/deep/file", "New.")
    shutil.rmtree(root / "gone")
    whole = take(store, root, "other")
    put(root / "far/away", "This is not read.")

    capture = Capture(store, "one", CheckpointSettings(), lambda: None)
    capture.only_around(root, [b"a/b/old", b"new/deep/file", b"gone/last"], before)
    assert store.manifest(capture.take(root, "head", b"")).root == store.manifest(whole).root
    assert store.get(Tree(store, take(store, root)).node(b"far/away").digest) == b"This is not read."


def stored_bytes(store):
    return store.database.execute("SELECT total(length(data)) FROM objects").fetchone()[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content + b"x",
        lambda content: b"x" + content,
        lambda content: content[: 9 * MIB] + b"A new line.\n" + content[9 * MIB :],
        lambda content: content[: 9 * MIB] + b"x" + content[9 * MIB + 1 :],
        lambda content: content[3 * MIB + 1 : -7],
    ],
    ids=["append", "prepend", "insert", "overwrite", "cut"],
)
def test_a_small_change_to_a_large_file_stores_little_and_outlives_the_first_version(store, tmp_path, change):
    content = random.Random(1).randbytes(20 * MIB)
    put(tmp_path / "work/large", content)
    take(store, tmp_path / "work")
    before = stored_bytes(store)
    put(tmp_path / "work/large", change(content))
    second = take(store, tmp_path / "work")

    assert stored_bytes(store) - before < MIB
    assert sweep(store, {second}, store.writes)
    digest = Tree(store, second).node(b"large").digest
    assert store.get(digest) == change(content)
    assert store.size(digest) == len(change(content))
    assert stored_bytes(store) < len(change(content)) + 10_000


def test_a_large_file_with_a_damaged_piece_is_refused(store, tmp_path):
    put(tmp_path / "work/large", random.Random(1).randbytes(2 * MIB))
    digest = Tree(store, take(store, tmp_path / "work")).node(b"large").digest
    store.database.execute("UPDATE objects SET data = x'00' WHERE digest = ?", (store.pieces(digest)[3],))

    with pytest.raises(CheckpointError, match="missing or damaged"):
        store.verify(digest)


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
    assert desk.ask(q.Collect()).expired_turns == 0
    assert used_mib(desk) >= 5
    desk.configure(checkpoints={"keepGib": 3.5 / 1024})
    activity = desk.show().last_activity

    assert desk.ask(q.Collect()).expired_turns == 3

    assert used_mib(desk) < 3.5
    assert desk.show().last_activity == activity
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
    assert (done.expired_turns, done.freed_bytes) == (0, 0)
    assert "0123 cannot be read" in done.notes[0]
