"""Imported conversations, from their files to the records of a journal."""

import contextlib
import sqlite3
from pathlib import Path

from hypothesis import example
from hypothesis import strategies as st

from protocol import records as r
from protocol.fold import fold
from protocol.history import history
from supervisor.base.redaction import Redactor
from supervisor.config.compat import conversation, conversation_files
from supervisor.config.compat.opencode import database
from tests.limits.fuzzing import (
    DEEP,
    as_text,
    assert_can_be_stored,
    folder_with,
    fuzz,
    near,
    or_a_clear_error,
)
from tests.supervisor.importing.test_opencodes_database import TABLES, WHEN

IMAGE = "data:image/png;base64,iVBORw0KGgo="
INPUT = {"filePath": "/p/a", "oldString": "a", "newString": "b"}
TEXT = {"type": "text", "text": "Prune."}
CALL_1 = {"type": "tool", "tool": "edit", "callID": "c", "state": {"input": INPUT, "output": "Done."}}
EXPORT_1 = {
    "info": {"id": "s", "title": "T", "directory": "/p", "revert": {"messageID": "m9"}},
    "messages": [
        {"info": WHEN | {"id": "m1", "role": "user"}, "parts": [TEXT, {"type": "file", "url": IMAGE}]},
        {"info": WHEN | {"id": "m2", "role": "assistant", "modelID": "m"}, "parts": [TEXT, CALL_1]},
    ],
}
CALL_2 = {
    "type": "tool",
    "id": "c",
    "name": "process",
    "state": {"input": {"action": "a"}, "content": [TEXT]},
}
USER_2 = WHEN | {"text": "Count.", "files": [{"mime": "text/plain", "name": "n", "data": "YQ=="}]}
ASSISTANT_2 = WHEN | {"model": {"id": "m"}, "content": [TEXT, CALL_2]}
EXPORT_2 = {
    "info": {"id": "s", "title": "T", "location": {"directory": "/p"}},
    "messages": [USER_2 | {"id": "m1", "type": "user"}, ASSISTANT_2 | {"id": "m2", "type": "assistant"}],
}
TRANSCRIPT = [
    {"timestamp": "2026-01-01T00:00:00Z", "message": message}
    for message in (
        {"role": "system", "content": "A.\n\nConversation summary:\nB."},
        {"role": "user", "content": [TEXT, {"image_url": {"url": IMAGE}}]},
        {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "shell", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "c", "content": '{"error": "No."}'},
    )
]
DEEP_CALL = CALL_1 | {"tool": "a", "state": {"input": {"a": DEEP}}}
DEEP_FUNCTION = {"id": "c", "function": {"name": "a", "arguments": as_text({"a": DEEP})}}
ROWS = [
    ["credential", "groq", {"type": "key", "key": "k"}, 1, 1],
    ["session_v2", "new", None, "/p/src", "T", {"messageID": "m9"}, 2],
    ["session_message", "m1", "new", "user", 1, USER_2],
    ["session_message", "m2", "new", "assistant", 2, ASSISTANT_2],
    ["session", "old", None, "/p", "T", None, 1],
    ["message", "m1", "old", 1, WHEN | {"role": "user"}],
    ["part", "p1", "m1", "old", TEXT],
]


def assert_makes_a_journal(found):
    opening = r.SessionCreated("s", "/p", "", None, "", "", "", imported=True)
    timed = [(0.0, opening), *conversation.records("s", 0, found.exchanges)]
    entries = [r.Entry(n, at, 1, Redactor().struct(record)) for n, (at, record) in enumerate(timed, 1)]
    for entry in entries:
        assert_can_be_stored(entry)
    assert_can_be_stored([found.title, found.summary, found.identity, found.notes])
    session = fold(entries)
    assert len(session.turns) == len(found.exchanges)
    assert len(history(session)) >= len(found.exchanges)


@example(EXPORT_1 | {"messages": [EXPORT_1["messages"][0], EXPORT_1["messages"][1] | {"parts": [DEEP_CALL]}]})
@fuzz(near(EXPORT_1, EXPORT_2))
def test_an_export(values):
    with or_a_clear_error("a.json"):
        assert_makes_a_journal(conversation_files.parse(Path("a.json"), as_text(values)))


@example([TRANSCRIPT[2] | {"message": {"role": "assistant", "tool_calls": [DEEP_FUNCTION]}}], None)
@fuzz(near(TRANSCRIPT), st.sampled_from([None, -1, -9, -60]))
def test_a_transcript(lines, cut):
    text = "\n".join(map(as_text, lines))[:cut]
    with folder_with({}) as root, or_a_clear_error("a.jsonl"):
        assert_makes_a_journal(conversation_files.parse(root / "a.jsonl", text))


def as_a_cell(value):
    is_plain = value is None or (isinstance(value, str) and "\ud800" not in value) or value in (0, 1, 2, 1.5)
    return value if is_plain else as_text(value)


cells = st.tuples(
    st.integers(0, 6), st.integers(1, 4), st.sampled_from([None, 1, b"\xff", b"{}", "\0", "[]"])
)


@example(ROWS, [(5, 4, None)])
@example(ROWS, [(0, 2, 1)])
@example(ROWS, [(0, 1, b"\xff")])
@example(ROWS, [(1, 3, "\0")])
@fuzz(near(ROWS), st.lists(cells, max_size=1))
def test_a_database(rows, damaged):
    with folder_with({}) as root:
        path = root / "opencode.db"
        with contextlib.closing(sqlite3.connect(path)) as stored, stored:
            stored.executescript(f"PRAGMA synchronous = OFF; {TABLES}")
            for number, (valid, row) in enumerate(zip(ROWS, rows, strict=False)):
                is_whole = isinstance(row, list) and len(row) == len(valid)
                values = list(map(as_a_cell, row if is_whole else valid))
                for column, value in (cell[1:] for cell in damaged if cell[0] == number):
                    values[column] = value
                stored.execute(
                    f"INSERT INTO {valid[0]} VALUES ({','.join('?' * len(valid[1:]))})", values[1:]
                )
        with or_a_clear_error("opencode.db"):
            assert all(isinstance(name, str) for name in database.credentials(path).values)
        with or_a_clear_error("opencode.db"):
            for name in database.sessions_in(path, Path("/p")):
                assert_makes_a_journal(conversation_files.from_the_database(path, name))
