import json
import sys
import threading
from pathlib import Path

import pytest

from protocol import requests as q
from tests.support.desk import KEY, eventually, is_gone, put, snapshot
from tests.support.extensions import notices, orchard
from tests.support.mcp_servers import ALLOWED, press, served
from tests.support.model import call, fails, says, uses
from tests.support.needs import need, program


def offered(desk):
    names = (tool["function"]["name"] for tool in desk.model.requests[-1]["tools"])
    return [name for name in names if name.startswith("mcp__")]


def sh(line):
    return uses("mcp__o__sh", line=line)


@pytest.mark.parametrize(("era", "version"), [("legacy", "2025-06-18"), ("modern", "2026-07-28")])
def test_paged_and_changing_tools_with_odd_names_and_images_work_in_both_eras(desk, era, version):
    desk.configure(mcpServers={"o": orchard(era)}, rules=ALLOWED)
    desk.open().turn()
    *plain, odd = offered(desk)
    assert plain == [f"mcp__o__{name}" for name in ("die", "graft", "hang", "photo", "sh")]
    assert odd.startswith("mcp__o__weigh_crate_v2_")
    desk.model.first(
        uses(odd, pageToken="2"),
        uses("mcp__o__graft"),
        uses("mcp__o__quince"),
        sh("exit 1"),
        uses("mcp__o__photo"),
    )
    desk.turn()
    weighed, _, quince, failed, photo = desk.results()
    assert weighed["output"].startswith('weigh.crate/v2 {"pageToken": "2"}')
    assert quince["output"].startswith("quince")
    assert "error" in failed
    assert photo["output"] == "A pear."
    assert "data:image/png;base64,iVBOR" in desk.model.latest()
    (row,) = desk.do(q.RunCommand, "/mcp").table.rows
    assert version in row[1]
    assert "quince" in row[2].split(", ")
    assert "%" in row[3]
    assert "MCP tools" in desk.command("/context")


def test_a_call_asks_under_every_policy_its_changes_are_the_turns_and_undo_says_what_it_cannot_do(desk):
    desk.configure(
        mcpServers={"o": orchard(env={"OWN_TOKEN": "0123456789abcdef-own"})}, rules={"deny": ["mcp__o__die"]}
    )
    before = desk.open().everything()
    line = f"touch pear; env; touch {desk.repo}/out; sleep 615 >/dev/null 2>&1 &"
    turn = desk.turn(uses("mcp__o__die"), sh(line), state="awaiting_approval", allow_tools=True)
    assert turn.pending.input == {"line": line}
    desk.allow("completed")
    denied, said = desk.results()
    assert "deny" in denied["error"]
    assert "OWN_TOKEN=(redacted)" in said["output"]
    assert "OPENAI" not in said["output"]
    assert desk.committed() == ["pear"]
    assert not (desk.repo / "out").exists()
    assert KEY not in desk.model.heard()
    (child,) = desk.commands("sleep 615")
    assert child.status() == "stopped"
    assert "cannot reverse what mcp__o__sh did" in desk.do(q.Undo).notes[-1]
    assert desk.everything() == before
    desk.kill("supervisor")
    eventually(lambda: is_gone(child))


def test_a_server_that_fails_or_hangs_costs_a_notice_and_is_started_again_with_back_off(desk):
    servers = {
        "absent": {"command": "no-such-program"},
        "mute": {"command": "sleep", "args": ["616"], "startTimeoutSec": 0.3},
        "o": orchard(callTimeoutSec=1),
    }
    desk.configure(mcpServers=servers, rules=ALLOWED)
    turn = desk.open().turn(uses("mcp__o__die"), sh("echo back"), uses("mcp__o__hang"), sh("echo again"))
    died, back, hung, again = desk.results()
    assert "Out of water" in died["error"]
    assert "within" not in died["error"]
    assert "within 1 s" in hung["error"]
    assert "unknown whether" in hung["error"]
    assert (back, again) == ({"output": "back"}, {"output": "again"})
    assert desk.commands("sleep 616") == []
    absent, mute = sorted(notices(turn))
    assert "no-such-program" in absent
    assert "within 0.3 s" in mute
    assert "no-such-program" in desk.command("/mcp")
    eventually(lambda: any("not started again for" in notice for notice in notices(desk.turn(says("Done.")))))
    assert "starts with the next turn" in desk.command("/mcp restart")


def test_a_message_without_end_stops_its_server(desk):
    desk.configure(mcpServers={"flood": {"command": "cat", "args": ["/dev/zero"]}})
    assert "over the limit of 32 MiB" in notices(desk.open().turn())[0]


def test_a_start_and_a_call_can_be_stopped(desk):
    desk.configure(mcpServers={"mute": {"command": "sleep", "args": ["617"]}})
    desk.open().begin()
    eventually(lambda: desk.commands("sleep 617"))
    desk.change(q.Cancel, state="interrupted")
    assert desk.commands("sleep 617") == []
    desk.configure(mcpServers={"o": orchard()}, rules=ALLOWED)
    desk.begin(sh("sleep 618"))
    eventually(lambda: desk.commands("sleep 618"))
    assert desk.change(q.Cancel, state="interrupted").operations[0].state == "unknown"
    assert desk.commands("sleep 618") == []
    desk.turn(sh("echo well"))
    assert desk.results()[-1] == {"output": "well"}


def test_a_projects_server_waits_for_trust_and_the_sdk_is_not_loaded_before(make_desk):
    desk = make_desk().open({"agent.config.json": json.dumps({"mcpServers": {"o": orchard()}})})
    desk.turn()
    assert offered(desk) == []
    assert "wait for `tinyharness trust`" in desk.command("/mcp")
    assert not any("pydantic" in mapping.path for mapping in desk.process("supervisor").memory_maps())
    desk.json("trust", desk.repo)
    desk.turn()
    assert len(offered(desk)) == 6


@pytest.mark.parametrize("era", ["legacy", "modern"])
def test_streamable_http_with_the_sdks_own_server(desk, era):
    headers = []
    app = press([]).streamable_http_app()

    async def gate(scope, receive, send):
        headers.append(dict(scope.get("headers", ())))
        if era == "legacy" and headers[-1].get(b"mcp-method") == b"server/discover":
            await send({"type": "http.response.start", "status": 400})
            return await send({"type": "http.response.body"})
        return await app(scope, receive, send)

    secret = "0123456789abcdef-press"
    desk.env |= dict.fromkeys(("HTTP_PROXY", "ALL_PROXY"), desk.dead_url.removesuffix("/v1"))
    with served(lambda _: gate) as url:
        server = {"url": f"{url}/mcp", "headers": {"Authorization": f"Bearer {secret}"}}
        desk.configure(mcpServers={"p": server}, rules=ALLOWED)
        desk.open().turn(uses("mcp__p__press", apples="7"))
        assert desk.results() == [{"output": "7 pressed"}]
        assert desk.files_holding(secret) == ["config.json"]
        assert headers[-1][b"authorization"].endswith(secret.encode())
        assert ("2026-07-28" in desk.command("/mcp")) == (era == "modern")
    assert "did not" in notices(desk.turn(says("Done.")))[0]


def test_a_server_with_only_the_older_transport_works(desk, serve):
    serve(press([]).sse_app(), "/sse")
    desk.open().turn(uses("mcp__p__press", apples="7"))
    assert desk.results() == [{"output": "7 pressed"}]


@pytest.mark.parametrize(("app", "path"), [("sse_app", "/sse"), ("streamable_http_app", "/mcp")])
def test_a_server_that_restarts_between_turns_keeps_its_tools(desk, app, path):
    pressed = []
    with served(lambda _: getattr(press(pressed), app)()) as url:
        desk.configure(mcpServers={"p": {"url": url + path}}, rules=ALLOWED)
        desk.open().turn(uses("mcp__p__press", apples="7"))
    with served(lambda _: getattr(press(pressed), app)(), int(url.rpartition(":")[2])):
        assert notices(desk.turn(uses("mcp__p__press", apples="8"))) == []
    assert pressed == ["7", "8"]


def test_a_forgotten_session_is_begun_again_and_a_refusal_is_named(desk, serve):
    pressed, statuses = [], []
    app = press(pressed).streamable_http_app()

    async def gate(scope, receive, send):
        is_a_probe = (b"mcp-method", b"server/discover") in scope.get("headers", ())
        if is_a_probe or (statuses and scope.get("method") == "POST"):
            await send({"type": "http.response.start", "status": 400 if is_a_probe else statuses.pop()})
            return await send({"type": "http.response.body"})
        return await app(scope, receive, send)

    serve(gate, "/mcp")
    forgetting = threading.Event()
    desk.open().begin(says("Wait", forgetting, call("mcp__p__press", apples="7")))
    desk.await_text("Wait")
    statuses.append(404)
    forgetting.set()
    desk.wait("completed")
    assert (desk.results(), pressed) == ([{"output": "7 pressed"}], ["7"])
    statuses += [401] * 5
    assert "HTTP 401" in notices(desk.turn(says("Done.")))[0]


def test_the_reference_filesystem_server_writes_in_the_worktree_and_not_in_the_source(desk):
    script = Path(sys.prefix, "node/node_modules/.bin/mcp-server-filesystem")
    need(script.exists(), "the reference filesystem server, which scripts/test installs")
    desk.commit_files({"README.md": "Apples.\n"})
    desk.configure(
        mcpServers={"fs": {"command": program("node"), "args": [str(script), ".", str(desk.repo)]}},
        rules=ALLOWED,
    )
    source, inside = snapshot(desk.repo), desk.open().work
    desk.turn(
        *(
            uses("mcp__fs__write_file", path=str(folder / "pear"), content="Ripe")
            for folder in (inside, desk.repo)
        ),
        uses("mcp__fs__read_text_file", path=str(desk.repo / "README.md")),
    )
    _, outside, read = desk.results()
    assert desk.committed() == ["pear"]
    assert snapshot(desk.repo) == source
    assert "EROFS" in outside["error"] or "EACCES" in outside["error"]
    assert read == {"output": "Apples.\n"}


def test_a_tool_whose_schema_the_provider_refuses_is_left_out_and_named(desk):
    desk.configure(mcpServers={"o": orchard()}, rules=ALLOWED)
    desk.model.first(fails(400, "Invalid schema for function 'mcp__o__graft'"))
    turn = desk.open().turn()
    assert "without the tool mcp__o__graft" in turn.attempts[0].reason
    assert offered(desk)[:2] == ["mcp__o__die", "mcp__o__hang"]


def test_an_argument_that_is_named_like_a_secret_reaches_the_server(desk):
    desk.configure(mcpServers={"o": orchard()}, rules=ALLOWED)
    desk.open().turn()
    desk.turn(uses(offered(desk)[-1], token="plum", password="pear"))
    assert "plum" in desk.results()[0]["output"]


def test_the_text_beside_an_image_is_redacted_and_the_image_is_not(desk):
    desk.configure(mcpServers={"o": orchard("modern")}, rules=ALLOWED)
    desk.open({".gitignore": ".env\n"})
    put(desk.work / ".env", "PAYMENT_SECRET=pw-4c1d9e7a2b6f8035\nOTHER_SECRET=iVBORw0KGgoAAAAN\n")
    desk.model.first(uses("mcp__o__photo", of=".env"))
    desk.turn()
    assert desk.results()[0]["output"] == "PAYMENT_SECRET=(redacted)\nOTHER_SECRET=(redacted)\n"
    assert "data:image/png;base64,iVBORw0KGgoAAAAN" in desk.model.latest()
