"""Each API through the whole product."""

import base64
import json
import zlib

import pytest
import trio
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from protocol import requests as q
from protocol.backends import canonical_url
from protocol.conversation import Image
from protocol.home import Home
from protocol.jobs import Describe
from protocol.settings import Settings
from supervisor.base.redaction import Redactor
from supervisor.config.keys import Keyring
from tests.support.desk import KEY, put, refused
from tests.support.model import Answer, call, fails, says, uses
from tests.support.streams import SPEAKERS, chat, messages, ollama, order, request_of
from worker.provider.discovery import Discovery

SECRET = "team-secret-0123456789abcdef"


def use(desk, backend, model="scripted", url=None):
    prefix = backend.upper().replace("-", "_")
    desk.env |= {"BACKEND": backend, "AGENT_MODEL": model, f"{prefix}_API_KEY": KEY}
    desk.env[f"{prefix}_BASE_URL"] = url or desk.model.url


def serve_ollama(desk, loaded=None, trained=131_072, **shown):
    running = [{"name": "scripted:latest", "context_length": loaded}] if loaded else []
    facts = {"general.architecture": "pear", "pear.context_length": trained}
    listed = [{"name": "big:cloud", "remote_host": "far"}, {"name": "nomic-embed-text"}, {"name": "scripted"}]
    desk.model.routes |= {
        "/api/tags": {"models": listed},
        "/api/ps": {"models": running},
        "/api/generate": {},
        "/api/show": {"model_info": facts, "capabilities": ["completion", "tools"], **shown},
    }
    use(desk, "ollama")


def test_one_conversation_moves_through_every_wire(desk):
    serve_ollama(desk)
    providers = {f"on-{api}": {"baseUrl": desk.model.url, "api": api} for api in SPEAKERS}
    desk.configure(providers=providers)
    desk.open()
    for api, speak in SPEAKERS.items():
        desk.env["BACKEND"] = f"on-{api}"
        desk.model.first(
            speak("", [("file_write", {"path": api, "content": ""})], f"sealed-{api}"), speak("Done.")
        )
        desk.model.commit_message = speak(f"Add {api}")

        turn = desk.turn()

        assert (desk.committed(), turn.commit_message.split("\n")[0]) == ([api], f"Add {api}")
        sent = json.dumps(desk.model.requests[-1])
        assert [other for other in SPEAKERS if f"sealed-{other}" in sent] == (
            [] if api == "ollama" else [api]
        )
        assert sent.count("Wrote ") == list(SPEAKERS).index(api) + 1
    desk.assert_sound()


def test_opencode_go_is_told_a_session_in_every_request(desk):
    use(desk, "opencode-go")
    desk.env["OPENCODE_API_KEY"] = KEY
    desk.ask(q.SaveSetup("opencode-go", desk.model.url, "scripted", "never"))
    desk.open().turn(uses("file_write", path="a", content=""))
    trial, *of_the_turn = [headers["x-opencode-session"] for _, headers in desk.model.posts]
    assert trial
    assert of_the_turn == [desk.id] * 3  # Two steps, and the commit's message.


def test_a_subagents_requests_are_cached_too(desk):
    use(desk, "anthropic")
    desk.model.first(messages("", [("task", {"task": "Look."})]), messages("Found."), messages("Done."))
    desk.open().turn()
    assert "cache_control" in desk.model.requests[1]["messages"][-1]["content"][-1]


def test_anthropics_list_is_read_to_its_last_page_and_gives_the_limits(desk):
    use(desk, "anthropic", "claude-pear")
    pear = {"id": "claude-pear-20260101", "max_input_tokens": 50_000, "max_tokens": 8000}
    desk.model.routes["/v1/models?limit=1000"] = {"data": [{"id": "a"}], "has_more": True, "last_id": "a"}
    desk.model.routes["/v1/models?limit=1000&after_id=a"] = {
        "data": [pear, {"id": "b", "lifecycle": "retired"}]
    }
    desk.model.first(messages("Done."))
    desk.open().turn()
    assert desk.ask(q.ListModels("anthropic", desk.model.url)) == ["a", "claude-pear-20260101"]
    assert (desk.model.requests[0]["max_tokens"], desk.ask(q.GetContext(desk.id)).limit) == (8000, 37_500)


def test_reasoning_that_is_no_longer_accepted_is_dropped_once_and_for_all(desk):
    use(desk, "anthropic")
    desk.model.first(messages("Pears.", signature="sealed-1"))
    desk.open().turn()
    desk.model.first(
        fails(400, "Invalid `signature` in `thinking` block"), messages("Plums.", signature="sealed-2")
    )
    desk.turn()
    desk.stop()
    desk.model.first(messages("Figs."))
    desk.turn()
    assert ["sealed-1" in str(desk.model.requests[-1]), "sealed-2" in str(desk.model.requests[-1])] == [
        False,
        True,
    ]


def test_a_gateway_with_only_chat_is_named_with_the_setting_that_mends_it(desk):
    use(desk, "anthropic")
    reason = desk.open().turn(fails(404, "Not found"), state="failed").reason
    desk.configure(models=json.loads(reason[reason.index("{") : reason.rindex("}") + 1]))
    assert desk.turn(says("Pears.")).answer == "Pears."


def test_a_gateways_openai_address_for_gemini_stays_on_chat(desk):
    use(desk, "gemini", url=f"{desk.model.url}beta/openai")
    desk.open().turn()
    assert desk.model.posts[0][0] == "/v1beta/openai/chat/completions"


@pytest.mark.parametrize(
    ("backend", "path"),
    [("compatible", "openai/chat/completions"), ("gemini", "models/m:streamGenerateContent?alt=sse")],
)
def test_googles_chat_address_leads_to_its_own_api_only_for_the_gemini_backend(tmp_path, backend, path):
    async def no_models(*_):
        return {"data": []}

    google = "https://generativelanguage.googleapis.com/v1beta"
    keys = Keyring(Home.at(tmp_path), Redactor(), None)
    keys.remember(google, KEY)
    endpoint = keys.endpoint_for(Settings(backend, f"{google}/openai/"))
    info = trio.run(Discovery(endpoint, lambda _: no_models).describe, Describe(endpoint, "m")).info
    url, _ = request_of(order(backend, "m", url=endpoint.base_url, info=info))
    assert (url, endpoint.key) == (f"{google}/{path}", KEY)


def test_a_key_that_was_stored_for_geminis_old_address_is_still_found(desk):
    old = "https://generativelanguage.googleapis.com/v1beta/openai"
    put(desk.home.auth_file, json.dumps({"keys": {old: KEY}}))
    assert old.removesuffix("/openai") in [key.base_url for key in desk.ask(q.ListKeys())]


@pytest.mark.parametrize(
    "path", ["", "/", "/openai/v1/", "/openai/deployments/d/chat/completions?api-version=1"]
)
def test_any_address_from_azures_portal_will_do(path):
    assert canonical_url(f"https://pear.openai.azure.com{path}") == "https://pear.openai.azure.com/openai/v1"


def test_a_model_that_has_tools_only_on_responses_is_moved_there(desk):
    desk.model.first(fails(400, "Please use /v1/responses instead."), SPEAKERS["responses"]("Pears."))
    assert desk.open().turn().answer == "Pears."


@pytest.mark.parametrize(
    ("server", "settings", "window"),
    [
        ({}, {}, 32_768),
        ({"trained": 8192}, {}, 8192),
        ({"loaded": 65_536}, {}, 65_536),
        ({"parameters": "stop x\nnum_ctx    12000"}, {}, 12_000),
        ({"parameters": "num_ctx 12000"}, {"contextTokens": 20_000}, 20_000),
        ({}, {"options": {"num_ctx": 9000}}, 9000),
    ],
)
def test_ollama_is_given_the_window_that_we_compact_to_and_may_not_cut(desk, server, settings, window):
    serve_ollama(desk, **server)
    desk.configure(models={"scripted": settings})
    desk.model.first(ollama("Pears."))
    desk.open().turn()
    sent = desk.model.requests[0]
    assert (sent["options"]["num_ctx"], sent["truncate"], sent["shift"]) == (window, False, False)
    assert desk.ask(q.GetContext(desk.id)).limit == window * 0.75


@pytest.mark.parametrize(
    ("words", "counted", "requests"),
    [(9000, 4096, 0), (0, 4096, 1), (0, 2050, 1)],
    ids=["by our estimate", "cut to the window", "cut to half of it"],
)
def test_an_ollama_that_cuts_though_told_not_to_gives_no_answer(desk, words, counted, requests):
    serve_ollama(desk, trained=4096)
    desk.model.first(ollama("Pears.", prompt_tokens=counted))
    turn = desk.open().turn(prompt="Pears " * (words or 1200), state="failed")
    assert "does not fit" in turn.reason
    assert len(desk.model.requests) == requests


def test_ollama_through_chat_is_first_asked_whether_it_would_cut_the_request(desk):
    serve_ollama(desk, loaded=4096)
    desk.configure(models={"scripted": {"api": "chat"}})
    desk.model.first(fails(400, "the input length exceeds the context length"))
    assert "does not fit" in desk.open().turn(state="failed").reason
    assert [path for path, _ in desk.model.posts] == ["/api/chat"]


def test_lm_studio_is_made_to_load_its_model_and_is_never_sent_more_than_fits(desk):
    use(desk, "lm-studio")
    state = {"id": "scripted", "state": "not-loaded", "max_context_length": 131_072}
    desk.model.routes["/api/v0/models"] = {"data": [state]}
    desk.model.routes["/v1/chat/completions"] = lambda _: (
        state.update(state="loaded", loaded_context_length=4096) or {}
    )
    turn = desk.open().turn(prompt="Pears. " * 3000, state="failed")
    assert "would be cut to the window of 4,096" in turn.reason


def test_a_local_server_that_names_no_window_is_given_a_reply_limit(desk):
    use(desk, "mlx")
    desk.open().turn()
    desk.model.listing = [{"id": "scripted", "max_model_len": 9000}]
    desk.turn()
    assert [request.get("max_tokens") for request in desk.model.requests] == [32_000, None]


def test_a_reply_limit_is_cut_to_the_window_that_a_refusal_names(desk):
    use(desk, "llamacpp")
    desk.model.first(fails(400, "This model's maximum context length is 32768 tokens."))
    desk.open().turn(prompt="Pears. " * 1000)
    desk.turn()
    first, *later = [request["max_tokens"] for request in desk.model.requests]
    assert (first, [20_000 < limit < 30_000 for limit in later]) == (32_000, [True, True])


def test_with_no_model_set_a_local_servers_first_is_used_and_kept(desk):
    serve_ollama(desk)
    del desk.env["AGENT_MODEL"]
    desk.model.first(ollama("Pears."), ollama("Plums."))
    assert "uses scripted, the server's first" in desk.open().turn().asides[0].text
    desk.model.routes["/api/tags"]["models"].insert(0, {"name": "newer"})
    assert desk.turn().route.model == "scripted"


def test_with_no_model_set_a_hosted_server_is_not_guessed_at(desk):
    del desk.env["AGENT_MODEL"]
    with refused("bad_config") as refusal:
        desk.open().begin()
    assert "needs a model" in refusal.value.message


@pytest.mark.parametrize("backend", ["openai", "lab", "together"])
def test_headers_are_sent_and_never_stored_or_shown(desk, backend):
    address = {} if backend == "openai" else {"baseUrl": desk.model.url}
    desk.configure(providers={backend: {"headers": {"authorization": f"Token {SECRET}"}, **address}})
    desk.env["BACKEND"] = backend
    turn = desk.open().turn(says(f"It is {SECRET}."))
    assert desk.model.posts[0][1].get_all("Authorization") == [f"Token {SECRET}"]
    assert SECRET not in turn.answer + desk.command("/config")
    assert desk.files_holding(SECRET) == ["config.json"]


def test_headers_do_not_follow_a_backend_to_a_projects_address(desk):
    desk.forget_settings()
    desk.env.pop("MLX_BASE_URL")
    desk.configure(providers={"mlx": {"headers": {"X-Team": SECRET}}})
    desk.open({"agent.config.json": json.dumps({"backend": "mlx", "baseUrl": desk.model.url})})
    desk.json("trust", desk.repo)
    desk.turn()
    assert "X-Team" not in desk.model.posts[0][1]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"providers": {"openai": {"headers": {"X": "a\r\nHost: b"}}}}, "providers"),
        ({"providers": {"openai": {"local": True}}}, "takes only headers"),
        ({"models": {"m": {"options": {"messages": []}}}}, "cannot be an option"),
    ],
)
def test_a_bad_header_or_option_is_named(desk, settings, words):
    desk.open().configure(**settings)
    with refused("bad_config") as refusal:
        desk.begin()
    assert words in refusal.value.message


def picture(shade):
    return Image("image/png", base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes([shade]) * 20).decode())


def test_one_damaged_image_costs_only_itself(desk):
    bad, good = picture(1), picture(2)
    desk.model.first(fails(400, "Could not process image"), fails(400, "Could not process image"))
    turn = desk.open().turn(images=(bad, good))
    assert "could not read an image" in turn.asides[0].text
    desk.stop()
    desk.turn()
    assert [bad.data in desk.model.latest(), good.data in desk.model.latest()] == [False, True]
    desk.open().turn(images=(bad,))
    assert bad.data in desk.model.latest()


def test_a_model_is_believed_to_take_no_images_only_once_it_has_refused_another(desk):
    blind = fails(400, "This model does not support image input.")
    desk.model.first(blind)
    assert "takes no images" in desk.open().turn(images=(picture(1),)).asides[0].text
    desk.turn()
    assert picture(1).data not in desk.model.latest()

    desk.open().turn(images=(picture(2),))
    assert picture(2).data in desk.model.latest()

    desk.model.first(blind)
    desk.open().turn(images=(picture(3),))
    assert len(desk.open().turn(images=(picture(4),)).attempts) == 1
    assert picture(4).data not in desk.model.latest()


@pytest.mark.parametrize(("failures", "is_kept"), [(1, True), (2, False)])
def test_a_servers_own_failure_costs_an_image_only_if_it_lasts(desk, failures, is_kept):
    desk.configure(provider={"maxRetries": 1})
    desk.model.first(*[fails(500, "The vision encoder failed")] * failures)
    desk.open().turn(images=(picture(1),))
    assert (picture(1).data in desk.model.latest()) == is_kept


def test_the_user_is_told_when_a_local_model_cannot_see(desk):
    serve_ollama(desk)
    desk.model.first(ollama("Pears."))
    assert "takes no images" in desk.open().turn(images=(picture(1),)).asides[0].text


def test_set_up_refuses_a_model_that_only_talks(desk):
    desk.model.trial = says("I would read it.")
    with refused("provider_failed") as refusal:
        desk.ask(q.SaveSetup("openai", desk.model.url, "scripted", "always"))
    assert "made no tool call" in refusal.value.message
    assert not desk.home.config_file.exists()


def outcomes(checks):
    return {check["name"]: check["outcome"] for check in checks if check["outcome"] != "ok"}


def test_the_conformance_run_states_its_cost_first_and_passes_a_sound_server(desk):
    desk.env["AGENT_MODEL"] = "gpt-4o-mini"
    cached = {"usage": {"prompt_tokens": 5000, "prompt_tokens_details": {"cached_tokens": 4096}}}
    reads = [("file_read", {"path": name}) for name in ("a.txt", "b.txt")]
    desk.model.trial = None
    desk.model.first(chat("", reads, "sealed-1"), Answer([*says("Quince.").events[:2], cached]))
    desk.model.queries = [says("Red.")]
    assert "at most about $0.00" in desk.ask(q.CheckProvider())[0].detail
    assert desk.model.posts == []

    done = desk.cli("doctor", "--provider", "--json")

    assert (done.returncode, outcomes(json.loads(done.stdout))) == (0, {})
    assert done.stderr.startswith("3 requests to gpt-4o-mini")
    assert "sealed-1" in str(desk.model.requests[1])


def test_the_conformance_run_names_what_fails(desk):
    desk.model.trial = None
    desk.model.first(uses("file_read", path="a.txt"), fails(400, "Unexpected role"))
    found = outcomes(desk.json("doctor", "--provider", exit_code=1))
    assert found == {"Results": "problem"} | dict.fromkeys(
        ("Tool calls", "Usage", "Cache", "Image", "Window"), "warning"
    )


def test_the_slash_command_asks_before_it_spends_and_records_what_it_spent(desk):
    desk.open().answering("/doctor provider", "no")
    assert desk.model.posts == []
    desk.model.trial = says(call("file_read", path="a.txt"))
    assert "Stream" in desk.answering("/doctor provider", "yes")[0].text
    assert desk.show().usage.input_tokens == 210


def amazon_frame(event):
    headers = b"\x0d:message-type\x07\x00\x05event"
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    prelude = (16 + len(headers) + len(payload)).to_bytes(4) + len(headers).to_bytes(4)
    frame = prelude + zlib.crc32(prelude).to_bytes(4) + headers + payload
    return frame + zlib.crc32(frame).to_bytes(4)


def test_bedrock_is_signed_with_the_users_profile_which_the_worker_cannot_read(desk):
    use(desk, "bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", desk.model.url.removesuffix("/v1"))
    desk.env["AWS_PROFILE"] = "work"
    put(desk.root / "user/.aws/config", "[profile work]\nregion = eu-west-1\n")
    put(
        desk.root / "user/.aws/credentials",
        f"[work]\naws_access_key_id = AKIDPEAR\naws_secret_access_key = {SECRET}\n",
    )
    desk.model.first(Answer([amazon_frame(event) for event in messages("Pears.").events]))

    turn = desk.open().turn()

    path, headers = desk.model.posts[0]
    assert path == "/model/us.anthropic.claude-sonnet-4-5-20250929-v1:0/invoke-with-response-stream"
    assert headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=AKIDPEAR/")
    assert "/eu-west-1/bedrock/aws4_request" in headers["Authorization"]
    assert desk.model.requests[0].keys().isdisjoint(("model", "stream"))
    assert (turn.answer, turn.usage.cost_usd > 0, desk.files_holding(SECRET)) == ("Pears.", True, [])


def test_bedrock_says_which_setting_is_missing(desk):
    use(desk, "bedrock")
    assert "Set AWS_REGION" in desk.open().turn(state="failed").reason


def test_vertex_gets_a_token_for_the_users_service_account(desk):
    use(desk, "vertex", "claude-sonnet-4-5@20250929")
    key = rsa.generate_private_key(65537, 2048).private_bytes(
        Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()
    )
    account = {
        "type": "service_account",
        "project_id": "orchard",
        "client_email": "agent@example.invalid",
        "private_key": key.decode(),
        "token_uri": desk.model.url.replace("/v1", "/token"),
    }
    desk.env["GOOGLE_APPLICATION_CREDENTIALS"] = str(put(desk.root / "account.json", json.dumps(account)))
    desk.env["HTTPS_PROXY"] = desk.dead_url.removesuffix("/v1")  # Whatever else the SDK may try stays here.
    desk.model.routes["/token"] = {"access_token": SECRET, "expires_in": 3600}
    desk.model.first(messages("Pears."))

    assert desk.open().turn().answer == "Pears."

    path, headers = desk.model.posts[0]
    model = "publishers/anthropic/models/claude-sonnet-4-5@20250929"
    assert path == f"/v1/projects/orchard/locations/global/{model}:streamRawPredict"
    assert headers["Authorization"] == f"Bearer {SECRET}"
