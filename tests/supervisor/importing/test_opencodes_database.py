"""OpenCode's database, its ids and its configs in other folders. The tables have the columns that we read."""

import base64
import contextlib
import json
import sqlite3

import pytest

from protocol import requests as q
from protocol.home import Home
from supervisor.config.hidden_paths import hidden_paths
from tests.support.desk import put, snapshot
from tests.support.model import call, delta, says

STORED_KEY = "sk-stored-0123456789abcdef"
TABLES = """
PRAGMA journal_mode = WAL;
CREATE TABLE credential (integration_id, value, active, time_updated);
CREATE TABLE session_v2 (id, parent_id, directory, title, revert, time_created);
CREATE TABLE session_message (id, session_id, type, seq, data);
CREATE TABLE session (id, parent_id, directory, title, revert, time_created);
CREATE TABLE message (id, session_id, time_created, data);
CREATE TABLE part (id, message_id, session_id, data);
"""
WHEN = {"time": {"created": 1_700_000_000_000}}


def store(desk):
    note = {"mime": "text/plain", "name": "note", "data": base64.b64encode(b"Wasps.").decode()}
    rows = {
        "credential": [
            ("groq", {"type": "key", "key": key}, key == STORED_KEY, 1) for key in (STORED_KEY, "older")
        ],
        "session_v2": [
            ("ses_new", None, f"{desk.repo}/src", "Newer", None, 2),
            ("ses_child", "ses_new", str(desk.repo), "A subagent's", None, 3),
            ("ses_far", None, f"{desk.repo}-other", "Another project's", None, 4),
        ],
        "session_message": [
            *(
                (f"{name}-1", name, "user", 1, WHEN | {"text": "Count.", "files": [note]})
                for name in ("ses_new", "ses_child", "ses_far")
            ),
            ("m2", "ses_new", "assistant", 2, WHEN | {"content": [{"type": "text", "text": "Nine pears."}]}),
        ],
        "session": [("ses_old", None, str(desk.repo), "Older", None, 1)],
        "message": [("m1", "ses_old", 1, WHEN | {"role": "user"})],
        "part": [("p1", "m1", "ses_old", {"type": "text", "text": "Prune."})],
    }
    path = put(desk.root / "user/.local/share/opencode/opencode.db", "")
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.executescript(TABLES)
        for table, listed in rows.items():
            for row in listed:
                values = [json.dumps(value) if isinstance(value, dict) else value for value in row]
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", values)
    desk.commit_files({"src/a": ""})
    desk.cwd = desk.repo
    desk.start()
    return path


def test_import_finds_the_projects_conversations_and_its_keys_are_offered(desk):
    folder = store(desk).parent
    before = snapshot(folder)
    assert sorted(session["title"] for session in desk.json("import")) == ["Newer", "Older"]
    assert desk.files_holding(STORED_KEY) == []
    desk.json("inherit", "--accept", "key.groq")
    assert desk.files_holding(STORED_KEY) == ["auth.json"]
    assert snapshot(folder) == before


def test_a_damaged_database_is_named_and_stops_no_prompt(desk):
    put(store(desk), "Not a database, but long enough to have a header.")
    assert "opencode.db: this database cannot be read" in desk.cli("import").stderr
    desk.open().turn()


def test_a_damaged_database_hides_no_key_of_another_file(desk):
    damaged = put(store(desk), "Not a database, but long enough to have a header.")
    put(damaged.with_name("auth.json"), json.dumps({"groq": {"type": "api", "key": STORED_KEY}}))
    assert "this database cannot be read" in desk.cli("doctor").stdout
    desk.json("inherit", "--accept", "key.groq")
    assert desk.files_holding(STORED_KEY) == ["auth.json"]


@pytest.mark.parametrize("name", ["other.db", "{root}/other.db"])
def test_the_database_is_where_opencode_db_says(desk, name):
    usual = store(desk)
    desk.env["OPENCODE_DB"] = name.format(root=desk.root)
    usual.rename(usual.parent / desk.env["OPENCODE_DB"])
    assert sorted(session["title"] for session in desk.json("import")) == ["Newer", "Older"]


def test_a_moved_database_is_hidden_from_sandboxes(tmp_path, monkeypatch):
    moved = put(tmp_path / "other.db", "")
    monkeypatch.setenv("OPENCODE_DB", str(moved))
    assert {moved, tmp_path / "other.db-wal"} <= set(hidden_paths(Home.at(tmp_path / "ours")))


def test_run_takes_opencodes_ids_and_the_flags_of_both_versions(desk):
    store(desk)
    desk.model.plays(says(delta(reasoning_content="Hmm."), "Looking.", call("shell", command="exit 3")))
    flags = ["--standalone", "--pure", "--log-level", "info", "--thinking", "--format", "json"]
    lines = [
        json.loads(line) for line in desk.cli("run", "-s", "ses_new", *flags, "Again.").stdout.splitlines()
    ]
    assert all(text in desk.model.latest() for text in ("Nine pears.", "Wasps."))
    assert [line["type"] for line in lines[:4]] == ["step_start", "reasoning", "text", "tool_use"]
    state = lines[3]["part"]["state"]
    assert state["metadata"]["exit"] == state["metadata"]["metadata"]["exit"] == 3
    assert state["time"]["start"] <= state["time"]["end"]

    desk.model.plays()
    for prompt in ("First.", "Second."):
        assert desk.cli("run", "-s", "ses_unheard_of", prompt).returncode == 0
    assert "First." in desk.model.latest()
    assert desk.cli("run", "--server", desk.dead_url, "Go.").returncode == 2


def test_run_starts_no_empty_session_for_a_conversation_that_it_cannot_continue(desk):
    store(desk)
    for arguments, said in (
        (["ses_far"], f"belongs to {desk.repo}-other."),
        (["ses_child"], "Go on with ses_new."),
        (["ses_typo", "--fork"], "There is no conversation 'ses_typo'"),
    ):
        done = desk.cli("run", "-s", *arguments, "Again.")
        assert done.returncode != 0
        assert said in done.stderr
    assert desk.ask(q.ListSessions()) == []
    assert desk.cli("run", "-s", "ses_new", "--fork", "Again.").returncode == 0
    assert "Nine pears." in desk.model.latest()


def test_a_config_above_or_below_the_root_applies_whole_once_accepted_and_until_it_changes(desk):
    desk.forget_settings()
    provider = {"settings": {"baseURL": desk.model.url}, "models": {"far": {}, "near": {}}}
    above = put(
        desk.root / "opencode.json", json.dumps({"providers": {"mine": provider}, "model": "mine/far"})
    )
    desk.commit_files({"src/opencode.json": json.dumps({"model": "mine/near", "update": "auto"})})
    desk.cwd = desk.repo / "src"
    desk.start()
    session = desk.ask(q.NewSession(str(desk.cwd))).id
    assert not desk.ask(q.GetSettings(session)).configured
    assert "never updates itself" in desk.cli("doctor").stdout
    desk.json("inherit", "--accept", f"config.{above}")
    assert desk.ask(q.GetSettings(session)).model == "far"
    desk.ask(q.RunCommand("/inherit accept all", session=session))
    assert desk.ask(q.GetSettings(session)).model == "near"
    put(above, above.read_text().replace("/v1", "/v2"))
    assert not desk.ask(q.GetSettings(session)).configured
