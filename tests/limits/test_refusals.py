"""Past each limit, with every process under a cap on memory: a clear refusal, and the session goes on."""

import base64
import json
import socket

import pytest

from protocol import requests as q
from protocol.bounded_json import NESTING_LIMIT
from protocol.conversation import Image
from protocol.frames import INBOUND_LIMIT, MIB, BlockingChannel
from protocol.images import IMAGE_LIMIT
from protocol.tools.shell import COMMAND_BYTES
from supervisor.api.insights import QUERY_CHARACTERS
from supervisor.api.turns import KEY_CHARACTERS
from supervisor.checkpoints.capture import DEPTH_LIMIT
from supervisor.commands.handlers import COMMAND_CHARACTERS
from supervisor.sessions.user_actions import QUEUE_LIMIT
from tests.support.desk import put, refused
from tests.support.extensions import hook
from tests.support.model import call, delta, hangs, runs, says, writes
from ui.web.app import BODY_LIMIT
from worker.files import FILE_LIMIT
from worker.provider.assembler import CALL_LIMIT, REPLY_LIMIT
from worker.tools.drafts import LINE_LIMIT

PNG = b"\x89PNG\r\n\x1a\n"


def picture(size):
    return Image("image/png", base64.b64encode(PNG.ljust(size)).decode())


def nested_call(depth, index=0):
    arguments = '{"a":' * depth + "1" + "}" * depth
    return delta(tool_calls=[{"index": index, "function": {"name": "list_dir", "arguments": arguments}}])


def test_a_request_that_is_too_large_is_refused_and_leaves_no_record(desk):
    desk.open().command(f"/image {put(desk.work / 'pear.png', PNG)}")
    before, long, small = desk.entries(), "é" * (q.PROMPT_LIMIT // 2 + 1), picture(8)
    for request, words in [
        (q.Send(long, "k", session=desk.id), "2 MiB"),
        (q.Send("Hello.", "k" * (KEY_CHARACTERS + 1), session=desk.id), "A key"),
        (q.Send("Hello.", "k", images=(picture(IMAGE_LIMIT + 3),), session=desk.id), "5 MiB"),
        (q.Send("Hello.", "k", images=(small,) * 5, session=desk.id), "4 images"),
        (q.Send("Hello.", "k", images=(small,) * 4, session=desk.id), "/image clear"),
        (q.AnswerQuestion(long, session=desk.id), "An answer"),
        (q.AnswerApproval(False, note=long, session=desk.id), "A note"),
        (q.RunCommand("/goal ".ljust(COMMAND_CHARACTERS + 1, "x"), session=desk.id), "in a file"),
        (q.Recall("x" * (QUERY_CHARACTERS + 1)), "A search"),
    ]:
        with refused("too_large") as refusal:
            desk.ask(request)
        assert words in refusal.value.message
    assert desk.entries() == before


@pytest.mark.parametrize("size", [INBOUND_LIMIT + 1, 2**32 - 1])
def test_a_frame_is_refused_by_its_header(desk, size):
    desk.start()
    with socket.socket(socket.AF_UNIX) as connection, desk.home.socket_address() as address:
        connection.connect(address)
        connection.sendall(size.to_bytes(4))
        assert BlockingChannel(connection).receive(q.Response[None]).error.code == "too_large"


def test_the_largest_prompt_fits_in_a_request_of_the_page():
    assert min(BODY_LIMIT, INBOUND_LIMIT) > q.PROMPT_LIMIT + 4 * (IMAGE_LIMIT * 4 // 3 + 100)


def test_a_full_queue_refuses_the_next_prompt(desk):
    desk.open().begin(hangs())
    desk.model.await_requests(1)
    for _ in range(QUEUE_LIMIT - 1):
        desk.begin()
    with refused("too_large") as refusal:
        desk.begin()
    assert "already waiting" in refusal.value.message


def test_a_call_past_a_limit_is_explained_to_the_model_and_the_turn_goes_on(desk):
    desk.open({".gitignore": "huge\nlong\n"})
    calls = [
        (nested_call(NESTING_LIMIT), "no argument `a`"),
        (nested_call(NESTING_LIMIT + 1, 1), "nested more than 100 deep"),
        (nested_call(600, 2), "nested more than 100 deep"),
        (nested_call(100_000, 3), "nested more than 100 deep"),
        (call("shell", 4, command="true #".ljust(COMMAND_BYTES, "x")), None),
        (call("shell", 5, command="true #".ljust(COMMAND_BYTES + 1, "x")), "limit of 128,000 bytes"),
        (call("file_read", 6, path="huge"), "limit of 64 MiB"),
        (call("file_read", 7, path="wide.png"), "limit of 5 MiB"),
        (call("file_write", 8, path="long", content=""), "limit of 500,000 lines"),
        (call("glob", 9, pattern="{1..99999999}"), "limit of 1000"),
        (call("shell", 10, command="rm huge wide.png long"), None),
    ]
    put(desk.work / "pear.png", PNG)
    making = (
        f"truncate -s {FILE_LIMIT + 1} huge; cp pear.png wide.png; truncate -s {IMAGE_LIMIT + 1} wide.png; "
        f"yes | head -{LINE_LIMIT + 1} > long"
    )
    desk.turn(runs(making), says(*(event for event, _ in calls)))
    for result, (_, words) in zip(desk.model.results()[1:], calls, strict=True):
        assert result.startswith("Error: ") == bool(words)
        assert words in result if words else "[Exit code" not in result


def test_a_reply_past_a_limit_fails_the_turn_and_nothing_of_it_runs(desk):
    desk.open()
    endless_line = says(b"data: ", *[b"x" * MIB] * (100 * REPLY_LIMIT // MIB))
    many_calls = says(*(call("file_write", n, path=str(n), content="") for n in range(CALL_LIMIT + 1)))
    assert "limit of 8 MiB" in desk.turn(endless_line, state="failed").reason
    assert "limit of 200 calls" in desk.turn(many_calls, state="failed").reason
    assert desk.status() == []


def test_a_guard_whose_answer_is_past_a_limit_blocks_the_call(desk):
    start = json.dumps({"decision": "allow", "updatedInput": None}).partition("null")[0]
    deep, long = f"{'[' * 600}{']' * 600}}}", f"yes 1, | head -c {2 * MIB}"
    guards = hook(f"echo '{start}{deep}'", "file_write") + hook(f"echo '{start}['; {long}", "shell")
    desk.configure(hooks={"PreToolUse": guards})
    desk.open().turn(writes("pear"), runs("touch plum"))
    assert ["too long, or nested too deeply" in result["error"] for result in desk.results()] == [True] * 2


def test_a_worktree_that_is_nested_too_deeply_is_refused_before_it_is_changed(desk):
    put(desk.open().work / ("d/" * (DEPTH_LIMIT + 1)) / "pip", "")
    assert "deeper than the limit of 200" in desk.turn(writes("pear"), state="failed").reason
    assert not (desk.work / "pear").exists()
