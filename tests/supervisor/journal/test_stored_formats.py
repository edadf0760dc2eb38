"""What an earlier release stored must open, whole. The files in `tests/data/format-*` are never rewritten."""

import contextlib
import hashlib
import json
import shutil
import sqlite3
from pathlib import Path

import msgspec
import pytest

from protocol import requests as q
from protocol.settings import CheckpointSettings
from protocol.tools import TOOLS
from protocol.tools.display import CallDisplay
from supervisor.base.layout import SessionFiles
from supervisor.checkpoints import compare
from supervisor.checkpoints.capture import Capture
from supervisor.checkpoints.store import Store
from supervisor.journal.migrations import decode_record
from supervisor.journal.store import read_journal
from supervisor.sessions.views import step_view
from tests.support.streams import body_of, order

DATA = Path(__file__).parents[2] / "data"
FORMAT_1 = DATA / "format-1"
SESSION = "d225cf38e541"


def holds(new, old):
    """A later release may add fields, and must lose none."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


@pytest.mark.parametrize(
    ("name", "records", "types"),
    [
        ("format-1/journal.db", 159, 31),
        ("format-1/agent-journal.db", 86, 19),
        ("format-2/journal.db", 71, 32),
        ("format-3/journal.db", 32, 20),
    ],
)
def test_every_field_of_every_record_is_read(tmp_path, name, records, types):
    journal = Path(shutil.copy(DATA / name, tmp_path))
    with contextlib.closing(sqlite3.connect(journal)) as database:
        query = "SELECT coalesce(body, content) FROM records LEFT JOIN blobs ON blob = hash ORDER BY number"
        stored = [json.loads(body) for (body,) in database.execute(query)]
    reading = read_journal(journal, thorough=True)
    assert (reading.damage, len(stored), len({record["type"] for record in stored})) == (None, records, types)
    assert holds([with_a_flat_reply(entry.record) for entry in reading.entries], stored)


def test_a_record_of_each_type_of_format_3_is_read_whole():
    lines = (DATA / "format-3/records.jsonl").read_bytes().splitlines()
    assert len({json.loads(line)["type"] for line in lines}) == 81
    for line in lines:
        assert holds(json.loads(msgspec.json.encode(decode_record(line))), json.loads(line)), line


@pytest.fixture(params=["format-1/journal.db", "format-1/agent-journal.db", "format-2/journal.db"])
def old_calls(request, tmp_path):
    """Every tool call of a journal that stored no effects, each with its turn."""
    turns = read_journal(Path(shutil.copy(DATA / request.param, tmp_path))).session.turns.values()
    calls = [(turn, operation) for turn in turns for operation in turn.operations.values() if operation.call]
    assert calls
    return calls


def test_an_old_call_has_the_effect_that_its_tool_declares(old_calls):
    for _, operation in old_calls:
        assert operation.effect is TOOLS[operation.call.name].effect, operation.id


def test_an_old_call_can_be_displayed(old_calls):
    for turn, operation in old_calls:
        assert isinstance(step_view(turn, operation, None).display, CallDisplay), operation.id


def with_a_flat_reply(record):
    """As JSON, with a reply's fields also where they were before format 3."""
    written = json.loads(msgspec.json.encode(record))
    if reply := getattr(record, "reply", None):
        flat = {"text": reply.text, "reasoning": reply.reasoning, "calls": reply.calls}
        written["reply"] |= json.loads(msgspec.json.encode(flat))
    return written


def test_the_signatures_in_a_reply_of_format_2_still_go_back():
    def sent(api, **reply):
        record = {"type": "attempt_completed", "turn": "t", "attempt": "a", "usage": {}}
        stored = json.dumps(record | {"reply": {"role": "assistant", **reply}}).encode()
        body = body_of(order(api=api, messages=[decode_record(stored).reply]))
        return body.get("messages") or body.get("input") or body["contents"]

    calls = [{"id": "c", "name": "grep", "extra": {"google": {"thought_signature": "s1"}}}]
    detail, sealed = (
        {"type": "reasoning.text", "signature": "s2"},
        {"type": "reasoning", "encrypted_content": "s3"},
    )
    said = sent("chat", calls=calls, reasoning="Hm.", echo_reasoning=True, thoughts=[detail])[1]
    assert (said["reasoning_content"], said["reasoning_details"]) == ("Hm.", [detail])
    assert sent("responses", text="Pears.", thoughts=[sealed])[0] == sealed
    assert sent("gemini", calls=calls)[0]["parts"][0]["thoughtSignature"] == "s1"


def install(desk, session, name):
    files = SessionFiles(desk.home, session)
    files.folder.mkdir(parents=True)
    shutil.copy(DATA / name, files.journal)
    return files


def test_a_session_of_format_1_is_shown_as_it_was_left(desk):
    files = install(desk, SESSION, "format-1/journal.db")
    assert [session.id for session in desk.ask(q.ListSessions())] == [SESSION]
    turns = desk.ask(q.Show(SESSION)).turns
    assert [(turn.state, turn.answer, turn.commit and turn.commit[:7]) for turn in turns] == [
        ("completed", "Picked a pear.", "ca6f7f1"),
        ("completed", "Picked a plum.", "460a409"),
        ("interrupted", None, None),
        ("completed", "It is long.", None),
        ("completed", "Done.", "045abf7"),
        ("awaiting_approval", None, None),
    ]
    assert [operation.state for operation in turns[1].operations] == ["unknown", "succeeded"]
    assert turns[3].prompt.count("apple") == 11_000
    assert turns[5].pending.input == {"command": "ls"}
    assert "Pick a quince." in files.transcript.read_text()


def test_a_steered_and_compacted_session_of_format_1_still_asks_its_question(desk):
    install(desk, "c37d3c6aa74f", "format-1/agent-journal.db")
    turns = desk.ask(q.Show("c37d3c6aa74f")).turns
    assert [turn.answer for turn in turns] == ["Picked.", "Ash, then.", None, None]
    assert [aside.text[:12] for turn in turns for aside in turn.asides] == ["By the gate.", "Summarised e"]
    assert (turns[3].state, turns[3].question.text) == ("awaiting_answer", "How deep?")


def test_a_journal_of_format_1_is_marked_as_the_latest_by_its_first_write_and_loses_nothing(desk):
    journal = install(desk, SESSION, "format-1/journal.db").journal
    before = read_journal(journal).entries
    desk.ask(q.RunCommand("/session title Autumn", session=SESSION))
    desk.stop()
    with contextlib.closing(sqlite3.connect(journal)) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (3,)
    assert read_journal(journal, thorough=True).entries[: len(before)] == before
    assert desk.ask(q.Show(SESSION)).title == "Autumn"


def test_a_session_of_format_2_keeps_its_title_and_its_workflows_report(desk):
    install(desk, "0007c7249e4e", "format-2/journal.db")
    shown = desk.ask(q.Show("0007c7249e4e"))
    assert (shown.title, shown.turns[0].answer) == ("Autumn", "Picked.")
    assert shown.workflow.report.startswith("Stopped by you.")


def test_a_session_of_format_3_keeps_its_conflict_and_the_agents_commit(tmp_path):
    session = read_journal(Path(shutil.copy(DATA / "format-3/journal.db", tmp_path))).session
    assert [commit.subject for turn in session.turns.values() for commit in turn.own_commits] == [
        "Pick a pear"
    ]
    assert [(file.path, file.kind) for file in session.conflict.files] == [("a", "both_modified")]


def test_a_checkpoint_of_format_1_gives_its_bytes_back(tmp_path):
    for name in ("journal.db", "checkpoints.db"):
        shutil.copy(FORMAT_1 / name, tmp_path)
    spans = read_journal(tmp_path / "journal.db").session.turns[f"{SESSION}-1"].spans
    with contextlib.closing(Store(tmp_path / "checkpoints.db")) as store, store.reading():
        changed = {path: store.get(after.digest) for path, (_, after) in compare.across(store, spans).items()}
    assert changed == {b"pear.txt": b"Conference\n", b"build.log": b"built\n"}


def test_a_store_of_format_1_is_marked_as_the_latest_and_keeps_every_object_and_id(tmp_path):
    for name in ("journal.db", "checkpoints.db"):
        shutil.copy(FORMAT_1 / name, tmp_path)
    turns = read_journal(tmp_path / "journal.db").session.turns
    spans = turns[f"{SESSION}-1"].spans + turns[f"{SESSION}-2"].spans
    checkpoints = {end for span in spans for end in (span.before, span.after)}
    with contextlib.closing(sqlite3.connect(tmp_path / "checkpoints.db")) as database:
        objects = database.execute("SELECT * FROM objects").fetchall()

    with contextlib.closing(Store(tmp_path / "checkpoints.db")) as store:
        assert store.database.execute("PRAGMA user_version").fetchone() == (2,)
        store.verify_all(list(compare.Reach(store).add(checkpoints)))
        for checkpoint in checkpoints:
            old = store.manifest(checkpoint)
            capture = Capture(store, SESSION, CheckpointSettings(), lambda: None)
            assert capture.take(checkpoint, old.head, old.staged) == checkpoint
        assert store.database.execute("SELECT * FROM objects").fetchall() == objects
        assert store.manifest(capture.take(checkpoint, old.head, old.staged, b"merge")).stopped == b"merge"


def test_a_large_file_is_read_from_the_pieces_of_format_2_and_the_parts_of_format_1(tmp_path):
    in_pieces = b"Apples.\nPears.\nApples.\n"
    in_parts = hashlib.sha256(b"Plums.\nFigs.\n").digest()
    with contextlib.closing(Store(Path(shutil.copy(DATA / "format-2/checkpoints.db", tmp_path)))) as store:
        rows = [(in_parts, 0, b"Plums.\n"), (in_parts, 1, b"Figs.\n")]
        store.database.executemany("INSERT INTO objects VALUES (?, ?, ?)", rows)
        assert store.get(hashlib.sha256(in_pieces).digest()) == in_pieces
        assert (store.get(in_parts), store.size(in_parts)) == (b"Plums.\nFigs.\n", 13)
