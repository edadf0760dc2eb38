import itertools
import shutil
import sqlite3
from pathlib import Path

import pytest

from protocol import requests as q
from supervisor.base.layout import SessionFiles
from supervisor.journal import snapshot
from supervisor.journal.store import read_journal
from tests.support.model import call, hangs, says, writes

HARM = {
    "torn": lambda path: path.write_bytes(path.read_bytes()[:-20]),
    "deleted": lambda path: path.unlink(),
    "doubled": lambda path: path.write_bytes(path.read_bytes() * 2),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
}


@pytest.mark.parametrize("restart", [False, True], ids=["running", "stopped"])
@pytest.mark.parametrize("harm", HARM)
def test_projections_and_the_catalogue_repair_themselves(desk, harm, restart):
    desk.open().turn(writes("a.txt"), says("Done."))
    desk.stop()
    listed = desk.ask(q.ListSessions())
    paths = [Path(desk.session.transcript), Path(desk.session.trace)]
    whole = [path.read_bytes() for path in paths]
    desk.stop() if restart else desk.show()

    for path in (*paths, desk.home.state / "catalogue.db"):
        HARM[harm](path)

    assert desk.ask(q.ListSessions()) == listed
    desk.show()
    assert [path.read_bytes() for path in paths] == whole


def test_a_stale_catalogue_is_not_believed(desk):
    desk.open().stop()
    assert [session.title for session in desk.ask(q.ListSessions())] == ["New session"]
    catalogue = desk.home.state / "catalogue.db"
    old = shutil.copy(catalogue, desk.root)
    desk.turn(prompt="Prune the plums")
    desk.open().kill("supervisor")
    shutil.copy(old, catalogue)
    assert [session.title for session in desk.ask(q.ListSessions())] == ["New session", "Prune the plums"]


def test_start_up_opens_only_the_sessions_with_open_work(desk):
    idle = [desk.open().session for _ in range(3)]
    desk.open().begin(hangs())
    desk.model.await_requests(1)
    desk.kill("supervisor")
    # Opening a session rebuilds its projections, so their absence shows that it was not opened.
    for session in (*idle, desk.session):
        Path(session.trace).unlink()

    desk.start()

    assert [Path(session.trace).exists() for session in (*idle, desk.session)] == [False, False, False, True]


def test_only_a_few_idle_sessions_stay_open(desk):
    for _ in range(14):
        desk.open()
    journals = {
        file.path for file in desk.process("supervisor").open_files() if file.path.endswith("journal.db")
    }
    assert len(journals) == 9


def test_verify_notices_a_damaged_checkpoint_and_a_rewritten_branch(desk):
    turn = desk.open().turn(writes("a.txt"))
    desk.stop()
    desk.git("update-ref", f"refs/heads/{desk.branch}", "trunk")
    with sqlite3.connect(next(desk.home.state.glob("checkpoints/*.db"))) as store:
        store.execute("UPDATE objects SET data = ? WHERE data = ?", (b"Worms.\n", b"Apples.\n"))
    store.close()
    damaged, rewritten = desk.json("verify", desk.id, exit_code=1)["problems"]
    assert "missing or damaged" in damaged
    assert f"moved from {turn.commit[:12]}" in rewritten


def damage_a_record(path):
    content = path.read_bytes()
    assert b"Prune the plums" in content  # Some builds of SQLite also leave a stale copy in free space.
    path.write_bytes(content.replace(b"Prune the plums", b"Prune the pears"))


def test_a_long_session_opens_from_its_snapshot_and_the_snapshot_hides_nothing(desk):
    files = SessionFiles(desk.home, desk.open().id)
    desk.turn(says(*(call("list_dir", n, path=f"{n}") for n in range(100))), prompt="Prune the plums")
    desk.turn(says("Done."), prompt="And after the snapshot")
    shown, whole = desk.show(), files.trace.read_bytes()
    desk.stop()
    resumed, folded = snapshot.resume(files), read_journal(files.journal)
    assert resumed.session == folded.session
    assert 0 < len(resumed.entries) < 10

    for path, harm in itertools.product((files.snapshot, files.trace), HARM.values()):
        harm(path)
        assert snapshot.resume(files) is None
        assert desk.show() == shown
        assert files.trace.read_bytes() == whole
        desk.stop()
        assert snapshot.resume(files)

    damage_a_record(files.journal)
    assert desk.show().state == "read_only"
