"""Turns and undo while a program of the user's writes ignored files in the worktree."""

import contextlib
import os
import sqlite3
import subprocess
import sys
import threading

import pytest

from protocol import requests as q
from protocol.frames import MIB
from tests.support.desk import put, refused
from tests.support.model import call, runs, says, writes

# Each is one round of a server's work, in the folder `build`.
SERVERS = {
    "appends to a log": "open('out', 'a').write('line\\n')",
    "renames over a file": "open(f'{n}.tmp', 'w').write(str(n)); os.rename(f'{n}.tmp', 'out')",
    "makes and removes folders": (
        "os.makedirs(f'{n}/deep'); open(f'{n}/deep/out', 'w').close(); shutil.rmtree(str(n - 1), True)"
    ),
    "writes a database": "sqlite3.connect('out').executescript(f'CREATE TABLE t{n} (a); DROP TABLE t{n}')",
}
NEVER_STILL = "os.pwrite(os.open('out', os.O_WRONLY), bytes(1), n); os.closerange(3, 4)"


@pytest.fixture(autouse=True)
def session(desk):
    desk.open({".gitignore": "build/\n*.log\n", "a": "old\n"})


@contextlib.contextmanager
def server(desk, work, folder="build", pause=0.003):
    (desk.work / folder).mkdir(exist_ok=True)
    code = (
        "import itertools, os, shutil, sqlite3, time\n"
        f"for n in itertools.count():\n {work}\n n or print(flush=True)\n time.sleep({pause})"
    )
    with subprocess.Popen(
        [sys.executable, "-c", code], cwd=desk.work / folder, stdout=subprocess.PIPE
    ) as process:
        try:
            assert process.stdout.readline()
            yield
            assert process.poll() is None, "the server's files were taken from under it"
        finally:
            process.kill()


def too_long_to_read_between_two_writes(path):
    os.truncate(put(path, ""), 256 * MIB)
    return path


@pytest.mark.parametrize("work", SERVERS.values(), ids=SERVERS)
def test_undo_and_redo_are_exact_for_the_still_files_beside_a_servers(desk, work):
    changed = put(desk.work / "build/changed", "old\n")
    removed = put(desk.work / "build/removed", "old\n")
    files = desk.work / "a", changed, removed, desk.work / "build/added"

    def contents():
        return [file.read_text() if file.exists() else None for file in files]

    with server(desk, work):
        desk.turn(runs("echo new | tee a build/changed build/added; rm build/removed; sleep 0.05"))
        assert desk.committed() == ["a"]
        desk.do(q.Undo)
        assert contents() == ["old\n", "old\n", "old\n", None]
        desk.do(q.Redo)
        assert contents() == ["new\n", "new\n", None, "new\n"]
    desk.assert_sound()


def test_a_file_that_never_holds_still_is_named_and_left_alone(desk):
    out = too_long_to_read_between_two_writes(desk.work / "build/out")
    inode = out.stat().st_ino
    with server(desk, NEVER_STILL, pause=0.001):
        turn = desk.turn(runs("echo new > a"))
        assert "build/out" in turn.notes[-1]
        assert "another program was writing them: build/out" in desk.do(q.Undo).notes[-1]
    assert "another program was writing them: build/out" in desk.do(q.Redo).notes[-1]
    assert (out.stat().st_ino, out.stat().st_size) == (inode, 256 * MIB)
    desk.assert_sound()


@pytest.mark.parametrize("folder", ["plain", "build"])
def test_a_file_that_git_sees_must_hold_still(desk, folder):
    out = put(desk.work / folder / "out", "")
    if folder == "build":
        desk.git("add", "-f", "build/out", cwd=desk.work)
    too_long_to_read_between_two_writes(out)
    with server(desk, NEVER_STILL, folder, pause=0.001):
        assert f"{folder}/out keeps changing" in desk.turn(writes("b"), state="failed").reason
    assert not (desk.work / "b").exists()


def test_a_file_tool_is_refused_a_log_that_is_being_appended_to(desk):
    with server(desk, SERVERS["appends to a log"]):
        desk.turn(writes("build/out", "mine\n"))
    assert "Another program keeps writing build/out" in desk.results()[-1]["error"]
    assert "mine" not in (desk.work / "build/out").read_text()


def test_a_file_tool_is_refused_a_file_that_the_checkpoint_lacks(desk):
    out = too_long_to_read_between_two_writes(desk.work / "build/out")
    go_on = threading.Event()
    with server(desk, NEVER_STILL, pause=0.001):
        desk.begin(writes("b"), says("Soon.", go_on, call("file_write", path="build/out", content="mine")))
        desk.await_text("Soon.")
    out.write_text("theirs")
    go_on.set()
    desk.wait("completed")
    assert "Another program keeps writing build/out" in desk.results()[-1]["error"]
    assert out.read_text() == "theirs"


def test_what_a_server_has_rewritten_since_the_turn_is_no_conflict(desk):
    desk.turn(runs("mkdir build; echo new | tee a build/out"))
    with server(desk, SERVERS["appends to a log"]):
        done = desk.do(q.Undo)
    assert (done.paths, done.skipped) == (["a"], ["build/out"])
    assert "build/out" in done.notes[-1]
    assert (desk.work / "build/out").read_text().startswith("new\nline\n")


def test_a_file_that_was_rewritten_before_and_after_the_turn_is_no_conflict(desk):
    desk.turn(writes("b"))
    out = put(desk.work / "build/out", "first build\n")
    desk.turn(runs("echo new | tee a build/out"))
    out.write_text("second build\n")
    assert desk.do(q.Undo).skipped == ["build/out"]
    assert out.read_text() == "second build\n"


def test_a_database_that_a_program_holds_open_is_not_replaced(desk):
    desk.turn(runs("mkdir build; touch build/db; echo new > a"))
    with contextlib.closing(sqlite3.connect(desk.work / "build/db")) as database:
        done = desk.do(q.Undo)
        database.execute("CREATE TABLE pears (name)")
    assert (done.paths, done.skipped) == (["a"], ["build/db"])
    assert "another program was writing them: build/db" in done.notes[-1]


def test_one_edit_to_an_ignored_file_is_still_a_conflict_while_a_server_runs_elsewhere(desk):
    desk.turn(runs("echo new | tee a notes.log"))
    put(desk.work / "notes.log", "mine\n")
    with server(desk, SERVERS["renames over a file"]), refused("conflict") as refusal:
        desk.do(q.Undo)
    assert "changed notes.log, so" in refusal.value.message
    assert (desk.work / "a").read_text() == "new\n"


def test_a_switch_of_paths_finishes_while_a_server_runs(desk):
    with server(desk, SERVERS["appends to a log"]):
        desk.command("/path fork other")
        desk.turn(writes("b"))
        desk.command("/path switch main")
    assert not (desk.work / "b").exists()
