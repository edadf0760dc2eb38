import json

import pytest

from protocol import requests as q
from protocol.errors import Refusal
from supervisor.config.compat.smallharness import transcript as smallharness
from tests.support.desk import KEY, put, refused, snapshot
from tests.support.model import assert_well_formed, says, writes


def transcript(*messages):
    return "".join(
        json.dumps({"timestamp": f"2026-07-01T10:00:{n:02}Z", "message": message}) + "\n"
        for n, message in enumerate(messages)
    )


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(name):
    return {
        "id": name,
        "type": "function",
        "function": {"name": "shell", "arguments": json.dumps({"command": name})},
    }


QUINCE = [
    said("system", "Old prompt.\n\nConversation summary:\nThey dug a hole."),
    said("user", "This one failed."),
    said("user", [{"type": "text", "text": f"Remember quince.\u2028{KEY}"}]),
    said("assistant", None, tool_calls=[calling("ls"), calling("pwd")]),
    said("tool", '{"output": "README.md"}', tool_call_id="ls"),
    said("assistant", "Noted."),
]


def export(*messages, **info):
    def message(number, role, *parts):
        about = {"id": f"msg_{number}", "role": role, "time": {"created": 1.79e12 + number}, "modelID": "m"}
        return {"info": about, "parts": parts}

    whole = {"info": {"id": "ses_1", "title": "Orchard", "directory": "/work/orchard", **info}}
    return json.dumps(
        whole | {"messages": [message(n, *fields) for n, fields in enumerate(messages)]}, indent=2
    )


def text(words):
    return {"type": "text", "text": words}


def tool(name, given, **state):
    return {"type": "tool", "tool": name, "callID": f"call-{name}", "state": {"input": given, **state}}


EDIT = tool(
    "edit",
    {"filePath": "/work/orchard/README.md", "oldString": "Apples", "newString": "Pears"},
    output="Done \ud83c",
)
PLANTING = [
    ("user", text("Plant a pear.")),
    (
        "assistant",
        {"type": "step-start"},
        EDIT,
        tool("bash", {"command": "rm a"}, error="Denied."),
        tool("lsp", {}),
    ),
    ("assistant",),
    ("assistant", {"type": "reasoning", "text": "Hm."}, text("Planted.")),
]


@pytest.mark.parametrize(
    "save",
    [lambda t: t.replace("\n", "\r\n"), lambda t: t.replace("\n", "\n \n"), str.strip, lambda t: t + t[:30]],
)
def test_a_transcript_is_the_same_however_it_was_saved(tmp_path, save):
    clean, found = (
        smallharness.read(tmp_path / "a.jsonl", encode(transcript(*QUINCE))) for encode in (str, save)
    )
    assert (found.identity, found.exchanges) == (clean.identity, clean.exchanges)
    assert len(clean.exchanges) == 2


def test_a_bad_line_in_the_middle_is_named(tmp_path):
    with pytest.raises(Refusal, match=r"a\.jsonl, line 3: this is no message"):
        smallharness.read(
            tmp_path / "a.jsonl", transcript(*QUINCE[:2]) + '{"time\n' + transcript(*QUINCE[2:])
        )


def with_a_folder_of_sessions(desk):
    """Two transcripts, one of them torn, among other files, in a checkout with uncommitted changes."""
    desk.commit_files({"README.md": "Apples.\n"})
    desk.cwd = desk.repo
    folder = desk.repo / ".sessions"
    put(folder / "1.jsonl", "\ufeff" + transcript(*QUINCE) + '{"timest')
    put(folder / "1.meta.json", '{"title": "Quince"}')
    put(folder / "2.jsonl", transcript(said("user", "Another.")))
    for name in ("history.jsonl", "1.events.jsonl", "bad.jsonl"):
        put(folder / name, '{"value": "a"}\n')
    put(folder / "hardware.json", '{"memoryGb": 16}')
    put(folder / "1.json", json.dumps(QUINCE))  # From its /export.
    put(desk.repo / "README.md", "Not yet committed.\n")
    return folder


def test_a_whole_folder_is_imported_once_and_its_bad_files_are_named(desk):
    folder = with_a_folder_of_sessions(desk)
    before = snapshot(folder)
    desk.start()
    done = desk.cli("import", "--json")
    torn, bad = done.stderr.splitlines()
    assert done.returncode == 1
    assert "bad.jsonl, line 1" in bad
    assert "1.jsonl, line 7: it is cut off" in torn
    first = json.loads(done.stdout)
    assert [(session["title"], session["last_activity"][:10]) for session in first] == [
        ("Quince", "2026-07-01"),
        ("Another.", "2026-07-01"),
    ]
    again = desk.ask(q.Import(str(desk.repo), str(folder))).sessions
    assert [session.id for session in again] == [session["id"] for session in first]
    assert len(desk.ask(q.ListSessions())) == 2
    assert desk.git("branch", "--format=%(refname:short)") == "trunk"
    assert desk.ask(q.GetUsage(36500)) == []
    assert snapshot(folder) == before


def test_an_imported_session_goes_on_from_where_the_checkout_then_stands(desk):
    folder = with_a_folder_of_sessions(desk)
    before = snapshot(folder)
    desk.attend(desk.ask(q.Import(str(desk.repo), str(folder))).sessions[0]).assert_sound()
    assert [turn.answer for turn in desk.show().turns] == [None, "Noted."]
    assert desk.files_holding(KEY) == []
    desk.git("commit", "-qam", "Later")
    desk.turn(writes("quince.txt"))
    assert_well_formed(desk.model.requests[-1])
    assert all(
        words in desk.model.latest()
        for words in ("They dug a hole.", "Remember quince.", "README.md", "cut off")
    )
    assert "Old prompt" not in desk.model.heard()
    assert desk.git("log", "-1", "--format=%s", f"{desk.branch}^") == "Later"
    desk.do(q.Merge)
    assert (desk.repo / "quince.txt").exists()
    assert snapshot(folder) == before


def test_an_opencode_export_keeps_its_calls_and_takes_on_what_was_said_since(desk):
    file = put(desk.open().root / "orchard.json", export(*PLANTING))
    (session,) = desk.ask(q.Import(str(desk.repo), str(file))).sessions
    later = [("user", text("And a plum?")), ("assistant", text("No room.")), ("user", text("Taken back."))]
    put(file, export(*PLANTING, *later, revert={"messageID": "msg_6"}))
    assert session.id in desk.command(f"/import {file}")
    turns = desk.attend(session).show().turns
    assert [(turn.prompt, turn.answer) for turn in turns] == [
        ("Plant a pear.", "Planted."),
        ("And a plum?", "No room."),
    ]
    assert [(operation.tool, operation.summary, operation.state) for operation in turns[0].operations] == [
        ("file_edit", "README.md", "succeeded"),
        ("shell", "rm a", "failed"),
        ("lsp", "", "failed"),
    ]
    desk.turn(says("Yes."))
    assert_well_formed(desk.model.requests[-1])
    assert (desk.work / "README.md").read_text() == "Apples.\n"
    assert "Denied." in desk.model.latest()
    put(file, export(*PLANTING, *later))
    assert "gone on in both places" in desk.command(f"/import {file}")
    assert len(desk.show().turns) == 3
    put(file, export(*PLANTING)[:-40])
    with refused("bad_request") as caught:
        desk.command(f"/import {file.parent}")
    assert f"{file}, line " in caught.value.message


def test_smallharnesss_keys_hook_trust_prompts_notes_and_ledger_are_found_and_never_written(desk):
    hooks = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo hi"}]}]}}
    desk.commit_files({"agent.config.json": json.dumps(hooks)})
    theirs = desk.root / "user/.config/small-harness"
    digest = "sha256:ca0218dfb899920d57104a688f8ac272e852325cbf04da4d4133f3e59fdbb1cc"
    put(
        theirs / "hooks-state.json",
        json.dumps({"hooks": {f"project:{desk.repo}/agent.config.json:stop:0:0": {"trustedHash": digest}}}),
    )
    login = {"type": "oauth", "access": "a", "refresh": "r", "expires": 4e9, "account_id": "me"}
    put(
        theirs / "auth.json",
        "\ufeff" + json.dumps({"openrouter": "sk-or-0123456789abcdef", "openai-codex": login}),
    )
    put(desk.repo / ".sessions/prompts/tidy.md", "Tidy up.\r\n")
    notes = [{"id": "1", "text": "Prune in March."}, {"id": "2", "text": "Water daily."}]
    put(
        desk.repo / ".sessions/project-memory/notes.jsonl", "\r\n\r\n".join(map(json.dumps, notes)) + '\n{"id'
    )
    desk.env["SMALL_HARNESS_SCORECARD_DIR"] = str(desk.root / "user/ledger")
    put(
        desk.root / "user/ledger/events.jsonl",
        json.dumps({"kind": "pr", "timestamp": "2026-07-01T10:00:00Z", "title": "Old work"}),
    )
    before = snapshot(desk.root / "user"), snapshot(desk.repo)

    desk.open().command("/forget 2")
    assert [operation.kind for operation in desk.turn().operations] == ["hook"]
    assert "Prune in March." in desk.model.latest()
    assert "Water daily." not in desk.model.latest()
    assert "Tidy up." in desk.command("/prompt list")
    assert "Old work" in desk.command("/scorecard prs")
    with refused("bad_request"):
        desk.command("/prompt delete tidy")
    desk.command("/scorecard reset --yes")
    assert "Old work" not in desk.command("/scorecard prs")
    assert len(desk.ask(q.ListKeys())) == 1
    assert "notes.jsonl: the line" in desk.command("/inherit accept all")
    assert {key.base_url: key.kept for key in desk.ask(q.ListKeys()) if "127.0.0.1" not in key.base_url} == {
        "https://openrouter.ai/api/v1": "stored"
    }
    assert (snapshot(desk.root / "user"), snapshot(desk.repo)) == before
