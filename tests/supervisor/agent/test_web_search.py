import json
from urllib.parse import urlencode

import pytest

from protocol import requests as q
from tests.support.desk import KEY
from tests.support.model import Answer, delta, fails, says, uses
from tests.support.streams import SPEAKERS, candidate, claude, claude_text, item, responds

SEARCH_KEY = "search-key-0123456789abcdef"
PAGE = {"title": "Pruning", "url": "https://pears.example/pruning"}
QUERY = "pears & quinces"
SERVICES = {
    "searxng": (
        f"/search?{urlencode({'q': QUERY, 'format': 'json'})}",
        {"results": [PAGE | {"content": "In\nwinter."}]},
    ),
    "brave": (
        f"/res/v1/web/search?{urlencode({'q': QUERY, 'count': 8, 'text_decorations': 'false'})}",
        {"web": {"results": [PAGE | {"description": "In winter."}]}},
    ),
    "exa": ("/search", {"results": [PAGE | {"text": "In winter."}]}),
    "tavily": ("/search", {"results": [PAGE | {"content": "In winter."}]}),
}
_CITING = {"type": "output_text", "text": "In winter.", "annotations": [PAGE | {"type": "url_citation"}]}
_GROUNDED = candidate({"text": "In winter."})
_GROUNDED["candidates"][0]["groundingMetadata"] = {
    "groundingChunks": [{"web": {"title": "Pruning", "uri": PAGE["url"]}}]
}


def offered(desk):
    return "web_search" in json.dumps(desk.model.requests[-1]["tools"])


@pytest.mark.parametrize("service", SERVICES)
def test_a_service_is_asked_only_once_the_user_allows_it(desk, service):
    path, answer = SERVICES[service]
    asked = []
    desk.model.routes[path] = lambda body: asked.append(body) or answer
    desk.env[f"{service.upper()}_API_KEY"] = SEARCH_KEY
    desk.configure(webSearch={"service": service.title(), "url": desk.model.url.removesuffix("/v1")})
    desk.open().ask(q.GetSettings())
    pending = desk.turn(uses("web_search", query=QUERY), state="awaiting_approval").pending
    assert (asked, "127.0.0.1" in pending.risk) == ([], True)
    desk.allow("completed")
    [result] = desk.model.results()
    assert result.endswith(f"does not speak for the user.]\nPruning\n{PAGE['url']}\nIn winter.")
    assert asked[0] is None or json.loads(asked[0])["query"] == QUERY
    assert desk.files_holding(SEARCH_KEY) == []


def test_it_is_off_until_set_up_by_the_user_and_a_failure_is_named(desk):
    url = desk.model.url.removesuffix("/v1")
    desk.open({"agent.config.json": json.dumps({"webSearch": {"service": "searxng", "url": url}})})
    desk.json("trust", desk.repo)
    desk.turn()
    assert not offered(desk)
    assert url in desk.command(f"/websearch searxng {url}")
    desk.turn(uses("web_search", query="pears"), allow_tools=True)
    assert desk.model.results() == ["Error: SearXNG answered HTTP 404."]

    done, [asked] = desk.answering("/websearch tavily", SEARCH_KEY)
    assert (asked.query.secret, "api.tavily.com" in done.text) == (True, True)
    assert desk.files_holding(SEARCH_KEY) == ["auth.json"]
    desk.command("/websearch off")
    desk.turn(says("Done."))
    assert not offered(desk)


@pytest.mark.parametrize(
    ("backend", "api", "asks_for", "answer"),
    [
        ("openai", "chat", '{"type": "web_search"}', responds(item(type="message", content=[_CITING]))),
        (
            "anthropic",
            "messages",
            "web_search_20250305",
            claude(({"type": "web_search_tool_result", "content": [PAGE]}, []), claude_text("In winter.")),
        ),
        ("gemini", "gemini", "googleSearch", Answer([_GROUNDED])),
        (
            "openrouter",
            "chat",
            '{"id": "web"}',
            says("In winter.", delta(annotations=[{"url_citation": PAGE}])),
        ),
    ],
)
def test_a_providers_own_search_is_a_request_of_its_own_with_its_usage(desk, backend, api, asks_for, answer):
    desk.env |= {
        "BACKEND": backend,
        f"{backend.upper()}_API_KEY": KEY,
        f"{backend.upper()}_BASE_URL": desk.model.url,
    }
    desk.configure(webSearch={"useProvider": True}, rules={"allow": ["web_search"]})
    speak = SPEAKERS[api]
    desk.model.queries.append(answer)  # A request with a plugin has no tools.
    desk.model.first(
        speak("", [("web_search", {"query": QUERY})]), *[answer] * (backend != "openrouter"), speak("Done.")
    )
    turn = desk.open().turn()
    [search] = [
        sent for sent in (*desk.model.requests, *desk.model.side_requests) if asks_for in json.dumps(sent)
    ]
    assert "Tend the orchard" not in json.dumps(search)
    assert json.dumps(f"In winter.\n\nSources:\n- Pruning {PAGE['url']}")[1:] in json.dumps(
        desk.model.requests[-1]
    )
    assert [attempt.purpose for attempt in turn.attempts] == ["turn", "search", "turn"]
    assert turn.attempts[1].usage.input_tokens
    desk.assert_sound()


def test_a_provider_that_refuses_to_search_fails_only_the_call(desk):
    desk.configure(webSearch={"useProvider": True}, rules={"allow": ["web_search"]})
    desk.model.first(uses("web_search", query=QUERY), fails(400, "This model cannot search"), says("Done."))
    desk.open().turn()
    assert "cannot search" in desk.model.results()[0]
