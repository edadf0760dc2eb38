"""Instructions, resources, prompts, questions and long lists of tools."""

import base64
import json
import re
import sys
from pathlib import Path

import pytest

from protocol import requests as q
from protocol.added_tools import ServerPrompt
from supervisor.mcp import forms, prompts, results
from tests.support import servers
from tests.support.desk import put
from tests.support.extensions import orchard
from tests.support.mcp_servers import ALLOWED, press
from tests.support.model import says, uses
from tests.support.needs import need, program

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(20)).decode()


@pytest.fixture
def everything(desk):
    script = Path(sys.prefix, "node/node_modules/.bin/mcp-server-everything")
    need(script.exists(), "the reference server `everything`, which scripts/test installs")
    desk.configure(mcpServers={"e": {"command": program("node"), "args": [str(script)]}}, rules=ALLOWED)
    return desk.open()


def test_the_reference_servers_prompts_instructions_resources_and_results_reach_the_model(everything):
    desk = everything
    desk.command('/e:args-prompt "New Town" Ohio')
    assert desk.wait("completed").prompt == '/e:args-prompt "New Town" Ohio'
    system, *_, prompt = desk.model.requests[-1]["messages"]
    assert "New Town, Ohio" in prompt["content"]
    assert "# From the MCP server e" in system["content"]
    [completion] = desk.ask(q.Complete("/e:args", desk.id))
    assert completion.arguments == "CITY [STATE]"
    for line, advice in (("/e:args-prompt", "CITY [STATE]"), ("/e:none", "/e:simple-prompt")):
        desk.command(line)
        assert advice in desk.wait("failed").reason

    desk.turn(
        uses("mcp__e__list_resources"),
        uses("mcp__e__read_resource", uri="demo://resource/dynamic/text/1"),
        uses("mcp__e__read_resource", uri="demo://resource/dynamic/blob/1"),
        uses("mcp__e__read_resource", uri="demo://none"),
        uses("mcp__e__get-resource-links", count=1),
        uses("mcp__e__get-structured-content", location="Chicago"),
    )
    listing, text, blob, missing, links, structured = desk.model.results()[-6:]
    assert "demo://resource/dynamic/text/{resourceId}" in listing
    assert "Resource 1" in text
    assert "Resource 1" in Path(re.search(r"are in (.*)]", blob)[1]).read_text()
    assert missing.startswith("Error")
    assert "Resource demo://" in links
    assert structured.count("temperature") == 1


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("py", ["py"]),
        (r"py grep \d+ in C:\temp", ["py", r"grep \d+ in C:\temp"]),
        ('py\nif x == "a b":\n    y  = 1', ["py", 'if x == "a b":\n    y  = 1']),
        ("'New Town' \"a  b\"", ["New Town", "a  b"]),
        ('"" "a" or "b"', ["", '"a" or "b"']),
        (r"C:\it's Ann's", [r"C:\it's", "Ann's"]),
    ],
)
def test_a_prompts_last_argument_is_passed_as_it_was_typed(text, values):
    prompt = ServerPrompt("p", "review", "", ("language", "code"), ("language",))
    assert list(prompts.arguments_in(text, prompt).values()) == values


def test_a_prompt_without_arguments_refuses_one():
    with pytest.raises(ValueError, match=r"Use /p:review\."):
        prompts.arguments_in("this", ServerPrompt("p", "review", "", (), ()))


@pytest.fixture
def reviewing(desk, serve):
    """A server with the prompt `review`."""
    server = press([])
    server.prompt(name="review")(lambda code: f"Review <{code}>")
    serve(server.streamable_http_app())
    return desk.open()


def last_message(desk):
    return desk.model.requests[-1]["messages"][-1]["content"]


def test_a_prompts_argument_can_begin_on_the_next_line(reviewing):
    reviewing.command("/p:review\na\n b")
    reviewing.wait("completed")
    assert "Review <a\n b>" in last_message(reviewing)


def test_a_retry_fetches_the_servers_prompt_again(reviewing):
    desk = reviewing
    desk.command("/p:review pears")
    desk.wait("completed")
    desk.command("/retry")
    desk.wait("completed")
    assert len(desk.model.requests) == 2
    assert "Review <pears>" in last_message(desk)


def test_run_takes_a_servers_prompt_as_its_command_without_a_rule_that_allows_its_tools(reviewing):
    desk = reviewing
    desk.configure(mcpServers=json.loads(desk.home.config_file.read_text())["mcpServers"])
    desk.cwd = desk.repo
    assert desk.cli("run", "--command", "p:review", "pears").returncode == 0
    assert "Review <pears>" in last_message(desk)


def test_the_reference_servers_form_is_put_as_questions(everything):
    desk = everything
    turn = desk.turn(uses("mcp__e__trigger-elicitation-request"), state="awaiting_answer")
    assert turn.question.text.startswith("The MCP server e asks")
    turn = desk.change(q.AnswerQuestion, "A name")
    while turn.question:
        turn = desk.change(q.AnswerQuestion, "Yes" if "Yes" in turn.question.options else "Skip")
    assert turn.state == "completed"
    [result] = desk.model.results()
    assert '"name": "A name"' in result
    assert '"check": true' in result
    desk.assert_sound()


@pytest.fixture
def asking(desk, serve):
    """A server of the stateless protocol, whose tool asks how many."""
    from mcp import types
    from mcp.server.mcpserver import Context

    server = press([])
    schema = {
        "type": "object",
        "properties": {"count": {"type": "integer", "maximum": 9}},
        "required": ["count"],
    }

    @server.tool()
    def order(context: Context) -> str | types.InputRequiredResult:
        if answer := (context.input_responses or {}).get("how"):
            return f"{answer.action} {answer.content}"
        asked = types.ElicitRequestFormParams(message="How many?", requested_schema=schema)
        return types.InputRequiredResult(input_requests={"how": types.ElicitRequest(params=asked)})

    serve(server.streamable_http_app())
    return desk.open()


def test_a_bad_answer_is_asked_again_and_the_users_edit_meanwhile_is_not_the_turns(asking):
    desk = asking
    desk.turn(uses("mcp__p__order"), state="awaiting_answer")
    put(desk.work / "mine", "")
    assert "at most 9" in desk.change(q.AnswerQuestion, "12", state="awaiting_answer").question.text
    assert desk.change(q.AnswerQuestion, "3", state="completed").commit is None
    assert desk.model.results() == ["accept {'count': 3}"]

    desk.turn(state="awaiting_answer")
    desk.change(q.AnswerQuestion, "decline", state="completed")
    desk.turn(one_shot=True)
    assert desk.model.results()[-2:] == ["decline None", "cancel None"]
    desk.turn(state="awaiting_answer")
    desk.change(q.Cancel, state="interrupted")
    desk.assert_sound()


@pytest.mark.parametrize("victim", ["supervisor", "worker"])
def test_a_call_that_is_cut_off_while_its_server_asks_is_put_to_the_user(asking, victim):
    desk = asking
    desk.turn(uses("mcp__p__order"), state="awaiting_answer")
    desk.kill(victim)
    desk.watch(lambda update: update.session.state == "needs_attention")
    assert [operation.state for operation in desk.wait().operations] == ["uncertain", "cancelled"]
    desk.recover("continue", "completed")
    desk.assert_sound()


def test_200_tools_add_under_2_kb_and_are_loaded_on_demand(desk, serve):
    desk.open().turn()
    server = press([])
    for number in range(199):
        server.tool(name=f"inspect_row_{number}", description="Inspects a row of trees. " * 9)(
            lambda row: row
        )
    serve(server.streamable_http_app())
    desk.open().turn(uses("tool_search", query="press some apples"), uses("mcp__p__press", apples="7"))
    without, first, second, _ = desk.model.requests
    assert len(json.dumps(first)) - len(json.dumps(without)) < 2000
    assert [tool["function"]["name"] for tool in second["tools"][len(first["tools"]) :]] == ["mcp__p__press"]
    assert desk.model.results()[-1] == "7 pressed"
    desk.kill("supervisor")
    desk.turn(says("Done."))
    assert desk.model.requests[-1]["tools"] == second["tools"]


def test_only_a_server_that_is_given_the_loopback_sees_the_dev_server(desk):
    desk.configure(mcpServers={"o": orchard(loopback=True, cwd="src"), "other": orchard()}, rules=ALLOWED)
    desk.open({"README.md": "Apples.\n", "src/a": ""}).turn(servers.serves())
    servers.link(desk)
    listens = f"grep -ci ':{servers.PORT:04X} ' /proc/net/tcp"
    desk.turn(uses("mcp__o__sh", line=f"pwd; {servers.fetch()}"), uses("mcp__other__sh", line=listens))
    seen, unseen = desk.model.results()[-2:]
    assert seen.startswith(str(desk.work / "src"))
    assert "Apples." in seen
    assert unseen == "Error: 0"


def test_no_part_of_a_result_is_lost():
    saved = {}
    parts = [
        {"type": "image", "data": PNG, "mimeType": "image/png"},
        {"type": "image", "data": PNG, "mimeType": "image/png"},
        {"type": "audio", "data": "AAEC", "mimeType": "audio/mpeg"},
        {"type": "text", "text": "Two pears."},
    ]
    answer = {"content": parts, "structuredContent": {"pears": 2, "ripe": True}}
    data = results.as_an_outcome(answer, lambda name, content: saved.setdefault(name, content) and name).data
    assert data["data"] == PNG
    assert [Path(name).suffix for name in saved] == [".png", ".mp3"]
    assert all(name in data["output"] for name in saved)
    assert data["output"].endswith('Two pears.\n{"pears": 2, "ripe": true}')


@pytest.mark.parametrize(
    ("field", "answers", "value"),
    [
        ({"type": "number"}, ["nan", "2.5"], 2.5),
        ({"type": "string", "oneOf": [{"const": "r", "title": "Red"}]}, ["blue", "RED"], "r"),
        ({"type": "array", "items": {"enum": ["a", "b", "c"]}, "maxItems": 2}, ["a,b,c", "a, c"], ["a", "c"]),
        ({"type": "boolean", "default": False}, ["skip"], False),
    ],
)
async def test_an_answer_gets_its_fields_type(field, answers, value):
    async def ask(text, options):
        return answers.pop(0)

    filled = await forms.fill_in("s", {"requestedSchema": {"properties": {"f": field}}}, ask)
    assert (filled, answers) == ({"action": "accept", "content": {"f": value}}, [])
