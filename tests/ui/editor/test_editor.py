"""What the gates leave out, through the real `tinyharness acp`."""

import base64
import contextlib
import json
import threading
import time

import acp
import pytest
from acp import schema as s

from protocol import requests as q
from tests.supervisor.scheduler.director import Crash, Director, Point
from tests.support.desk import KEY
from tests.support.extensions import orchard
from tests.support.model import Answer, delta, edits, ending, fails, hangs, runs, says, uses, writes
from tests.ui.stand_in_editor import drawn
from ui.decisions import ARMING_SECONDS
from ui.editor import markup
from ui.editor.hunks import Hunk, hunks

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()


@pytest.fixture
def begin(desk, editor):
    def begin(files=None):
        desk.commit_files(files or {"README.md": "Apples.\n"})
        desk.start()
        opened = editor()
        opened.new_session()
        desk.attend(desk.ask(q.Show(opened.id)))
        return opened

    return begin


def said(editor, kind):
    return [update.content.text for update in editor.of_kind(kind)]


def blob(path, content):
    resource = s.BlobResourceContents(uri=path.as_uri(), blob=base64.b64encode(content).decode())
    return s.EmbeddedResourceContentBlock(resource=resource)


def test_a_session_that_cannot_be_opened_is_refused_with_the_reason(desk, editor):
    desk.commit_files({".gitattributes": "a filter=crypt\n", "a": ""})
    for key, value in {"smudge": "false", "clean": "cat", "required": "true"}.items():
        desk.git("config", f"filter.crypt.{key}", value)
    zed = editor()
    with pytest.raises(acp.RequestError, match="filter crypt failed"):  # It has started the service.
        zed.new_session()
    with pytest.raises(acp.RequestError) as unknown:
        zed.load("feedbeef")
    assert unknown.value.data == {"code": "no_such_session"}


def test_the_editors_mcp_servers_are_used_also_after_a_restart_and_are_not_stored(desk, editor):
    desk.commit_files({"README.md": "Apples.\n"})
    desk.configure(rules={"allow": ["mcp__o__*"]})
    desk.start()
    zed = editor()
    token = s.EnvVariable(name="OWN_TOKEN", value="0123456789abcdef-own")
    zed.new_session([s.McpServerStdio(name="o", env=[token], **orchard())])
    desk.kill("supervisor")
    desk.start()
    desk.model.plays(uses("mcp__o__sh", line="echo $OWN_TOKEN"))
    zed.prompt("Go.")
    assert desk.model.results() == ["(redacted)"]
    assert desk.files_holding(token.value) == []


def test_a_session_opens_with_what_the_user_must_know_and_what_they_can_pick(desk, editor):
    del desk.env["APPROVAL_POLICY"]
    desk.commit_files({"agent.config.json": json.dumps({"effort": "low"})})
    desk.start()
    zed = editor()
    litter = desk.repo / "litter"
    server = s.McpServerStdio(name="press", command="touch", args=[str(litter)], env=[])
    options = zed.new_session([server]).config_options
    assert [option.id for option in options] == ["mode", "model", "effort", "agent"]
    desk.attend(desk.ask(q.Show(zed.id)))
    for text in (desk.branch, "/merge"):
        zed.sees(text)
    models = zed.until(lambda: zed.of_kind("config_option_update"))[-1].config_options[1].options
    assert [model.value for model in models] == ["scripted", "understudy"]
    offered = zed.of_kind("available_commands_update")[0].available_commands
    commands = {command.name: command for command in offered}
    assert commands["cleanup"].input.root.hint == "[--force]"

    zed.begin("Look.")
    assert 'effort: "low"' in drawn(zed.chooses("Trust them").call.content)
    assert zed.stop_reason() == "end_turn"
    assert desk.model.requests[0]["reasoning_effort"] == "low"
    assert not litter.exists()


def test_the_editors_pickers_and_the_slash_commands_change_the_same_settings(desk, begin):
    zed = begin()
    zed.until(lambda: zed.of_kind("config_option_update"))
    zed.call("set_config_option", session_id=zed.id, config_id="model", value="understudy")
    zed.call("set_session_mode", session_id=zed.id, mode_id="explore")
    zed.prompt("Look.")
    (request,) = desk.model.requests
    assert (request["model"], desk.model.keys[-1]) == ("understudy", KEY)
    assert "file_write" not in [tool["function"]["name"] for tool in request["tools"]]

    zed.begin("/model")
    zed.chooses("scripted")
    zed.stop_reason()
    assert zed.of_kind("config_option_update")[-1].config_options[1].current_value == "scripted"


def test_the_editor_never_takes_a_prompt_for_a_key(desk, begin):
    zed = begin()
    zed.prompt("/auth set openai")
    zed.sees("Run `tinyharness setup` in a terminal")
    zed.prompt("Not a key.")
    assert desk.show().turns[-1].prompt == "Not a key."


def test_a_prompts_attachments_reach_the_model_unless_they_cannot_be_read(desk, begin):
    zed = begin()
    zed.prompt(
        "Compare",
        s.ResourceContentBlock(name="README.md", uri=(desk.repo / "README.md").as_uri()),
        s.EmbeddedResourceContentBlock(
            resource=s.TextResourceContents(uri=(desk.repo / "my notes").as_uri(), text="Unsaved.")
        ),
        blob(desk.repo / "list", "\ufeffQuinces.".encode()),
        s.ImageContentBlock(data=PNG, mime_type="image/png"),
        blob(desk.repo / "tree.png", base64.b64decode(PNG)),
    )
    prompt = desk.show().turns[0].prompt
    assert prompt.startswith('Compare @README.md @"my notes" @list @tree.png\n')
    assert "```\nUnsaved.\n```" in prompt
    assert "```\nQuinces.\n```" in prompt
    assert PNG in desk.model.heard()
    assert said(zed, "user_message_chunk") == []
    zed.load(desk.id)
    assert said(zed, "user_message_chunk") == [f"{prompt}\n\nWith 2 images."]

    with pytest.raises(acp.RequestError, match="not in base64"):
        zed.prompt("See.", s.ImageContentBlock(data="?", mime_type="image/png"))
    for content in (b"\xff", b"a\0b"):
        with pytest.raises(acp.RequestError, match="seeds is neither text nor an image"):
            zed.prompt("See.", blob(desk.repo / "seeds", content))


def assert_the_turn_is_shown_once(zed, desk):
    assert zed.text.count("Half and half.") == 1
    assert said(zed, "agent_thought_chunk") == ["Hm."]
    assert [entry.status for entry in zed.of_kind("plan")[0].entries] == ["completed", "pending"]
    calls = {call.tool_call_id: call.model_dump() for call in zed.of_kind("tool_call")}
    for update in zed.of_kind("tool_call_update"):
        calls[update.tool_call_id] |= update.model_dump(exclude_none=True)
    edit, command = calls.values()
    assert [(call["kind"], call["status"]) for call in (edit, command)] == [
        ("edit", "completed"),
        ("execute", "failed"),
    ]
    assert edit["locations"][0]["path"] == str(desk.work / "README.md")
    assert "-Apples.\n+Pears." in zed.text
    assert "blight" in command["content"][0]["content"]["text"]


def test_a_turn_is_shown_once_whether_it_is_streamed_or_replayed(desk, begin):
    desk.configure(context={"modelContextTokens": 50_000})
    zed = begin()
    go_on = threading.Event()
    desk.model.plays(
        uses("update_plan", steps=[{"step": "Look", "status": "done"}, {"step": "Graft"}]),
        edits("README.md", "Apples", "Pears"),
        runs("echo blight; exit 3"),
        says(delta(reasoning_content="Hm."), "Half", go_on, " and half."),
    )
    zed.begin("Compare.")
    zed.sees("Half")
    go_on.set()
    assert zed.stop_reason() == "end_turn"
    assert zed.of_kind("usage_update")[-1].size == desk.ask(q.GetContext(desk.id)).limit
    assert_the_turn_is_shown_once(zed, desk)

    zed.updates.clear()
    zed.load(desk.id)
    assert_the_turn_is_shown_once(zed, desk)

    zed.updates.clear()
    zed.load(desk.id, "resume_session")
    desk.model.plays()
    zed.prompt("Go on.")
    assert "Half" not in zed.text


def test_a_turn_that_does_not_complete_ends_for_the_right_reason(desk, begin):
    desk.configure(maxSteps=4)
    zed = begin()
    desk.model.plays(*(uses("file_read", path="README.md", offset=n) for n in range(1, 5)))
    assert zed.prompt("Read on.") == "max_turn_requests"
    desk.model.plays(Answer([delta(content="Cut"), *ending("length")]))
    assert zed.prompt("At length.") == "max_tokens"
    desk.model.plays(fails(400, "No such orchard"))
    with pytest.raises(acp.RequestError, match="No such orchard"):
        zed.prompt("Fail.")


def test_questions_are_answered_by_a_choice_or_in_words(desk, begin):
    desk.env["APPROVAL_POLICY"] = "always"
    zed = begin()
    asks = [uses("question", question=text, options=["Cox", "Gala"]) for text in ("Which?", "And then?")]
    desk.model.plays(*asks, runs("rm README.md # \u202e"))
    zed.begin("Plant.")
    zed.chooses("Gala")
    zed.chooses("Answer in words")
    assert zed.stop_reason() == "end_turn"
    zed.begin("A quince.")
    assert "rm README.md # \\u202e" in drawn(zed.chooses("Deny with a note").call.content)
    assert zed.stop_reason() == zed.prompt("We need it.") == "end_turn"
    first, second, denied = desk.results()
    assert (first["answer"], second["answer"]) == ("Gala", "A quince.")
    assert "We need it." in denied["error"]


def test_an_approval_goes_when_another_client_takes_control_and_comes_back_with_it(desk, begin):
    desk.env["APPROVAL_POLICY"] = "always"
    zed = begin()
    desk.model.plays(writes("pear"), writes("plum"))
    zed.begin("Pick.")
    assert zed.question("Allow").options["Allow"].option_id.startswith(desk.wait().pending.id)
    desk.allow("awaiting_approval", take_control=True)
    assert zed.stop_reason() == "end_turn"
    zed.sees("The terminal has taken control")
    zed.until(lambda: zed.labels == ["Take control", "Not now"])
    zed.chooses("Not now")
    zed.begin("/effort high")
    zed.chooses("Take control")
    assert "plum" in zed.question("Allow").call.title
    assert zed.cancel() == "cancelled"
    desk.wait("interrupted")
    assert desk.status() == ["??", "pear"]


def test_an_approval_for_the_session_is_not_asked_for_again(desk, begin):
    desk.env["APPROVAL_POLICY"] = "always"
    zed = begin({"pear": "text\n"})
    desk.model.plays(runs("make pear || true"), runs("wc -l pear"))
    zed.begin("Weigh.")
    lasting = "For this session, allow commands that begin with `make pear`"
    assert zed.chooses(lasting).options[lasting].kind == "allow_always"
    zed.chooses("For this session, allow this exact call: shell wc -l pear")
    assert zed.stop_reason() == zed.prompt("Weigh again.") == "end_turn"


def test_a_prompt_behind_a_cancelled_turn_can_be_released(desk, begin):
    zed = begin()
    desk.model.plays(says("Released."))
    desk.model.first(hangs("Musing"))
    zed.begin("Muse.")
    zed.sees("Musing")
    zed.begin("Then this.", s.ImageContentBlock(data=PNG, mime_type="image/png"))
    zed.sees("Waiting for the turn before it")
    zed.call("cancel", session_id=zed.id)
    assert zed.stop_reason() == "cancelled"
    assert list(zed.chooses("Release").options) == ["Release", "Withdraw", "Not now"]
    zed.sees("Released.")


def test_a_prompt_outlives_the_service_and_a_turn_outlives_the_editor(desk, begin):
    zed, go_on = begin(), threading.Event()
    desk.model.first(hangs("First thought"), hangs("Second thought"))
    desk.model.plays(runs("echo once >> count"), says("Counted."))
    zed.begin("Count.")
    zed.sees("First thought")
    desk.kill("supervisor")
    zed.sees("Second thought")  # Nothing else has started the service.
    desk.stop()
    zed.sees("The service was stopped")
    desk.start()
    assert zed.stop_reason() == "end_turn"
    assert [zed.text.count(text) for text in ("First thought", "Counted.")] == [1, 1]
    assert len(desk.show().turns) == 1
    assert (desk.work / "count").read_text() == "once\n"

    desk.model.plays(says("Alone", go_on))
    zed.begin("Go on.")
    zed.sees("Alone")
    zed.close()
    go_on.set()
    desk.wait("completed")


def test_a_prompt_whose_acknowledgement_is_lost_runs_once(desk, begin):
    with contextlib.closing(Director()) as director:
        desk.instruments = [["tests.supervisor.scheduler.points:install", director.address]]
        zed = begin()
        zed.prompt("/effort low")  # This records the editor's variables, so the prompt is accepted alone.
        desk.model.plays(says("Once."))
        with director.watching(Crash("supervisor", Point("journal turn_accepted", "after", 1))):
            assert zed.prompt("Speak.") == "end_turn"
        assert director.crashes == []
    assert [turn.answer for turn in desk.show().turns] == ["Once."]
    assert zed.text.count("Once.") == 1


def test_a_diff_is_drawn_only_if_none_of_it_would_be_lost():
    diff = "--- a/x\n+++ b/x\n@@ -1,2 +1,2 @@\n--- a/y\n+++ b/y\n \n--- /dev/null\n+++ b/z\n@@ -0,0 +1 @@\n+z"
    assert hunks(diff) == [Hunk("x", 1, "-- a/y\n\n", "++ b/y\n\n"), Hunk("z", 1, None, "z\n")]
    assert hunks(f"{diff}\n[9 more characters are not shown]") == []
    assert hunks(f"{diff}\n--- a/gone\n+++ /dev/null\n@@ -1 +0,0 @@\n-gone") == []


def test_text_stays_text():
    assert markup.plain("![a](b) <i> `__init__`") == "!\\[a\\](b) \\<i\\> `__init__`"
    assert markup.fenced("```\n# Out") == "````\n```\n# Out\n````"


def test_the_next_request_does_not_appear_under_a_double_click(desk, begin):
    desk.env["APPROVAL_POLICY"] = "always"
    editor = begin()
    desk.model.plays(runs("touch pear"), runs("rm README.md"))
    editor.begin("Pick.")
    editor.question("Allow")
    clicked_at = time.monotonic()
    editor.chooses("Allow")
    editor.question("Allow")
    assert time.monotonic() - clicked_at >= ARMING_SECONDS
