"""Inputs on which quadratic work would take hours. None is timed: such work runs into the usual timeout."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest

from protocol.frames import INBOUND_LIMIT, MIB
from protocol.preferences import McpServer
from protocol.text import decode
from protocol.tools.file_edit import Edit, FileEdit
from protocol.tools.file_read import FileRead
from protocol.tools.grep import Grep
from protocol.tools.outcome import ToolError
from supervisor.agent.tools import test_frameworks
from supervisor.config.compat import templates
from supervisor.mcp import results
from supervisor.policy import programs, sandbox_denials, shell
from supervisor.workflows import documents
from supervisor.worktrees import commit_messages
from tests.limits.memory import at_most
from tests.support.desk import put, refused
from tests.support.model import delta
from tests.support.streams import assembler, order
from ui.web import markdown
from worker.provider import written_calls
from worker.provider.errors import ProviderError
from worker.repomap.parsing import facts_of
from worker.tools import diffing, editing, plans, reading, searching, web
from worker.tools.attributes import Attributes


@pytest.mark.parametrize(
    "part",
    [
        lambda n, text: delta(content="é" * (len(text) // 2)),
        lambda n, text: delta(tool_calls=[{"index": n, "id": text}]),
        lambda n, text: delta(tool_calls=[{"index": n, "function": {"name": text}}]),
        lambda n, text: delta(tool_calls=[{"index": 0, "extra_content": {n: text}}]),
        lambda n, text: delta(reasoning_details=[{"unheard_of": text}]),
        lambda n, text: delta(reasoning_details=[{"type": "reasoning.text", "summary": text}]),
    ],
    ids=["text", "ids", "names", "extras", "thoughts", "pieces of a thought"],
)
def test_every_part_of_a_reply_counts_towards_its_limit(part):
    reply = assembler(order(tools=("grep",)))
    with pytest.raises(ProviderError, match="limit of 8 MiB"):  # noqa: PT012
        for n in range(9):
            reply.feed(f"data: {json.dumps(part(n, 'x' * MIB), ensure_ascii=False)}\n".encode())


def test_long_runs_of_one_character_are_read_once():
    blanks, lines = " " * 500_000, "\n" * 500_000
    assert written_calls.find(f'{blanks}{{"name"}}{blanks}x', {"grep": {}}) is None
    assert written_calls.find("<function=grep>" + "<parameter=a>" * 50_000, {"grep": {}}).calls == []
    assert documents.section(f"# a{blanks}b\nPears.", "a b") == "Pears."
    assert commit_messages.tidied(f"{lines}Pick pears") == "Pick pears"
    assert sandbox_denials.explain("fork " * 10_000 + "EROFS" + ".git/" * 10_000, offline=False)
    for framework in test_frameworks.FRAMEWORKS:
        assert test_frameworks.outcome(framework, lines[:100_000] + "1" * 5000 + " passing", 1)["failed"] == 0


@pytest.mark.parametrize(
    "command", ["a=(" * 40_000, "a && " * 600 + "rm x", "a " + "$(a " * 5000 + ")" * 5000]
)
def test_a_command_that_is_too_much_to_read_is_not_understood(command):
    line = shell.parse(command)
    assert line.is_opaque
    assert not line.understood
    assert len(line.commands) <= shell.COMMANDS_READ


def test_a_long_command_of_an_ordinary_kind_is_still_read():
    script = "def pick(é):\n    return f'{é} $HOME' + \"pears\"\n" * 2000
    assert shell.parse(f"cat > pick.py <<'END'\n{script}END").redirected_to == ("pick.py",)
    assert len(list(programs.visible_writes(shell.parse("rm" + " -f a" * 1000)))) == 1000


def test_a_template_that_would_multiply_its_arguments_is_refused():
    with at_most(20 * MIB), refused("too_large"):
        templates.expand("$ARGUMENTS" * 100_000, "x" * MIB)


def test_deeply_nested_code_is_indexed_by_its_top():
    facts = facts_of("a.js", b"function pick() {}\n" + b"f(" * 20_000 + b")" * 20_000)
    assert facts.definitions[0].name == "pick"
    assert facts.references["f"] < 200


def test_edits_far_apart_in_a_long_file_with_repeating_lines_are_shown_exactly(tmp_path):
    rows = [f'"p{n}": {{\r\n "version": {n % 300}\r\n}},\r\n' for n in range(20_000)]
    put(tmp_path / "lock", "".join(rows))
    tool = FileEdit("lock", (Edit('"p0"', '"a"'), Edit('"p19999"', '"z"')))
    (file,) = plans.plan(tool, tmp_path)
    changed = [line for line in file.hunks if line[0] != " "]
    assert changed == [
        *("@@ -1,4 +1,4 @@", '-"p0": {', '+"a": {'),
        *("@@ -59995,6 +59995,6 @@", '-"p19999": {', '+"z": {'),
    ]
    assert '\n59998: "z": {\n' in plans.result(tool, [file])["applied_snippet"]


@pytest.mark.parametrize("ending", ["", "\n", "\r\n"])
def test_a_diff_is_the_same_from_git_as_from_difflib(ending):
    def hunks(padding):
        head, tail = "def pick():\n" + " ÿ\n" * 5, "\n".join(map(str, range(padding)))
        return diffing.hunks(head + "a\r\n" + tail + ending, head + "b\rc\n" + tail)

    assert hunks(9) == hunks(2000) != []


def test_a_long_quotation_that_just_misses_is_answered_with_the_nearest_lines():
    with pytest.raises(ToolError, match="The nearest lines are"):
        editing.replace("a\n" * 40_000, " a\n" * 20_000 + "b", "c")


def test_a_page_of_a_file_of_short_lines_costs_no_more_than_the_file():
    content = b"ab\n" * MIB
    decode(b"")  # The import is not counted.
    with at_most(2 * len(content)):
        page = reading.file_read(FileRead("a", offset=2, limit=2), content, Attributes())
    assert page == {"content": "ab\nab", "totalLines": MIB + 1, "truncated": True, "nextOffset": 4}


def test_grep_holds_only_the_start_of_a_long_line(tmp_path):
    put(tmp_path / "bundle.js", "x" * 8 * MIB + "\nx\n")
    with at_most(MIB):
        found = searching.grep(Grep("^x"), tmp_path, tmp_path)["matches"]
    assert [(match["line"], len(match["content"])) for match in found] == [(1, 400), (2, 1)]


def test_a_page_that_is_nested_too_deeply_comes_as_plain_text():
    response = httpx.Response(200, headers={"Content-Type": "text/html"})
    assert web._result(response, b"<div>" * 2000 + b"Pears.", 1024)["body"] == "Pears."


def test_a_very_long_reply_is_shown_as_plain_text():
    growing, text = markdown.StreamingMarkdown(1), "*<b>*\n\n"
    growing.rest(text * 5)
    kept, html = growing.rest(text * markdown.TEXT_LIMIT)
    assert kept == 0
    assert html.count("*&lt;b&gt;*") == markdown.TEXT_LIMIT


@pytest.mark.parametrize("text", [" " * 70_000, "Found: " + "x" * 70_000, "word " * 14_000])
def test_most_of_the_room_for_a_servers_long_result_is_used(text):
    output = results.as_an_outcome({"content": [{"type": "text", "text": text}]}, None).data["output"]
    kept, _, note = output.rpartition("\n")
    assert text.startswith(kept)
    assert 55_000 < len(kept) <= 60_000
    assert "left out" in note


@pytest.mark.parametrize(
    ("kind", "size"), [("text/event-stream", 2 * MIB), ("application/json", INBOUND_LIMIT + 1)]
)
async def test_a_server_on_http_may_send_a_screenshot_but_not_without_end(kind, size):
    from supervisor.mcp import connection

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            result = {"content": [{"type": "text", "text": "x" * size}]}
            body = json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result})
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write((body if size > INBOUND_LIMIT else f"data: {body}\n\n").encode())

    request = connection.types.JSONRPCRequest(jsonrpc="2.0", id=1, method="tools/call")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        config = McpServer(url=f"http://127.0.0.1:{server.server_port}")
        async with connection.over_http(config, None, lambda _: None, is_older=False) as (incoming, outgoing):
            await outgoing.send(connection.SessionMessage(request))
            answer = (await incoming.receive()).message
    if size > INBOUND_LIMIT:
        assert "limit of 32 MiB" in answer.error.message
    else:
        assert len(answer.result["content"][0]["text"]) == size
