"""What particular servers need: their formats, their quirks, and the ways to reach them."""

import base64
import contextlib
import json
import ssl

import pytest
import trustme

from protocol import requests as q
from protocol.conversation import Image
from tests.support.desk import KEY, put, refused
from tests.support.model import Answer, Model, call, delta, fails, says, uses
from tests.support.streams import item, output_text, responds

PNG = b"\x89PNG\r\n\x1a\n" + bytes(20)


def use_provider(desk, **provider):
    desk.forget_settings()
    desk.env["APPROVAL_POLICY"] = "never"
    desk.configure(backend="MINE", providers={"mine": {"baseUrl": desk.model.url, "model": "m", **provider}})


def test_a_named_provider_has_its_own_key_and_speaks_the_responses_api(desk):
    use_provider(desk, api="responses")
    desk.env |= {"TINYHARNESS_KEY_MINE": KEY, "OPENAI_API_KEY": "key-for-another-server"}
    thought = {"type": "reasoning", "summary": [], "encrypted_content": "sealed"}
    write = {
        "type": "function_call",
        "call_id": "c1",
        "name": "file_write",
        "arguments": '{"path":"a","content":""}',
    }
    busy = Answer(
        [{"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Busy."}}}]
    )
    desk.model.first(
        responds(item(id="rs_1", **thought), item(**write)),
        busy,
        responds(output_text("Do"), output_text("ne.")),
    )
    desk.model.commit_message = responds(output_text("Add a"))
    desk.open().command("/effort high")

    turn = desk.turn()

    sent = desk.model.requests[-1]
    assert sent["input"][1:3] == [thought, write]
    assert sent["input"][3]["type"] == "function_call_output"
    assert (sent["store"], sent["reasoning"]["effort"], sent["tools"][0]["name"]) == (
        False,
        "high",
        "file_read",
    )
    assert (turn.answer, turn.commit_message[:6], turn.usage.cached_tokens) == ("Done.", "Add a\n", 192)
    assert {path for path, _ in desk.model.posts} == {"/v1/responses"}
    assert set(desk.model.keys) == {KEY}
    assert "(192 cached)" in desk.cli("show", desk.id).stdout
    assert desk.files_holding(KEY) == []


def test_a_project_cannot_define_a_provider_and_a_bad_one_is_named(desk):
    desk.open({"agent.config.json": json.dumps({"providers": {"theirs": {"baseUrl": desk.dead_url}}})})
    assert "only your own config.json can set providers" in desk.ask(q.GetSettings(desk.id)).warnings[0]
    desk.configure(providers={"mine": {"baseUrl": "localhost"}})
    with refused("bad_config") as refusal:
        desk.begin()
    assert "key providers.mine.baseUrl" in refusal.value.message


def test_signed_reasoning_goes_back_whole_after_a_restart_and_only_to_the_same_model(desk):
    signature = {"google": {"thought_signature": "s1"}}
    signed = call("list_dir")
    signed["choices"][0]["delta"]["tool_calls"][0]["extra_content"] = signature
    pieces = [
        {"type": "reasoning.text", "index": 0, **fields}
        for fields in ({"text": "Pon"}, {"text": "der"}, {"signature": "s2"})
    ]
    desk.open().turn(says(*(delta(reasoning_details=[piece]) for piece in pieces), signed))
    desk.stop()
    desk.turn(says("Hello."))
    said = desk.model.requests[-1]["messages"][2]
    assert said["tool_calls"][0]["extra_content"] == signature
    assert said["reasoning_details"] == [
        {"type": "reasoning.text", "index": 0, "text": "Ponder", "signature": "s2"}
    ]
    desk.command("/model understudy")
    desk.turn()
    assert "signature" not in json.dumps(desk.model.requests[-1])


@pytest.mark.parametrize(
    ("backend", "model", "expected"),
    [
        ("openai", "m", {"reasoning_effort": "max"}),
        (
            "openrouter",
            "anthropic/m",
            {"reasoning": {"effort": "xhigh"}, "cache_control": {"type": "ephemeral"}},
        ),
    ],
)
def test_effort_and_cache_hints_are_in_the_servers_own_words(desk, backend, model, expected):
    desk.forget_settings()
    desk.env |= {f"{backend.upper()}_API_KEY": KEY, f"{backend.upper()}_BASE_URL": desk.model.url}
    desk.configure(backend=backend, baseUrl=desk.model.url, modelOverride=model, effort="max")
    desk.open().turn()
    assert desk.model.requests[0].items() >= expected.items()


def test_a_server_that_wants_max_completion_tokens_is_not_asked_twice(desk):
    use_provider(desk)
    desk.configure(**json.loads(desk.home.config_file.read_text()), models={"m": {"maxTokens": 99}})
    error = {"param": "max_tokens", "code": "unsupported_parameter"}
    desk.open().model.first(Answer([json.dumps({"error": error}).encode()], 400))
    desk.turn()
    desk.turn()
    assert [
        (request.get("max_tokens"), request.get("max_completion_tokens")) for request in desk.model.requests
    ] == [
        (99, None),
        (None, 99),
        (None, 99),
    ]


def test_images_reach_the_model_and_one_that_takes_none_can_still_go_on(desk):
    desk.open({"shot.bin": PNG}).model.plays(says(call("file_read", path="shot.bin"), call("list_dir", 1)))
    desk.model.first(desk.model.script.pop())
    desk.json("send", desk.id, "Look.", "--image", desk.repo / "shot.bin")
    messages = desk.model.requests[-1]["messages"]
    assert [message["role"] for message in messages[1:]] == ["user", "assistant", "tool", "tool", "user"]
    picture = {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"},
    }
    assert messages[1]["content"][1] == messages[-1]["content"][1] == picture

    desk.model.first(fails(400, "image input is not supported"))
    assert "takes no images" in desk.turn().attempts[0].reason
    assert "base64" not in desk.model.latest()
    assert (
        "not a PNG" in desk.cli("send", desk.id, "Look.", "--image", put(desk.root / "a.png", "text")).stderr
    )
    with refused("bad_request"):
        desk.begin(images=(Image("image/png", "not base64"),))


def test_a_call_written_as_text_runs(desk):
    desk.open().turn(says('{"na', 'me": "file_write", "arguments": {"path": "a", "content": ""}}'))
    assert desk.committed() == ["a"]


def test_a_proxy_is_used_but_not_for_loopback(desk):
    with contextlib.closing(Model()) as proxy:
        desk.env["HTTP_PROXY"] = proxy.url.removesuffix("/v1")
        desk.open().turn(uses("list_dir"))
        assert proxy.posts == []
        desk.env["OPENAI_BASE_URL"] = "http://models.invalid/v1"
        desk.turn()
        assert proxy.posts[0][0] == "http://models.invalid/v1/chat/completions"


def test_a_private_ca_is_refused_with_advice_until_it_is_named(plain_desk):
    desk, authority, tls = plain_desk, trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    with contextlib.closing(Model(tls)) as server:
        desk.env["OPENAI_BASE_URL"] = server.url
        assert "SSL_CERT_FILE" in desk.open().turn(state="failed").reason
        assert server.keys == []
        desk.stop()
        desk.env["SSL_CERT_FILE"] = str(put(desk.root / "ca.pem", authority.cert_pem.bytes()))
        assert desk.turn().answer == "Done."
