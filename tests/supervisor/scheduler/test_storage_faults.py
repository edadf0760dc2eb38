import contextlib
import os
import sqlite3
import subprocess
import threading
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.desk import EXECUTABLE, refused
from tests.support.model import call, runs, says, writes
from tests.support.needs import need, program
from tests.support.tracing import traced


def begin_turn_that_pauses_before_its_command(desk):
    go_on = threading.Event()
    desk.open().begin(says(go_on, call("shell", command="echo run >> runs")))
    desk.model.await_requests(1)
    return go_on


@pytest.mark.parametrize(
    "fault", ["fdatasync,fsync:error=EIO", "pwrite64:error=EIO", "pwrite64:error=ENOSPC"]
)
def test_a_failing_journal_stops_the_turn_before_its_next_effect(desk, fault):
    go_on = begin_turn_that_pauses_before_its_command(desk)
    with traced(
        desk.process("supervisor"), os.devnull, "-e", f"inject={fault}", "-P", f"{desk.session.journal}-wal"
    ):
        go_on.set()
        assert "storage_failed" in desk.watch(lambda update: update.session.stalled).session.reason
        assert not (desk.work / "runs").exists()

    desk.watch(lambda update: [turn.state for turn in update.turns] == ["completed"])
    assert (desk.work / "runs").read_text() == "run\n"
    desk.assert_sound()


@pytest.fixture
def small_disk(scratch):
    need(os.geteuid() == 0, "root, to mount a small disk")
    disk = scratch / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
    disk.rmdir()


def fill(disk):
    with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def test_on_a_full_disk_the_turn_stops_and_goes_on_once_there_is_room(small_disk, make_desk):
    desk = make_desk(state=small_disk / "state")
    go_on = begin_turn_that_pauses_before_its_command(desk)
    fill(small_disk)
    go_on.set()
    with refused("storage_failed") as refusal:
        desk.wait()
    assert "full" in refusal.value.message
    assert not (desk.work / "runs").exists()
    assert [session.state for session in desk.ask(q.ListSessions())] == ["needs_attention"]

    (small_disk / "filler").unlink()

    assert desk.wait("completed").commit
    assert len(desk.show().turns) == 1
    desk.assert_sound()


def test_a_write_that_finds_no_room_stops_the_turn_and_keeps_the_old_file(small_disk, make_desk):
    desk = make_desk(state=small_disk / "state")
    desk.home.create()
    (desk.home.state / "worktrees").mkdir()
    subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", desk.home.state / "worktrees"], check=True
    )
    turn = desk.open().turn(writes("README.md", "x" * 100_000), runs("touch later"), state="failed")
    assert turn.reason.startswith("storage_failed: No space left on device")
    assert sorted(os.listdir(desk.work)) == [".git", "README.md"]
    assert (desk.work / "README.md").read_text() == "Apples.\n"


def test_without_a_checkpoint_nothing_is_changed(desk):
    desk.open()
    (desk.home.state / "checkpoints").write_text("a file where the folder should be")
    assert "storage_failed" in desk.turn(writes("a.txt"), state="failed").reason
    assert not (desk.work / "a.txt").exists()
    (desk.home.state / "checkpoints").unlink()
    assert desk.recover("continue", "completed").commit


def test_a_file_system_that_cannot_give_a_write_ahead_log_is_refused_at_start(desk):
    desk.home.create()
    no_shared_memory = ["-e", "inject=mmap:error=ENODEV", "-P", desk.home.run / "trial.db-shm"]
    command = [program("strace"), "-f", "-o", os.devnull, *no_shared_memory, EXECUTABLE, "serve"]
    done = subprocess.run(command, env=desk.env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert done.stderr.startswith(f"Cannot keep journals in {desk.home.run}")


def flip_a_letter(journal):
    journal.write_bytes(journal.read_bytes().replace(b"Second answer", b"Secund answer"))


def cut_off_the_end(journal):
    journal.write_bytes(journal.read_bytes()[:-4096])


def overwrite(journal):
    journal.write_bytes(b"not a database" * 100)


def come_from_the_future(journal):
    with contextlib.closing(sqlite3.connect(journal)) as connection:
        connection.execute("PRAGMA user_version=99")


@pytest.mark.parametrize(
    ("damage", "readable", "reason"),
    [
        (flip_a_letter, True, "wrong checksum"),
        (cut_off_the_end, True, "malformed"),
        (overwrite, False, "not a database"),
        (come_from_the_future, False, "newer TinyHarness"),
    ],
)
def test_a_damaged_journal_is_kept_and_shown_and_harms_no_other_session(desk, damage, readable, reason):
    desk.open().turn(says("First answer"))
    for _ in range(3):  # Enough that the file's last page holds none of the first turn.
        desk.turn(says("Second answer" + "." * 30_000))
    desk.stop()
    journal, transcript = Path(desk.session.journal), Path(desk.session.transcript)
    damage(journal)
    kept = journal.read_bytes(), transcript.read_bytes()

    assert [session.state for session in desk.ask(q.ListSessions())] == ["read_only"]
    session = desk.show()
    assert reason in session.reason
    assert [turn.answer for turn in session.turns[:1]] == ["First answer"] * readable
    with refused("read_only"):
        desk.begin()
    assert not desk.ask(q.Verify(desk.id)).ok

    desk.open().turn(writes("a.txt"))
    desk.stop()
    assert (journal.read_bytes(), transcript.read_bytes()) == kept
